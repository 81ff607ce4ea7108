"""Runs an old side and the new one in turn on one device, and says what changed."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from phonerack.errors import DeviceError, InputError
from phonerack.measure.failures import Ended, blaming
from phonerack.measure.launch import Launch
from phonerack.measure.measurement import Measurement
from phonerack.spec.metrics import CACHED_LOAD, METRICS, is_exact
from phonerack.spec.policy import Threshold
from phonerack.subjects.model.workloads.subject import Subject
from phonerack.support.json_type import Json
from phonerack.verdict.changes import Change, as_amount, changes_between
from phonerack.verdict.regression import RegressionJudgement
from phonerack.verdict.votes import InTurn

OLD_SIDE_TRIES = 3
T = TypeVar("T")


class OldSideFailed(Exception):
    """The old side failed on every try, and never ran, though the new side ran after each."""

    def __init__(self, failures: list[Ended], has_loaded: bool) -> None:
        super().__init__((failures[-1].refusal or str(failures[-1])).partition("\n")[0])
        self.may_be_the_labs = all(failure.may_be_the_labs for failure in failures)
        self.has_loaded = has_loaded and not any(failure.refusal for failure in failures)
        """If it has, its inputs may be to blame."""


class OldSideUnfit(InputError):
    """The old side runs, but cannot be given today's dataset."""


class OldSide:
    """The old version in an A/B. It keeps its own settings, and uses the new version's run counts."""

    def __init__(self, subject: Subject, main: Measurement, thresholds: Sequence[Threshold]) -> None:
        compared = frozenset(threshold.metric for threshold in thresholds)
        effort = replace(main.effort, judged_metrics=compared, wants_energy=False, is_detached=False)
        effort = replace(effort, wants_cache=CACHED_LOAD in compared)
        self.measurement = Measurement(main.rig.set_up(subject, effort.timeout_s), effort, main.rig)
        self.measurement.series.follow(main.series)

    def patiently(self, step: Callable[[], T], control: Callable[[], object]) -> T:
        """Takes a step of the old side, and tries again if it fails, because one kill must not drop a comparison.

        `control` runs after each failure, to show that the device itself still works.
        """
        failures: list[Ended] = []
        for _ in range(OLD_SIDE_TRIES):
            try:
                return step()
            except Ended as end:
                if end.finding.cause == "device":
                    raise
                failures.append(end)
            control()
        tried = self.measurement.setup.trail.last_failed
        failed = OldSideFailed(
            failures, has_loaded=not (tried and tried.transcript and tried.transcript.stage == "load")
        )
        if self.measurement.series.has_counted:
            raise DeviceError(
                f"the old side ran, and then failed {OLD_SIDE_TRIES} times in a row: {failed}. Run again."
            )
        raise failed


class AB:
    """Two sides that are launched in turn. A quick one launches each side once."""

    def __init__(
        self, main: Measurement, old_subject: Subject, thresholds: Sequence[Threshold], is_quick: bool
    ) -> None:
        self._thresholds, self._is_quick = thresholds, is_quick
        self._old_side = OldSide(old_subject, main, thresholds)
        self.old, self.new = self._old_side.measurement, main
        self._sustains = any(main.series.needs_sustained_run(threshold.metric) for threshold in thresholds)
        self._decided: dict[Threshold, RegressionJudgement] = {}
        self._turns: InTurn | None = None

    def run(self, offer: Callable[[Launch], None]) -> None:
        """`offer` gets each launch of the new side that was made as the test's own are. Raises OldSideFailed."""
        self._old_step(self.old.prove_provider)
        with self.old.series.energy.ready():
            # One launch shows which metrics the old side has. It is also the first of the A/B.
            first = self._old_values(0)
            if self._is_quick:
                return
            # Both sides run over the link, so a detached test's own meter does not fit.
            # Nor does one with another source: a phone's rails and its gauge do not measure the same thing.
            old_meter, new_meter = self.old.series.energy, self.new.series.energy
            fits = not self.new.effort.is_detached and old_meter.source in (None, new_meter.source)
            has_all_metrics = fits and (self.old.effort.wants_cache or not self.new.cache.is_proved)
            self.new = self.new.anew(new_meter if fits else old_meter, self.old.effort.wants_cache)
            own, shared = self.new.series.plan, self.old.series.plan  # an older runner can do less
            self.new.series.plan = replace(own, settle_s=shared.settle_s, steady=shared.steady)
            old_index, new_index = itertools.count(), itertools.count()

            def next_old() -> dict[str, float]:
                index = next(old_index)
                return self._old_values(index) if index else first

            def next_new() -> dict[str, float]:
                values = self._values(self.new, next(new_index))
                if has_all_metrics and own.settle_s == shared.settle_s and not self._sustains:
                    offer(self.new.series.launches[-1])
                return values

            turns = self._turns = InTurn(next_new, next_old)
            noisy = [one for one in self._thresholds if not is_exact(one.metric) and one.metric in first]
            for threshold, judgement in turns.judge(noisy):
                self._decided[threshold] = judgement
            if not noisy:
                next_new()

    def with_old_side(self, step: Callable[[Measurement], T]) -> T:
        """Takes a further step of the old side, once `run` has shown that it works."""
        return self._old_step(functools.partial(step, self.old))

    def changes(self) -> list[Change]:
        """Returns the change in each metric that both sides have."""
        return [_with_interval(change, self._turns) if self._turns else change for change in self._changes()]

    def decided_failures(self) -> list[Change]:
        """Returns the changes that had failed when the A/B was cut short."""
        if not self.old.series.has_counted:
            return []
        return [change for change in self._changes() if change.has_failed]

    def record(self, source: str) -> Json:
        model, old = self.old.setup.workload.model, self.old
        return old.details() | {
            "source": source,
            "model": {"name": model.name, "sha256": model.sha256},
            "provider": old.setup.subject.provider,
            "metrics": old.metrics(),
            "launches": [launch.record() for launch in old.series.launches],
            "new_launches": [] if self._is_quick else [launch.record() for launch in self.new.series.launches],
        }

    def _changes(self) -> list[Change]:
        changes = changes_between(self.old.metrics(), self.new.metrics(), self._thresholds)
        return [
            replace(change, judgement=self._decided[change.threshold]) if change.threshold in self._decided else change
            for change in changes
        ]

    def _values(self, side: Measurement, index: int) -> dict[str, float]:
        values = side.series.sample(index, self._sustains)
        return {metric: as_amount(metric, value) for metric, value in values.items()}

    def _old_values(self, index: int) -> dict[str, float]:
        return self._old_step(functools.partial(self._values, self.old, index))

    def _old_step(self, step: Callable[[], T]) -> T:
        return self._old_side.patiently(step, control=self._launch_new_side)

    def _launch_new_side(self) -> None:
        setup = self.new.setup
        with blaming(setup, self.new.rig.references):
            setup.untimed(setup.session)


def _with_interval(change: Change, turns: InTurn) -> Change:
    """Gives a metric that is only shown the interval that the A/B's launches allow."""
    if change.threshold or is_exact(change.metric) or not turns.has_values_of(change.metric):
        return change
    return replace(
        change, judgement=turns.compare(Threshold(change.metric, 0, METRICS[change.metric].higher_is_better))
    )
