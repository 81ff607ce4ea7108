"""Turns a sample's arrays into a model's inputs: their names, their batch dimension and their types."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from phonerack.errors import InputError
from phonerack.subjects.model.files.arrays import Array, dtype_of, quantised, refuse_clipping, to_array, to_tensor
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.inputs.dataset import LABELS
from phonerack.subjects.model.inputs.shapes import fits, shape_advice, transposition
from phonerack.subjects.model.protocol.types import STRING, ValueType, element_name, is_float, shape_text
from phonerack.subjects.model.protocol.values import Tensor, ValueSet


def fitted(
    arrays: Mapping[str, Array],
    facts: Facts,
    fixed: Collection[str],
    what: str,
    known_as: Mapping[str, str] | None = None,
) -> dict[str, Array]:
    """Returns an array for each input that is not `fixed`. Real numbers for a quantised input stay real.

    Arrays that are not inputs, such as the labels, are left for the scorer. Error messages begin with `what`.
    `known_as` is given if the arrays were made for another version of the model. It has that version's names for the
    inputs, and the channels are then moved to where this version has them.
    """
    needed = {name: kind for name, kind in facts.inputs.items() if name not in fixed}
    needed |= {name: kind for name, kind in facts.defaults.items() if name in arrays and name not in fixed}
    found = {}
    for name, kind in needed.items():
        keys = (known_as or {}).get(name), name, facts.input_label(name)
        key = next((key for key in keys if key and key in arrays), name)
        if key in arrays:
            array = _shaped(arrays[key], kind.when_given, f"{what}: '{key}'", may_transpose=known_as is not None)
            found[name] = typed(array, kind.when_given, name in facts.scales, f"{what}: '{key}'")
        elif kind.kind != "optional":
            others = arrays.keys() - {LABELS, *needed}
            hint = f" It has {', '.join(map(repr, sorted(others)))}." if others else ""
            raise InputError(f"{what} lacks the input '{name}', {kind}.{hint} Add it, or give it under 'values'.")
    if known_as is None:
        refuse_clipping(found, facts, what)
        if unused := [key for name in fixed for key in (name, facts.input_label(name)) if key in arrays]:
            raise InputError(
                f"{what} has '{unused[0]}', which 'values' or 'state' gives too, so it would not be used. Keep one."
            )
    return found


def as_inputs(arrays: Mapping[str, Array], facts: Facts) -> ValueSet:
    return quantised({name: to_tensor(array) for name, array in arrays.items()}, facts)


def following(constants: ValueSet, arrays: Mapping[str, Array], facts: Facts) -> ValueSet:
    """Returns the constants for one sample. One that repeats a single value takes the sample's dimensions."""
    sizes: dict[object, int] = {}
    for name, array in arrays.items():
        declared = zip((facts.inputs | facts.defaults)[name].leaf.shape or (), array.shape, strict=False)
        sizes |= {dimension: size for dimension, size in declared if isinstance(dimension, str)}
    changed = dict(constants)
    for name, value in constants.items():
        if isinstance(value, Tensor) and name in facts.inputs and (declared_shape := facts.inputs[name].leaf.shape):
            shape = tuple(
                sizes.get(dimension, size) for dimension, size in zip(declared_shape, value.shape, strict=True)
            )
            if shape != value.shape and len(fill := np.unique(to_array(value))) == 1:
                changed[name] = to_tensor(np.broadcast_to(fill[0], shape))
    return changed


def _shaped(array: Array, kind: ValueType, what: str, may_transpose: bool) -> Array:
    if kind.kind != "tensor":
        raise InputError(f"{what} must be a {kind}, which a dataset cannot hold. Test this model with 'inputs'.")
    forms = array, array[np.newaxis]
    for form in forms:
        if fits(form.shape, kind.shape):
            return form
    for form in forms if may_transpose else ():
        if axes := transposition(form.shape, kind.shape):
            return np.ascontiguousarray(form.transpose(axes))
    fix = shape_advice(array.shape, kind.shape)
    raise InputError(f"{what} has shape {shape_text(array.shape)}, but the model's input is {kind}. {fix}")


def typed(array: Array, kind: ValueType, is_quantised: bool, what: str) -> Array:
    wrong = InputError(f"{what} is {array.dtype}, but the model's input is {element_name(kind.element)}. Convert it.")
    if (kind.element == STRING) != (array.dtype.kind in "SUT"):
        raise wrong
    if kind.element == STRING or (is_quantised and array.dtype.kind == "f"):
        return array
    if array.dtype.kind not in "biuf" and array.dtype != dtype_of(kind.element):
        raise wrong
    with np.errstate(all="ignore"):
        converted = array.astype(dtype_of(kind.element), copy=False)
    if not is_float(kind.element) and not np.array_equal(converted, array):
        raise InputError(f"{what} has values that {element_name(kind.element)}, the model's type, cannot hold.")
    return converted
