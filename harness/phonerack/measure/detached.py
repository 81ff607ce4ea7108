"""A series' timed launches as one job, which the phone runs by itself. They are judged as any others are."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from phonerack.devices.jobs import Marker
from phonerack.errors import DeviceError, DeviceFault, DeviceTimeout, HarnessError, NotReady
from phonerack.measure.job_name import JobIdentity
from phonerack.measure.launch import Launch, detached_launch
from phonerack.measure.measurement import Measurement
from phonerack.measure.plan import sustained_plan
from phonerack.measure.sources import LaunchSource
from phonerack.subjects.model.protocol.request import Plan
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.support.json_type import Json

_SPARE_LAUNCHES = 2  # for those that are spoiled
_WARMUP_MS = 800  # nobody is there to see that it was too short
_OLD_S = 3600


class Detached(LaunchSource):
    follows_plan = False

    def __init__(self, measurement: Measurement, identity: JobIdentity, launches_needed: int) -> None:
        super().__init__(
            measurement.setup, measurement.rig, measurement.outputs, measurement.alongside, measurement.cache
        )
        assert self.rig.device.jobs is not None
        self._jobs, self._identity, self._effort = self.rig.device.jobs, identity, measurement.effort
        self._timed = launches_needed + (0 if self._effort.is_quick else _SPARE_LAUNCHES)
        self._marker: Marker | None = None
        self._used, self._has_sustained = 0, False
        self._stride = 1 + len(self._cache_requests(0))  # the job's launches for each timed one
        self._index = 0
        self.details: Json = {}
        self.notes: list[str] = []

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """The job stays on the phone unless the test comes to its end, so that another try need not measure again."""
        try:
            yield
        except (DeviceError, DeviceTimeout):
            raise
        except Exception:
            self._release()
            raise
        self._release()

    def _launch(self, plan: Plan, earlier: list[Launch], is_sustained: bool) -> tuple[Launch, Transcript]:
        name = self.rig.device.name
        if not is_sustained:
            self._ensure_job(plan)
        if is_sustained and not self._has_sustained:
            index, self._has_sustained = self._timed, True
        elif not is_sustained and self._used < self._timed:
            index, self._used = self._used, self._used + 1
        else:
            reasons = dict.fromkeys(launch.left_out for launch in earlier if launch.left_out)
            raise NotReady(f"{name} spoiled too many launches of its job: {'; '.join(reasons)}. Run again.")
        self._index = index * self._stride
        return self._collected(self._request(plan))

    def _follow_up(self, request: Json) -> tuple[Launch, Transcript]:
        self._index += 1
        return self._collected(request)

    def _collected(self, request: Json) -> tuple[Launch, Transcript]:
        assert self._marker is not None
        name, index = self.rig.device.name, self._index
        transcript = self._jobs.collect(self._marker, index, self.setup.runner)
        if transcript is None:
            self._release()
            raise DeviceFault(
                f"{name}: the detached job was stopped before launch {index + 1} of {self._marker.launches} was over."
                " Leave its screen alone, and run again."
            )
        return detached_launch(self.setup.accepted(transcript, request)), transcript

    def _ensure_job(self, plan: Plan) -> None:
        self._marker = self._waiting_job()
        if self._marker and plan.monitor and self._marker.load_ms < plan.monitor.load_ms:
            self._release()  # it showed that the battery's gauge needs a longer window
            self._marker = None
        if self._marker and self._effort.wants_cache and self._marker.launches != len(self._requests(plan)):
            self._release()  # the cache works now and did not then, or the other way around
            self._marker = None
        if self._marker is None:
            self.rig.watch.wait()
            self._release_earlier_jobs()
            what = "unplug it now" if plan.monitor else "it may be unplugged"
            self.rig.progress(f"{what}. Plug it in again when its screen says that the job has ended")
            name = self._identity.name(self.setup.runner.address)
            self._marker = self._jobs.run(name, self._identity.test_id, self.setup.runner, self._requests(plan))
            self._used = 0
        if self._used == 0:
            age_s = self._jobs.clock()[0] - self._marker.began_s
            self.details = {"detached": {"launches": self._marker.launches, "age_s": age_s}}
            self.notes = [f"it was measured by a detached job, {age_s / 3600:.0f} h ago"] if age_s > _OLD_S else []

    def _release_earlier_jobs(self) -> None:
        """The test has changed since it staged them, so nothing would ever collect them."""
        for marker in list(self._jobs.uncollected.values()):
            if marker.title == self._identity.test_id:
                self.rig.progress("discarding this test's earlier job, because the test has changed since")
                self._jobs.release(marker)

    def _waiting_job(self) -> Marker | None:
        """The job may have been staged before an upgrade of ours, by a runner whose package has another name."""
        markers = self._jobs.uncollected.values()
        return next((marker for marker in markers if marker.name == self._identity.name(marker.package)), None)

    def _requests(self, plan: Plan) -> list[Json]:
        if self._effort.warmup is None:
            timed = replace(plan, warmup=replace(plan.warmup, budget_ms=_WARMUP_MS))
        else:
            timed = plan
        waits_to_be_unplugged = plan.monitor is not None
        requests = []
        for index in range(self._timed):
            requests += [
                self._request(timed, waits_to_be_unplugged and index == 0),
                *self._cache_requests(plan.settle_s),
            ]
        if self._effort.sustain_s:
            requests.append(self._request(sustained_plan(plan, self._effort.sustain_s)))
        return requests

    def _request(self, plan: Plan, waits_to_be_unplugged: bool = False) -> Json:
        request = self.setup.request(self.setup.session, plan, captures=1 if self.outputs else 0)
        return self._when_ready(self.alongside.added_to(request, plan), waits_to_be_unplugged)

    def _cache_requests(self, settle_s: float) -> list[Json]:
        return [self._when_ready(one) for one in self.cache.requests(settle_s)] if self.cache.is_proved else []

    def _when_ready(self, request: Json, waits_to_be_unplugged: bool = False) -> Json:
        ready = self.rig.watch.for_runner() | {"unplugged": waits_to_be_unplugged}
        deadline_ms = request["deadline_ms"] + ready["max_wait_ms"]
        return request | {"ready": ready, "deadline_ms": deadline_ms, "requires": [*request["requires"], "ready"]}

    def _release(self) -> None:
        if self._marker and self._marker.name in self._jobs.uncollected:
            with contextlib.suppress(HarnessError):  # the verdict stands, and the next run releases the job
                self._jobs.release(self._marker)
