"""The launch loop, which repeats each launch that was spoiled. The gate, the A/B and `tune` all use it."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Generic

from phonerack.devices.state import ReadinessProblem
from phonerack.errors import NotReady, Unavailable, suggest
from phonerack.measure.clocks import Cap, cap_against_top, deepest
from phonerack.measure.energy import EnergyMeter, Refine, RepeatLaunch
from phonerack.measure.launch import Launch, Plan
from phonerack.measure.launcher import L, Launcher, NoMoreLaunches, TakesTurns
from phonerack.measure.power import MAY_LACK_RAILS, may_lack_rails
from phonerack.measure.readiness import not_ready
from phonerack.spec.metrics import METRICS, Metric
from phonerack.support.progress import Routine
from phonerack.verdict.result import CAPPED_BY_LOAD, Details

MAX_TRIES = 4  # in a row, for one launch that counts
LESSER_CPUSETS = ("/foreground", "/background", "/system-background", "/restricted")
_KEEP_WORST = frozenset(name for name, metric in METRICS.items() if metric.keeps_worst)


class Series(Generic[L]):
    """The launches of one subject on one device, and the metrics that follow from them."""

    def __init__(self, launcher: L, energy: EnergyMeter | None = None) -> None:
        """`energy` is the meter of another series, if this one must read the same source."""
        self.launcher, self.leased, self.effort = launcher, launcher.leased, launcher.effort
        self.energy = energy.anew() if energy else EnergyMeter(launcher)
        self.launches: list[Launch] = []
        """All of them, with those that were left out."""
        self.sustained: dict[str, float] = {}
        """The metrics of the last sustained launch."""
        self.second: Launcher | None = None
        """The other side of an A/B, if that is to take turns with this one in the next launch that counts."""
        self._counted: list[dict[str, float]] = []

    @property
    def has_counted(self) -> bool:
        return bool(self._counted)

    @property
    def counted(self) -> int:
        return len(self._counted)

    @property
    def last_counted(self) -> Launch:
        return next(launch for launch in reversed(self.launches) if not launch.left_out)

    def values(self, index: int) -> dict[str, float]:
        """Returns the metrics of the launch that counts as number `index`, which is made now if need be."""
        while len(self._counted) <= index:
            self._count(self._next_fair())
        return self._counted[index]

    def sample(self, index: int, metrics: Iterable[Metric]) -> dict[str, float]:
        """Like `values`, with this launch's own value of those `metrics` that otherwise have one for the whole test."""
        values = self.values(index) | _temperature(self.launches[-1:])
        if any(map(self.needs_sustained_run, metrics)):
            self.sustain()
            values = self._with_sustained(values)
        return values

    def adopt(self, launch: Launch) -> bool:
        """Counts a launch that counted in another series of the same subject. Returns whether it could."""
        if self._counted[0].keys() - launch.reading.metrics.keys():
            return False
        try:
            self.launches.append(self._with_energy(launch))
        except (RepeatLaunch, Refine):
            return False
        self._count(self.launches[-1])
        return True

    def needs_sustained_run(self, metric: Metric) -> bool:
        """Whether each sample of this metric must include a sustained launch."""
        return metric.needs == "sustain_s" or (metric.keeps_worst and bool(self.effort.sustain_s))

    def sustain(self) -> None:
        """Makes the sustained launch, if the test has one."""
        if not self.effort.sustain_s:
            return
        self.leased.progress(f"running on for {self.effort.sustain_s:g} s")
        for _ in range(MAX_TRIES):
            launch = self._launch(Plan(sustain_s=self.effort.sustain_s, reads_rails=self.energy.source == "rails"))
            self._leave_out("it is the sustained run")
            problems = self.leased.watch.spoilers(launch, may_heat=True)  # throttling is what this launch is for
            if not problems:
                self.sustained = launch.reading.metrics
                return
            self._rest_after(problems)
        raise not_ready(self.leased.device, f"spoiled {MAX_TRIES} sustained runs", problems)

    def metrics(self) -> dict[str, float]:
        """Returns the medians over the launches that count, and the metrics that have one value for them all."""
        names = [name for first in self._counted[:1] for name in first if all(name in one for one in self._counted)]
        medians = {name: statistics.median(values[name] for values in self._counted) for name in names}
        return self._with_sustained(medians | _temperature(self.launches)) | self.launcher.metrics

    def unavailable(self) -> dict[str, str]:
        """Returns the reason for each metric that is missing. It is empty until a launch has counted."""
        if not self.has_counted:
            return {}
        measured, reasons = self.metrics(), self.launcher.why_missing | self.energy.unavailable
        for name in sorted(self.effort.judged_metrics - reasons.keys()):
            reasons[name] = f"no launch reported it. {suggest(name, measured)}"
        return {name: reason for name, reason in reasons.items() if name not in measured}

    def details(self) -> Details:
        return self.energy.details() | {"settle_s": self.launcher.settle_s}

    def notes(self) -> list[str]:
        counted = [launch for launch in self.launches if not launch.left_out]
        is_phone = self.leased.device.kind == "android"
        return list(launch_notes(counted, self.leased.watch.caps_from_load)) if is_phone else []

    def _next_fair(self) -> Launch:
        device, spoilers, spoiled = self.leased.device, self.leased.watch.spoilers, 0
        worst: dict[str, float] = {}
        while True:
            is_control = self.energy.wants_control
            launch = self._launch(Plan(self.energy.monitor(), without_pause=is_control))
            own = launch.reading.metrics
            if not spoilers(launch, may_heat=True):  # the lab is not to blame, so these count even if it is left out
                worst |= {name: max(own[name], worst.get(name, own[name])) for name in _KEEP_WORST & own.keys()}
            if problems := next(filter(None, map(spoilers, [launch, *launch.follow_ups.values()])), None):
                self._leave_out(", and ".join(problem.what for problem in problems))
                spoiled += 1
                if spoiled >= MAX_TRIES:
                    raise not_ready(device, f"spoiled {MAX_TRIES} launches in a row", problems)
                self._rest_after(problems)
            elif not is_control and (reason := self.launcher.adapt(launch)):
                self._leave_out(reason)
            else:
                try:
                    self.launches[-1] = self._with_energy(launch).with_metrics(worst)
                    if not is_control:
                        return self.launches[-1]
                    self._leave_out("it made its calls without a pause, and the source did not see even those")
                except Refine as why:
                    self._leave_out(str(why))
                except RepeatLaunch as why:
                    self._leave_out(str(why))
                    spoiled += 1
                    if spoiled > MAX_TRIES:
                        message = f"{device.name} gave no energy reading in {spoiled} launches: {why}."
                        raise Unavailable(message) from None

    def _count(self, launch: Launch) -> None:
        values = launch.reading.metrics
        for first in self._counted[:1]:
            if lost := self.effort.judged_metrics & (first.keys() - values.keys()):
                raise Unavailable(
                    f"{self.leased.device.name}: the first launch reported {min(lost)}, and a later one did not. Have"
                    " every launch report it."
                )
        self._counted.append(values)

    def _launch(self, plan: Plan) -> Launch:
        if self.launcher.is_live:
            self.leased.progress(Routine(f"{self.launcher.label}: launch {len(self.launches) + 1}"))
        try:
            if self.second and isinstance(self.launcher, TakesTurns) and not plan.sustain_s:
                self.launches.append(self.launcher.launch_with(self.second, plan))
            else:
                self.launches.append(self.launcher.launch(plan))
        except NoMoreLaunches:
            reasons = "; ".join(dict.fromkeys(launch.left_out for launch in self.launches if launch.left_out))
            name = self.leased.device.name
            raise NotReady(f"{name} spoiled too many launches of its job: {reasons}. Run again.") from None
        return self.launches[-1]

    def _with_energy(self, launch: Launch) -> Launch:
        """Raises RepeatLaunch."""
        return launch.with_metrics(self.energy.read(launch.reading.monitor)) if launch.reading.monitor else launch

    def _with_sustained(self, values: dict[str, float]) -> dict[str, float]:
        in_both = _KEEP_WORST & values.keys() & self.sustained.keys()
        return values | self.sustained | {name: max(values[name], self.sustained[name]) for name in in_both}

    def _rest_after(self, problems: list[ReadinessProblem]) -> None:
        if self.launcher.is_live and any(problem.id == "throttled" for problem in problems):
            self.second = None  # turns make a launch longer, and may be what heated it
            self.leased.watch.rest()

    def _leave_out(self, reason: str) -> None:
        self.launches[-1] = replace(self.launches[-1], left_out=reason)


def _temperature(launches: list[Launch]) -> dict[str, float]:
    readings_c = [celsius for launch in launches for celsius in launch.battery_temperatures_c()]
    return {"battery_temperature_c": max(readings_c)} if readings_c else {}


def launch_notes(counted: Sequence[Launch], caps_from_load: Sequence[Cap]) -> Iterator[str]:
    """Yields the facts about a phone's launches that a reader of the result should know."""
    slowed = [percent for launch in counted if (percent := launch.reading.slowed_percent)]
    if cap := deepest(caps_from_load):
        yield (
            f"{CAPPED_BY_LOAD} in {len(caps_from_load)} launch(es), as it would in an app, so"
            f" that is part of the result. At worst {cap}"
        )
    elif len(slowed) > len(counted) / 2:
        yield (
            f"it became {statistics.median(slowed):.0f} % slower within a launch. If the phone's launch boost"
            " ended there, raise 'settle_s'. `phonerack doctor` measures the boost"
        )
    if cap := cap_against_top(launch.reading.clocks_at_start for launch in counted):
        yield f"{cap} before the model ran. If the phone always holds it there, check its power mode"
    if lesser := sorted({launch.reading.cpuset for launch in counted} & set(LESSER_CPUSETS)):
        yield f"the runner was in the cpuset {lesser[0]} and not /top-app, so it may have lacked the biggest cores"
    if any(may_lack_rails(launch.reading.monitor or {}) for launch in counted):
        yield MAY_LACK_RAILS
