"""The workload of `state`: each inference gets some of its inputs from the outputs of the one before."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from phonerack.errors import InputError, suggest
from phonerack.spec.doubts import Doubt, made_up
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.files.facts import Facts, Precision
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.lengths import BATCH_DIMENSION
from phonerack.subjects.model.inputs.shapes import Shape, yaml_key
from phonerack.subjects.model.inputs.user_data import UserData
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.protocol.types import STRING, Dimension, ValueType, shape_text
from phonerack.subjects.model.protocol.values import Tensor, ValueSet, by_step
from phonerack.subjects.model.workloads.base import Differences, StoredWork
from phonerack.subjects.model.workloads.single import SingleInference
from phonerack.support.json_type import Json

CHECKED_STEPS = 16
RESTART_AFTER = 100  # calls, for a state that is still growing then
_GROWS = re.compile(r"seq|past|len|time|cache|frame|hist", re.IGNORECASE)


@dataclass(frozen=True)
class Stream(SingleInference):
    key = "state"

    @classmethod
    def prepare(cls, case: ModelCase, model: Model) -> Self:
        state = _state_pairs(case, model.facts)
        with_state, guesses = _with_zeros(case, model.facts, state)
        first = super().prepare(with_state, model)
        growing = _own_dimensions(model.facts, state)
        dimensions = {name: size for name, size in first.shapes.dimensions.items() if name not in growing}
        constant = tuple(dict.fromkeys([*first.constant, *state]))  # no sample of a dataset has to bring it
        shapes = replace(first.shapes, dimensions=dimensions)
        return replace(first, state=state, constant=constant, shapes=shapes, doubts=(*first.doubts, *guesses))

    @classmethod
    def restore(cls, stored: StoredWork) -> Self:
        return replace(super().restore(stored), state=stored.identity["state"])

    def identity(self) -> Json:
        return super().identity() | {"state": dict(sorted(self.state.items()))}

    @property
    def returned_outputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.outputs, *self.state.values()]))

    def request_fields(self) -> Json:
        plan = {"inputs": self.state, "checked_steps": CHECKED_STEPS, "restart_after": RESTART_AFTER}
        return super().request_fields() | {"outputs": list(self.returned_outputs), "state": plan}

    def rejection_advice(self) -> str | None:
        return "Check 'state', and give the state's first shape under 'shapes' or its first value under 'inputs'."

    def counterpart(self, model: Model, case: ModelCase, where: str) -> Self:
        from phonerack.subjects.model.workloads.counterparts import paired_inputs

        fetched = self.returned_outputs
        other = SingleInference.counterpart(replace(self, outputs=fetched), model, case, where)
        inputs = paired_inputs(self.model.facts, other.model.facts)
        outputs = dict(zip(fetched, other.outputs, strict=True))
        if lacking := self.state.keys() - inputs.keys():
            raise InputError(f"{where}: {model.name} has no input that stands for the state '{min(lacking)}'.")
        state = {inputs[name]: outputs[output] for name, output in self.state.items()}
        return replace(other, outputs=other.outputs[: len(self.outputs)], state=state, constant=tuple(state))

    def differences(
        self, actual: ValueSet, expected: ValueSet, tolerance: Tolerance, precision: Precision
    ) -> Differences:
        """Reports only the first wrong step, because its state makes the later ones wrong too."""
        steps = by_step(actual)
        for step, right in by_step(expected).items():
            number = step or min(steps, default=0)  # `expected` has no steps, and stands for the first
            found = super().differences(steps.get(number, {}), self._checked(right), tolerance, precision)
            if found.problems:
                at = f"is first wrong at step {number} of {len(steps)}, where it " if number else ""
                return Differences({name: at + problem for name, problem in found.problems.items()})
        return Differences()

    def gaps(self, outputs: ValueSet) -> Differences:
        """A remark that several steps have is made once. Some steps may give nothing, as a recogniser's do."""
        steps, each = by_step(outputs), []
        for step, values in steps.items():
            each.append(super().gaps(self._checked(values)))
            if each[-1].problems:
                return Differences({name: f"at step {step} {what}" for name, what in each[-1].problems.items()})
        telling = [found for found in each if not found.is_empty] or each
        warnings = dict.fromkeys(warning for found in telling for warning in found.warnings)
        doubts = dict.fromkeys(doubt for found in telling for doubt in found.doubts)
        return Differences({}, list(warnings), [*doubts, *self._never_filled(steps[max(steps)] if steps else {})])

    def _never_filled(self, last_step: ValueSet) -> list[Doubt]:
        return [
            made_up(
                f"the state '{name}' is still empty after {CHECKED_STEPS} calls, so less work is timed than your app's."
                f" Give its size: shapes: {{{yaml_key(name)}: [SIZE, ...]}}"
            )
            for name, output in self.state.items()
            if isinstance(value := last_step.get(output), Tensor) and 0 in value.shape
        ]

    def details(self, outputs: ValueSet | None) -> ModelDetails:
        return {"state": self.state}

    def _checked(self, values: ValueSet) -> ValueSet:
        return {name: value for name, value in values.items() if name in self.outputs}


def _state_pairs(case: ModelCase, facts: Facts) -> dict[str, str]:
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


def _with_zeros(case: ModelCase, facts: Facts, state: Collection[str]) -> tuple[ModelCase, list[Doubt]]:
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
    shape, own = facts.inputs[name].shape or (), _own_dimensions(facts, state)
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
    return {size: first_size(size) for size in _own_dimensions(facts, state) if size in shape}


def _own_dimensions(facts: Facts, state: Collection[str]) -> set[str]:
    """Returns the named dimensions that only the state has. Those may grow."""
    named = {
        name: {size for size in kind.leaf.shape or () if isinstance(size, str)} for name, kind in facts.inputs.items()
    }
    shared = {size for name, sizes in named.items() if name not in state for size in sizes}
    return {size for name in state for size in named[name]} - shared
