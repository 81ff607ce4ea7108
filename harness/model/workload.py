"""A case's model with the inputs to feed and the outputs to fetch. All of it is checked before a device is used."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from harness.cache import cache_dir, digest, made_once
from harness.errors import InputError, Unavailable, suggest
from harness.model.facts import Facts, code_sha256
from harness.model.promoted import intermediates, with_outputs
from harness.model.shapes import Shapes, resolve_shapes
from harness.model.source import Model, find_model
from harness.model.types import ELEMENT_NAMES
from harness.model.user_data import UserData
from harness.model.values import Tensor, ValueSet, decode, encode
from harness.progress import Progress, silent
from harness.spec.slo import Case

MAX_SEEDED_ELEMENTS = 250_000_000


@dataclass(frozen=True)
class Workload:
    model: Model
    inputs: Path
    """A values file."""
    is_seeded: bool
    shapes: Shapes
    outputs: tuple[str, ...]
    expected: Path | None
    """A values file, if the user gave the outputs. Its second set has what else they gave, such as intermediates."""


def prepare(case: Case, progress: Progress = silent) -> Workload:
    keys, where = case.keys, case.origin.where
    model = find_model(keys.model or "", case.origin.folder, where("model"), progress)
    outputs = keys.outputs or tuple(model.facts.outputs)
    model = _giving(model, outputs, where("outputs"))
    facts = model.facts
    for name, kind in (facts.inputs | {name: facts.outputs[name] for name in outputs}).items():
        is_input = name in facts.inputs
        if (is_input and kind.leaf.kind == "other") or kind.leaf.element >= len(ELEMENT_NAMES):
            raise Unavailable(f"{where('model')}: '{name}' is {kind}, which no runner can carry.")

    if keys.inputs:
        inputs = _user_values(case, "inputs", keys.inputs, model, list(facts.inputs))
        shapes = _shapes_of(decode(inputs.read_bytes())[0], facts, case)
    else:
        shapes = resolve_shapes(facts, keys.shapes, {}, case.origin)
        inputs = _seeded_values(facts, shapes, where("shapes"))
    expected = None
    if keys.expected and keys.check_outputs:
        expected = _user_values(case, "expected", keys.expected, model, list(outputs))
    return Workload(model, inputs, not keys.inputs, shapes, outputs, expected)


def _giving(model: Model, outputs: tuple[str, ...], where: str) -> Model:
    if not (inner := [name for name in outputs if name not in model.facts.outputs]):
        return model
    folder = cache_dir("promoted") / digest(model.sha256, model.path.name, inner)
    if not (folder / model.path.name).exists():
        known = [*model.facts.outputs, *intermediates(model)]
        for name in set(inner) - set(known):
            other = " or intermediate tensor" if model.facts.format == "onnx" else ""
            raise InputError(f"{where}: the model has no output{other} '{name}'. {suggest(name, known)}")
    return with_outputs(model, inner, folder)


def _values_path(*key: object) -> Path:
    return cache_dir("values") / f"{digest(code_sha256(), *key)}.values"


def _shapes_of(values: ValueSet, facts: Facts, case: Case) -> Shapes:
    given = {name: value.shape for name, value in values.items() if isinstance(value, Tensor)}
    # Sequences and absent optionals have no one shape, and need none once they are given.
    tensors = facts.model_copy(update={"inputs": {n: t for n, t in facts.inputs.items() if n in given}})
    return resolve_shapes(tensors, case.keys.shapes, given, case.origin)


def _seeded_values(facts: Facts, shapes: Shapes, where: str) -> Path:
    if (count := sum(math.prod(shape) for shape in shapes.by_input.values())) > MAX_SEEDED_ELEMENTS:
        raise InputError(f"{where}: the inputs would have {count:,} elements. Choose smaller 'shapes'.")

    def write(target: Path) -> None:
        from harness.model.seeded import seeded_inputs

        target.write_bytes(encode([seeded_inputs(facts, shapes)]))

    return made_once(_values_path(facts.model_dump_json(), shapes.by_input), write)


def _user_values(case: Case, key: str, text: str, model: Model, required: list[str]) -> Path:
    facts = model.facts
    role, types = ("input", facts.inputs | facts.defaults) if key == "inputs" else ("output", facts.outputs)
    data = UserData(case.path(text), role, case.origin.where(key))

    def write(target: Path) -> None:
        if role == "input":
            target.write_bytes(encode([data.read(types, required)]))
            return
        values = data.read(types, required, also=intermediates(model))
        others = {name: value for name, value in values.items() if name not in required}
        target.write_bytes(encode([{name: values.get(name) for name in required}, others]))

    return made_once(_values_path(model.sha256, data.identity(), role, required), write)
