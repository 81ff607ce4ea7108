"""Between real numbers and the integers of a model whose inputs or outputs are quantised."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from phonerack.errors import InputError
from phonerack.subjects.model.files.arrays import Array, blocks, dtype_of, to_array, to_tensor
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.protocol.types import is_float
from phonerack.subjects.model.protocol.values import Tensor, Value, ValueSet

_MOST_CLIPPED = ((0.1, 0.25), (1.0, 0.01))
"""For a distance outside an input's range, in widths of that range: the share of its values that may lie beyond."""


def _is_real(value: Value) -> bool:
    return isinstance(value, Tensor) and is_float(value.element)


def quantised(inputs: ValueSet, facts: Facts) -> ValueSet:
    changed = dict(inputs)
    for name, (scale, zero) in facts.scales.items():
        if isinstance(value := inputs.get(name), Tensor) and _is_real(value):
            kind = np.iinfo(dtype_of(facts.inputs[name].element))
            steps = np.clip(np.rint(to_array(value).astype("f8") / scale) + zero, kind.min, kind.max)
            changed[name] = to_tensor(np.asarray(steps).astype(kind.dtype))
    return changed


def refuse_clipping(arrays: Mapping[str, Array], facts: Facts, what: str) -> None:
    """Raises InputError for real numbers that are on another scale than their quantised input. A few outliers pass."""
    for name, array in arrays.items():
        if name in facts.scales and array.dtype.kind == "f" and array.size:
            (scale, zero), kind = facts.scales[name], np.iinfo(dtype_of(facts.inputs[name].element))
            low, high = (kind.min - zero) * scale, (kind.max - zero) * scale
            beyond = np.maximum(low - array, array - high) / (high - low)
            if any(np.mean(beyond > distance) > share for distance, share in _MOST_CLIPPED):
                raise InputError(
                    f"{what}: '{facts.input_label(name)}' goes from {array.min():.3g} to {array.max():.3g}, but the"
                    f" model's quantised input holds only {low:.3g} to {high:.3g}, so it would be clipped. Scale it as"
                    " the model's training data was."
                )


def as_real(values: ValueSet, facts: Facts) -> ValueSet:
    """Returns the values, with real numbers in place of those that are quantised."""
    changed = dict(values)
    for name, (scale, zero) in facts.scales.items():
        if isinstance(value := values.get(name), Tensor) and not _is_real(value):
            steps, real = to_array(value).reshape(-1), np.empty(value.shape, "f4")
            for block in blocks(steps.size):
                real.reshape(-1)[block] = (steps[block].astype("f8") - zero) * scale
            changed[name] = to_tensor(real)
    return changed


def in_terms_of(expected: ValueSet, outputs: ValueSet, facts: Facts) -> ValueSet:
    """The outputs, as real numbers wherever those are expected."""
    return outputs | as_real({name: value for name, value in outputs.items() if _is_real(expected.get(name))}, facts)
