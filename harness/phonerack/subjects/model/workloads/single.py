"""The usual workload: one run is one inference on fixed inputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from phonerack.errors import InputError, Unavailable, suggest
from phonerack.spec.doubts import MADE_UP_INPUTS, Doubt, Warn
from phonerack.spec.metrics import TIMES
from phonerack.subjects.model.backends.base import ResizesInputs
from phonerack.subjects.model.backends.models import backend_of, intermediates_of, with_signature
from phonerack.subjects.model.files.facts import Facts, Precision
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import Shape
from phonerack.subjects.model.inputs.user_data import UserData
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.protocol.types import ELEMENT_NAMES
from phonerack.subjects.model.protocol.values import ValueSet
from phonerack.subjects.model.workloads.base import Differences, StoredWork, Workload, cached_values
from phonerack.subjects.model.workloads.feeds import feeds_for
from phonerack.subjects.model.workloads.generate.decoder import is_decoder
from phonerack.support.cache import cache_dir, code_sha256, digest, file_sha256
from phonerack.support.json_type import Json

_OR_GENERATE = (
    "This model is a decoder with a cache, so to time its token loop, add a line such as"
    " 'generate: {prompt_tokens: 8, new_tokens: 8}' in place of 'shapes'."
)


@dataclass(frozen=True)
class SingleInference(Workload):
    @classmethod
    def prepare(cls, case: ModelCase, model: Model) -> Self:
        keys, where = case.keys, case.origin.where
        named = (model.facts.output_aliases.get(name, name) for name in keys.outputs or model.facts.outputs)
        outputs = tuple(dict.fromkeys(named))
        stored = _giving(model, outputs, where("outputs"))
        model = _resized(stored, keys.shapes)
        _refuse_unknown_types(model.facts, outputs, where("model"))
        try:
            feeds = feeds_for(case, model, stored.facts)
        except InputError as error:
            if keys.inputs or keys.dataset or keys.shapes or keys.values or not is_decoder(model):
                raise
            raise type(error)(f"{error}\nThat times one step. {_OR_GENERATE}") from None
        if keys.expected and feeds.seeded:
            raise InputError(
                f"{where('expected')}: 'expected' needs the inputs that give it, and '{feeds.seeded[0]}' is seeded."
                " Give it under 'inputs' or 'values'."
            )
        is_seeded = bool(feeds.seeded) or not (keys.inputs or keys.values or keys.dataset)
        doubts = (*feeds.doubts, *_unchosen_signature(model))
        return cls(model, feeds.path, is_seeded, feeds.shapes, outputs, constant=feeds.constant, doubts=doubts)

    @classmethod
    def restore(cls, stored: StoredWork) -> Self:
        model = with_signature(stored.model, stored.identity.get("signature"), "the history")
        constant = tuple(stored.identity.get("values", ()))
        return cls(model, stored.inputs, False, stored.shapes, stored.outputs, constant=constant)

    def identity(self) -> Json:
        """The constants themselves are in the file of inputs."""
        given = {"signature": self.model.signature, "values": sorted(self.constant)}
        return {key: value for key, value in given.items() if value}

    def rejection_advice(self) -> str | None:
        advice = super().rejection_advice()
        if advice and is_decoder(self.model):
            return f"{advice} {_OR_GENERATE}"
        return advice or ("Check 'values'." if self.constant else None)

    def counterpart(self, model: Model, case: ModelCase, where: str) -> Self:
        from phonerack.subjects.model.workloads.counterparts import outputs_for

        if self.model.signature in model.facts.signatures:
            model = with_signature(model, self.model.signature, where)
        inner = _intermediate_names(model) if set(self.outputs) - set(model.facts.outputs) else []
        outputs = outputs_for(model, self, [*model.facts.outputs, *inner], where)
        model = _resized(_giving(model, outputs, where), case.keys.shapes)
        return replace(self, model=model, outputs=outputs, constant=()).on_inputs_of(self, where)

    def on_inputs_of(self, other: Workload, where: str) -> Self:
        from phonerack.subjects.model.workloads.counterparts import inputs_for

        inputs = inputs_for(self.model, other, where)
        if file_sha256(inputs) == file_sha256(self.inputs):
            return self
        return replace(self, inputs=inputs, shapes=replace(self.shapes, dimensions={}))

    def read_expected(self, path: Path, where: str) -> Path:
        data, facts, required = UserData(path, "output", where), self.model.facts, list(self.outputs)

        def make() -> list[ValueSet]:
            values = data.read(
                facts.outputs, required, _intermediate_names(self.model), facts.scales, facts.output_aliases
            )
            others = {name: value for name, value in values.items() if name not in required}
            return [{name: values.get(name) for name in required}, others]

        types = list(map(str, facts.outputs.values()))
        key = self.model.sha256, self.model.signature, data.identity(), "output", required, types
        return cached_values(make, *key)

    def differences(
        self, actual: ValueSet, expected: ValueSet, tolerance: Tolerance, precision: Precision
    ) -> Differences:
        from phonerack.subjects.model.files.arrays import in_terms_of
        from phonerack.subjects.model.tolerance.compare import differences

        facts = self.model.facts
        real = in_terms_of(expected, actual, facts)
        return Differences(differences(real, expected, tolerance, precision, facts.meanings))

    def gaps(self, outputs: ValueSet) -> Differences:
        from phonerack.subjects.model.tolerance.content import content_of

        contents = {name: content_of(value) for name, value in outputs.items()}
        found = Differences(is_empty=not any(content.elements for content in contents.values()))
        fix = "Give real 'inputs'." if self.is_seeded else "Check the model, or give other 'inputs'."
        for name, content in contents.items():
            if not content.elements:
                text = f"output '{name}' is empty on these inputs, so nothing was compared. {fix}"
                if found.is_empty:
                    found.doubts.append(Doubt("input", text, MADE_UP_INPUTS))
                else:
                    found.warnings.append(Warn.WEAK_OUTPUT.of(text))
            elif not content.finite and not self.is_seeded:
                found.problems[name] = f"has no finite value: all {content.elements} elements are NaN or infinite"
            elif not content.finite:
                what = "NaN" if content.has_nan else "infinity"
                text = (
                    f"output '{name}' has {what} on these inputs, and no finite value, so nothing was compared. {fix}"
                )
                found.doubts.append(Doubt("input", text, MADE_UP_INPUTS))
            elif content.has_nan:
                text = f"output '{name}' has NaN on these inputs, so its check is weak. {fix}"
                found.warnings.append(Warn.WEAK_OUTPUT.of(text))
        return found


def _unchosen_signature(model: Model) -> list[Doubt]:
    measured = model.facts.layout.signature if model.facts.layout else ""
    others = [key for key in model.facts.signatures if key != measured]
    if model.signature or not others:
        return []
    what = f"its signature '{measured}'" if measured else "its first subgraph"
    text = (
        f"of {model.name}, only {what} is measured, and not {', '.join(map(repr, others))}. Choose with a line such as"
        f" 'signature: {measured or others[0]}', in one case for each that your app calls."
    )
    return [Doubt("input", text, metrics=TIMES)]


def _resized(model: Model, shapes: dict[str, int | Shape]) -> Model:
    backend = backend_of(model)
    return (
        replace(model, facts=backend.with_shapes(model.facts, shapes)) if isinstance(backend, ResizesInputs) else model
    )


def _intermediate_names(model: Model) -> list[str]:
    intermediates = intermediates_of(model)
    return intermediates.intermediate_names(model) if intermediates else []


def _giving(model: Model, outputs: tuple[str, ...], where: str) -> Model:
    """Returns the model, or if `outputs` names intermediate tensors, a copy that has those as outputs too."""
    inner = [name for name in outputs if name not in model.facts.outputs]
    if not inner:
        return model
    intermediates = intermediates_of(model)
    if intermediates is None:
        fix = suggest(inner[0], [*model.facts.outputs, *model.facts.output_aliases])
        raise InputError(f"{where}: the model has no output '{inner[0]}'. {fix}")
    folder = cache_dir("promoted") / digest(code_sha256(), model.sha256, model.path.name, inner)
    if not (folder / model.path.name).exists():
        known = [*model.facts.outputs, *intermediates.intermediate_names(model)]
        for name in inner:
            if name not in known:
                fix = suggest(name, known)
                raise InputError(f"{where}: the model has no output or intermediate tensor '{name}'. {fix}")
    return intermediates.with_outputs(model, inner, folder)


def _refuse_unknown_types(facts: Facts, outputs: tuple[str, ...], where: str) -> None:
    for name, kind in (facts.inputs | {name: facts.outputs[name] for name in outputs}).items():
        is_opaque_input = name in facts.inputs and kind.leaf.kind == "other"
        if is_opaque_input or kind.leaf.element >= len(ELEMENT_NAMES):
            raise Unavailable(f"{where}: '{name}' is {kind}, which no runner can carry.")
