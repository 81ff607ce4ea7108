"""The rule for two sides that took turns. Each process gives one pair of values, and so one ratio.

The estimate is the mean of the log ratios without the highest and the lowest fifth, with Yuen's interval. So a process
in which one side had bad luck does not count, and four processes that agree are enough.
"""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Sequence

from phonerack.verdict.limits import Verdict
from phonerack.verdict.regression import RegressionJudgement, is_under, log_of, percent_of

LOOKS = (4, 6, 8, 12, 16, 24, 32, 48)
"""The numbers of pairs after which they are judged. Each is even, so that either side has loaded first as often."""
FALSE_ALARM_CHANCE = 0.0001  # at each look


def judge_pairs(
    old: Sequence[float],
    new: Sequence[float],
    threshold_percent: float,
    higher_is_better: bool,
    is_last: bool = False,
    gated: int = 1,
) -> RegressionJudgement:
    """One look. `gated` metrics share the chance of a false alarm."""
    shifts = [log_of(after) - log_of(before) for before, after in zip(old, new, strict=True)]
    shift, error, freedom = trimmed_mean(shifts)
    reach, loss = t_quantile(0.025, freedom) * error, -shift if higher_is_better else shift
    least, most = percent_of(loss - reach), percent_of(loss + reach)
    is_real = loss > t_quantile(FALSE_ALARM_CHANCE / gated, freedom) * error
    verdict: Verdict = "inconclusive"
    if is_under(most, threshold_percent):
        verdict = "pass"
    elif is_real and (percent_of(loss) if is_last else least) >= threshold_percent:
        verdict = "fail"
    interval = percent_of(shift - reach), percent_of(shift + reach)
    return RegressionJudgement(verdict, percent_of(shift), interval, len(shifts), max(most, 0), "turns")


def trimmed_mean(values: Sequence[float]) -> tuple[float, float, int]:
    """Returns the mean of the middle three fifths, its standard error, and its degrees of freedom."""
    count, cut = len(values), len(values) // 5
    kept = sorted(values)[cut : count - cut]
    winsorized, mean = [kept[0]] * cut + kept + [kept[-1]] * cut, statistics.fmean(kept)
    centre = statistics.fmean(winsorized)
    squares = sum((value - centre) ** 2 for value in winsorized)
    return mean, math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1


@functools.cache
def t_quantile(chance: float, freedom: int) -> float:
    """Returns the value that Student's t exceeds with this chance. SciPy would take longer to import than an A/B."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if _share_within(middle, freedom) < 1 - 2 * chance else (low, middle)
    return math.sqrt(freedom) * math.tan(high)


def _share_within(angle: float, freedom: int) -> float:
    """The chance that |t| is under sqrt(freedom) tan(angle), from Abramowitz and Stegun, 26.7.3 and 26.7.4."""
    is_odd, total = freedom % 2, 0.0
    term = math.cos(angle) if is_odd else 1.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if is_odd else math.sin(angle) * total
