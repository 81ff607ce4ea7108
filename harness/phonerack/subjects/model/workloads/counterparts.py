"""Lines up two versions of a model, whose inputs and outputs may differ in name, type and quantisation."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from phonerack.errors import InputError
from phonerack.subjects.model.files.arrays import as_real, to_array, to_tensor
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.fitting import as_inputs, fitted
from phonerack.subjects.model.inputs.shapes import transposition
from phonerack.subjects.model.protocol.types import ValueType
from phonerack.subjects.model.protocol.values import Tensor, Value, ValueSet, each_step, read_values
from phonerack.subjects.model.workloads.base import Workload, cached_values
from phonerack.support.cache import file_sha256


def paired_inputs(ours: Facts, theirs: Facts) -> dict[str, str]:
    """For each of our inputs, its counterpart among theirs, if it has one."""
    return _paired(list(ours.inputs), ours.input_aliases, list(theirs.inputs), theirs.input_aliases)


def paired_outputs(source: Workload, target: Workload) -> dict[str, str]:
    """For each output that `target` fetches, its counterpart among those of `source`, if it has one."""
    aliases = target.model.facts.output_aliases, source.model.facts.output_aliases
    return _paired(target.outputs, aliases[0], source.outputs, aliases[1])


def _paired(
    names: Sequence[str], aliases: Mapping[str, str], others: Sequence[str], other_aliases: Mapping[str, str]
) -> dict[str, str]:
    """Pairs by the names that a user knows, then by the tensors' own, and then by position if as many are left."""
    by_label = {_label(other, other_aliases): other for other in others}
    pairs = {name: by_label[label] for name in names if (label := _label(name, aliases)) in by_label}
    pairs |= {name: name for name in names if name in others and name not in pairs and name not in pairs.values()}
    left, others_left = [n for n in names if n not in pairs], [n for n in others if n not in pairs.values()]
    if len(left) == len(others_left):
        pairs |= zip(left, others_left, strict=True)
    return {name: pairs[name] for name in names if name in pairs}


def _label(name: str, aliases: Mapping[str, str]) -> str:
    """A converter keeps the original's name in the signature, or wraps it as in `serving_default_image:0`."""
    wrapped = re.fullmatch(r"serving_default_(.+):0", name)
    return next((alias for alias, tensor in aliases.items() if tensor == name), wrapped[1] if wrapped else name)


def inputs_for(model: Model, like: Workload, where: str) -> Path:
    """Returns a values file with the inputs of `like`, as `model` takes them. Raises InputError if it cannot."""
    ours, theirs = model.facts, like.model.facts
    is_same = ours.inputs == theirs.inputs and ours.input_aliases == theirs.input_aliases
    if is_same and all(ours.scales.get(name) == theirs.scales.get(name) for name in ours.inputs):
        return like.inputs

    def make() -> list[ValueSet]:
        given = as_real(read_values(like.inputs)[0], theirs)
        arrays = {name: to_array(value) for name, value in given.items() if isinstance(value, Tensor)}
        what = f"{where}: {model.name} cannot take the inputs of {like.model.name}, whose set"
        known_as = paired_inputs(ours, theirs)
        return [as_inputs(fitted(arrays, ours, (), what, known_as), ours)]

    return cached_values(make, model.sha256, like.model.sha256, file_sha256(like.inputs), "inputs")


def as_expected(outputs: ValueSet, source: Workload, target: Workload) -> ValueSet:
    """Returns the outputs of `source` under the names of `target`'s, with quantised ones as real numbers."""
    if source.model.sha256 == target.model.sha256:
        return outputs
    ours, theirs = target.model.facts, source.model.facts
    is_alike = (source.outputs, theirs.outputs, theirs.layout) == (target.outputs, ours.outputs, ours.layout)
    if is_alike and not theirs.scales:
        return outputs
    pairs = paired_outputs(source, target)

    def renamed(values: ValueSet) -> ValueSet:
        real = as_real(values, theirs)
        return {name: _laid_out(real[other], ours.outputs.get(name)) for name, other in pairs.items() if other in real}

    return each_step(outputs, renamed)


def _laid_out(value: Value, kind: ValueType | None) -> Value:
    axes = transposition(value.shape, kind.shape) if kind and isinstance(value, Tensor) else None
    return to_tensor(to_array(value).transpose(axes)) if axes and isinstance(value, Tensor) else value


def outputs_for(model: Model, like: Workload, known: Sequence[str], where: str) -> tuple[str, ...]:
    """Returns the names, among `known`, of the outputs of `model` that stand for those that `like` fetches."""
    ours, theirs = like.model.facts, model.facts
    pairs = {name: name for name in like.outputs if name in known}
    pairs |= _paired(list(ours.outputs), ours.output_aliases, list(theirs.outputs), theirs.output_aliases)
    if lacking := [name for name in like.outputs if name not in pairs]:
        raise InputError(
            f"{where}: {model.name} has no output that stands for '{lacking[0]}'. List the outputs that both models"
            " have under 'outputs'."
        )
    return tuple(pairs[name] for name in like.outputs)
