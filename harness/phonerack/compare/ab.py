"""Launches an old side and the new one on one device, and says what changed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from phonerack.errors import DeviceError, InputError, OverBudget
from phonerack.interfaces.kind import DeviceTest, OldSideUnfit, Subject
from phonerack.measure.launch import Launch
from phonerack.measure.launcher import EarlyVerdict, FailedInTurns, Launcher
from phonerack.measure.series import Series
from phonerack.measure.sides import TwoSides
from phonerack.spec.metrics import METRICS
from phonerack.spec.policy import Threshold
from phonerack.support.json_type import Json
from phonerack.support.progress import Interim
from phonerack.verdict.alternation import Alternation, Sample
from phonerack.verdict.changes import Change, changes_between
from phonerack.verdict.numbers import change_text
from phonerack.verdict.regression import GLARING_PERCENT, LOOKS, MAX_PAIRS, RegressionJudgement

OLD_SIDE_TRIES = 3

T = TypeVar("T")


class OldSideFailed(Exception):
    """The old side failed on every try, and never ran, though the new side ran after each."""

    def __init__(self, failures: list[EarlyVerdict]) -> None:
        super().__init__((failures[-1].refusal or str(failures[-1])).partition("\n")[0])
        self.may_be_the_labs = all(failure.may_be_the_labs for failure in failures)
        self.has_loaded = failures[-1].stage != "load" and not any(failure.refusal for failure in failures)
        """If it has, its inputs may be to blame."""


class AB:
    """The old side keeps its own settings, and uses the new side's run counts. A quick A/B launches each side once."""

    def __init__(self, test: DeviceTest, main: Series, old: Subject, thresholds: Sequence[Threshold]) -> None:
        self._main, self.thresholds, self._is_quick = main, thresholds, test.options.quick
        effort = main.effort.for_comparing([threshold.metric.name for threshold in thresholds])
        try:
            launcher = test.kind.set_up(old, main.leased, effort)
        except InputError as error:
            raise OldSideUnfit(f"the old side cannot be set up: {error}") from None
        launcher.follow(main.launcher)
        self.old: Series = Series(launcher)
        self.new = main
        self._decided: dict[Threshold, RegressionJudgement] = {}
        self._test = test
        self._sides: TwoSides | None = None
        self._alternation: Alternation | None = None

    def run(self, offer: Callable[[Launch], None]) -> None:
        """`offer` gets each launch of the new side that was made as the test's own are. Raises OldSideFailed."""
        old, gated = self.old, [threshold.metric for threshold in self.thresholds]
        self.patiently(old.launcher.prove)
        with old.energy.ready():
            if self._is_quick:
                self.patiently(lambda: old.sample(0, gated))
                return
            launcher, is_as_tested = self.new_side()
            sides = self._sides = TwoSides(old, Series(launcher), gated, self._test.case.keys.turns)
            self._alternate(sides, offer if is_as_tested else lambda launch: None)

    def new_side(self) -> tuple[Launcher, bool]:
        """Returns a launcher that differs from the old side in nothing else, and whether it runs as the test's own."""
        launcher = self._main.launcher.again(self.old.effort)
        launcher.follow(self._main.launcher)
        self.old.launcher.as_fair_to([launcher])
        return launcher, launcher.as_fair_to([self.old.launcher])

    def _alternate(self, sides: TwoSides, offer: Callable[[Launch], None]) -> None:
        main, old, new = self._main, sides.old, sides.new
        first = self._sample(sides, old, wants_turns=True)  # it shows which metrics the old side has
        # Both sides run over the link, so a detached test's own meter does not fit.
        # Nor does one with another source: a phone's rails and its gauge do not measure the same thing.
        has_own_meter = not main.effort.is_detached and old.energy.source in (None, main.energy.source)
        self.new, new.energy = new, (main.energy if has_own_meter else old.energy).anew()
        may_vote = has_own_meter and not any(new.needs_sustained_run(one.metric) for one in self.thresholds)

        def next_old(wants_turns: bool) -> Sample:
            self._before_launch(alternation)
            return self._sample(sides, old, wants_turns) if alternation.olds else first

        def next_new(wants_turns: bool) -> Sample:
            self._before_launch(alternation)
            sample = self._sample(sides, new, wants_turns)
            if may_vote:
                offer(new.launches[-1])
            return sample

        alternation = self._alternation = Alternation(next_new, next_old)
        noisy = [one for one in self.thresholds if not one.metric.is_exact and one.metric.name in first.alone]
        for threshold, judgement in alternation.judge(noisy, self._test.case.keys.max_pairs or MAX_PAIRS):
            self._decided[threshold] = judgement
        if not noisy:
            next_new(wants_turns=False)

    def _before_launch(self, alternation: Alternation) -> None:
        """Between two pairs, says where the A/B stands, and ends it if other tests need its time."""
        launches = len(alternation.olds) + len(alternation.news)
        open_metrics = [one.metric for one in self.thresholds if not (one.metric.is_exact or one in self._decided)]
        if launches % 2 or not open_metrics or not (so_far := alternation.estimate(metric := open_metrics[0])):
            return
        change = change_text(so_far.change_percent, so_far.interval_percent, metric.difference_unit)
        self._test.progress(Interim(f"{metric} {change}"))
        if so_far.pairs >= LOOKS[0] and self._test.options.is_over_share():
            raise OverBudget(
                f"the A/B was still open after {launches} launches, with {metric} at {change}. It was ended there, so"
                " that the later tests get their share of --slo-budget. Raise that, or run this test alone."
            )

    def _sample(self, sides: TwoSides, side: Series, wants_turns: bool) -> Sample:
        """The new side's failure ends the test. If the old side fails in turns, it gets its tries alone."""
        launch = functools.partial(sides.sample, side, wants_turns)
        try:
            return self.patiently(launch) if side is sides.old else launch()
        except FailedInTurns as failure:
            if failure.launcher is sides.new.launcher:
                raise failure.end from None
            return self._sample(sides, side, wants_turns=False)

    @property
    def why_apart(self) -> str | None:
        """Why a metric that could have taken turns was judged on separate launches."""
        judged = [one for threshold, one in self._decided.items() if threshold.metric.takes_turns]
        if not (self._sides and self._alternation) or all(one.method == "turns" for one in judged):
            return None
        hidden = f"they were level in turns, but over {GLARING_PERCENT} % apart when each ran alone"
        return self._sides.why_apart or (hidden if self._alternation.hidden else None)

    def patiently(self, step: Callable[[], T], has_control: bool = True) -> T:
        """Takes a step of the old side, and tries again if it fails, because one kill must not drop a comparison.

        After each failure the new side is launched as a control, to show that the device itself still works.
        """
        failures: list[EarlyVerdict] = []
        for _ in range(OLD_SIDE_TRIES):
            try:
                return step()
            except EarlyVerdict as end:
                if end.finding.cause == "device":
                    raise
                failures.append(end)
            if has_control:
                self._main.launcher.try_once()
        failed = OldSideFailed(failures)
        if self.old.has_counted:
            raise DeviceError(
                f"the old side ran, and then failed {OLD_SIDE_TRIES} times in a row: {failed}. Run again."
            )
        raise failed

    def changes(self) -> list[Change]:
        """Returns the change in each metric that both sides have."""
        own = map(self._test.case.keys.metric, sorted(self.new.metrics().keys() - METRICS.keys()))
        known = [*METRICS.values(), *own]
        changes = changes_between(self.old.metrics(), self.new.metrics(), self.thresholds, known)
        return list(map(self._judged, changes))

    def differences(self) -> dict[str, str]:
        return self._main.launcher.differences(self.old.launcher)

    def decided_failures(self) -> list[Change]:
        """Returns the changes that had failed when the A/B was cut short."""
        return [change for change in self.changes() if change.has_failed] if self.old.has_counted else []

    def record(self) -> Json:
        old = self.old
        return {
            **old.launcher.details(old.launches),
            **old.details(),
            "metrics": old.metrics(),
            "launches": [launch.record() for launch in old.launches],
            "new_launches": [] if self._is_quick else [launch.record() for launch in self.new.launches],
        }

    def _judged(self, change: Change) -> Change:
        """A metric that is only shown gets the interval that the launches allow."""
        metric, alternation = change.metric, self._alternation
        if alternation is None or metric.is_exact:
            return change
        judged = self._decided.get(change.threshold) if change.threshold else alternation.estimate(metric)
        if judged and judged.method == "turns":  # the two values must be those that the change is of
            old = alternation.typical_in_turns(metric)
            change = replace(change, old=old, new=old * (1 + judged.change_percent / 100))
        return replace(change, judgement=judged or change.judgement)
