"""The one definition of a percentile, which verdicts and reports share."""

from collections.abc import Sequence


def percentile(ordered: Sequence[float], rank: float) -> float:
    """Interpolates between the two nearest samples, as numpy does. `ordered` must be sorted."""
    position = (len(ordered) - 1) * rank / 100
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (position - below)
