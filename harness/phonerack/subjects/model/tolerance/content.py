"""Whether an output holds anything to compare. Two outputs that are empty, or all NaN, agree and show nothing."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from phonerack.subjects.model.files.arrays import Array, blocks, to_array
from phonerack.subjects.model.protocol.types import is_float
from phonerack.subjects.model.protocol.values import Value, release, tensors_in

_KINDS: dict[str, Callable[[Array], Array]] = {
    "NaN": np.isnan,
    "infinity": np.isposinf,
    "negative infinity": np.isneginf,
}


@dataclass(frozen=True)
class Content:
    elements: int
    finite: int
    """Integers and strings count as finite."""
    has_nan: bool


def content_of(value: Value) -> Content:
    elements, not_finite, has_nan = 0, 0, False
    for tensor in tensors_in(value):
        elements += math.prod(tensor.shape)
        if is_float(tensor.element):
            flat = to_array(tensor).reshape(-1)
            for block in blocks(flat.size):
                odd = flat[block][~np.isfinite(flat[block])]
                not_finite += odd.size
                has_nan = has_nan or bool(np.isnan(odd).any())
            release(tensor.data)
    return Content(elements, elements - not_finite, has_nan)


def newly_non_finite(last: Value, earlier: Sequence[Value]) -> str | None:
    """Names a kind of value that `last` should not have, if there is one.

    A kind that always stood in the same places may stand only there. One whose places moved may stand anywhere, as long
    as a finite value is left.
    """
    now = _floats(last)
    if np.isfinite(now).all():
        return None
    before = [_floats(value) for value in earlier]
    has_lost_all = not np.isfinite(now).any() and all(np.isfinite(values).any() for values in before)
    for kind, is_of_kind in _KINDS.items():
        found, known = is_of_kind(now), [is_of_kind(values) for values in before]
        if all(places.shape == found.shape and np.array_equal(places, known[0]) for places in known):
            found &= ~known[0]
        elif any(places.any() for places in known) and not has_lost_all:
            continue
        if found.any():
            return kind
    return None


def _floats(value: Value) -> Array:
    arrays = [to_array(tensor).ravel() for tensor in tensors_in(value) if is_float(tensor.element)]
    return np.concatenate([np.zeros(0), *(array.astype(np.float64) for array in arrays)])
