"""Whether the new side is worse than the old. A change is a ratio, unless its metric can be zero or negative."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from phonerack.spec.metrics import Metric
from phonerack.spec.policy import Threshold
from phonerack.verdict.limits import Verdict, by_agreement
from phonerack.verdict.ranks import most_losses

SCREEN_LAUNCHES = 3
LEVEL_NIGHTS = 20
LOOKS = (4, 8, 12, 16, 24, 32, 48)
"""The numbers of pairs after which an A/B is judged."""
MAX_PAIRS: int = LOOKS[-1]
FALSE_ALARM_CHANCE = 0.0002  # at each look
GLARING_PERCENT = 25
LARGE_TO_THRESHOLD = 2.5
"""A pass must rule out a worsening of this many times the threshold."""
BLOCKING_TO_THRESHOLD = 2
"""An undecided A/B blocks the run from this many times the threshold. At once it, too many equal models would."""
_ONE_SIDED_95, _MAD_TO_SD, _NIGHTS_FOR_SCATTER = 1.645, 1.4826, 5

Method = Literal["turns", "launches"]


@dataclass(frozen=True)
class RegressionJudgement:
    verdict: Verdict
    change_percent: float
    """The change in the value itself, so a fall in a metric that should be high is negative."""
    interval_percent: tuple[float, float] | None = None
    """The 95 % interval of the change. Only an A/B gives one."""
    pairs: int = 0
    could_miss_percent: float | None = None
    """The largest worsening that the values leave possible. It is None where they rule nothing out."""
    method: Method = "launches"
    """With `turns`, each pair is one process. With `launches`, it is two."""


def worsening(change: float, higher_is_better: bool, is_difference: bool = False) -> float:
    """Turns a change into how much worse the value got. Half the speed is 100 % worse, as twice the time is."""
    if not higher_is_better:
        return change
    return -change if is_difference else _worsening_percent(log_of(1 + change / 100), higher_is_better)


def with_gain(judged: RegressionJudgement, threshold: Threshold) -> RegressionJudgement:
    """Gives the real change to a judgement that was made on `threshold.less_gain`."""
    if threshold.gain is None:
        return judged
    ends = judged.interval_percent and (
        threshold.with_gain(judged.interval_percent[0]),
        threshold.with_gain(judged.interval_percent[1]),
    )
    return replace(judged, change_percent=threshold.with_gain(judged.change_percent), interval_percent=ends)


def leans_to_fail(
    judged: RegressionJudgement, threshold: float, higher_is_better: bool = False, is_difference: bool = False
) -> bool:
    """Whether an undecided comparison blocks the run. One that was made of single launches needs a glaring change."""
    least = BLOCKING_TO_THRESHOLD * threshold
    if not judged.pairs and not is_difference:
        least = max(least, GLARING_PERCENT)
    return not is_under(worsening(judged.change_percent, higher_is_better, is_difference), least)


def accepted_level(history: Sequence[float]) -> float | None:
    """The median of the first nights. It is then frozen, so that a slow creep adds up against it."""
    return statistics.median(history[:LEVEL_NIGHTS]) if len(history) else None


def against_level(value: float, level: float, threshold_percent: float, higher_is_better: bool) -> RegressionJudgement:
    """Compares two single values. It never fails, because only an A/B can tell noise from a change."""
    shift = log_of(value) - log_of(level)
    is_suspect = _worsening_percent(shift, higher_is_better) > threshold_percent
    return RegressionJudgement("inconclusive" if is_suspect else "pass", percent_of(shift))


def missable_tonight(
    value: float, nights: Sequence[float], higher_is_better: bool, is_difference: bool = False
) -> float | None:
    """Returns the largest worsening that tonight's value leaves possible, given how earlier nights scattered."""
    if len(nights) < _NIGHTS_FOR_SCATTER:
        return None
    scale, change = (float, float) if is_difference else (log_of, percent_of)
    earlier = list(map(scale, nights[:LEVEL_NIGHTS]))
    level = statistics.median(earlier)
    scatter = _MAD_TO_SD * statistics.median(abs(night - level) for night in earlier)
    shift = scale(value) - level
    return max(change((-shift if higher_is_better else shift) + _ONE_SIDED_95 * scatter), 0)


def screened(
    value: float, nights: Sequence[float], threshold_percent: float, higher_is_better: bool
) -> RegressionJudgement:
    """Passes a night that is level with earlier ones, unless they scatter enough to hide a large worsening."""
    judged = against_level(value, statistics.median(nights[:LEVEL_NIGHTS]), threshold_percent, higher_is_better)
    missable = missable_tonight(value, nights, higher_is_better)
    is_hidden = missable is not None and missable >= LARGE_TO_THRESHOLD * threshold_percent
    return replace(judged, verdict="inconclusive" if is_hidden else judged.verdict, could_miss_percent=missable)


def exactly(new: float, old: float, threshold_percent: float, higher_is_better: bool) -> RegressionJudgement:
    """For a metric without noise."""
    shift = log_of(new) - log_of(old)
    has_failed = not is_under(round(_worsening_percent(shift, higher_is_better), 9), threshold_percent)
    return RegressionJudgement("fail" if has_failed else "pass", percent_of(shift), could_miss_percent=0)


def by_difference(new: float, old: float, threshold: float, higher_is_better: bool) -> RegressionJudgement:
    """For a metric without noise that can be zero or negative. The change is in the metric's own unit."""
    loss = round(worsening(new - old, higher_is_better, is_difference=True), 9)
    return RegressionJudgement("fail" if loss > threshold else "pass", new - old, could_miss_percent=0)


def against_level_by_difference(
    value: float, level: float, threshold: float, higher_is_better: bool
) -> RegressionJudgement:
    """As `against_level`, for a metric that can be zero or negative."""
    judged = by_difference(value, level, threshold, higher_is_better)
    return RegressionJudgement("pass" if judged.verdict == "pass" else "inconclusive", judged.change_percent)


def confirm(
    old: Sequence[float], new: Sequence[float], threshold: float, metric: Metric, is_last: bool = False, gated: int = 1
) -> RegressionJudgement:
    """One look at separate launches, at least two of each side. Every new value is set against every old one.

    `gated` metrics share the chance of a false alarm. For a metric that is compared by difference, the threshold and
    the change are in its own unit.
    """
    pairs, is_difference = len(old), bool(metric.difference_unit)
    scale, change = (float, float) if is_difference else (log_of, percent_of)
    olds = list(map(scale, old))
    shifts = sorted(after - before for after in map(scale, new) for before in olds)
    if pairs < LOOKS[0]:  # ranks give no interval yet, so the range is widened by twice its width
        low, high = 3 * shifts[0] - 2 * shifts[-1], 3 * shifts[-1] - 2 * shifts[0]
    else:
        low, high = shifts[most_losses(pairs, 0.025)], shifts[-1 - most_losses(pairs, 0.025)]
    is_reversed = metric.higher_is_better
    worsenings = [change(-shift) for shift in reversed(shifts)] if is_reversed else list(map(change, shifts))
    verdict = by_agreement(worsenings, pairs, threshold) if metric.hardly_scatters else None
    if verdict is None and pairs >= LOOKS[1]:
        verdict = _by_ranks(worsenings, pairs, threshold, is_last, FALSE_ALARM_CHANCE / gated)
    elif verdict is None and pairs >= LOOKS[0]:
        verdict = _at_a_glance(worsenings, threshold, is_difference)
    shift, missable = statistics.median(shifts), change(-low if is_reversed else high)  # Hodges-Lehmann
    interval = change(low), change(high)
    return RegressionJudgement(verdict or "inconclusive", change(shift), interval, pairs, max(missable, 0))


def _at_a_glance(worsenings: Sequence[float], threshold: float, is_difference: bool) -> Verdict:
    """So few launches decide only what each of them agrees on."""
    if not is_difference and worsenings[0] > max(GLARING_PERCENT, threshold):
        return "fail"
    return "pass" if is_under(worsenings[-1], threshold) else "inconclusive"


def _by_ranks(worsenings: Sequence[float], pairs: int, threshold: float, is_last: bool, chance: float) -> Verdict:
    typical, upper = statistics.median(worsenings), worsenings[-1 - most_losses(pairs, 0.025)]
    losses = sum(1 for one in worsenings if one <= 0)
    # However many metrics share the chance, the last look must be able to fail a side that lost every time.
    if typical >= threshold and losses <= max(most_losses(pairs, chance), 0 if is_last else -1):
        return "fail"
    is_small = is_under(typical, threshold * (1 if is_last else 2 / 3))
    return "pass" if is_small and is_under(upper, LARGE_TO_THRESHOLD * threshold) else "inconclusive"


def is_under(loss: float, bound: float) -> bool:
    """No change at all is within even a bound of 0."""
    return loss <= 0 or loss < bound


def log_of(value: float) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(f"a regression cannot be judged on {value}")
    return math.log(max(value, 1e-12))  # so that none against none is no change, and one against none is a huge one


def percent_of(shift: float) -> float:
    return 100 * math.expm1(shift)


def _worsening_percent(shift: float, higher_is_better: bool) -> float:
    return percent_of(-shift if higher_is_better else shift)
