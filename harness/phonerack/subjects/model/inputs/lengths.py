"""Finds the lengths among a model's dimensions: for an input that states one, and where a batch was assumed."""

from __future__ import annotations

import re
from dataclasses import dataclass

from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.inputs.shapes import Shape, Shapes, yaml_key
from phonerack.subjects.model.protocol.types import STRING, Dimension, is_float, shape_text

_LENGTH_INPUT = re.compile(r"(^|_)len(s|gths?)?(:\d+)?$", re.IGNORECASE)
_LENGTH_DIMENSION = re.compile(r"seq|len|time|frame|sample|token|step|^[tls]$", re.IGNORECASE)
BATCH_DIMENSION = re.compile(r"batch|^(n|b|bs|bsz)$", re.IGNORECASE)
_EXPORTERS_DIMENSION = re.compile(r"unk_|dynamic|dim|^[su]\d+$", re.IGNORECASE)


@dataclass(frozen=True)
class Length:
    """The value for an input that states how long another is."""

    size: int
    is_sure: bool


def seeded_lengths(facts: Facts, shapes: Shapes) -> dict[str, Length]:
    """`facts` must be those of the file, in which the free dimensions are still free."""
    aliases = {name: alias for alias, name in facts.input_aliases.items()}
    stating = [
        name
        for name, kind in facts.inputs.items()
        if _LENGTH_INPUT.search(aliases.get(name, name)) or _LENGTH_INPUT.search(name)
        if kind.leaf.element != STRING and not is_float(kind.leaf.element)
    ]
    others = [name for name in facts.inputs if name not in stating and shapes.by_input.get(name)]
    found = {}
    for name in stating:
        stem = _LENGTH_INPUT.sub("", name)
        namesakes = [other for other in others if stem and other.startswith(stem)]
        found[name] = _length_of(namesakes or others, facts, shapes, facts.inputs[name].leaf.shape or ())
    return found


def _length_of(names: list[str], facts: Facts, shapes: Shapes, batch: tuple[Dimension, ...]) -> Length:
    free = [pair for name in names for pair in _free_lengths(facts.inputs[name].leaf.shape, shapes.by_input[name])]
    free = [(dimension, size) for dimension, size in free if dimension is None or dimension not in batch]
    named = {size for dimension, size in free if _LENGTH_DIMENSION.search(dimension or "")}
    if sizes := named or {size for _, size in free}:
        return Length(min(sizes), len(sizes) == 1)
    fixed = [shapes.by_input[name] for name in names]
    if len(sizes := {size for shape in fixed for size in shape[1:] or shape if size > 1}) == 1:
        return Length(sizes.pop(), True)
    return Length(min((shape[1] for shape in fixed if len(shape) > 1), default=1), False)


def _free_lengths(declared: tuple[Dimension, ...] | None, shape: Shape) -> list[tuple[str | None, int]]:
    """Returns an input's free dimensions with their sizes, less the one that is its batch."""
    dimensions = (None,) * len(shape) if declared is None else declared
    return [
        (dimension, shape[axis])
        for axis, dimension in enumerate(dimensions)
        if not isinstance(dimension, int) and "batch" not in (dimension or "").lower()
        if axis > 0 or len(shape) == 1 or _may_lead_with_length(dimensions)
    ]


def _may_lead_with_length(shape: tuple[Dimension, ...]) -> bool:
    first = shape[0] if isinstance(shape[0], str) else ""
    if any("batch" in str(dimension).lower() for dimension in shape[1:]):
        return True
    if first and not _EXPORTERS_DIMENSION.search(first):
        return not BATCH_DIMENSION.search(first)
    return len(shape) == 3 and shape[1] == 1 and isinstance(shape[2], int)  # time, a batch of one, features


def doubtful_batches(facts: Facts, assumed: list[str]) -> list[str]:
    """Returns a sentence for each leading dimension that was taken for a batch of 1, and may well be a length."""
    declared = {name: kind.leaf.shape for name, kind in facts.inputs.items() if kind.leaf.shape}
    leading_wider = {shape[0] for shape in declared.values() if len(shape) > 1} - {None}
    warnings: dict[str, str] = {}
    for name, shape in declared.items():
        key = shape[0] if isinstance(shape[0], str) else name
        if key not in assumed or "batch" in str(shape[0]).lower():
            continue
        is_alone = len(shape) == 1 and shape[0] not in leading_wider and not _LENGTH_INPUT.search(name)
        if is_alone or (len(shape) > 1 and _may_lead_with_length(shape)):
            size = "SIZE" if isinstance(shape[0], str) else shape_text(("SIZE", *shape[1:]))
            warnings[key] = (
                f"'{name}' is {facts.inputs[name]}, and its first dimension is taken for a batch of 1. If that is a"
                f" length, only one step is timed. Give its size, even if it is 1: shapes: {{{yaml_key(key)}: {size}}}"
            )
    return list(warnings.values())
