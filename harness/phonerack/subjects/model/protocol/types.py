"""ONNX's types, without importing onnx."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

# Indexed by TensorProto.DataType.
ELEMENT_NAMES = (
    "undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16",
    "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16", "float8e4m3fn", "float8e4m3fnuz",
    "float8e5m2", "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0", "uint2", "int2",
)  # fmt: skip
STRING = ELEMENT_NAMES.index("string")

Dimension = int | str | None
"""A size, a free dimension's name, or a free dimension without one."""


def element_name(number: int) -> str:
    return ELEMENT_NAMES[number] if 0 <= number < len(ELEMENT_NAMES) else f"type {number}"


def is_float(number: int) -> bool:
    return "float" in element_name(number) or "complex" in element_name(number)


def shape_text(shape: tuple[Dimension, ...]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


@dataclass(frozen=True)
class ValueType:
    kind: Literal["tensor", "sequence", "map", "optional", "other"]
    element: int = 0
    """A tensor's element type, or a map's key type."""
    shape: tuple[Dimension, ...] | None = None
    """None when even the rank is unknown."""
    item: ValueType | None = None

    @property
    def leaf(self) -> ValueType:
        return self.item.leaf if self.item else self

    @property
    def when_given(self) -> ValueType:
        """The type that an optional holds, or else this type itself."""
        return self.item if self.kind == "optional" and self.item else self

    def is_tensor_of(self, element_names: Collection[str]) -> bool:
        return self.kind == "tensor" and element_name(self.element) in element_names

    def __str__(self) -> str:
        if self.kind == "tensor":
            return element_name(self.element) + ("" if self.shape is None else shape_text(self.shape))
        if self.kind == "map":
            return f"map({element_name(self.element)}, {self.item})"
        return f"{self.kind}({self.item})" if self.item else "a sparse or opaque value"
