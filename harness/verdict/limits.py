"""The vote on a limit. Launches vote, not runs: runs within one process agree far more than processes do."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["pass", "fail", "inconclusive"]
LOOKS = (5, 10, 15)


@dataclass(frozen=True)
class LimitJudgement:
    verdict: Verdict
    value: float
    """The median over launches."""
    over: int
    """Launches on the wrong side of the limit."""
    launches: int


def dissent_allowed(launches: int) -> int:
    """The most votes that the losing side may have: a fair coin gives so few at most once in 32 times."""
    ways, votes = 0, 0
    while (ways := ways + math.comb(launches, votes)) * 32 <= 2**launches:
        votes += 1
    return max(votes - 1, 0)


def vote(values: Sequence[float], limit: float, higher_is_better: bool, may_fail: bool = True) -> LimitJudgement:
    if math.isnan(limit) or any(map(math.isnan, values)):
        raise ValueError("a limit cannot be judged on NaN")
    over = sum(1 for value in values if (value < limit if higher_is_better else value > limit))
    allowed = dissent_allowed(len(values))
    verdict: Verdict = "inconclusive"
    if over <= allowed:
        verdict = "pass"
    elif may_fail and len(values) - over <= allowed:
        verdict = "fail"
    return LimitJudgement(verdict, statistics.median(values), over, len(values))


def vote_so_far(values: Sequence[float], limit: float, higher_is_better: bool) -> LimitJudgement:
    """The vote at one of LOOKS. Nothing fails at the first, because a false alarm costs more than five launches."""
    return vote(values, limit, higher_is_better, may_fail=len(values) > LOOKS[0])
