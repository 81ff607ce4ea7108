"""The loop that launches two sides until their comparison is decided."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Sequence

from phonerack.spec.metrics import DEFAULT_THRESHOLD_PERCENT, Metric
from phonerack.spec.policy import Threshold
from phonerack.verdict import regression
from phonerack.verdict.limits import Values
from phonerack.verdict.regression import MAX_PAIRS, SCREEN_LAUNCHES, RegressionJudgement, confirm, screened


def judge_regression(
    candidate: Callable[[], float],
    baseline: Callable[[], float],
    history: Sequence[float] = (),
    higher_is_better: bool = False,
    max_pairs: int = 24,
) -> RegressionJudgement:
    """Whether `candidate` is at least 3 % worse than `baseline`. `history` has one value a night, oldest first.

    Three launches that are level with a steady history pass. Otherwise the two are launched in turn, from 4 to
    `max_pairs` times each. The rule itself ends at 48 pairs.
    """
    if max_pairs < regression.LOOKS[0]:
        raise ValueError(f"max_pairs is {max_pairs}, but an A/B needs at least {regression.LOOKS[0]} pairs")
    if nights := list(history):
        tonight = statistics.median(candidate() for _ in range(SCREEN_LAUNCHES))
        judged = screened(tonight, nights, DEFAULT_THRESHOLD_PERCENT, higher_is_better)
        if judged.verdict == "pass":
            return judged
    only = Threshold(Metric("value", "value", higher_is_better=higher_is_better), DEFAULT_THRESHOLD_PERCENT)
    turns = InTurn(lambda: {"value": float(candidate())}, lambda: {"value": float(baseline())})
    return next(turns.judge([only], max_pairs))[1]


class InTurn:
    """Launches two sides in the order old, new, new, old, so that a phone's drift falls on both alike."""

    def __init__(self, new: Callable[[], Values], old: Callable[[], Values]) -> None:
        self._new, self._old = new, old
        self.olds: list[Values] = []
        self.news: list[Values] = []

    def judge(
        self, thresholds: Sequence[Threshold], max_pairs: int = MAX_PAIRS
    ) -> Iterator[tuple[Threshold, RegressionJudgement]]:
        """Yields each threshold as soon as it is decided, and stops when all are."""
        undecided, last = list(thresholds), min(max_pairs, MAX_PAIRS)
        for pairs in [*(look for look in regression.LOOKS if look < last), last]:
            while undecided and len(self.olds) < pairs:
                self._launch_pair()
            for threshold in list(undecided):
                judgement = self.compare(threshold, is_last=pairs == last)
                if judgement.verdict != "inconclusive" or pairs == last:
                    undecided.remove(threshold)
                    yield threshold, judgement

    def has_values_of(self, metric: str) -> bool:
        return bool(self.olds) and all(metric in values for values in self.olds + self.news)

    def compare(self, threshold: Threshold, is_last: bool = False) -> RegressionJudgement:
        """Judges one metric on the launches so far."""
        metric = threshold.metric
        old, new = ([values[metric.name] for values in side] for side in (self.olds, self.news))
        percent = threshold.percent_from(statistics.median(old))
        return confirm(old, new, percent, metric.higher_is_better, bool(metric.difference_unit), is_last)

    def _launch_pair(self) -> None:
        if len(self.olds) % 2 == 0:
            self.olds.append(self._old())
            self.news.append(self._new())
        else:
            self.news.append(self._new())
            self.olds.append(self._old())
