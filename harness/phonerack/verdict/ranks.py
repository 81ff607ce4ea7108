"""Statistics of ranks: the one definition of a percentile, and the exact distribution of Mann and Whitney's U."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence


@functools.cache
def most_losses(pairs: int, chance: float) -> int:
    """Returns how few of the n x n comparisons one of two equal sides loses with at most this chance.

    It is -1 if even losing none is more likely than that.
    """
    allowed = chance * math.comb(2 * pairs, pairs)
    return sum(1 for orders in itertools.accumulate(_orders_by_losses(pairs)) if orders <= allowed) - 1


@functools.cache
def _orders_by_losses(pairs: int) -> list[int]:
    """These are the coefficients of the Gaussian binomial, the product of (1 - q^(n+k)) / (1 - q^k)."""
    orders = [1] + [0] * pairs**2
    for k in range(1, pairs + 1):
        for losses in reversed(range(pairs + k, len(orders))):
            orders[losses] -= orders[losses - pairs - k]
        for losses in range(k, len(orders)):
            orders[losses] += orders[losses - k]
    return orders


def percentile(ordered: Sequence[float], rank: float) -> float:
    """Interpolates between the two nearest samples, as numpy does. `ordered` must be sorted."""
    position = (len(ordered) - 1) * rank / 100
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (position - below)
