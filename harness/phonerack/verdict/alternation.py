"""The loop that launches two sides until their comparison is decided. It touches no device."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from phonerack.spec.metrics import DEFAULT_THRESHOLD_PERCENT, Metric
from phonerack.spec.policy import Threshold
from phonerack.verdict import paired, regression
from phonerack.verdict.limits import Values
from phonerack.verdict.regression import (
    GLARING_PERCENT,
    MAX_PAIRS,
    SCREEN_LAUNCHES,
    RegressionJudgement,
    confirm,
    leans_to_fail,
    log_of,
    screened,
    with_gain,
    worsening,
)


@dataclass(frozen=True)
class Sample:
    """What one launch of a side showed."""

    alone: Values
    own_turns: Values = field(default_factory=dict)
    others_turns: Values = field(default_factory=dict)
    """These two have the metrics of the turns that it then took with the other side, if it took any."""


Side = Callable[[bool], Sample]
"""Launches one side. The argument says whether turns are wanted."""


class Alternation:
    """Launches two sides in the order old, new, new, old, so that a phone's drift falls on both alike.

    A metric is judged on turns as long as every launch has them for it. Otherwise it is judged on what the sides
    showed alone, so nothing that was measured is lost when the turns have to stop.
    """

    def __init__(self, new: Side, old: Side) -> None:
        self._new, self._old = new, old
        self.olds: list[Sample] = []
        self.news: list[Sample] = []
        self.hidden: set[Metric] = set()
        """The metrics that were equal in turns, but far worse alone."""
        self._gated = 1

    def judge(
        self, thresholds: Sequence[Threshold], max_pairs: int = MAX_PAIRS
    ) -> Iterator[tuple[Threshold, RegressionJudgement]]:
        """Yields each threshold as soon as it is decided, and stops when all are."""
        undecided, last = list(thresholds), min(max_pairs, MAX_PAIRS)
        self._gated = max(sum(not one.metric.hardly_scatters for one in thresholds), 1)
        while undecided:
            self._launch_pair(any(self._wants_turns(one.metric, last) for one in undecided))
            for threshold in list(undecided):
                if judgement := self._decision(threshold, last):
                    undecided.remove(threshold)
                    yield threshold, with_gain(judgement, threshold)

    def estimate(self, metric: Metric) -> RegressionJudgement | None:
        """Returns the change so far in a metric, if there are enough launches for an interval."""
        threshold = Threshold(metric, 0)
        if len(self._in_turns(metric)[0]) >= paired.LOOKS[0] and metric not in self.hidden:
            return self._by_turns(threshold)
        is_known = all(metric.name in one.alone for one in self.olds + self.news)
        return self._by_launches(threshold) if is_known and len(self.olds) == len(self.news) > 1 else None

    def typical_in_turns(self, metric: Metric) -> float:
        """Returns the old side's value in its turns."""
        return statistics.median(self._in_turns(metric)[0])

    def _wants_turns(self, metric: Metric, last: int) -> bool:
        return not self.olds or (self._has_only_turns(metric) and 2 * len(self.olds) < last)

    def _decision(self, threshold: Threshold, last: int) -> RegressionJudgement | None:
        metric, pairs = threshold.metric, len(self.olds)
        if self._has_only_turns(metric):
            is_last = 2 * pairs >= last
            if not (2 * pairs in paired.LOOKS or is_last):
                return None
            judged = self._by_turns(threshold, is_last)
            if judged.verdict != "pass" or not self._is_far_worse_alone(threshold):
                self.hidden.discard(metric)
                return judged if judged.verdict != "inconclusive" or is_last else None
            self.hidden.add(metric)
        is_early_look = metric.hardly_scatters and 1 < pairs < regression.LOOKS[0]
        if not (pairs in (*regression.LOOKS, last, 2 * last) or is_early_look):
            return None
        judged = self._by_launches(threshold, is_last=pairs >= last)
        if judged.verdict == "inconclusive" and pairs == MAX_PAIRS and self._gated > 1:
            # Among many metrics, one often looks bad by chance. It gets as many pairs again before it blocks a run.
            blocks = leans_to_fail(judged, threshold.percent, metric.higher_is_better, bool(metric.difference_unit))
            return None if blocks else judged
        return judged if judged.verdict != "inconclusive" or pairs >= last else None

    def _is_far_worse_alone(self, threshold: Threshold) -> bool:
        """Sharing a process can hide a change. A side that heats the phone, for one, heats it for both."""
        loss = worsening(self._by_launches(threshold).change_percent, threshold.metric.higher_is_better)
        return loss > max(GLARING_PERCENT, threshold.percent)

    def _has_only_turns(self, metric: Metric) -> bool:
        return all(metric.name in one.own_turns for one in self.olds + self.news)

    def _in_turns(self, metric: Metric) -> tuple[list[float], list[float]]:
        """Returns the old side's values and the new side's, with one of each from every process."""
        pairs = [(one.own_turns, one.others_turns) for one in self.olds]
        pairs += [(one.others_turns, one.own_turns) for one in self.news]
        had = [(old[metric.name], new[metric.name]) for old, new in pairs if metric.name in old]
        return [old for old, _ in had], [new for _, new in had]

    def _by_turns(self, threshold: Threshold, is_last: bool = False) -> RegressionJudgement:
        old, new = self._in_turns(threshold.metric)
        new = list(map(threshold.less_gain, new))
        return paired.judge_pairs(old, new, threshold.percent, threshold.metric.higher_is_better, is_last, self._gated)

    def _by_launches(self, threshold: Threshold, is_last: bool = False) -> RegressionJudgement:
        metric = threshold.metric
        old, new = ([metric.amount(one.alone[metric.name]) for one in side] for side in (self.olds, self.news))
        new = list(map(threshold.less_gain, new))
        return confirm(old, new, threshold.percent_from(statistics.median(old)), metric, is_last, self._gated)

    def _launch_pair(self, wants_turns: bool) -> None:
        order = [(self.olds, self._old), (self.news, self._new)]
        for samples, launch in reversed(order) if len(self.olds) % 2 else order:
            samples.append(launch(wants_turns))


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
    sides = Alternation(lambda _: _sample_of(candidate()), lambda _: _sample_of(baseline()))
    return next(sides.judge([only], max_pairs))[1]


def _sample_of(value: float) -> Sample:
    log_of(value)  # it refuses what is no amount
    return Sample({"value": float(value)})
