"""Tunes on one device: each setting must pass the file's test, and those that do are raced."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from phonerack.devices.slots import Slot
from phonerack.errors import DeviceError, DeviceTimeout, HarnessError, NotReady, as_harness_error
from phonerack.gate.alongside import evidence_of_others
from phonerack.gate.attempt import Attempt
from phonerack.gate.options import DeviceTest, Options
from phonerack.lab.lab import Lab
from phonerack.lab.visit import Connect, Visit
from phonerack.measure.energy import EnergyMeter
from phonerack.measure.failures import Ended
from phonerack.measure.measurement import Measurement
from phonerack.measure.series import Series
from phonerack.measure.setup import Setup
from phonerack.measure.sources import Attached
from phonerack.spec.metrics import CACHED_LOAD, METRICS, Sampling, is_exact
from phonerack.support.progress import Progress, silent
from phonerack.tune.race import Dropped, Goal, Race, Standings
from phonerack.tune.settings import Setting
from phonerack.verdict.evidence import Decision, Finding, decide


@dataclass
class Tuned:
    """What one device showed."""

    device: str
    soc: str | None = None
    standings: Standings[Setting] = field(default_factory=lambda: Standings({}, None))
    rejected: dict[Setting, Decision] = field(default_factory=dict)
    errors: dict[Setting | None, Decision] = field(default_factory=dict)
    """Why nothing is known of a setting. Under None is an error that ended the device's whole race."""
    warnings: dict[Setting, Sequence[str]] = field(default_factory=dict)


def tune_on(
    lab: Lab, slot: Slot, settings: Sequence[Setting], goal: Goal, options: Options, progress: Progress = silent
) -> Tuned:
    """The first setting is the file's own. After a lab fault the race starts again, so it is all on one phone."""
    tuned = Tuned(slot.name)

    def try_once(connect: Connect) -> _Trial:
        return _Trial(lab, slot, goal, options, progress, tuned).run(settings, connect)

    with closing(Visit(lab, slot, progress)) as visit:
        fault = visit.until_judged(try_once, slot.units).outcome.fault
    if fault:
        tuned.errors[None] = _error(fault.cause, str(fault))
    return tuned


class _Trial:
    def __init__(self, lab: Lab, slot: Slot, goal: Goal, options: Options, progress: Progress, tuned: Tuned) -> None:
        self.fault: HarnessError | None = None
        self._lab, self._slot, self._goal, self._options = lab, slot, goal, options
        self._progress, self._tuned = progress, tuned
        self._tested: dict[Setting, Measurement] = {}
        """The settings that can be launched: those that passed, and the file's own if it only broke a limit."""
        self._series: dict[Setting, Series] = {}
        self._launches: Counter[Setting] = Counter()

    def run(self, settings: Sequence[Setting], connect: Connect) -> _Trial:
        own, tuned = settings[0], self._tuned
        tuned.errors.clear()
        try:
            for number, setting in enumerate(settings, 1):
                if setting not in tuned.rejected:  # a verdict is never tried again
                    self._progress(f"testing {number} of {len(settings)}: {setting}")
                    self._test(setting, connect, is_own=setting is own)
            if passed := [setting for setting in self._tested if setting not in tuned.rejected]:
                tuned.standings = self._race(passed, own if own in self._tested else None)
        except Exception as error:
            self.fault = as_harness_error(error)
        return self

    def _test(self, setting: Setting, connect: Connect, is_own: bool) -> None:
        test = DeviceTest.of(setting.case.name, setting.case, self._slot, setting.provider, self._options)
        policy = replace(test.policy, raced_metric=self._goal.metric)
        has_vote = any(METRICS[limit.metric].sampling is Sampling.PER_LAUNCH for limit in policy.limits)
        effort = replace(test.effort, launches=test.effort.launches if has_vote else 1, wants_profile=False)
        attempt = Attempt(replace(test, effort=effort, policy=policy), self._lab, self._progress).run(connect)
        decision, main = attempt.decision, attempt.main
        if main:
            self._tuned.soc = main.setup.device.info.soc
        if isinstance(attempt.fault, DeviceError | DeviceTimeout | NotReady):
            raise attempt.fault
        if decision.verdict != "pass":
            self._leave_out(setting, decision)
        only_broke_limits = all(finding.cause in ("slo", "noise") for finding in decision.findings)
        if main and (decision.verdict == "pass" or (is_own and only_broke_limits)):
            self._tested[setting] = main
            self._tuned.warnings[setting] = attempt.result([]).warnings

    def _race(self, passed: list[Setting], own: Setting | None) -> Standings[Setting]:
        """The launches are made as those of an A/B are: over the link, and for one metric."""
        metric, first = self._goal.metric, self._tested[passed[0]]
        self._progress(f"racing for {metric}")
        for tested in self._tested.values():  # a later test may have removed an earlier one's files, to make room
            for setup in tested.rig.setups:
                Setup.on(setup.device, setup.subject, setup.timeout_s)
        effort = replace(first.effort, judged_metrics=frozenset({metric}), launches=None, is_detached=False)
        effort = replace(effort, wants_energy=False, wants_cache=metric == CACHED_LOAD)
        meter = EnergyMeter(effort, first.rig, first.setup.subject.longest_period_ms)
        with meter.ready():
            for setting, tested in self._tested.items():
                main = tested.anew(meter, effort.wants_cache)
                source = Attached(main.setup, main.rig, main.outputs, main.alongside, main.cache)
                self._series[setting] = Series(source, effort, meter.anew())
            standings = Race(passed, self._launch, self._goal, random.Random()).confirmed(own)
        for tested in self._tested.values():
            tested.setup.require_unchanged()
        return standings

    def _launch(self, setting: Setting) -> float:
        main, metric, series = self._tested[setting], self._goal.metric, self._series[setting]
        findings: list[Finding] = []
        values: dict[str, float] = {}
        try:
            sustains = series.needs_sustained_run(metric)
            values = main.metrics() if is_exact(metric) else series.sample(self._launches[setting], sustains)
        except Ended as end:
            findings.append(end.finding)
        self._launches[setting] += 1
        if main.outputs and main.outputs.problems:
            findings.append(Finding("fail", "output", "\n".join(main.outputs.problem_lines())))
        findings += decide([], evidence_of_others(main)).findings
        if findings:
            if damage := main.setup.damage():  # a setting is never blamed because a stored file was damaged
                raise damage
            self._leave_out(setting, Decision.of(findings))
        elif metric in values:
            return values[metric]
        else:
            reason = series.energy.unavailable.get(metric) or main.unavailable().get(metric, "a launch lacked it")
            self._leave_out(setting, _error("unavailable", f"{metric} is unavailable on {self._slot.name}: {reason}"))
        raise Dropped

    def _leave_out(self, setting: Setting, decision: Decision) -> None:
        if decision.verdict == "error":
            self._tuned.errors[setting] = decision
        else:
            self._tuned.rejected[setting] = decision


def _error(cause: str, message: str) -> Decision:
    return Decision((Finding("error", cause, message),))
