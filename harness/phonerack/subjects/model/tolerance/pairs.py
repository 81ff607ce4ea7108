"""Measures two arrays of one shape against each other, in blocks to spare memory: their sums, and their worst gap."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from phonerack.subjects.model.files.arrays import Array, blocks
from phonerack.subjects.model.protocol.types import shape_text


@dataclass(frozen=True)
class Side:
    """What one side's values are like. Each field has an entry for each channel."""

    mean: Array
    square: Array
    """The mean of the squares."""
    low: Array
    high: Array
    nonzero: Array
    """The share of the values that are not 0."""

    @property
    def rms(self) -> Array:
        return np.asarray(np.sqrt(self.square))

    @property
    def variance(self) -> Array:
        return np.asarray(np.maximum(self.square - self.mean**2, 0))

    @property
    def peak(self) -> Array:
        return np.asarray(np.maximum(self.high, -self.low))

    @property
    def is_constant(self) -> Array:
        return np.asarray(self.low == self.high)


@dataclass(frozen=True)
class Moments:
    """All values are in the unit that was asked for. A place where either side is not finite counts as 0 on both."""

    count: int
    """The elements in each channel."""
    actual: Side
    expected: Side
    error: Side
    product: Array
    """The mean of actual times expected."""

    @property
    def covariance(self) -> Array:
        return np.asarray(self.product - self.actual.mean * self.expected.mean)

    @property
    def correlation(self) -> Array:
        return np.asarray(self.covariance / np.sqrt(self.actual.variance * self.expected.variance))

    @property
    def has_lost_pattern(self) -> Array:
        """Whether the error is about as large as the expected variation, and less than half of that is left."""
        half = self.expected.variance / 2
        return np.asarray((self.error.variance > half) & (self.covariance < half))


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def paired_blocks(actual: Array, expected: Array) -> Iterator[tuple[int, Array, Array]]:
    """Yields the flat index at which each block starts, and both sides' values in it."""
    got, wanted = actual.reshape(-1), expected.reshape(-1)
    for block in blocks(got.size):
        yield block.start, got[block], wanted[block]


def real_pair(one: Array, other: Array) -> tuple[Array, Array]:
    """Returns complex numbers as pairs along one more axis, and others as they are."""
    if "c" not in (one.dtype.kind, other.dtype.kind):
        return one, other
    return _as_pairs(one), _as_pairs(other)


def _as_pairs(array: Array) -> Array:
    if array.dtype.kind != "c":
        array = array.astype(np.complex128)
    return array.reshape(-1).view(array.real.dtype).reshape(*array.shape, 2)


def finite_peak(array: Array) -> float:
    flat = array.reshape(-1)
    sizes = (np.abs(widened(flat[block])) for block in blocks(flat.size))
    return max((float(size.max(initial=0, where=np.isfinite(size))) for size in sizes), default=0.0)


def by_channel(array: Array, axis: int) -> Array:
    """Returns a view with three axes, of which the first is `axis`."""
    return array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1).transpose(1, 0, 2)


def channel_axes(array: Array) -> list[int]:
    """Nothing says which axis has the channels, so any with more than one entry may."""
    return [axis for axis, size in enumerate(array.shape) if size > 1]


def whole_moments(actual: Array, expected: Array, unit: float) -> Moments:
    """Takes each array as one channel. `unit` should be near the largest value, because squares can overflow."""
    return _moments(actual.reshape(1, 1, -1), expected.reshape(1, 1, -1), unit)


def channel_moments(actual: Array, expected: Array, axis: int, unit: float) -> Iterator[tuple[int, Moments]]:
    """Yields runs of channels, each with the index of its first."""
    got, wanted = by_channel(actual, axis), by_channel(expected, axis)
    for run in blocks(len(got), got[0].size):
        yield run.start, _moments(got[run], wanted[run], unit)


def _moments(actual: Array, expected: Array, unit: float) -> Moments:
    channels, rows, columns = actual.shape
    sums, product = np.zeros((3, 3, channels)), np.zeros(channels)
    low, high = np.full((3, channels), np.inf), np.full((3, channels), -np.inf)
    for some_rows in blocks(rows, columns):
        for some_columns in blocks(columns):
            sides = _sides(actual[:, some_rows, some_columns], expected[:, some_rows, some_columns], unit)
            sums += sides.sum(axis=2), np.einsum("sce,sce->sc", sides, sides), (sides != 0).sum(axis=2)
            product += np.einsum("ce,ce->c", sides[0], sides[1])
            low, high = np.minimum(low, sides.min(axis=2)), np.maximum(high, sides.max(axis=2))
    count = rows * columns
    mean, square, nonzero = sums / count
    got, wanted, error = (Side(mean[side], square[side], low[side], high[side], nonzero[side]) for side in range(3))
    return Moments(count, got, wanted, error, product / count)


def _sides(actual: Array, expected: Array, unit: float) -> Array:
    """Returns the actual values, the expected ones and the errors, each with one row for a channel."""
    sides = np.empty((3, *actual.shape))
    sides[0], sides[1] = actual, expected
    finite = np.isfinite(sides[:2]).all(axis=0)
    if not finite.all():
        sides[:2, ~finite] = 0
    sides[:2] /= unit
    sides[2] = sides[0] - sides[1]
    return sides.reshape(3, len(actual), -1)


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
