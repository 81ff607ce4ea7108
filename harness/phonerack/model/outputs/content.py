"""Whether an output holds anything to compare. Two outputs that are empty, or all NaN, agree and show nothing."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from phonerack.model.arrays import blocks, to_array
from phonerack.protocol.buffers import release
from phonerack.protocol.types import is_float
from phonerack.protocol.values import Value, tensors_in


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
