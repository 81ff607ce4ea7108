"""The encoder of `generate.encoder`: how it joins its decoder, its inputs, and its files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from phonerack.errors import InputError
from phonerack.spec.doubts import Doubt
from phonerack.subjects.model.backends.models import backend_of, facts_of
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.lengths import seeded_lengths
from phonerack.subjects.model.inputs.shapes import Shape, Shapes, resolve_shapes, split_shapes
from phonerack.subjects.model.inputs.user_data import UserData
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.protocol.types import shape_text
from phonerack.subjects.model.protocol.values import Tensor, ValueSet
from phonerack.subjects.model.workloads.feeds import guesses
from phonerack.subjects.model.workloads.generate.decoder import ENCODED, can_feed
from phonerack.support.json_type import Json

PREFIX = "encoder/"
"""What the names of its files begin with among the attachments, and those of its inputs in a values file."""
_OUTPUT = "last_hidden_state"


def encoder_plan(encoder: Model, decoder: Model, where: str) -> Json:
    """Returns the request's field `generate.encoder`. Raises InputError if the two models do not fit together."""
    inputs, outputs = encoder.facts.inputs, encoder.facts.outputs
    if backend_of(encoder).row is not backend_of(decoder).row:
        raise InputError(f"{where}: {encoder.name} is a .{encoder.facts.format}. Name the encoder's ONNX export.")
    if ENCODED not in decoder.facts.inputs:
        raise InputError(f"{where}: {decoder.name} has no input '{ENCODED}' for an encoder to fill. Remove 'encoder'.")
    if _OUTPUT not in outputs:
        raise InputError(f"{where}: {encoder.name} has no output '{_OUTPUT}'. Name the encoder of {decoder.name}.")
    for name, kind in inputs.items():
        if name in decoder.facts.inputs or kind.kind != "tensor":
            raise InputError(
                f"{where}: {encoder.name} is a kind of encoder that is not supported: it takes '{name}', and not"
                " audio or an image. Time it in a test of its own, without 'generate'."
            )
    given, taken = outputs[_OUTPUT], decoder.facts.inputs[ENCODED]
    if not can_feed(given, taken):
        raise InputError(
            f"{where}: {encoder.name} gives {given}, but {decoder.name} takes {taken}. Name two files of one export."
        )
    return {
        "attachment": _own_name(encoder),
        "inputs": {f"{PREFIX}{name}": name for name in inputs},
        "output": _OUTPUT,
        "becomes": ENCODED,
    }


def _own_name(encoder: Model) -> str:
    """Returns a name of our own for the encoder's file, so that renaming the file leaves the fingerprint alone."""
    return f"{PREFIX}encoder.{encoder.facts.format}"


def encoder_files(encoder: Model) -> dict[str, Path]:
    return {_own_name(encoder): encoder.path} | {f"{PREFIX}{name}": path for name, path in encoder.side_files.items()}


def stored_encoder(attachments: dict[str, Path], decoder: Model) -> Model | None:
    """Finds the encoder among the files that a history kept."""
    names = [f"{PREFIX}encoder.{suffix}" for suffix in backend_of(decoder).row.formats]
    path = next((attachments[name] for name in names if name in attachments), None)
    return Model(f"the encoder of {decoder.name}", path, facts_of(path)) if path else None


@dataclass(frozen=True)
class EncoderInputs:
    """The encoder's part of a test's `shapes` and `inputs`."""

    encoder: Model
    shapes: Shapes
    given: ValueSet | None
    decoder_shapes: dict[str, int | Shape]
    """The rest of `shapes`."""

    @classmethod
    def of(cls, case: ModelCase, encoder: Model, decoder: Model, data: UserData | None) -> EncoderInputs:
        facts, asked = encoder.facts, case.keys.shapes
        both = facts.model_copy(update={"inputs": decoder.facts.inputs | facts.inputs})
        split_shapes(both, asked, case.origin)  # so that an unknown name is compared with those of both models
        given = None
        if data:
            values = data.read(facts.inputs, list(facts.inputs), also=["input_ids"])
            given = {name: values[name] for name in facts.inputs}
        sizes = {name: value.shape for name, value in (given or {}).items() if isinstance(value, Tensor)}
        shapes = resolve_shapes(facts, _entries_for(encoder, asked), sizes, case.origin)
        for name, shape in shapes.by_input.items():
            if len(shape) > 1 and shape[0] != 1:
                where = case.origin.where("inputs" if data else "shapes")
                raise InputError(f"{where}: '{name}' is {shape_text(shape)}. Give 'generate' a batch of one.")
        return cls(encoder, shapes, given, _entries_for(decoder, asked))

    def added_to(self, decoders: Shapes) -> Shapes:
        own = {f"{PREFIX}{name}": shape for name, shape in self.shapes.by_input.items()}
        return Shapes(decoders.by_input | own)

    def doubts(self) -> tuple[Doubt, ...]:
        facts = self.encoder.facts
        return (
            () if self.given else guesses(facts, self.shapes, tuple(facts.inputs), seeded_lengths(facts, self.shapes))
        )

    def values(self) -> ValueSet:
        from phonerack.subjects.model.inputs.seeded import seeded_inputs  # here, because it needs numpy

        facts = self.encoder.facts
        lengths = {name: length.size for name, length in seeded_lengths(facts, self.shapes).items()}
        values = self.given or seeded_inputs(facts, self.shapes, lengths)
        return {f"{PREFIX}{name}": value for name, value in values.items()}


def _entries_for(model: Model, asked: dict[str, int | Shape]) -> dict[str, int | Shape]:
    inputs = model.facts.inputs
    names = {*inputs, *(size for kind in inputs.values() for size in kind.shape or ())}
    return {name: size for name, size in asked.items() if name in names}
