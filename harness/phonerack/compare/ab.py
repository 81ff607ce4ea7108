"""Launches an old side and the new one in turn on one device, and says what changed."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from phonerack.errors import DeviceError, InputError
from phonerack.interfaces.kind import DeviceTest, OldSideUnfit, Subject
from phonerack.measure.launch import Launch
from phonerack.measure.launcher import EarlyVerdict
from phonerack.measure.series import Series
from phonerack.spec.policy import Threshold
from phonerack.support.json_type import Json
from phonerack.verdict.changes import Change, changes_between
from phonerack.verdict.regression import RegressionJudgement
from phonerack.verdict.votes import InTurn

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
        self._turns: InTurn | None = None

    def run(self, offer: Callable[[Launch], None]) -> None:
        """`offer` gets each launch of the new side that was made as the test's own are. Raises OldSideFailed."""
        main, old = self._main, self.old
        self.patiently(old.launcher.prove)
        with old.energy.ready():
            first = self._old_values(0)  # it shows which metrics the old side has, and is the first of the A/B too
            if self._is_quick:
                return
            # Both sides run over the link, so a detached test's own meter does not fit.
            # Nor does one with another source: a phone's rails and its gauge do not measure the same thing.
            has_own_meter = not main.effort.is_detached and old.energy.source in (None, main.energy.source)
            launcher = main.launcher.again(old.effort)
            launcher.follow(main.launcher)
            new = self.new = Series(launcher, main.energy if has_own_meter else old.energy)
            sustains = any(new.needs_sustained_run(threshold.metric) for threshold in self.thresholds)
            old_index, new_index = itertools.count(), itertools.count()

            def next_old() -> dict[str, float]:
                index = next(old_index)
                return self._old_values(index) if index else first

            def next_new() -> dict[str, float]:
                values = self._values(new, next(new_index))
                if has_own_meter and not sustains:
                    offer(new.launches[-1])
                return values

            self._turns = InTurn(next_new, next_old)
            noisy = [one for one in self.thresholds if not one.metric.is_exact and one.metric.name in first]
            for threshold, judgement in self._turns.judge(noisy):
                self._decided[threshold] = judgement
            if not noisy:
                next_new()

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
        changes = changes_between(self.old.metrics(), self.new.metrics(), self.thresholds)
        return [replace(change, judgement=self._judgement(change)) for change in changes]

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

    def _judgement(self, change: Change) -> RegressionJudgement:
        """A metric that is only shown gets the interval that the launches allow."""
        metric, turns = change.metric, self._turns
        if change.threshold:
            return self._decided.get(change.threshold, change.judgement)
        if turns and len(turns.olds) == len(turns.news) and turns.has_values_of(metric.name) and not metric.is_exact:
            return turns.compare(Threshold(metric, 0))
        return change.judgement

    def _values(self, side: Series, index: int) -> dict[str, float]:
        gated = [threshold.metric for threshold in self.thresholds]
        values = side.sample(index, gated)
        return values | {metric.name: metric.amount(values[metric.name]) for metric in gated if metric.name in values}

    def _old_values(self, index: int) -> dict[str, float]:
        return self.patiently(functools.partial(self._values, self.old, index))
