"""What keeps a device from giving a fair measurement, and the wait until it can give one."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from phonerack.devices.base import Device
from phonerack.devices.state import ReadinessProblem, State
from phonerack.errors import DeviceFault, NotReady
from phonerack.measure.clocks import CAPPED_BELOW, BestClocks, Cap
from phonerack.measure.launch import Launch
from phonerack.spec.devices import Readiness
from phonerack.spec.doubts import READINESS_IDS
from phonerack.support.json_type import Json
from phonerack.support.progress import Clock, Progress


@dataclass
class DeviceNotes:
    """What a run has learnt of one device, so that its later tests need not learn it again."""

    was_waited_for: bool = False
    """It did not get ready in a whole wait. Its other tests look at it, but do not wait again."""
    gauge_window_ms: int | None = None
    """How long its battery's gauge was found to need."""
    best_clocks: BestClocks = field(default_factory=BestClocks)
    """As the runner read them."""
    best_idle_clocks: BestClocks = field(default_factory=BestClocks)
    """As the shell read them. A phone may allow more to the app in front, so the two are never compared."""
    capped_at_s: float | None = None
    """When a launch showed a cap that has not been seen to lift."""
    cores_by_cpuset: dict[str, int] = field(default_factory=dict)


_POLL_S = 1.0
_SAY_EVERY_S = 30.0
_MAX_REST_S = 30.0
_NO_LIMIT = 1000


def not_ready(device: Device, when: str, problems: list[ReadinessProblem]) -> NotReady:
    waiver = ",".join(problem.id for problem in problems)
    return NotReady(f"{device.name} {when}: {' And '.join(map(str, problems))} To measure anyway: --slo-allow={waiver}")


class ReadinessWatch:
    def __init__(
        self,
        device: Device,
        limits: Readiness,
        allowed: frozenset[str],
        notes: DeviceNotes,
        clock: Clock,
        progress: Progress,
    ) -> None:
        """`allowed` has the ids of the problems that the user waives."""
        self._device, self._limits, self._allowed = device, limits, allowed
        self.notes, self._clock, self._progress = notes, clock, progress
        self.waived: set[str] = set()
        """The allowed problems that were really met."""
        self.waited_s = 0.0
        self.caps_from_load: list[Cap] = []
        """The deepest cap of each launch that began without one. Both sides of an A/B are among them."""
        self._cpusets: set[str] = set()
        """Those in which this test's launches ran, when no better one was known."""
        device.release_files()  # a watch begins with its test, so what is stored now belongs to earlier ones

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
                    self.notes.was_waited_for = False
                    self.notes.best_idle_clocks.learn([state.clocks], state)
                return state
            if not all(passes_with_time(problem, state) for problem in problems):
                raise not_ready(device, "is not ready", problems)
            if self.notes.was_waited_for:
                raise not_ready(device, "is still not ready, and was waited for already", problems)
            left_s = self._limits.max_wait_s - (clock.monotonic() - started)
            if left_s <= 0:
                self.notes.was_waited_for = True
                raise not_ready(device, f"is not ready after {self._limits.max_wait_s:g} s", problems)
            if clock.monotonic() - said_at > _SAY_EVERY_S:
                said_at = clock.monotonic()
                self._progress(f"waiting up to {left_s:.0f} s: {', and '.join(problem.what for problem in problems)}")
            clock.sleep(min(_POLL_S, left_s))
            self.waited_s += min(_POLL_S, left_s)

    def see(self, launch: Launch) -> None:
        """Learns from a launch's clocks. Call it once for each, before the next is made."""
        notes, readings = self.notes, launch.reading.clocks.values()
        if launch.reading.in_front is None:  # it is no app, so only the shell has read the clocks
            if notes.capped_at_s is None and notes.best_idle_clocks.cap_in(launch.after.clocks):
                notes.capped_at_s = self._clock.monotonic()
            return
        notes.best_clocks.learn(readings, launch.before)
        cap = notes.best_clocks.cap_in(*readings)
        if not notes.best_clocks.cap_in(launch.reading.clocks_at_start):
            notes.capped_at_s = None
            self.caps_from_load += [cap] if cap else []
        if cap and notes.capped_at_s is None:
            notes.capped_at_s = self._clock.monotonic()

    def spoilers(self, launch: Launch, may_heat: bool = False) -> list[ReadinessProblem]:
        """Returns what makes a launch unfair. A cap that its own load brings on does not: an app gets that too.

        The state before the launch is looked at again, because a detached launch begins whether ready or not.
        """
        found = [*problems_before(launch.before, self._limits), *problems_during(launch, self._limits, may_heat)]
        cap = self.notes.best_clocks.cap_in(launch.reading.clocks_at_start)
        if launch.reading.in_front is None:
            cap = self.notes.best_idle_clocks.cap_in(launch.before.clocks)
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
        notes, clock, has_said = self.notes, self._clock, False
        while notes.capped_at_s is not None and not self.waives("throttled"):
            cap = notes.best_idle_clocks.cap_in(self._device.state().clocks)
            left_s = notes.capped_at_s + self._limits.max_wait_s - clock.monotonic()
            if cap is None:
                notes.capped_at_s = None
            if cap is None or left_s <= 0:
                return
            if not has_said:
                self._progress(f"waiting up to {left_s:.0f} s for a cap to lift: {cap}")
                has_said = True
            clock.sleep(min(_POLL_S, left_s))
            self.waited_s += min(_POLL_S, left_s)

    def _cpuset_problems(self, launch: Launch) -> list[ReadinessProblem]:
        """Goes by a cpuset's most cores, because a phone may take idle cores offline. Raises DeviceFault."""
        cpuset, cores = launch.reading.cpuset, self.notes.cores_by_cpuset
        if not (launch.reading.in_front and cpuset):
            return []
        cores[cpuset] = max(cores.get(cpuset, 0), launch.reading.allowed_cores or 0)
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

    def _unwaived(self, found: Iterable[ReadinessProblem]) -> list[ReadinessProblem]:
        problems = list(found)
        self.waived |= {problem.id for problem in problems} & self._allowed
        return [problem for problem in problems if problem.id not in self._allowed]


_THROTTLING_FIX = "Cool it better, lower 'runs', or measure throttling on purpose with 'sustain_s'."
_COOL_IT = "Give it air or a fan, take its case off, or raise 'max_wait_s' under 'readiness'."


def problems_before(state: State, limits: Readiness) -> Iterator[ReadinessProblem]:
    battery, thermal = state.battery, state.thermal
    if battery.is_faked:
        yield ReadinessProblem("faked-battery", "its battery state is faked", "Run `adb shell dumpsys battery reset`.")
    if battery.level_percent is not None and battery.level_percent < limits.min_battery_percent:
        what = f"its battery is at {battery.level_percent:.0f} %, under {limits.min_battery_percent:g} %"
        yield ReadinessProblem("low-battery", what, "Charge it: phones slow their big cores on a low battery.")
    if (thermal.status or 0) > limits.max_thermal_status:
        yield ReadinessProblem(
            "thermal-status", f"its thermal status is {thermal.status}, over {limits.max_thermal_status}", _COOL_IT
        )
    part, celsius = (
        ("skin", thermal.skin_c) if thermal.skin_c else ("battery", thermal.battery_c or battery.temperature_c)
    )
    if celsius is not None and celsius > limits.max_temperature_c:
        yield ReadinessProblem(
            "too-hot", f"its {part} is at {celsius:.1f} C, over {limits.max_temperature_c:g} C", _COOL_IT
        )
    if state.battery_saver:
        yield ReadinessProblem("battery-saver", "battery saver is on", "Turn it off in the phone's settings.")
    if state.free_mb is not None and state.free_mb < limits.min_free_mb:
        what = f"it has {state.free_mb:.0f} MB free, under {limits.min_free_mb:g} MB"
        yield ReadinessProblem("low-storage", what, "Free some space, or lower 'min_free_mb' under 'readiness'.")


def passes_with_time(problem: ReadinessProblem, state: State) -> bool:
    is_charging = state.battery.plugged is not None and not state.battery.is_faked
    return problem.id in ("thermal-status", "too-hot") or (problem.id == "low-battery" and is_charging)


def problems_during(launch: Launch, limits: Readiness, may_heat: bool) -> Iterator[ReadinessProblem]:
    status = max(launch.reading.worst_thermal_status or 0, launch.after.thermal.status or 0)
    if not may_heat and status > max(limits.max_thermal_status, launch.before.thermal.status or 0):
        yield ReadinessProblem("throttled", f"its thermal status rose to {status} during the launch", _THROTTLING_FIX)
    if launch.reading.in_front is False:
        fix = "Leave its screen alone, and let the runner show windows from the background and over the lock screen."
        yield ReadinessProblem("not-in-front", "the runner was not the top app throughout the launch", fix)


def capped_at_start(cap: Cap) -> ReadinessProblem:
    return ReadinessProblem("throttled", f"{cap} before the model ran", _COOL_IT)


def on_fewer_cores(cpuset: str, best: str) -> ReadinessProblem:
    what = f"the runner was in the cpuset {cpuset}, which has fewer cores than {best}"
    return ReadinessProblem("not-in-front", what, "Turn off the phone's power saving for the app 'phonerack runner'.")
