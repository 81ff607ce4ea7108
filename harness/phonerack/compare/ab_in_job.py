"""An A/B on energy whose launches are a part of the test's detached job, so that the phone is unplugged only once."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from phonerack.compare.ab import AB
from phonerack.errors import Unavailable
from phonerack.interfaces.kind import DeviceTest, Subject
from phonerack.measure.launcher import EarlyVerdict, Launcher, MakesJobs
from phonerack.measure.series import Series
from phonerack.spec.policy import Threshold
from phonerack.verdict.alternation import Alternation, Sample
from phonerack.verdict.changes import Change, changes_between
from phonerack.verdict.regression import LOOKS

_PAIRS = LOOKS[1]  # the fewest after which a small change can fail
_SPARE_PAIRS = 1


def needs_job(main: Series, thresholds: Sequence[Threshold]) -> bool:
    """A phone's power rails can be read over adb, while it charges."""
    names = {one.metric.name for one in thresholds if one.metric.needs == "energy"}
    has_rails = main.leased.device.may_have_energy_counters() and "battery_drain_percent_per_hour" not in names
    return main.effort.is_detached and bool(names) and not has_rails and isinstance(main.launcher, MakesJobs)


class ABInJob:
    def __init__(self, test: DeviceTest, main: Series, old: Subject, thresholds: Sequence[Threshold]) -> None:
        """Make it before the job starts. Raises OldSideFailed, or InputError if one job cannot run both sides."""
        assert isinstance(main.launcher, MakesJobs)
        self.thresholds = [one for one in thresholds if one.metric.needs == "energy"]
        self._main, self._pairs = main, 1 if test.options.quick else _PAIRS
        ab = AB(test, main, old, self.thresholds)
        self._old: Launcher = ab.old.launcher
        main.launcher.require_one_job(self._old)
        ab.patiently(self._old.prove)
        ab.patiently(self._old.try_once)  # a launch that fails ends the whole job
        self._new, _ = ab.new_side()
        order = [self._old, self._new, self._new, self._old] * self._pairs
        main.launcher.add_to_job(order[: 2 * (self._pairs + _SPARE_PAIRS)])

    def changes(self) -> list[Change]:
        """Call it once the job has ended."""
        old, new = (Series(launcher, self._main.energy) for launcher in (self._old, self._new))
        sides = Alternation(functools.partial(self._sample, new), functools.partial(self._sample, old))
        judged = dict(sides.judge(self.thresholds, self._pairs)) if self._pairs > 1 else {}
        for side in () if judged else (old, new):
            self._sample(side, wants_turns=False)
        changes = changes_between(old.metrics(), new.metrics(), self.thresholds, known=())
        return [replace(one, judgement=judged[one.threshold]) if one.threshold in judged else one for one in changes]

    def _sample(self, side: Series, wants_turns: bool) -> Sample:
        try:
            values = side.values(side.counted)
        except EarlyVerdict as end:
            if side.launcher is self._new:
                raise
            raise Unavailable(f"the old side ran at first, and then failed in the job: {end}") from None
        if lacking := [one.metric.name for one in self.thresholds if one.metric.name not in values]:
            raise Unavailable(
                f"{lacking[0]} is unavailable for {side.launcher.label}: {side.unavailable()[lacking[0]]}"
            )
        return Sample(values)
