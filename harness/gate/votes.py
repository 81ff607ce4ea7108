"""The loops that launch until a vote is decided."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from harness.spec.slo import Limit
from harness.verdict.limits import LOOKS, LimitJudgement, vote, vote_so_far


def judge_limit(launch: Callable[[], float], limit: float, higher_is_better: bool = False) -> LimitJudgement:
    """Calls `launch` 5, 10 or 15 times, and says whether the typical launch keeps to `limit`."""
    only = Limit("value", limit, higher_is_better)
    return judge_limits(lambda: {only.metric: float(launch())}, [only])[only]


def judge_limits(
    launch: Callable[[], Mapping[str, float]], limits: Sequence[Limit], launches: int | None = None
) -> dict[Limit, LimitJudgement]:
    """All limits share the launches, which go on until each is decided, or number exactly `launches`."""
    seen: list[Mapping[str, float]] = []
    judge = vote if launches else vote_so_far
    for look in (launches,) if launches else LOOKS:
        seen += [launch() for _ in range(look - len(seen))]
        judged = {
            limit: judge([values[limit.metric] for values in seen], limit.value, limit.is_minimum) for limit in limits
        }
        if all(judgement.verdict != "inconclusive" for judgement in judged.values()):
            break
    return judged
