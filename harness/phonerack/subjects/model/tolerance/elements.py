"""Finds the elements of an output that break a rule, and describes the worst."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from phonerack.subjects.model.files.arrays import Array
from phonerack.subjects.model.protocol.types import shape_text
from phonerack.subjects.model.tolerance.moments import paired_blocks, widened


@dataclass(frozen=True)
class Offenders:
    count: int
    worst: str
    """Where the worst one is, and both its values."""


def offenders(actual: Array, expected: Array, excess_of: Callable[[Array, Array], Array]) -> Offenders | None:
    """`excess_of` gets a block of each side, and returns a value above 0 for each element that breaks the rule."""
    count, most, worst_index = 0, 0.0, 0
    for start, got, wanted in paired_blocks(actual, expected):
        excess = excess_of(got, wanted)
        count += int(np.count_nonzero(excess > 0))
        index = int(excess.argmax())
        if excess[index] > most:
            most, worst_index = float(excess[index]), start + index
    return Offenders(count, _described(actual, expected, worst_index)) if count else None


def errors(actual: Array, expected: Array) -> Array:
    """Returns the size of each error, and 0 where either side is not finite."""
    got, wanted = widened(actual), widened(expected)
    return np.where(np.isfinite(got) & np.isfinite(wanted), np.abs(got - wanted), 0)


def finite_sizes(values: Array) -> Array:
    sizes = np.abs(widened(values))
    return np.where(np.isfinite(sizes), sizes, 0)


def misplaced(actual: Array, expected: Array) -> Array:
    """Marks each NaN or infinity that the other side does not have too."""
    finite = np.isfinite(actual) & np.isfinite(expected)
    if finite.all():
        return np.asarray(~finite)
    got, wanted = widened(actual), widened(expected)
    return np.asarray(~finite & (got != wanted) & ~(np.isnan(got) & np.isnan(wanted)))


def _described(actual: Array, expected: Array, flat_index: int) -> str:
    at = np.unravel_index(flat_index, actual.shape)
    got, wanted = actual.item(flat_index), expected.item(flat_index)
    place = f" at {shape_text(tuple(map(int, at)))}" if at else ""
    if isinstance(got, float | complex):
        return f"worst error {abs(got - wanted):.4g}{place}: {got:.6g} where {wanted:.6g} was expected"
    return f"first{place}: {got!r} where {wanted!r} was expected"
