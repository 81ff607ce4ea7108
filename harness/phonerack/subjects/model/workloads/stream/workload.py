"""The workload of `state`: each inference gets some of its inputs from the outputs of the one before."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

from phonerack.errors import InputError
from phonerack.spec.doubts import Doubt, made_up
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.files.facts import Precision
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import yaml_key
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.protocol.values import Tensor, ValueSet, by_step
from phonerack.subjects.model.workloads.base import Differences, StoredWork
from phonerack.subjects.model.workloads.single import SingleInference
from phonerack.subjects.model.workloads.stream.state import own_dimensions, state_pairs, with_zeros
from phonerack.support.json_type import Json

CHECKED_STEPS = 16
RESTART_AFTER = 100  # calls, for a state that is still growing then


@dataclass(frozen=True)
class Stream(SingleInference):
    key = "state"

    @classmethod
    def prepare(cls, case: ModelCase, model: Model) -> Self:
        state = state_pairs(case, model.facts)
        with_state, guesses = with_zeros(case, model.facts, state)
        first = super().prepare(with_state, model)
        growing = own_dimensions(model.facts, state)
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
