"""Between our tensors and numpy's arrays, and between real numbers and a quantised model's integers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phonerack.errors import InputError
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.protocol.types import ELEMENT_NAMES, STRING, element_name, is_float
from phonerack.subjects.model.protocol.values import LARGE_BYTES, Tensor, Value, ValueSet

Array = NDArray[Any]
BLOCK_ELEMENTS = 1 << 17
_NUMPY_TYPES = frozenset(ELEMENT_NAMES[1:16]) - {"string"}
_PACKED_TYPES = ("uint4", "int4", "float4e2m1", "uint2", "int2")
_MOST_CLIPPED = ((0.1, 0.25), (1.0, 0.01))
"""For a distance outside an input's range, in widths of that range: the share of its values that may lie beyond."""


def blocks(count: int, elements_each: int = 1) -> Iterator[slice]:
    """Cuts `count` items into runs that are small enough to copy, so that work on a large array takes little memory."""
    step = max(BLOCK_ELEMENTS // max(elements_each, 1), 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def dtype_of(element: int) -> np.dtype[Any]:
    if element_name(element) in _NUMPY_TYPES:
        return np.dtype(element_name(element))
    from onnx import helper

    return helper.tensor_dtype_to_np_dtype(element)


def to_array(tensor: Tensor) -> Array:
    if isinstance(tensor.data, tuple):
        return np.array(tensor.data, dtype=object).reshape(tensor.shape)
    if element_name(tensor.element) not in _PACKED_TYPES:
        return np.frombuffer(tensor.data, dtype_of(tensor.element)).reshape(tensor.shape)
    from onnx import TensorProto, numpy_helper

    proto = TensorProto(dims=tensor.shape, data_type=tensor.element, raw_data=bytes(tensor.data))
    return numpy_helper.to_array(proto)


def to_tensor(array: Array) -> Tensor:
    """Raises ValueError for a type that ONNX lacks. The tensor shares a large array's memory, so do not change that."""
    if array.dtype.kind in "OSUT":
        texts = (item.decode() if isinstance(item, bytes) else str(item) for item in array.flat)
        return Tensor(STRING, array.shape, tuple(texts))
    if array.dtype.name in _NUMPY_TYPES:
        flat = array.astype(array.dtype.newbyteorder("<"), copy=False).ravel()
        data = flat.view(np.uint8).data.toreadonly() if flat.nbytes > LARGE_BYTES else flat.tobytes()
        return Tensor(ELEMENT_NAMES.index(array.dtype.name), array.shape, data)
    from onnx import numpy_helper

    try:
        proto = numpy_helper.from_array(array)
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"ONNX has no type for {array.dtype}") from None
    return Tensor(proto.data_type, array.shape, proto.raw_data)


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
