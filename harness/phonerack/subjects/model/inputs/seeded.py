"""Inputs for a model whose test brings none: the same on every run, and valid."""

from __future__ import annotations

import math
import zlib

import numpy as np

from phonerack.subjects.model.files.arrays import Array, blocks, dtype_of, to_tensor
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.files.input_roles import Range
from phonerack.subjects.model.inputs.shapes import Shape, Shapes
from phonerack.subjects.model.protocol.types import STRING, ValueType, element_name, is_float
from phonerack.subjects.model.protocol.values import Map, Value, ValueSet

_WORDS = ("alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel")
_SEQUENCE_ITEMS = 3


def seeded_inputs(facts: Facts, shapes: Shapes, lengths: dict[str, int]) -> ValueSet:
    """`lengths` has the value of each input that states the length of another."""
    return {
        name: _Seeder(name, facts.ranges[name], lengths.get(name)).value(kind, shapes.by_input.get(name, ()))
        for name, kind in facts.inputs.items()
    }


class _Seeder:
    def __init__(self, name: str, allowed: Range, length: int | None) -> None:
        self._name = name.lower()
        self._allowed = allowed
        self._length = length
        # Seeded by name, so that two versions of a model get the same inputs. This generator's stream is frozen.
        self._random = np.random.RandomState(zlib.crc32(name.encode()))

    def value(self, kind: ValueType, shape: Shape) -> Value:
        if kind.item is None:
            return to_tensor(self._array(kind.element, shape))
        if kind.kind == "map":
            keys = np.array(_WORDS) if kind.element == STRING else np.arange(len(_WORDS), dtype=np.int64)
            return Map(to_tensor(keys), to_tensor(self._array(kind.item.element, keys.shape)))
        if kind.kind == "sequence":
            return [self.value(kind.item, shape) for _ in range(_SEQUENCE_ITEMS)]
        return self.value(kind.item, shape)

    def _array(self, element: int, shape: Shape) -> Array:
        if element == STRING:
            flat = self._random.choice(_WORDS, math.prod(shape))
            return flat.reshape(shape)
        flat = np.empty(math.prod(shape), dtype_of(element))
        for block in blocks(flat.size):  # the numbers are drawn as 64 bits each
            flat[block] = self._numbers(element, block, flat.size).astype(flat.dtype)
        return flat.reshape(shape)

    def _numbers(self, element: int, block: slice, total: int) -> Array:
        count: int = block.stop - block.start
        below, type_name = self._allowed.below, element_name(element)
        if "mask" in self._name:
            return np.ones(count)
        if below is not None:
            if "position" in self._name:
                return np.arange(block.start, block.stop) % below
            rows = below if is_float(element) else min(below, _largest(type_name) + 1)
            return self._random.randint(0, rows, count, dtype=np.int64)
        if is_float(element):
            positive = self._allowed.positive or type_name == "float8e8m0"
            return self._random.uniform(0.1 if positive else -1.0, 1.0, count)
        if "position" in self._name:
            return np.arange(block.start, block.stop)
        if self._length is not None:
            return np.full(count, self._length)
        if self._allowed.positive or (total == 1 and type_name != "bool"):
            return np.ones(count)
        # Bytes are pixels or quantised activations. Of wider integers, only 0 and 1 are likely to be valid.
        largest = _largest(type_name) if _largest(type_name) <= 255 else 1
        smallest = -largest if type_name.startswith("int") and largest > 1 else 0
        return self._random.randint(smallest, largest + 1, count, dtype=np.int64)


def _largest(type_name: str) -> int:
    bits = 1 if type_name == "bool" else int(type_name.lstrip("uint")) - type_name.startswith("int")
    return (1 << bits) - 1
