"""The inputs of one inference: the test's `values`, and for the rest its `inputs`, its first sample, or seeded ones."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from phonerack.spec.doubts import Doubt, made_up
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.lengths import Length, doubtful_batches, seeded_lengths
from phonerack.subjects.model.inputs.shapes import Shape, Shapes, making_inputs, resolve_shapes, yaml_key
from phonerack.subjects.model.inputs.user_data import UserData
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.protocol.values import Tensor, ValueSet, read_values
from phonerack.subjects.model.workloads.base import cached_values
from phonerack.support.cache import file_sha256

if TYPE_CHECKING:
    from phonerack.subjects.model.inputs.constants import Constants


@dataclass(frozen=True)
class Feeds:
    path: Path
    """A values file."""
    shapes: Shapes
    constant: tuple[str, ...] = ()
    seeded: tuple[str, ...] = ()
    doubts: tuple[Doubt, ...] = ()


def feeds_for(case: ModelCase, model: Model, stored: Facts) -> Feeds:
    """`stored` are the model's facts from before `shapes` resized any input. Raises InputError."""
    constants = None
    if case.keys.values:
        from phonerack.subjects.model.inputs.constants import Constants  # here, because it needs numpy

        constants = Constants(case, model.facts)
    if not (case.keys.inputs or case.keys.dataset):
        return _seeded(case, model.facts, stored, constants)
    constant = constants.names if constants else ()
    path = _given(case, model, constant) if case.keys.inputs else _first_sample(case, model.facts, constant)
    given = {name: value.shape for name, value in read_values(path)[0].items() if isinstance(value, Tensor)}
    if constants is None:
        return Feeds(path, _shapes_of(given, model.facts, case))
    shapes = constants.shapes_with(given, [*given, *constant])
    return Feeds(_with_constants(path, constants, shapes), shapes, constant)


def _given(case: ModelCase, model: Model, constant: tuple[str, ...]) -> Path:
    data, facts = UserData(case.path(case.keys.inputs or ""), "input", case.origin.where("inputs")), model.facts
    types, required = facts.inputs | facts.defaults, [name for name in facts.inputs if name not in constant]

    def make() -> list[ValueSet]:
        from phonerack.subjects.model.files.arrays import quantised, refuse_clipping, to_array

        values = data.read(types, required, scaled=facts.scales, aliases=facts.input_aliases)
        scaled = {name: one for name, one in values.items() if name in facts.scales and isinstance(one, Tensor)}
        refuse_clipping({name: to_array(one) for name, one in scaled.items()}, facts, data.where)
        return [quantised(values, facts)]

    key = model.sha256, model.signature, data.identity(), "input", required, list(map(str, types.values()))
    return cached_values(make, *key)


def _first_sample(case: ModelCase, facts: Facts, constant: tuple[str, ...]) -> Path:
    from phonerack.subjects.model.inputs.dataset import Dataset
    from phonerack.subjects.model.inputs.fitting import as_inputs, fitted

    dataset = Dataset(case.path(case.keys.dataset or ""), case.origin.where("dataset"))

    def make() -> list[ValueSet]:
        with contextlib.closing(dataset.samples()) as samples:
            first = next(samples)
        arrays = fitted(first.arrays, facts, constant, f"{dataset.where}: {first.name}")
        return [as_inputs(arrays, facts)]

    return cached_values(make, facts.model_dump_json(), dataset.sha256(), constant, "first sample")


def _shapes_of(given: dict[str, Shape], facts: Facts, case: ModelCase) -> Shapes:
    # Sequences and absent optionals have no one shape, and need none once they are given.
    tensors = facts.model_copy(update={"inputs": {n: t for n, t in facts.inputs.items() if n in given}})
    return resolve_shapes(tensors, case.keys.shapes, given, case.origin)


def _seeded(case: ModelCase, facts: Facts, stored: Facts, constants: Constants | None) -> Feeds:
    constant = constants.names if constants else ()
    if constants:
        shapes = constants.shapes_with({}, [*facts.inputs, *constant])
    else:
        shapes = resolve_shapes(facts, case.keys.shapes, {}, case.origin)
    lengths = seeded_lengths(stored, shapes)
    sizes = {name: length.size for name, length in lengths.items()}

    def make() -> list[ValueSet]:
        from phonerack.subjects.model.inputs.seeded import seeded_inputs

        return [seeded_inputs(facts, shapes, sizes)]

    with making_inputs(shapes, case.origin.where("shapes")):
        path = cached_values(make, facts.model_dump_json(), shapes.by_input, sizes)
    if constants:
        path = _with_constants(path, constants, shapes)
    seeded = tuple(name for name in facts.inputs if name not in constant)
    return Feeds(path, shapes, constant, seeded, guesses(facts, shapes, seeded, lengths))


def guesses(facts: Facts, shapes: Shapes, seeded: tuple[str, ...], lengths: dict[str, Length]) -> tuple[Doubt, ...]:
    """Returns a doubt for each guessed size and seeded value that may decide how much work the model does."""
    return tuple(map(made_up, (*doubtful_batches(facts, shapes.assumed), *_made_up(facts, seeded, lengths))))


def _with_constants(others: Path, constants: Constants, shapes: Shapes) -> Path:
    def make() -> list[ValueSet]:
        return [read_values(others)[0] | constants.tensors(shapes)]

    return cached_values(make, file_sha256(others), constants.identity(), shapes.by_input)


def _made_up(facts: Facts, seeded: tuple[str, ...], lengths: dict[str, Length]) -> Iterator[str]:
    """Yields a sentence for each seeded input that may make the model do other work than it does in an app."""
    for name in seeded:
        shown = facts.input_label(name)
        fix = f"Give it under 'values', as in values: {{{yaml_key(shown)}: VALUE}}, or give real 'inputs'."
        if name in facts.deciders:
            yield (
                f"the input '{shown}' is seeded, and its value decides {facts.deciders[name]}, so this test may time"
                f" other work than your app's. {fix}"
            )
        elif name in lengths and not lengths[name].is_sure:
            yield (
                f"the input '{shown}' is seeded as {lengths[name].size}, which is a guess: the model does not show"
                f" which dimension it is the length of. {fix}"
            )
