"""The vote on a limit. Launches vote, not runs: runs within one process agree far more than processes do."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Literal

from phonerack.spec.metrics import Metric, Sampling
from phonerack.spec.policy import Limit
from phonerack.support.json_type import Json
from phonerack.verdict import limits
from phonerack.verdict.evidence import Checked, Finding
from phonerack.verdict.numbers import beside, plus_minus

Verdict = Literal["pass", "fail", "inconclusive"]
LOOKS = (2, 3, 5, 10, 15)
# After so many launches, a limit passes or fails if every launch is this many times better or worse than it.
_CLEARLY_WITHIN = {2: 2.0, 3: 1.3}
_CLEARLY_BEYOND = {3: 2.5, 5: 1.5}
_VOTES_TO_PASS, _VOTES_TO_FAIL = 5, 10
_SPREADS_TO_PASS, _SPREADS_TO_FAIL, _AGREEING_TO_FAIL = 3, 5, 3
DEFAULT_HEADROOM_PERCENT = 20
LEAST_HEADROOM_PERCENT = 10  # nights differ in ways that one run cannot show
# A few launches can agree by chance, so n of them are taken to scatter by at least this much over n.
UNSEEN_TIME_SCATTER, UNSEEN_MEMORY_SCATTER = 0.15, 0.05


@dataclass(frozen=True)
class LimitJudgement:
    verdict: Verdict
    value: float
    """The median over launches."""
    over: int
    """Launches on the wrong side of the limit."""
    launches: int


@dataclass(frozen=True)
class JudgedLimit:
    limit: Limit
    judgement: LimitJudgement
    uncertainty: float | None = None

    def __str__(self) -> str:
        limit, judged = self.limit, self.judgement
        bound, side = ("minimum", "under") if limit.is_minimum else ("limit", "over")
        value = beside(judged.value, limit.value) + plus_minus(self.uncertainty)
        text = f"{limit.metric} is {value}, {bound} {limit.value:.15g}"
        if limit.metric.sampling is not Sampling.PER_LAUNCH:
            return text
        if judged.launches == 1:
            return f"{text} (quick: one launch, no vote)"
        return f"{text} ({judged.over} of {judged.launches} launches {side})"

    def evidence(self) -> Checked:
        if self.judgement.verdict == "fail":
            return Checked((Finding("fail", "slo", str(self)),))
        if self.judgement.verdict == "inconclusive":
            is_beyond = _is_beyond(self.judgement.value, self.limit.value, self.limit.is_minimum)
            return Checked((Finding.undecided(f"too close to call: {self}", is_beyond),))
        return Checked()

    def record(self) -> Json:
        bound = "min" if self.limit.is_minimum else "max"
        return {"metric": self.limit.metric.name, bound: self.limit.value, **asdict(self.judgement)}


def _is_beyond(value: float, limit: float, higher_is_better: bool) -> bool:
    return value < limit if higher_is_better else value > limit


def dissent_allowed(launches: int) -> int:
    """Returns how many launches may disagree with a verdict: 0 of 5, 1 of 10, 3 of 15.

    It is the largest number for which a fair coin would give so one-sided a vote at most once in 32 times.
    """
    ways, votes = 0, 0
    while (ways := ways + math.comb(launches, votes)) * 32 <= 2**launches:
        votes += 1
    return max(votes - 1, 0)


def vote(values: Sequence[float], limit: float, higher_is_better: bool, may_fail: bool = True) -> LimitJudgement:
    if math.isnan(limit) or any(map(math.isnan, values)):
        raise ValueError("a limit cannot be judged on NaN")
    over = sum(1 for value in values if _is_beyond(value, limit, higher_is_better))
    allowed = dissent_allowed(len(values))
    verdict: Verdict = "inconclusive"
    if over <= allowed:
        verdict = "pass"
    elif may_fail and len(values) - over <= allowed:
        verdict = "fail"
    return LimitJudgement(verdict, statistics.median(values), over, len(values))


def vote_so_far(values: Sequence[float], limit: Limit) -> LimitJudgement:
    """The vote at one of LOOKS. A close one fails no sooner than at ten, because a false alarm costs more than time."""
    judged = vote(values, limit.value, limit.is_minimum, may_fail=len(values) >= _VOTES_TO_FAIL)
    verdict = None if limit.metric.difference_unit else _by_margin(values, limit.value, limit.is_minimum)
    if verdict is None and limit.metric.hardly_scatters:
        sign = -1 if limit.is_minimum else 1
        verdict = by_agreement([sign * value for value in values], len(values), sign * limit.value)
    if verdict:
        return replace(judged, verdict=verdict)
    return judged if len(values) >= _VOTES_TO_PASS else replace(judged, verdict="inconclusive")


def by_agreement(values: Sequence[float], launches: int, bound: float) -> Verdict | None:
    """Decides a metric that hardly scatters, if its values are far closer to each other than to their upper bound."""
    low, high = min(values), max(values)
    if high + _SPREADS_TO_PASS * (high - low) < bound:
        return "pass"
    return "fail" if launches >= _AGREEING_TO_FAIL and low - _SPREADS_TO_FAIL * (high - low) > bound else None


def _by_margin(values: Sequence[float], limit: float, higher_is_better: bool) -> Verdict | None:
    """Decides a limit that is so far from every launch that no noise could have put it there."""
    ratios = [value / limit for value in values] if limit else []
    if not ratios or min(ratios) <= 0 or not math.isfinite(max(ratios)):
        return None
    if higher_is_better == (limit > 0):
        ratios = [1 / ratio for ratio in ratios]
    if max(ratios) * _CLEARLY_WITHIN.get(len(values), math.inf) < 1:
        return "pass"
    return "fail" if min(ratios) > _CLEARLY_BEYOND.get(len(values), math.inf) else None


def on_one_value(limits: Iterable[Limit], metrics: Mapping[str, float]) -> list[JudgedLimit]:
    """Judges each limit whose metric is there, with no vote."""
    known = (limit for limit in limits if limit.metric.name in metrics)
    return [JudgedLimit(one, vote([metrics[one.metric.name]], one.value, one.is_minimum)) for one in known]


Values = Mapping[str, float]


def judge_limit(launch: Callable[[], float], limit: float, higher_is_better: bool = False) -> LimitJudgement:
    """Calls `launch` from 2 to 15 times, and says whether the typical launch keeps to `limit`."""
    ballot = Ballot([Limit(Metric("value", "value"), limit, higher_is_better)])
    while not (decided := ballot.add({"value": float(launch())})):
        pass
    return decided[0].judgement


class Ballot:
    """The vote of a test's launches on its limits. A limit that is decided is not voted on again."""

    def __init__(self, undecided: Sequence[Limit], launches: int | None = None) -> None:
        """With `launches`, there is one vote after exactly that many."""
        self.undecided, self._launches = list(undecided), launches
        self.seen: list[Values] = []

    def add(self, values: Values) -> list[JudgedLimit]:
        """Counts one more launch, and returns the limits that it decides."""
        self.seen.append(values)
        looks = (self._launches,) if self._launches else limits.LOOKS
        if len(self.seen) not in looks:
            return []
        judged = [JudgedLimit(limit, self._judge(limit)) for limit in self.undecided]
        decided = [one for one in judged if one.judgement.verdict != "inconclusive" or len(self.seen) == looks[-1]]
        self.undecided = [one.limit for one in judged if one not in decided]
        return decided

    def _judge(self, limit: Limit) -> LimitJudgement:
        values = [launch[limit.metric.name] for launch in self.seen]
        if self._launches:
            return vote(values, limit.value, limit.is_minimum)
        return vote_so_far(values, limit)


def needed_headroom_percent(launches: Sequence[float], unseen_scatter: float) -> float:
    """The vote passes when nearly all launches are within the limit, which takes two standard deviations.

    The run's own median may have been lucky too, so three of its standard errors are added.
    """
    logs = [math.log(value) for value in launches if value > 0]
    count = max(len(logs), 1)
    scatter = max(statistics.stdev(logs) if count > 1 else 0, unseen_scatter / count)
    return max(100 * math.expm1(scatter * (2 + 3 / math.sqrt(count))), LEAST_HEADROOM_PERCENT)


def limit_with(value: float, headroom_percent: float, is_minimum: bool) -> float:
    """Returns a limit of three digits, rounded away from the value."""
    factor = 1 + headroom_percent / 100
    exact = Decimal(f"{value / factor if is_minimum else value * factor:.12g}")
    step = Decimal(1).scaleb(exact.adjusted() - 2)
    return float(exact.quantize(step, ROUND_FLOOR if is_minimum else ROUND_CEILING))
