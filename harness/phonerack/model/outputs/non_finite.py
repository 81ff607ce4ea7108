"""Tells a NaN or an infinity that a model always gives, such as a mask's, from one that appears later."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from phonerack.model.arrays import Array, to_array
from phonerack.protocol.types import is_float
from phonerack.protocol.values import Value, tensors_in

_KINDS: dict[str, Callable[[Array], Array]] = {
    "NaN": np.isnan,
    "infinity": np.isposinf,
    "negative infinity": np.isneginf,
}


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
