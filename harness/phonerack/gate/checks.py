"""The checks that every subject gets, whatever its kind."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from phonerack.compare.comparison import Comparison, WithBaseline
from phonerack.compare.merge_base import WithMergeBase
from phonerack.compare.with_history import WithHistory
from phonerack.errors import InputError, OverBudget, Unavailable
from phonerack.interfaces.kind import Check, DeviceTest, Draft, Subject
from phonerack.measure.launcher import EarlyVerdict
from phonerack.measure.series import Series
from phonerack.measure.voting import Voting
from phonerack.spec.doubts import MADE_UP_INPUTS, Warn
from phonerack.spec.policy import Limit
from phonerack.verdict.evidence import LAUNCHES, PROVIDER, CouldNotCheck, Finding
from phonerack.verdict.limits import JudgedLimit, on_one_value


class Doubts(Check):
    """Makes an error of each doubt that could change the verdict, and a warning of each other one."""

    names = ("the weighing of the doubts",)

    @contextlib.contextmanager
    def around(self, main: Series) -> Iterator[None]:
        yield
        test, draft, findings = self.test, self.draft, []
        judged = {*(limit.metric.name for limit in test.limits), *draft.compared_metrics, test.raced_metric}
        for doubt in *draft.doubts, *main.energy.doubts(main.metrics(), test.limits):
            matters = doubt.metrics is None or not doubt.metrics.isdisjoint(judged)
            if matters and not (test.options.only_warns and doubt.id == MADE_UP_INPUTS):
                findings.append(Finding("error", doubt.cause, doubt.text, waiver=doubt.id))
            else:
                draft.warnings.append(Warn.UNJUDGED_DOUBT.of(doubt.text))
        draft.add(self.names[0], findings)


class Proof(Check):
    """Has the launcher show that it runs on the provider. One that nobody named is skipped if it does not."""

    names = (PROVIDER,)

    def __init__(self, test: DeviceTest, comparisons: Sequence[Comparison], draft: Draft) -> None:
        super().__init__(test, draft)
        self._comparisons = comparisons

    @contextlib.contextmanager
    def around(self, main: Series) -> Iterator[None]:
        try:
            main.launcher.prove()
        except EarlyVerdict as end:
            if not (end.refusal and self.test.is_optional):
                raise
            raise EarlyVerdict(self._refused(end.refusal, main), check=PROVIDER) from None
        self.draft.add(PROVIDER)
        yield

    def _refused(self, refusal: str, main: Series) -> Finding:
        for comparison in reversed(self._comparisons):  # the history is the last, and needs no launch to answer
            if comparison.has_run_on_provider(main):
                return Finding(
                    "fail", "fallback", f"{refusal}\nIt ran for {comparison.old_name}, so it is not skipped."
                )
        return Finding("skip", "", refusal)


class LimitsAndComparisons(Check):
    """Makes the timed launches. An A/B comes first where it can, so that its launches vote on the limits too."""

    def __init__(self, test: DeviceTest, comparisons: Sequence[Comparison], draft: Draft) -> None:
        super().__init__(test, draft)
        self._comparisons = comparisons
        self.names = [*(limit.check_name for limit in test.limits), LAUNCHES]

    @contextlib.contextmanager
    def around(self, main: Series) -> Iterator[None]:
        # What is known already is judged at once, so that it stands even if the timed launches never end.
        known = on_one_value(self.test.limits, main.metrics())
        for judged in known:
            self._keep(judged)
        limits = [limit for limit in self.test.limits if limit not in (judged.limit for judged in known)]
        for comparison in self._comparisons if main.effort.is_detached else ():
            comparison.join_job(main)
        with main.energy.ready(limits):
            voting = Voting(main, limits, self._keep, max([1, *(one.launches_needed for one in self._comparisons)]))
            if not voting.can_share_launches:
                voting.finish()
            try:
                self._compare(main, voting)
            except (InputError, Unavailable, OverBudget):  # the device still works, and a limit may yet fail
                self._finish(main, voting, limits)
                raise
            self._finish(main, voting, limits)
        yield

    def _compare(self, main: Series, voting: Voting) -> None:
        is_wrong = bool(main.launcher.faults())
        for comparison in self._comparisons:
            if comparison.is_pending and is_wrong:
                comparison.skip("the outputs are wrong, so their speed is of no interest", is_noted=False)
            elif comparison.is_pending:
                comparison.run(main, voting)

    def _finish(self, main: Series, voting: Voting, limits: list[Limit]) -> None:
        voting.finish()
        reasons, device = main.unavailable(), main.leased.device.name
        for limit in limits:
            if reason := reasons.get(limit.metric.name):
                message = f"{limit.metric} has a limit, but is unavailable on {device}: {reason}"
                self.draft.evidence.append((limit.check_name, CouldNotCheck("unavailable", message)))
        self.draft.add(LAUNCHES)

    def _keep(self, judged: JudgedLimit) -> None:
        self.draft.limits.append(judged)
        self.draft.evidence.append((judged.limit.check_name, judged.evidence()))


def find_old_sides(
    test: DeviceTest, subject: Subject, checks: Sequence[Check], draft: Draft, device_names: frozenset[str]
) -> list[Comparison]:
    """Returns the test's comparisons, in the order in which they are made. This needs no device."""
    given = test, subject, checks, draft
    against, history = WithMergeBase(*given), WithHistory(*given)
    if history.source in test.sources:
        history.find(device_names)
    if against.source in test.sources:
        against.find(history)
    has_baseline = WithBaseline.source in test.sources and (test.case.keys.better or not against.uses_baseline)
    baselines = WithBaseline.for_each_provider(*given) if has_baseline else []
    return [comparison for comparison in (*baselines, against, history) if comparison.source in test.sources]
