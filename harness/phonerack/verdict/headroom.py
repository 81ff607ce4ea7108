"""How far a limit must be from what a run measured, for the next run to pass it."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

DEFAULT_HEADROOM_PERCENT = 20
LEAST_HEADROOM_PERCENT = 10  # nights differ in ways that one run cannot show
# A few launches can agree by chance, so n of them are taken to scatter by at least this much over n.
UNSEEN_TIME_SCATTER, UNSEEN_MEMORY_SCATTER = 0.15, 0.05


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
