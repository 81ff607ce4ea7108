"""Gives every free dimension of a model's inputs a size, and tells whether an array fits a shape."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from phonerack.errors import FreeDimensions, InputError, suggest
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.protocol.types import Dimension, shape_text

Shape = tuple[int, ...]
Declared = dict[str, tuple[Dimension, ...] | None]
GUESSED_SIZE = 128
MAX_SEEDED_ELEMENTS = 250_000_000
MAX_RANK = 32  # the limit of numpy 1
_NOT_A_BATCH = re.compile(r"seq|len|time|frame|sample|token|height|width", re.IGNORECASE)


@dataclass(frozen=True)
class Shapes:
    by_input: dict[str, Shape] = field(default_factory=dict)
    dimensions: dict[str, int] = field(default_factory=dict)
    """Named dimensions that have one size in all inputs."""
    assumed: list[str] = field(default_factory=list)
    """Batch dimensions that were taken to be 1."""


def fits(shape: Shape, declared: tuple[Dimension, ...] | None) -> bool:
    if declared is None:
        return True
    if len(shape) != len(declared):
        return False
    return all(size == wanted or not isinstance(wanted, int) for size, wanted in zip(shape, declared, strict=True))


def resolve_shapes(
    facts: Facts, asked: dict[str, int | Shape], given: dict[str, Shape], origin: Origin, constant: Collection[str] = ()
) -> Shapes:
    """`asked` is the `shapes` key. `given` has the shapes of the user's own inputs, those `constant` from `values`."""
    declared = _declared(facts)
    sizes, whole = split_shapes(facts, asked, origin)
    for name, shape in given.items():
        wanted = whole.get(name) or _with_sizes(declared.get(name) or shape, sizes)
        if not fits(shape, wanted):
            source = "values" if name in constant else "inputs"
            raise InputError(
                f"{origin.where('shapes')}: 'shapes' makes '{name}' {shape_text(wanted)}, but '{source}' has"
                f" {shape_text(shape)}. Remove 'shapes': {source} bring their own."
            )
    whole |= given
    seen = {name: {size} for name, size in sizes.items()}
    for name, shape in whole.items():
        for dimension, size in zip(declared.get(name) or (), shape, strict=False):
            if isinstance(dimension, str):
                seen.setdefault(dimension, set()).add(size)
    sizes = {name: found.pop() for name, found in seen.items() if len(found) == 1} | sizes
    clashing = {name for name, found in seen.items() if len(found) > 1}

    rest = {name: shape for name, shape in declared.items() if name not in whole}
    filled, assumed = _filled(rest, sizes)
    if lacking := _lacking(filled, "N"):
        entries = {name: shape_text(size) if isinstance(size, tuple) else size for name, size in asked.items()}
        line = ", ".join(f"{yaml_key(name)}: {size}" for name, size in (entries | lacking).items())
        raise FreeDimensions(
            f"{origin.where('shapes' if asked else 'model')}: the model has free dimensions, and its speed"
            f" depends on them. Add this, with the sizes that your app uses for N:\n  shapes: {{{line}}}"
        )
    whole |= {name: tuple(size for size in shape or () if isinstance(size, int)) for name, shape in filled.items()}
    sizes |= {name: 1 for name in assumed if name not in rest}
    return Shapes(whole, {name: size for name, size in sizes.items() if name not in clashing}, assumed)


@contextlib.contextmanager
def making_inputs(shapes: Shapes, where: str) -> Iterator[None]:
    """Stands around the making of inputs of these shapes, and raises InputError if they are too large."""
    fix = "Choose smaller 'shapes', or if the model fixes these sizes, check that its file is not damaged."
    for name, shape in shapes.by_input.items():
        if len(shape) > MAX_RANK:
            raise InputError(f"{where}: the input '{name}' would have {len(shape)} dimensions. {fix}")
        # An array with no elements still has strides, which its other sizes can overflow.
        if math.prod(size or 1 for size in shape) > MAX_SEEDED_ELEMENTS:
            raise InputError(
                f"{where}: the input '{name}' would be {shape_text(shape)}, which is past the limit of"
                f" {MAX_SEEDED_ELEMENTS:,} elements. {fix}"
            )
    count = sum(math.prod(shape) for shape in shapes.by_input.values())
    if count > MAX_SEEDED_ELEMENTS:
        raise InputError(f"{where}: the inputs would have {count:,} elements. {fix}")
    try:
        yield
    except MemoryError:
        raise InputError(f"{where}: this machine has too little memory for {count:,} input elements. {fix}") from None


def free_dimensions(facts: Facts) -> dict[str, str]:
    """Returns the entries that `shapes` needs, as YAML, with a guess for every size."""
    return _lacking(_filled(_declared(facts), {})[0], str(GUESSED_SIZE))


def assumed_batches(facts: Facts) -> list[str]:
    """Returns the dimensions that are taken to be 1 when `shapes` is not given, as `Shapes.assumed` names them."""
    return _batch_dimensions(_declared(facts), {})


def _declared(facts: Facts) -> Declared:
    return {name: value.leaf.shape for name, value in facts.inputs.items() if value.kind != "map"}


def _filled(shapes: Declared, sizes: dict[str, int]) -> tuple[Declared, list[str]]:
    """The shapes with every size that is known or can be assumed, and what was assumed."""
    assumed = _batch_dimensions(shapes, sizes)
    sizes = dict.fromkeys(assumed, 1) | sizes
    filled: Declared = {}
    for name, shape in shapes.items():
        if shape and shape[0] is None:
            shape = (1, *shape[1:])
        filled[name] = shape and _with_sizes(shape, sizes)
    return filled, assumed


def _with_sizes(shape: tuple[Dimension, ...], sizes: dict[str, int]) -> tuple[Dimension, ...]:
    return tuple(sizes.get(size, size) if isinstance(size, str) else size for size in shape)


def _lacking(shapes: Declared, placeholder: str) -> dict[str, str]:
    lacking = {}
    for name, shape in shapes.items():
        if shape is None or None in shape:
            sizes = (size if isinstance(size, int) else placeholder for size in shape or [None])
            lacking[name] = shape_text(tuple(sizes))
        else:
            lacking |= {size: placeholder for size in shape if isinstance(size, str)}
    return lacking


def yaml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w./-]+", name) else json.dumps(name)


def split_shapes(
    facts: Facts, asked: dict[str, int | Shape], origin: Origin
) -> tuple[dict[str, int], dict[str, Shape]]:
    """The `shapes` key as sizes by dimension, and shapes by input."""
    declared = _declared(facts)
    free = {size for shape in declared.values() for size in shape or () if isinstance(size, str)}
    sizes, whole = {}, {}
    for name, value in by_tensor_name(asked, facts.input_aliases, origin.where("shapes")).items():
        where = origin.where("shapes", name)
        if name in free and isinstance(value, int):
            sizes[name] = value
        elif name in declared:
            whole[name] = (value,) if isinstance(value, int) else value
            if not fits(whole[name], declared[name]):
                wanted = shape_text(declared[name] or ())
                raise InputError(f"{where}: input '{name}' is {wanted}, so it cannot be {shape_text(whole[name])}.")
        elif name in free:
            raise InputError(f"{where}: '{name}' is one dimension. Give it one number, not a list.")
        else:
            fix = suggest(name, {*free, *declared, *facts.input_aliases})
            raise InputError(f"{where}: the model has no input or free dimension '{name}'. {fix}")
    return sizes, whole


def _batch_dimensions(shapes: Declared, sizes: dict[str, int]) -> list[str]:
    """Free leading dimensions, by their own name or, if they have none, by their input's."""
    inner = {size for shape in shapes.values() for size in (shape or ())[1:]}
    leading = {name: shape[0] for name, shape in shapes.items() if shape}
    found = [name for name, size in leading.items() if size is None]
    named = dict.fromkeys(size for size in leading.values() if isinstance(size, str) and size not in sizes)
    return found + [
        name for name in named if "batch" in name.lower() or not (name in inner or _NOT_A_BATCH.search(name))
    ]


T = TypeVar("T")


def by_tensor_name(entries: Mapping[str, T], aliases: Mapping[str, str], where: str) -> dict[str, T]:
    """Replaces each key that is an alias. Raises InputError if a tensor is there under both its names."""
    for alias, name in aliases.items():
        if alias in entries and name in entries:
            raise InputError(f"{where}: '{alias}' and '{name}' are two names of one tensor. Keep one of them.")
    return {aliases.get(key, key): value for key, value in entries.items()}


def transposition(shape: Shape, declared: tuple[Dimension, ...] | None) -> tuple[int, ...] | None:
    """Returns the axes that make a batch of `shape` fit, if it does not fit as it is and the shapes leave no doubt.

    Channels come first in PyTorch and ONNX, and last in TensorFlow.

    >>> transposition((1, 8, 8, 3), ("batch", 3, 8, 8))
    (0, 3, 1, 2)
    """
    if len(shape) < 3 or fits(shape, declared):
        return None
    last = len(shape) - 1
    to_first, to_last = (0, last, *range(1, last)), (0, *range(2, last + 1), 1)
    fitting = {axes for axes in (to_first, to_last) if fits(tuple(shape[axis] for axis in axes), declared)}
    return fitting.pop() if len(fitting) == 1 else None


def shape_advice(shape: Shape, declared: tuple[Dimension, ...] | None) -> str:
    """Says how to make an array fit. It may lack its batch dimension."""
    axes = transposition(shape, declared)
    if axes is None and (batched := transposition((1, *shape), declared)):
        axes = tuple(axis - 1 for axis in batched[1:])
    if axes is None:
        return "Give it that shape."
    return f"Its channels are on another axis. Convert it with .transpose{axes}, because a reshape would scramble it."
