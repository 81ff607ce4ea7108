"""Tunes on one device: each setting must pass the file's test, and those that do are raced."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NoReturn

from phonerack.devices.targets import Target
from phonerack.errors import DeviceError, DeviceTimeout, HarnessError, NotReady, as_harness_error
from phonerack.gate.attempt import Attempt
from phonerack.gate.connection import Connect
from phonerack.gate.gate import Gate
from phonerack.gate.lab import Lab
from phonerack.interfaces.options import Options
from phonerack.kinds import kind_of
from phonerack.measure.energy import EnergyMeter
from phonerack.measure.launcher import EarlyVerdict, FailedInTurns
from phonerack.measure.series import Series
from phonerack.measure.sides import TwoSides
from phonerack.spec.metrics import Sampling
from phonerack.support.progress import Progress, silent
from phonerack.tune.race import Dropped, Goal, Launches, Race, Standings
from phonerack.tune.settings import Setting
from phonerack.verdict.alternation import Alternation, Sample
from phonerack.verdict.evidence import Decision, Finding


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
    metrics: dict[Setting, dict[str, float]] = field(default_factory=dict)
    """What each setting's own test measured."""
    app_code: str | None = None
    """The Java with which an app gets the best setting."""


def tune_on(
    lab: Lab, target: Target, settings: Sequence[Setting], goal: Goal, options: Options, progress: Progress = silent
) -> Tuned:
    """Tunes on one device, with the file's own setting first. After a lab fault the race starts again, on one phone."""
    tuned = Tuned(target.name)

    with closing(Gate(lab, target, options, progress)) as gate:
        attempts = gate.connection.until_judged(
            lambda connect: _Tuner(gate, goal, tuned).run(settings, connect), target.units
        )
    if fault := attempts.outcome.fault:
        tuned.errors[None] = _error(fault.cause, str(fault))
    return tuned


class _Tuner(Launches[Setting]):
    """One attempt to test and race every setting on a device."""

    def __init__(self, gate: Gate, goal: Goal, tuned: Tuned) -> None:
        self.fault: HarnessError | None = None
        self._gate, self._goal, self._tuned, self._progress = gate, goal, tuned, gate.connection.progress
        self._tested: dict[Setting, Series] = {}
        """The settings that can be launched: those that passed, and the file's own if it only broke a limit."""
        self._raced: dict[Setting, Series] = {}

    def run(self, settings: Sequence[Setting], connect: Connect) -> _Tuner:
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
        test = self._gate.test(setting.case.name, setting.case, kind_of(setting.case), setting.provider)
        has_vote = any(limit.metric.sampling is Sampling.PER_LAUNCH for limit in test.limits)
        effort = replace(test.effort, launches=test.effort.launches if has_vote else 1, wants_profile=False)
        raced = replace(test, effort=effort, raced_metric=self._goal.metric.name)
        attempt = Attempt(raced, self._gate.connection.lab).run(connect)
        decision, main = attempt.decision, attempt.main
        if main:
            self._tuned.soc, self._tuned.metrics[setting] = main.leased.device.info.soc, main.metrics()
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
        metric = self._goal.metric.name
        self._progress(f"racing for {metric}")
        for tested in self._tested.values():
            tested.leased.files.put_again()
        effort = replace(self._tested[passed[0]].effort.for_comparing([metric]), launches=None)
        meter = EnergyMeter(self._tested[passed[0]].launcher.again(effort))
        with meter.ready():
            self._raced = {setting: Series(one.launcher.again(effort), meter) for setting, one in self._tested.items()}
            for series in self._raced.values():
                series.launcher.as_fair_to([other.launcher for other in self._raced.values()])
            standings = Race(passed, self, self._goal, random.Random()).confirmed(own)
        self._tuned.app_code = self._raced[standings.best].launcher.app_code() if standings.best else None
        for tested in self._tested.values():
            tested.leased.files.require_unchanged()
        return standings

    def value(self, setting: Setting) -> float:
        series, metric = self._raced[setting], self._goal.metric
        if metric.is_exact:
            return self._checked(setting, lambda: Sample(self._tested[setting].metrics())).alone[metric.name]
        return self._checked(setting, lambda: Sample(series.sample(series.counted, [metric]))).alone[metric.name]

    def alternation(self, new: Setting, old: Setting, metric: str) -> Alternation:
        sides = TwoSides(self._raced[old], self._raced[new], [self._goal.metric], new.case.keys.turns)

        def launch(setting: Setting, other: Setting, wants_turns: bool) -> Sample:
            try:
                sample = self._checked(setting, lambda: sides.sample(self._raced[setting], wants_turns))
            except FailedInTurns as failure:
                culprit = setting if failure.launcher is self._raced[setting].launcher else other
                self._drop(culprit, [failure.end.finding])
            if faults := self._raced[other].launcher.faults():
                self._drop(other, faults)
            return sample

        return Alternation(functools.partial(launch, new, old), functools.partial(launch, old, new))

    def _checked(self, setting: Setting, launch: Callable[[], Sample]) -> Sample:
        """Drops the setting unless the launch runs, has the right outputs, and gives the goal's metric."""
        series, metric = self._raced[setting], self._goal.metric.name
        try:
            sample = launch()
        except EarlyVerdict as end:
            self._drop(setting, [end.finding, *series.launcher.faults()])
        if faults := series.launcher.faults():
            self._drop(setting, faults)
        if metric not in sample.alone:
            reason = (self._tested[setting].unavailable() | series.energy.unavailable).get(metric, "a launch lacked it")
            self._drop(
                setting, [Finding("error", "unavailable", f"{metric} is unavailable on {self._tuned.device}: {reason}")]
            )
        return sample

    def _drop(self, setting: Setting, findings: list[Finding]) -> NoReturn:
        if damage := self._raced[setting].leased.files.damage():  # a damaged file is never the setting's fault
            raise damage
        self._leave_out(setting, Decision.of(findings))
        raise Dropped(setting)

    def _leave_out(self, setting: Setting, decision: Decision) -> None:
        if decision.verdict == "error":
            self._tuned.errors[setting] = decision
        else:
            self._tuned.rejected[setting] = decision


def _error(cause: str, message: str) -> Decision:
    return Decision((Finding("error", cause, message),))
