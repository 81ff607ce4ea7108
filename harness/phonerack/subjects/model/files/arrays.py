"""Between our tensors and numpy's arrays. onnx is slow to import, so it serves only the types that numpy lacks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phonerack.subjects.model.protocol.types import ELEMENT_NAMES, STRING, element_name
from phonerack.subjects.model.protocol.values import LARGE_BYTES, Tensor

Array = NDArray[Any]
BLOCK_ELEMENTS = 1 << 17
_NUMPY_TYPES = frozenset(ELEMENT_NAMES[1:16]) - {"string"}
_PACKED_TYPES = ("uint4", "int4", "float4e2m1", "uint2", "int2")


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
