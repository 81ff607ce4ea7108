"""The launch loop. It repeats a launch that was spoiled, and settles how long the later ones run."""

from __future__ import annotations

import statistics
from dataclasses import replace

from phonerack.devices.state import Problem
from phonerack.errors import Unavailable
from phonerack.measure.energy import EnergyMeter, Retry
from phonerack.measure.launch import Launch
from phonerack.measure.launch_notes import launch_notes
from phonerack.measure.plan import (
    adapted,
    first_cheap_launch,
    first_plan,
    for_cheap_launches,
    longer_warmup,
    sustained_plan,
)
from phonerack.measure.power import NoReading
from phonerack.measure.readiness import not_ready
from phonerack.measure.sources import LaunchSource
from phonerack.measure.sustain import (
    memory_growth_mb,
    slowdown_percent,
    timeline,
    why_growth_is_hidden,
    with_memory,
    with_rails,
)
from phonerack.spec.effort import Effort
from phonerack.spec.metrics import LATE, METRICS
from phonerack.subjects.model.protocol.request import Plan
from phonerack.support.json_type import Json

MAX_TRIES = 4  # in a row, for one launch that counts
_GROWTH = "memory_growth_mb"


class Series:
    def __init__(self, source: LaunchSource, effort: Effort, energy: EnergyMeter) -> None:
        self.source, self.energy = source, energy
        self.plan = replace(first_plan(effort, source.setup.workload), settle_s=source.rig.watch.settle_s)
        if source.rig.device.kind == "host" and source.setup.subject.provider == "cpu":
            self.plan = first_cheap_launch(self.plan, effort, source.setup.workload)
        self.launches: list[Launch] = []
        """All of them, with those that were left out."""
        self.timeline: list[Json] = []
        """The points of the last sustained run."""
        self.sustained: dict[str, float] = {}
        """The metrics of the last sustained run."""
        self.why_missing: dict[str, str] = {}
        self._effort, self._rig = effort, source.rig
        self._is_settled = self._could_not_settle = False
        self._counted: list[dict[str, float]] = []

    def follow(self, other: Series) -> None:
        """Takes over another series' run counts, so that the two sides of an A/B differ in nothing else."""
        self.plan = replace(other.plan, deadline_s=max(self.plan.deadline_s, other.plan.deadline_s))
        self._is_settled = True

    def values(self, index: int) -> dict[str, float]:
        """Returns the metrics of the launch that counts as number `index`, which is made now if need be."""
        while len(self._counted) <= index:
            self._counted.append(self._next_counted())
        return self._counted[index]

    def adopt(self, launch: Launch) -> bool:
        """Counts a launch that counted in another series of the same subject. Returns whether it could."""
        try:
            self._counted.append(self._values_of(launch))
        except Retry:
            return False
        self.launches.append(launch)
        return True

    def needs_sustained_run(self, metric: str) -> bool:
        """Whether each sample of this metric must include a sustained run."""
        return METRICS[metric].needs == "sustain_s" or (metric == LATE and bool(self._effort.sustain_s))

    def sample(self, index: int, sustains: bool) -> dict[str, float]:
        """Like `values`, with this launch's own value of the metrics that otherwise have one for the whole test."""
        values = self.values(index) | _temperature(self.launches[-1:])
        if sustains:
            self.sustain()
            values = self._with_sustained(values)
        return values

    def sustain(self) -> None:
        """Makes the sustained run, if the test has one."""
        if not self._effort.sustain_s:
            return
        self._rig.progress(f"running on for {self._effort.sustain_s:g} s")
        reads_rails = self.energy.source == "rails"
        for _ in range(MAX_TRIES):
            launch = self._launch(sustained_plan(self.plan, self._effort.sustain_s, reads_rails), is_sustained=True)
            self._leave_out("it is the sustained run")
            problems = self._rig.watch.spoilers(launch, may_heat=True)  # throttling is what this launch is for
            if not problems:
                monitor = launch.samples.monitor or {}
                self.timeline = self._timeline(monitor, reads_rails)
                self.sustained = self._sustained_metrics(launch)
                return
            self._rest_after(problems)
        raise not_ready(self._rig.device, f"spoiled {MAX_TRIES} sustained runs", problems)

    @property
    def has_counted(self) -> bool:
        return bool(self._counted)

    def metrics(self) -> dict[str, float]:
        """The median over the launches that count, and the metrics that have one value for the whole series."""
        names = [name for first in self._counted[:1] for name in first if all(name in one for one in self._counted)]
        medians = {name: statistics.median(values[name] for values in self._counted) for name in names}
        return self._with_sustained(medians | _temperature(self.launches))

    def notes(self) -> list[str]:
        notes = []
        if self._could_not_settle:
            notes.append(
                "its runner is too old to wait for 'settle_s', so the timed runs may lie in the phone's launch boost."
                " Build the APK again with this version's `phonerack build-runner`"
            )
        if self._rig.device.kind == "android":
            counted = [launch for launch in self.launches if not launch.left_out]
            notes += launch_notes(counted, self._rig.watch.caps_from_load)
        return notes

    def _next_counted(self) -> dict[str, float]:
        device, spoilers, spoiled, late_percent = self._rig.device, self._rig.watch.spoilers, 0, 0.0
        is_adapting = self.source.follows_plan and not (self._is_settled or self._effort.launches)
        while True:
            launch = self._launch(replace(self.plan, monitor=self.energy.monitor()))
            launch = self.launches[-1] = replace(launch, replaced_late_percent=late_percent)
            samples = launch.samples
            if not spoilers(launch, may_heat=True):  # its calls count as late even if it is left out below
                late_percent = max(late_percent, self.source.setup.workload.metrics(samples).get(LATE, 0))
            if problems := spoilers(launch) or (spoilers(launch.cached) if launch.cached else []):
                self._leave_out(", and ".join(problem.what for problem in problems))
                spoiled += 1
                if spoiled >= MAX_TRIES:
                    raise not_ready(device, f"spoiled {MAX_TRIES} launches in a row", problems)
                self._rest_after(problems)
                continue
            if is_adapting and (longer := longer_warmup(self.plan, self._effort, samples.latencies_ns)):
                self.plan = longer
                self._leave_out("it was still warming up")
                continue
            try:
                values = self._values_of(launch)
            except Retry as retry:
                self._leave_out(str(retry))
                spoiled += 1
                if spoiled > MAX_TRIES:
                    raise Unavailable(f"{device.name} gave no energy reading in {spoiled} launches: {retry}.") from None
                continue
            if not self._is_settled:
                self._settle(launch)
            return values

    def _rest_after(self, problems: list[Problem]) -> None:
        if self.source.follows_plan and any(problem.id == "throttled" for problem in problems):
            self._rig.watch.rest()

    def _settle(self, first: Launch) -> None:
        subject, latencies_ns = self.source.setup.subject, first.samples.latencies_ns
        self.plan = adapted(self.plan, self._effort, latencies_ns, first.duration_s, subject.workload.period_ms)
        if self._rig.device.kind == "host":
            self.plan = for_cheap_launches(self.plan, self._effort, subject.provider)
        self._is_settled = True

    def _values_of(self, launch: Launch) -> dict[str, float]:
        """Raises Retry."""
        energy = self.energy.read(launch.samples.monitor) if launch.samples.monitor else {}
        values = launch.metrics() | energy | self.source.setup.workload.metrics(launch.samples)
        return values | ({LATE: max(values[LATE], launch.replaced_late_percent)} if LATE in values else {})

    def _sustained_metrics(self, launch: Launch) -> dict[str, float]:
        samples, subject = launch.samples, self.source.setup.subject
        found = {
            "sustained_slowdown_percent": slowdown_percent(self.timeline),
            LATE: subject.workload.metrics(samples).get(LATE),
        }
        if reason := why_growth_is_hidden(samples, subject):
            self.why_missing[_GROWTH] = reason
        else:
            found[_GROWTH] = memory_growth_mb(samples.monitor or {})
        return {name: value for name, value in found.items() if value is not None}

    def _with_sustained(self, values: dict[str, float]) -> dict[str, float]:
        """Both kinds of launch can be late, and the worse counts."""
        late = {LATE: max(values[LATE], self.sustained.get(LATE, 0))} if LATE in values else {}
        return values | self.sustained | late

    def _timeline(self, monitor: Json, reads_rails: bool) -> list[Json]:
        device = self._rig.device
        points = with_memory(timeline(monitor, device.battery_cells), monitor)
        try:
            return with_rails(points, monitor) if reads_rails else points
        except NoReading as reason:
            raise Unavailable(f"{device.name} gave no power for its sustained run: {reason}. Run again.") from None

    def _launch(self, plan: Plan, is_sustained: bool = False) -> Launch:
        self.launches.append(self.source.next(plan, self.launches, is_sustained))
        if self.launches[-1].samples.first_timed_ns is None and self.plan.settle_s:  # an older runner does not wait
            self.plan, self._could_not_settle = replace(self.plan, settle_s=0), True
        if plan.steady and self.launches[-1].samples.was_steady is None:  # nor does it end early
            self.plan = replace(self.plan, steady=None)
        return self.launches[-1]

    def _leave_out(self, reason: str) -> None:
        self.launches[-1] = replace(self.launches[-1], left_out=reason)


def _temperature(launches: list[Launch]) -> dict[str, float]:
    readings_c = [celsius for launch in launches for celsius in launch.battery_temperatures_c()]
    return {"battery_temperature_c": max(readings_c)} if readings_c else {}
