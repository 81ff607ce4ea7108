"""The key `detached`: a model's timed launches as one job, which the phone runs by itself."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pydantic import BaseModel
from pydantic_core import to_json

from phonerack.devices.base import Job, Marker
from phonerack.devices.state import Battery, State, Thermal
from phonerack.errors import DeviceError, DeviceFault, DeviceTimeout, HarnessError
from phonerack.interfaces.kind import Check, DeviceTest, Draft
from phonerack.measure.energy import needs_control
from phonerack.measure.launch import Launch
from phonerack.measure.launcher import NoMoreLaunches
from phonerack.measure.series import Series
from phonerack.measure.voting import most_launches
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.keys.test import ModelKeys
from phonerack.subjects.model.launch.launcher import ModelLauncher, reading_of
from phonerack.subjects.model.launch.sustain import sustained_plan
from phonerack.subjects.model.protocol.request import RunPlan
from phonerack.subjects.model.protocol.transcript import Samples, Transcript
from phonerack.support.cache import digest
from phonerack.support.json_type import Json

_SPARE_LAUNCHES = 2  # for those that are spoiled
_WARMUP_MS = 800  # nobody is there to see that it was too short
_OLD_S = 3600
_GAUGE_CHANGES, _LONGEST_WINDOW_MS = 7, 42_000  # which is enough for a gauge that changes every 5 s


# The names of jobs that are waiting on phones hash these keys, in this order, whatever their values. Never add to this
# table: any other key is hashed only when a test gives it, so that an upgrade does not orphan those jobs.
_ALWAYS_HASHED = {
    "": """model shapes devices providers inputs expected outputs tolerance check_outputs threads session_config
        provider_options runtime warmup runs launches timeout_s generate detached profile energy sustain_s marks xfail
        baseline regression max min""",
    "tolerance": "rtol atol min_cosine",
    "runtime": "aar apk plugins litert python benchmark_model",
    "generate": "prompt_tokens new_tokens",
}


class DetachedCheck(Check[ModelKeys, ModelLauncher]):
    """Has the launcher take its launches from a detached job. They are judged as any others are."""

    @contextlib.contextmanager
    def around(self, main: Series[ModelLauncher]) -> Iterator[None]:
        """The job stays on the phone unless the test comes to its end, so that another try need not measure again."""
        job = DetachedJob(self.test, main.launcher, self.draft)
        main.launcher.collect_from(job)
        try:
            yield
        except (DeviceError, DeviceTimeout):
            raise
        except Exception:
            job.release()
            raise
        job.release()


class DetachedJob:
    """The stored launches of one test. It collects a job that is waiting on the phone, or else starts one."""

    def __init__(self, test: DeviceTest[ModelKeys], launcher: ModelLauncher, draft: Draft) -> None:
        assert launcher.leased.device.jobs is not None
        self._test, self._launcher, self._draft, self._jobs = test, launcher, draft, launcher.leased.device.jobs
        self._timed = most_launches(test.effort, test.limits) + (0 if test.effort.is_quick else _SPARE_LAUNCHES)
        self._stride = 1 + len(self._follow_up_requests())  # the job's launches for each timed one
        self._has_control = needs_control(launcher.period_ms, test.limits)
        self._marker: Marker | None = None
        self._used, self._index, self._has_sustained = 0, 0, False

    def timed(self, plan: RunPlan, is_sustained: bool) -> tuple[Launch, Transcript]:
        if not is_sustained:
            self._ensure_job(plan)
        if is_sustained and not self._has_sustained:
            index, self._has_sustained = self._timed, True
        elif not is_sustained and self._used < self._timed:
            index, self._used = self._used, self._used + 1
        else:
            raise NoMoreLaunches
        self._index = index * self._stride
        return self.collected(self._index, self._launcher, self._when_ready(self._launcher.request(plan)))

    def follow_up(self, request: Json) -> tuple[Launch, Transcript]:
        self._index += 1
        return self.collected(self._index, self._launcher, request)

    def control(self, plan: RunPlan) -> Launch:
        """It follows the test's own launches. A stored job that has none shows what it can with its first."""
        self._ensure_job(plan)
        assert self._marker is not None
        index = self._timed * self._stride + bool(self._test.effort.sustain_s)
        is_there = index < self._marker.launches - len(self._launcher.guests)
        request = self._when_ready(self._launcher.request_without_pause(plan))
        return self.collected(index if is_there else 0, self._launcher, request)[0]

    def release(self) -> None:
        if self._marker and self._marker.name in self._jobs.uncollected:
            with contextlib.suppress(HarnessError):  # the verdict stands, and the next run releases the job
                self._jobs.release(self._marker)

    def collected(self, index: int, launcher: ModelLauncher, request: Json) -> tuple[Launch, Transcript]:
        assert self._marker is not None
        staged = launcher.staged
        transcript = staged.runner.collect(self._marker, index)
        if transcript is None:
            self.release()
            raise DeviceFault(
                f"{staged.device.name}: the detached job was stopped before launch {index + 1} of"
                f" {self._marker.launches} was over. Leave its screen alone, and run again."
            )
        launch = _stored_launch(staged.accepted(transcript, request).samples())
        self._launcher.leased.watch.see(launch)
        return launch, transcript

    def _hand_out(self, first: int) -> None:
        guests = self._launcher.guests
        for guest in dict.fromkeys(guests):
            guest.collect_from(_Share(self, guest, [first + index for index, one in enumerate(guests) if one is guest]))

    def _ensure_job(self, plan: RunPlan) -> None:
        # The job may have been staged before an upgrade of ours, by a runner whose package has another name.
        waiting = (marker for marker in self._jobs.uncollected.values() if marker.name == self._name(marker.package))
        self._marker = next(waiting, None)
        if self._marker and self._is_outdated(self._marker, plan):
            self.release()
            self._marker = None
        if self._marker is None:
            self._marker, self._used = self._run(plan), 0
        if self._used == 0:
            self._hand_out(first=self._marker.launches - len(self._launcher.guests))
            age_s = self._jobs.clock()[0] - self._marker.began_s
            self._draft.subject_details |= ModelDetails(detached={"launches": self._marker.launches, "age_s": age_s})
            note = f"it was measured by a detached job, {age_s / 3600:.0f} h ago"
            if age_s > _OLD_S and note not in self._draft.notes:
                self._draft.notes.append(note)

    def _is_outdated(self, marker: Marker, plan: RunPlan) -> bool:
        if plan.monitor and marker.load_ms < plan.monitor.load_ms:  # it showed that the gauge needs a longer window
            return True
        # The cache may work now and not have worked then, or the other way around.
        launches = len(self._requests(plan))
        return self._test.effort.wants_cache and marker.launches not in (launches, launches - self._has_control)

    def _run(self, plan: RunPlan) -> Marker:
        leased, package = self._launcher.leased, self._launcher.staged.runner.address
        self._launcher.staged.runner.require_launchable()
        leased.watch.wait()
        for marker in list(self._jobs.uncollected.values()):
            if marker.title == self._test.id:  # nothing would ever collect it
                leased.progress("discarding this test's earlier job, because the test has changed since")
                self._jobs.release(marker)
        what = "unplug it now" if plan.monitor else "it may be unplugged"
        leased.progress(f"{what}. Plug it in again when its screen says that the job has ended")
        return self._jobs.run(job_of(self._name(package), self._test.id, package, self._requests(plan)))

    def _name(self, package: str) -> str:
        """A later run of the same test finds the job by this name, and a changed test never does."""
        test, staged = self._test, self._launcher.staged
        keys = test.case.keys.model_copy(update={"regression": test.case.stored_thresholds()})
        measured = staged.subject.fingerprint("android"), to_json(_hashed(keys, "")).decode(), test.effort.launches
        guests = [guest.staged.subject.fingerprint("android") for guest in self._launcher.guests]
        return digest(test.id, measured, package, staged.device.info.os_build, *guests)[:24]

    def _requests(self, plan: RunPlan) -> list[Json]:
        effort, launcher, requests = self._test.effort, self._launcher, []
        timed = replace(plan, warmup=replace(plan.warmup, budget_ms=_WARMUP_MS)) if effort.warmup is None else plan
        if plan.monitor and self._jobs.is_unplugged_by_hand:  # a second job would need a person again
            timed = replace(timed, monitor=replace(plan.monitor, min_changes=_GAUGE_CHANGES, max_ms=_LONGEST_WINDOW_MS))
        for index in range(self._timed):
            waits_to_be_unplugged = plan.monitor is not None and index == 0
            requests.append(self._when_ready(launcher.request(timed), waits_to_be_unplugged))
            requests += map(self._when_ready, self._follow_up_requests())
        if effort.sustain_s:
            requests.append(self._when_ready(launcher.request(sustained_plan(plan, effort.sustain_s))))
        if self._has_control:
            requests.append(self._when_ready(launcher.request_without_pause(timed)))
        return requests + [self._when_ready(guest.request(timed)) for guest in launcher.guests]

    def _follow_up_requests(self) -> list[Json]:
        return [one for feature in self._launcher.features for one in feature.follow_up_requests(self._launcher)]

    def _when_ready(self, request: Json, waits_to_be_unplugged: bool = False) -> Json:
        ready = self._launcher.leased.watch.for_runner() | {"unplugged": waits_to_be_unplugged}
        return request | {"ready": ready, "deadline_ms": request["deadline_ms"] + ready["max_wait_ms"]}


@dataclass
class _Share:
    """The launches of a job that are one side's of an A/B."""

    job: DetachedJob
    launcher: ModelLauncher
    indices: list[int]

    def timed(self, plan: RunPlan, is_sustained: bool) -> tuple[Launch, Transcript]:
        if not self.indices:
            raise NoMoreLaunches
        return self.job.collected(self.indices.pop(0), self.launcher, self.launcher.request(plan))

    def follow_up(self, request: Json) -> tuple[Launch, Transcript]:
        raise NoMoreLaunches

    def control(self, plan: RunPlan) -> Launch:
        raise NoMoreLaunches


def job_of(name: str, title: str, package: str, requests: list[Json]) -> Job:
    first, monitors = requests[0], [request["monitor"] for request in requests if request["monitor"]]
    waits_ms = sum(one["settle_ms"] for one in requests) + sum(one["idle_ms"] + one["load_ms"] for one in monitors)
    return Job(
        name,
        title,
        package,
        requests,
        files=list(
            dict.fromkeys(path for one in requests for path in (one["model"], one["inputs"], *one["side_files"]))
        ),
        deadline_s=sum(request["deadline_ms"] // 1000 for request in requests),
        waits_s=waits_ms / 1000,
        load_ms=max(first["monitor"]["load_ms"], first["monitor"]["max_ms"]) if first["monitor"] else 0,
        needs_battery=first["ready"]["unplugged"],
    )


def _hashed(value: object, key: str) -> object:
    if not isinstance(value, BaseModel):
        return value
    first = _ALWAYS_HASHED.get(key, "").split()
    later = sorted(value.model_fields_set - set(first))
    return {name: _hashed(getattr(value, name), name) for name in (*first, *later)}


def _stored_launch(samples: Samples) -> Launch:
    """No shell was there, so the phone's state is what the runner itself could read."""
    sent = dict(samples.as_sent)
    began_s, ended_s = sent.pop("began_unix_ms") / 1000, sent.pop("ended_unix_ms") / 1000
    before, after = _state(sent.pop("before")), _state(sent.pop("after"))
    ended = datetime.fromtimestamp(ended_s, UTC).isoformat(timespec="milliseconds")
    return Launch(reading_of(replace(samples, as_sent=sent)), before, after, ended_s - began_s, ended=ended)


def _state(sample: Json) -> State:
    volts = sample["voltage_mv"] / 1000 if sample.get("voltage_mv", 0) > 1000 else None
    plugged = "cable" if sample.get("plugged") else None
    battery = Battery(sample.get("level_percent"), sample.get("temperature_c") or None, volts, plugged)
    return State(battery, Thermal(sample.get("thermal_status")), sample.get("battery_saver"))
