"""The key `values`: constants for some of a model's inputs."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from phonerack.errors import InputError, suggest
from phonerack.spec.schema import truth
from phonerack.subjects.model.files.arrays import Array, dtype_of, quantised, to_tensor
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.inputs.shapes import Shape, Shapes, by_tensor_name, fits, making_inputs, resolve_shapes
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.protocol.types import STRING, ValueType, element_name, is_float, shape_text
from phonerack.subjects.model.protocol.values import ValueSet


class Constants:
    def __init__(self, case: ModelCase, facts: Facts) -> None:
        """Raises InputError for a name or a value that does not fit the model."""
        self._case, self._facts = case, facts
        self._types = types = facts.inputs | facts.defaults
        aliases, arrays = facts.input_aliases, {}
        for key, value in case.keys.values.items():
            where, name = case.origin.where("values", key), aliases.get(key, key)
            if name not in types:
                raise InputError(f"{where}: the model has no input '{key}'. {suggest(key, [*types, *aliases])}")
            arrays[key] = _array(value, types[name], name in facts.scales, f"{where}: '{key}' is {types[name]}")
        self._arrays = by_tensor_name(arrays, aliases, case.origin.where("values"))
        self.names = tuple(self._arrays)

    def identity(self) -> list[object]:
        """Everything but the shapes that `tensors` depends on."""
        scales = self._facts.scales
        return [
            (name, str(self._types[name]), scales.get(name), repr(one.tolist())) for name, one in self._arrays.items()
        ]

    def shapes_with(self, others: dict[str, Shape], names: list[str]) -> Shapes:
        """Returns the shapes of the inputs `names`, given those of the constants that are lists and of the `others`."""
        given = {name: shape for name, shape in others.items() if name not in self._arrays}
        for name, array in self._arrays.items():
            has_no_rank = self._types[name].leaf.shape is None and name not in self._case.keys.shapes
            if array.ndim or has_no_rank:
                given[name] = array.shape
        inputs = {name: kind for name, kind in self._types.items() if name in names}
        facts = self._facts.model_copy(update={"inputs": inputs})
        return resolve_shapes(facts, self._case.keys.shapes, given, self._case.origin, self.names)

    def tensors(self, shapes: Shapes) -> ValueSet:
        own = Shapes({name: shapes.by_input[name] for name in self.names})
        with making_inputs(own, self._case.origin.where("values")):
            filled = {name: np.broadcast_to(array, own.by_input[name]) for name, array in self._arrays.items()}
            return quantised({name: to_tensor(array) for name, array in filled.items()}, self._facts)


def _array(value: Any, kind: ValueType, is_quantised: bool, what: str) -> Array:
    """Error messages begin with `what`."""
    tensor = kind.when_given
    if tensor.kind != "tensor":
        raise InputError(f"{what}, and 'values' holds only tensors. Give it under 'inputs', in a folder of .pb files.")
    shape, items = _flattened(value, what)
    if isinstance(value, list) and not fits(shape, tensor.shape):
        fix = "Give one value to fill it, or lists that are nested to its shape."
        raise InputError(f"{what}, but its list has the shape {shape_text(shape)}. {fix}")
    if tensor.element == STRING:
        return np.array([str(item) for item in items], object).reshape(shape)
    if element_name(tensor.element) == "bool":
        return np.array([_bool(item, what) for item in items], bool).reshape(shape)
    numbers = [_number(item, what) for item in items]
    if is_quantised and any(isinstance(number, float) for number in numbers):
        return np.array([_held(number, "float32", True, what) for number in numbers], "float32").reshape(shape)
    dtype = dtype_of(tensor.element)
    return np.array([_held(number, dtype, is_float(tensor.element), what) for number in numbers], dtype).reshape(shape)


def _flattened(value: Any, what: str) -> tuple[Shape, list[Any]]:
    if not isinstance(value, list):
        return (), [value]
    rows = [_flattened(row, what) for row in value]
    if len({shape for shape, _ in rows}) > 1:
        raise InputError(f"{what}, but the rows of its list differ in length. Give them all one length.")
    return (len(rows), *(rows[0][0] if rows else ())), [item for _, items in rows for item in items]


def _bool(item: object, what: str) -> bool:
    if (found := truth(str(item))) is None:
        raise InputError(f"{what}, so it cannot be {item!r}. Write true or false.")
    return found


def _number(item: object, what: str) -> int | float:
    text = str(item).lower().replace(".inf", "inf").replace(".nan", "nan")  # as YAML spells them
    for read in int, float:
        with contextlib.suppress(ValueError):
            return read(text)
    raise InputError(f"{what}, so it cannot be {item!r}. Write a number, with no unit.")


def _held(number: int | float, dtype: Any, may_round: bool, what: str) -> Any:
    """Returns the number in that type. Raises InputError if it would become another number."""
    if not may_round and isinstance(number, float) and not number.is_integer():
        raise InputError(f"{what}, so it cannot be {number}. Write a whole number.")
    with contextlib.suppress(OverflowError, TypeError, ValueError), np.errstate(all="ignore"):
        converted = np.array(number).astype(dtype)[()]
        if may_round and np.isfinite(complex(converted)) == np.isfinite(float(number)):
            return converted
        if not may_round and int(converted) == number:
            return converted
    raise InputError(f"{what}, which cannot hold {number}. Write a number in that type's range.")
