"""Waits until a device is fit to measure, and keeps the record of what was waived."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

from phonerack.devices.base import Device
from phonerack.devices.state import Problem, State
from phonerack.errors import DeviceFault, NotReady
from phonerack.measure.clocks import CAPPED_BELOW, Cap
from phonerack.measure.launch import Launch
from phonerack.measure.memory import DeviceMemory
from phonerack.measure.problems import (
    capped_at_start,
    on_fewer_cores,
    passes_with_time,
    problems_before,
    problems_during,
)
from phonerack.spec.devices import Readiness
from phonerack.spec.doubts import READINESS_IDS
from phonerack.support.json_type import Json
from phonerack.support.progress import Clock, Progress

_POLL_S = 1.0
_SAY_EVERY_S = 30.0
_MAX_REST_S = 30.0
_NO_LIMIT = 1000


def not_ready(device: Device, when: str, problems: list[Problem]) -> NotReady:
    waiver = ",".join(problem.id for problem in problems)
    return NotReady(f"{device.name} {when}: {' And '.join(map(str, problems))} To measure anyway: --slo-allow={waiver}")


class ReadinessWatch:
    def __init__(
        self,
        device: Device,
        limits: Readiness,
        allowed: frozenset[str],
        memory: DeviceMemory,
        clock: Clock,
        progress: Progress,
    ) -> None:
        """`allowed` has the ids of the problems that the user waives."""
        self._device, self._limits, self._allowed = device, limits, allowed
        self._memory, self._clock, self._progress = memory, clock, progress
        self.waived: set[str] = set()
        """The allowed problems that were really met."""
        self.waited_s = 0.0
        self.caps_from_load: list[Cap] = []
        """The deepest cap of each launch that began without one. Both sides of an A/B are among them."""
        self._cpusets: set[str] = set()
        """Those in which this test's launches ran, when no better one was known."""
        device.release_files()  # a watch begins with its test, so what is staged now belongs to earlier ones

    @property
    def settle_s(self) -> float:
        return self._limits.settle_s

    def waives(self, problem_id: str) -> bool:
        return problem_id in self._allowed

    def wait(self, only: Collection[str] = READINESS_IDS) -> State:
        """Returns the state in which the device was found ready. Raises NotReady."""
        device, clock = self._device, self._clock
        if only == READINESS_IDS:
            self._wait_for_clocks()
        started, said_at = clock.monotonic(), -math.inf
        while True:
            state = self._state_with_room()
            problems = self._unwaived(problem for problem in problems_before(state, self._limits) if problem.id in only)
            if not problems:
                if only == READINESS_IDS:
                    self._memory.was_waited_for = False
                    self._memory.best_idle_clocks.learn([state.clocks], state)
                return state
            if not all(passes_with_time(problem, state) for problem in problems):
                raise not_ready(device, "is not ready", problems)
            if self._memory.was_waited_for:
                raise not_ready(device, "is still not ready, and was waited for already", problems)
            left_s = self._limits.max_wait_s - (clock.monotonic() - started)
            if left_s <= 0:
                self._memory.was_waited_for = True
                raise not_ready(device, f"is not ready after {self._limits.max_wait_s:g} s", problems)
            if clock.monotonic() - said_at > _SAY_EVERY_S:
                said_at = clock.monotonic()
                self._progress(f"waiting up to {left_s:.0f} s: {', and '.join(problem.what for problem in problems)}")
            clock.sleep(min(_POLL_S, left_s))
            self.waited_s += min(_POLL_S, left_s)

    def see(self, launch: Launch) -> None:
        """Learns from a launch's clocks. Call it once for each, before the next is made."""
        if launch.samples.in_front is None:  # it is no phone
            return
        memory, readings = self._memory, launch.samples.clocks.values()
        memory.best_clocks.learn(readings, launch.before)
        cap = memory.best_clocks.cap_in(*readings)
        if not memory.best_clocks.cap_in(launch.clocks_at_start()):
            memory.capped_at_s = None
            self.caps_from_load += [cap] if cap else []
        if cap and memory.capped_at_s is None:
            memory.capped_at_s = self._clock.monotonic()

    def spoilers(self, launch: Launch, may_heat: bool = False) -> list[Problem]:
        """Returns what makes a launch unfair. A cap that its own load brings on does not: an app gets that too.

        The state before the launch is looked at again, because a detached launch begins whether ready or not.
        """
        found = [*problems_before(launch.before, self._limits), *problems_during(launch, self._limits, may_heat)]
        cap = self._memory.best_clocks.cap_in(launch.clocks_at_start())
        if cap and all(problem.id != "throttled" for problem in found):
            found.append(capped_at_start(cap))
        return self._unwaived(found + self._cpuset_problems(launch))

    def rest(self) -> None:
        """Lets a phone cool after a launch that was throttled, since its state may show nothing to wait for."""
        rest_s = min(_MAX_REST_S, self._limits.max_wait_s / 10)
        self._progress(f"it was throttled, so it rests for {rest_s:g} s")
        self._clock.sleep(rest_s)
        self.waited_s += rest_s

    def for_runner(self) -> Json:
        """The same limits as a request's field `ready`, with which a detached runner does the waiting itself."""
        limits = self._limits
        return {
            "max_wait_ms": round(limits.max_wait_s * 1000),
            "max_thermal_status": _NO_LIMIT if "thermal-status" in self._allowed else limits.max_thermal_status,
            "max_temperature_c": _NO_LIMIT if "too-hot" in self._allowed else limits.max_temperature_c,
            "min_clock_share": 0 if "throttled" in self._allowed else CAPPED_BELOW,
        }

    def _wait_for_clocks(self) -> None:
        """Waits for the cap that a launch showed to lift. If it does not in time, the next launch shows the truth."""
        memory, clock, has_said = self._memory, self._clock, False
        while memory.capped_at_s is not None and not self.waives("throttled"):
            cap = memory.best_idle_clocks.cap_in(self._device.state().clocks)
            left_s = memory.capped_at_s + self._limits.max_wait_s - clock.monotonic()
            if cap is None:
                memory.capped_at_s = None
            if cap is None or left_s <= 0:
                return
            if not has_said:
                self._progress(f"waiting up to {left_s:.0f} s for a cap to lift: {cap}")
                has_said = True
            clock.sleep(min(_POLL_S, left_s))
            self.waited_s += min(_POLL_S, left_s)

    def _cpuset_problems(self, launch: Launch) -> list[Problem]:
        """Goes by a cpuset's most cores, because a phone may take idle cores offline. Raises DeviceFault."""
        cpuset, cores = launch.samples.cpuset, self._memory.cores_by_cpuset
        if not (launch.samples.in_front and cpuset):
            return []
        cores[cpuset] = max(cores.get(cpuset, 0), launch.allowed_cores() or 0)
        best = max(cores, key=cores.__getitem__)
        if cores[cpuset] < cores[best]:
            return [on_fewer_cores(cpuset, best)]
        earlier = [on_fewer_cores(name, best) for name in self._cpusets if cores[name] < cores[best]]
        if self._unwaived(earlier):
            raise DeviceFault(f"{self._device.name}: in this test's earlier launches, {earlier[0]}")
        self._cpusets.add(cpuset)
        return []

    def _state_with_room(self) -> State:
        """What we stored on a device ourselves must not be what keeps it from being ready."""
        state, min_free_mb = self._device.state(), self._limits.min_free_mb
        is_short = state.free_mb is not None and state.free_mb < min_free_mb
        if is_short and self._device.make_room(min_free_mb - (state.free_mb or 0)):
            return self._device.state()
        return state

    def _unwaived(self, found: Iterable[Problem]) -> list[Problem]:
        problems = list(found)
        self.waived |= {problem.id for problem in problems} & self._allowed
        return [problem for problem in problems if problem.id not in self._allowed]
