"""The three accuracy metrics, from each sample's score, and how far chance alone could move them.

The metrics are exact for a given dataset. Their intervals say what another dataset of the same kind might give.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

_Z_95 = 1.96
_CHANCE_ERRORS = 3


@dataclass(frozen=True)
class Estimate:
    """A value in percent or in points, with its 95 % interval."""

    value: float
    low: float
    high: float

    def covers(self, limit: float) -> bool:
        return self.low < limit < self.high


def mean_percent(scores: Sequence[float]) -> Estimate:
    """The mean of scores from 0 to 1. The interval is Agresti and Coull's, which adds two scores of each extreme."""
    value = 100 * math.fsum(scores) / len(scores)
    low, high = _interval([*scores, 0, 0, 1, 1], weight=1, extra=4)
    return Estimate(value, max(min(low, value), 0), min(max(high, value), 100))


def paired_points(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The mean of `first` less that of `second`, where both scored the same samples.

    Pairing leaves out the samples on which the two agree, which makes the interval far narrower. Half a sample of each
    kind is added, as Agresti and Min advise, so that two sides which never disagree do not look certain.
    """
    differences = [one - other for one, other in zip(first, second, strict=True)]
    value = 100 * math.fsum(differences) / len(differences)
    low, high = _interval([*differences, -1, 0, 0, 1], weight=0.5, extra=4)
    return Estimate(value, max(min(low, value), -100), min(max(high, value), 100))


def _interval(values: list[float], weight: float, extra: int) -> tuple[float, float]:
    """The last `extra` values are the added ones, each of which counts as `weight` of a sample."""
    weights = [1.0] * (len(values) - extra) + [weight] * extra
    mean = statistics.fmean(values, weights)
    variance = statistics.fmean([(value - mean) ** 2 for value in values], weights)
    margin = _Z_95 * math.sqrt(variance / sum(weights))
    return 100 * (mean - margin), 100 * (mean + margin)


def is_chance(scores: Sequence[float], chance: float) -> bool:
    """Whether guessing, which scores `chance`, could well do as much. Halfway to perfect never counts as that."""
    margin = min(_CHANCE_ERRORS * math.sqrt(chance * (1 - chance) / len(scores)), (1 - chance) / 2)
    return statistics.fmean(scores) <= chance + margin
