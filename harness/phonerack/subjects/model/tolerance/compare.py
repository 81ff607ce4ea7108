"""Whether outputs are right, and how far apart two sets of them are."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping

import numpy as np

from phonerack.subjects.model.files.arrays import Array, to_array, to_tensor
from phonerack.subjects.model.files.facts import Meaning, Precision
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.protocol.types import STRING, element_name, is_float, shape_text
from phonerack.subjects.model.protocol.values import Map, Tensor, Value, ValueSet, release
from phonerack.subjects.model.tolerance.labels import label_problem, look_like_labels
from phonerack.subjects.model.tolerance.numbers import number_problem
from phonerack.subjects.model.tolerance.pairs import (
    errors,
    finite_peak,
    finite_sizes,
    misplaced,
    offenders,
    paired_blocks,
    real_pair,
    whole_moments,
    widened,
)

_MOST_ITEMS, _MOST_ELEMENTS = 1000, 100_000  # the search takes their product in steps


def differences(
    actual: ValueSet,
    expected: ValueSet,
    tolerance: Tolerance,
    precision: Precision,
    meanings: Mapping[str, Meaning] | None = None,
) -> dict[str, str]:
    """Says what is wrong with each output that is wrong. `meanings` are those of the model's `Facts`."""
    problems = {}
    for name, wanted in expected.items():
        if problem := _Check(tolerance, precision, (meanings or {}).get(name)).value(actual.get(name), wanted):
            problems[name] = problem
    return problems


def distances(new: ValueSet, old: ValueSet) -> dict[str, dict[str, bool | float]]:
    """Says how far each output that both sides have has moved."""
    found: dict[str, dict[str, bool | float]] = {}
    for name in filter(old.__contains__, new):
        after, before = new[name], old[name]
        found[name] = {"identical": after == before}
        if isinstance(after, Tensor) and isinstance(before, Tensor) and _are_comparable(after, before):
            with _arrays(after, before) as (one, other):
                gaps = [np.abs(widened(a) - widened(b)).max() for _, a, b in paired_blocks(one, other)]
                if math.isfinite(largest := float(np.max(gaps, initial=0))):
                    found[name] |= {"max_difference": largest, "cosine": _cosine(one, other)}
    return found


def relative_error(actual: Value, expected: Value) -> float:
    """Returns the error's RMS over the expected values' RMS. It is infinite where the two cannot be compared."""
    if actual == expected:
        return 0.0
    if not (isinstance(actual, Tensor) and isinstance(expected, Tensor) and _are_comparable(actual, expected)):
        return math.inf
    if 0 in actual.shape:
        return 0.0
    with _arrays(actual, expected) as (got, wanted):
        if offenders(got, wanted, misplaced):
            return math.inf
        whole = whole_moments(*real_pair(got, wanted), finite_peak(wanted) or 1.0)
    error, scale = float(whole.error.rms.item()), float(whole.expected.rms.item())
    if not error:
        return 0.0
    return error / scale if scale else math.inf


def _are_comparable(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and STRING not in (one.element, other.element)


@contextlib.contextmanager
def _arrays(one: Tensor, other: Tensor) -> Iterator[tuple[Array, Array]]:
    with np.errstate(all="ignore"):
        yield to_array(one), to_array(other)
    release(one.data)
    release(other.data)


def _cosine(one: Array, other: Array) -> float:
    if not one.size:
        return 0.0
    whole = whole_moments(*real_pair(one, other), max(finite_peak(one), finite_peak(other)) or 1.0)
    norms = whole.actual.rms.item() * whole.expected.rms.item()
    return float(whole.product.item() / norms) if norms else 0.0


class _Check:
    def __init__(self, tolerance: Tolerance, precision: Precision, meaning: Meaning | None) -> None:
        self._tolerance = tolerance
        self._is_elementwise = tolerance.rtol is not None or tolerance.atol is not None
        self._is_explicit = self._is_elementwise or tolerance.min_cosine is not None
        self._precision = precision
        self._meaning = meaning

    def value(self, actual: Value, expected: Value) -> str | None:
        if isinstance(actual, Tensor) and isinstance(expected, Tensor):
            return self._tensor(actual, expected)
        if isinstance(actual, Map) and isinstance(expected, Map):
            got, wanted = (to_array(side.keys).tolist() for side in (actual, expected))
            if sorted(got) != sorted(wanted):
                return f"has the keys {got[:10]} where {wanted[:10]} were expected"
            return self._tensor(_in_key_order(actual), _in_key_order(expected))
        if isinstance(actual, list) and isinstance(expected, list):
            if len(actual) != len(expected):
                return f"has {len(actual)} items where {len(expected)} were expected"
            problems = (self.value(*pair) for pair in zip(actual, expected, strict=True))
            return next((f"item {index} {problem}" for index, problem in enumerate(problems) if problem), None)
        return None if actual is expected else "is missing, or another kind of value than expected"

    def _tensor(self, actual: Tensor, expected: Tensor) -> str | None:
        if actual.shape != expected.shape:
            return f"has shape {shape_text(actual.shape)} where {shape_text(expected.shape)} was expected"
        if actual == expected or 0 in actual.shape:
            return None
        are_floats = is_float(actual.element) and is_float(expected.element)
        if not are_floats and actual.element != expected.element:
            return f"is {element_name(actual.element)} where {element_name(expected.element)} was expected"
        with _arrays(actual, expected) as (got, wanted):
            judge = self._numbers if are_floats or self._are_steps(got, wanted) else self._labels
            if (problem := judge(got, wanted)) is None:
                return None
            if axes := [axis for axis, moved in reorderings(got, wanted) if judge(moved, wanted) is None]:
                return f"has the right items along axis {axes[0]}, and only their order differs: it {problem}"
            return problem

    def _labels(self, actual: Array, expected: Array) -> str | None:
        if self._is_elementwise:
            return self._labels_within_tolerance(actual, expected)
        return label_problem(actual, expected, self._precision)

    def _are_steps(self, actual: Array, expected: Array) -> bool:
        """Whether these integers are quantised numbers, and not labels."""
        scaled = ("int8", "uint8", "int16") if self._precision == "quantised" else ("int8", "uint8")
        if actual.dtype.name not in scaled:
            return False
        if self._precision == "full":
            return self._tolerance.min_cosine is not None
        if self._is_explicit:
            return True
        return self._meaning == "steps" if self._meaning else not look_like_labels(actual, expected)

    def _labels_within_tolerance(self, actual: Array, expected: Array) -> str | None:
        def is_outside(got: Array, wanted: Array) -> Array:
            if got.dtype == object:
                return np.asarray(got != wanted)
            gap = np.maximum(errors(got, wanted), 1)  # a float64 rounds large integers
            return np.asarray((got != wanted) & (gap > self._allowed(wanted)))

        wrong = offenders(actual, expected, is_outside)
        return f"differs in {wrong.count} of {actual.size} elements; {wrong.worst}" if wrong else None

    def _allowed(self, expected: Array) -> Array:
        return np.asarray((self._tolerance.atol or 0) + (self._tolerance.rtol or 0) * finite_sizes(expected))

    def _numbers(self, actual: Array, expected: Array) -> str | None:
        if odd := offenders(actual, expected, misplaced):
            return f"has NaN or infinity out of place in {odd.count} elements; {odd.worst}"
        if not self._is_explicit:
            return number_problem(actual, expected, self._precision)
        if self._is_elementwise:
            outside = offenders(actual, expected, lambda got, wanted: errors(got, wanted) - self._allowed(wanted))
            if outside:
                return f"is outside rtol and atol in {outside.count} of {actual.size} elements; {outside.worst}"
        least = self._tolerance.min_cosine
        if least is not None and (wrong := offenders(actual, expected, errors)):
            cosine = _cosine(actual, expected)
            if not cosine >= least:
                return f"has cosine {cosine:.6f}, below {least:g}; {wrong.worst}"
        return None


def _in_key_order(value: Map) -> Tensor:
    return to_tensor(to_array(value.values)[np.argsort(to_array(value.keys))])


def reorderings(actual: Array, expected: Array) -> Iterator[tuple[int, Array]]:
    """For each axis, yields `actual` with every item along it moved to the place of the nearest expected one."""
    if actual.dtype.kind not in "iuf" or actual.size > _MOST_ELEMENTS:
        return
    for axis, count in enumerate(actual.shape):
        if 1 < count <= _MOST_ITEMS:
            got, wanted = (np.moveaxis(side, axis, 0).reshape(count, -1).astype("f8") for side in (actual, expected))
            left, order = list(range(count)), []
            for item in wanted:
                order.append(left.pop(int(np.abs(got[left] - item).sum(axis=1).argmin())))
            if order != sorted(order):
                yield axis, np.take(actual, order, axis)
