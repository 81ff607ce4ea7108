"""Checks the key `state` against a model, and gives the state its first value."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace

from phonerack.errors import InputError, suggest
from phonerack.spec.doubts import Doubt, made_up
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.inputs.lengths import BATCH_DIMENSION
from phonerack.subjects.model.inputs.shapes import Shape, yaml_key
from phonerack.subjects.model.inputs.user_data import UserData
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.protocol.types import STRING, Dimension, ValueType, shape_text

_GROWS = re.compile(r"seq|past|len|time|cache|frame|hist", re.IGNORECASE)


def state_pairs(case: ModelCase, facts: Facts) -> dict[str, str]:
    """Returns the output that each input is fed from, by the tensors' own names. Raises InputError."""
    pairs = {}
    for key, value in case.keys.state.items():
        where = case.origin.where("state", key)
        name, output = facts.input_aliases.get(key, key), facts.output_aliases.get(value, value)
        if name not in facts.inputs:
            is_swapped = key in (*facts.outputs, *facts.output_aliases) and value in (
                *facts.inputs,
                *facts.input_aliases,
            )
            swap = f"The input comes first: {{{yaml_key(value)}: {yaml_key(key)}}}."
            fix = swap if is_swapped else suggest(key, [*facts.inputs, *facts.input_aliases])
            raise InputError(f"{where}: the model has no input '{key}'. {fix}")
        if output not in facts.outputs:
            fix = suggest(value, [*facts.outputs, *facts.output_aliases])
            raise InputError(f"{where}: the model has no output '{value}'. {fix}")
        if problem := _misfit(facts, name, output):
            raise InputError(
                f"{where}: the input '{key}' is {facts.inputs[name]}, and the output '{value}' is"
                f" {facts.outputs[output]}, {problem}. Name the output that holds the next '{key}'."
            )
        pairs[name] = output
    return pairs


def _misfit(facts: Facts, name: str, output: str) -> str | None:
    taken, given = facts.inputs[name], facts.outputs[output]
    if not (_is_numbers(taken) and _is_numbers(given)):
        return "but a state must be a tensor of numbers"
    if taken.element != given.element:
        return "so their types differ"
    if facts.scales.get(name) != facts.scales.get(output):
        return "but they are quantised with different scales"
    if taken.shape is None or given.shape is None:
        return None
    sizes = zip(taken.shape, given.shape, strict=False)
    clash = any(isinstance(one, int) and isinstance(other, int) and one != other for one, other in sizes)
    # A converter may store no shape for an output, which then reads as that of a scalar.
    has_other_rank = len(taken.shape) != len(given.shape) and bool(given.shape)
    return "so their shapes differ" if clash or has_other_rank else None


def _is_numbers(kind: ValueType) -> bool:
    return kind.kind == "tensor" and kind.element != STRING


def with_zeros(case: ModelCase, facts: Facts, state: Collection[str]) -> tuple[ModelCase, list[Doubt]]:
    """Returns the case with `values` and `shapes` that make zeros of each state which it does not give.

    There is a doubt for each state whose first size is a guess.
    """
    keys, aliases = case.keys, facts.input_aliases
    given = {aliases.get(key, key) for key in keys.values}
    if keys.inputs:
        data = UserData(case.path(keys.inputs), "input", case.origin.where("inputs"))
        given |= data.read(facts.inputs | facts.defaults, [], scaled=facts.scales, aliases=aliases).keys()
    values, shapes, guesses = dict(keys.values), dict(keys.shapes), list[Doubt]()
    for name in (name for name in state if name not in given):
        values[name] = 0.0 if name in facts.scales else 0  # a real zero, which is stored as the zero point
        if name not in {aliases.get(key, key) for key in keys.shapes}:
            shapes = _first_sizes(case, facts, name, state) | shapes
            guesses += _guesses(case, facts, name, state)
    return replace(case, keys=keys.model_copy(update={"values": values, "shapes": shapes})), guesses


def _starts_empty(name: str, size: Dimension) -> bool:
    """An exporter may name an axis after its tensor, as in `cache_len_dynamic_axes_1`, which says nothing of it."""
    return isinstance(size, str) and bool(_GROWS.search(size.removeprefix(f"{name}_dynamic_axes")))


def _guesses(case: ModelCase, facts: Facts, name: str, state: Collection[str]) -> list[Doubt]:
    """A size is known if it is fixed, given, shared with another input, a batch, or a length that starts empty."""
    shape, own = facts.inputs[name].shape or (), own_dimensions(facts, state)
    free = [size for size in shape if not isinstance(size, int) and not _starts_empty(name, size)]
    unknown = [size for size in free if size is None or (size in own and size not in case.keys.shapes)]
    guessed = [size for size in unknown if not BATCH_DIMENSION.search(size or "")]
    if not guessed or len(free) == 1:  # a lone free dimension is the batch, wherever an RNN has it
        return []
    sizes = shape_text(tuple(size if isinstance(size, int) else "SIZE" for size in shape))
    text = (
        f"the state '{name}' is {facts.inputs[name]}, and its free dimensions are guessed to be 1. Give its first"
        f" shape, with 0 for a length that grows: shapes: {{{yaml_key(facts.input_label(name))}: {sizes}}}"
    )
    return [made_up(text)]


def _first_sizes(case: ModelCase, facts: Facts, name: str, state: Collection[str]) -> dict[str, int | Shape]:
    """A dimension that is named as a length starts empty, and any other free one is a batch of one."""
    shape = facts.inputs[name].shape
    if shape is None:
        raise InputError(
            f"{case.origin.where('state')}: the model does not give the shape of '{name}'. Add it, as in"
            f" shapes: {{{yaml_key(name)}: [1, 128]}}."
        )

    def first_size(size: Dimension) -> int:
        if isinstance(size, int):
            return size
        asked = case.keys.shapes.get(size or "")
        return asked if isinstance(asked, int) else 0 if _starts_empty(name, size) else 1

    if None in shape:
        return {name: tuple(map(first_size, shape))}
    return {size: first_size(size) for size in own_dimensions(facts, state) if size in shape}


def own_dimensions(facts: Facts, state: Collection[str]) -> set[str]:
    """Returns the named dimensions that only the state has. Those may grow."""
    named = {
        name: {size for size in kind.leaf.shape or () if isinstance(size, str)} for name, kind in facts.inputs.items()
    }
    shared = {size for name, sizes in named.items() if name not in state for size in sizes}
    return {size for name in state for size in named[name]} - shared
