"""The workload of `generate`: one run is a decoder's whole token loop."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from phonerack.spec.doubts import Warn
from phonerack.spec.metrics import PROMPT_RATE
from phonerack.subjects.model.backends.models import find_model
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.files.facts import Precision
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import making_inputs
from phonerack.subjects.model.inputs.user_data import UserData
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.keys.work import Generate, Tolerance
from phonerack.subjects.model.protocol.metrics import token_metrics
from phonerack.subjects.model.protocol.transcript import Samples
from phonerack.subjects.model.protocol.values import ValueSet
from phonerack.subjects.model.workloads.base import Differences, RunSize, StoredWork, Workload, cached_values
from phonerack.subjects.model.workloads.generate.decoder import (
    OUTPUTS,
    first_step,
    prompt_shapes,
    token_loop,
    tokens_in,
)
from phonerack.subjects.model.workloads.generate.encoder import (
    EncoderInputs,
    encoder_files,
    encoder_plan,
    stored_encoder,
)
from phonerack.support.json_type import Json


@dataclass(frozen=True)
class Generation(Workload):
    prompt_tokens: int
    loop: Json
    """The request's field `generate`."""

    key = "generate"

    @classmethod
    def prepare(cls, case: ModelCase, model: Model) -> Self:
        keys, where = case.keys, case.origin.where
        assert keys.generate is not None
        loop = token_loop(model, keys.generate, where("generate"))
        given = UserData(case.path(keys.inputs), "input", where("inputs")) if keys.inputs else None
        encoder = heard = None
        if keys.generate.encoder:
            encoder = find_model(keys.generate.encoder, where("generate", "encoder"), case.path)
            loop["encoder"] = encoder_plan(encoder, model, where("generate", "encoder"))
            heard = EncoderInputs.of(case, encoder, model, given)
        asked, prompt_tokens = heard.decoder_shapes if heard else keys.shapes, keys.generate.prompt_tokens
        own = prompt_shapes(model.facts, loop, asked, case.origin, prompt_tokens)
        shapes = heard.added_to(own) if heard else own

        def make() -> list[ValueSet]:
            first = first_step(model.facts, loop, own, given, where("inputs"))
            return [first | (heard.values() if heard else {})]

        with making_inputs(shapes, where("generate")):
            key = model.sha256, encoder and encoder.sha256, shapes.by_input, given and given.identity()
            inputs = cached_values(make, *key)
        doubts = heard.doubts() if heard else ()
        return cls(model, inputs, not given, shapes, OUTPUTS, prompt_tokens, loop, encoder=encoder, doubts=doubts)

    @classmethod
    def restore(cls, stored: StoredWork) -> Self:
        model, encoder = stored.model, stored_encoder(stored.attachments, stored.model)
        generate = Generate(**stored.identity["generate"], encoder=encoder.name if encoder else None)
        loop = token_loop(model, generate, "the history")
        if encoder:
            loop["encoder"] = encoder_plan(encoder, model, "the history")
        prompt_tokens = generate.prompt_tokens
        return cls(model, stored.inputs, False, stored.shapes, stored.outputs, prompt_tokens, loop, encoder=encoder)

    def attachments(self) -> dict[str, Path]:
        return super().attachments() | (encoder_files(self.encoder) if self.encoder else {})

    @property
    def new_tokens(self) -> int:
        return int(self.loop["new_tokens"])

    def identity(self) -> Json:
        return {"generate": {"prompt_tokens": self.prompt_tokens, "new_tokens": self.new_tokens}}

    @property
    def run_size(self) -> RunSize:
        return RunSize(steps=self.new_tokens, min_runs=3, min_warmup_runs=1)

    @property
    def returned_outputs(self) -> tuple[str, ...]:
        return ()

    def request_fields(self) -> Json:
        return super().request_fields() | {"generate": self.loop}

    def rejection_advice(self) -> str | None:
        needed = self.prompt_tokens + self.new_tokens - 1  # the last token is not fed back
        positions = self.model.facts.ranges.get(self.loop["positions"])
        rows = positions.below if positions else None
        fix = "Lower 'prompt_tokens' or 'new_tokens'."
        if rows and 1 < rows < needed:
            return f"It has {rows} positions, and 'generate' needs {needed}. {fix}"
        advice = f"'generate' needs {needed} positions, which may be more than it has. {fix}"
        if self.encoder:
            return f"Check the sizes of the encoder's inputs, under 'shapes' or in 'inputs'. Or {advice}"
        return advice

    def shortened(self, max_steps: int) -> Self:
        return replace(self, loop=self.loop | {"new_tokens": min(self.new_tokens, max_steps)})

    def metrics(self, samples: Samples) -> dict[str, float]:
        values = super().metrics(samples) | token_metrics(samples, self.new_tokens)
        if not self.encoder:  # or the first token's time would include the encoder's
            values[PROMPT_RATE] = 1000 * self.prompt_tokens / max(values["first_token_ms"], 1e-6)
        return values

    def for_reference(self) -> Self:
        return replace(self, loop=self.loop | {"runners_up": True})

    def read_expected(self, path: Path, where: str) -> Path:
        data = UserData(path, "output", where)
        tokens = tokens_in(data, "tokens", self.new_tokens, where)
        return cached_values(lambda: [{"tokens": tokens}], data.identity(), "tokens")

    def differences(
        self, actual: ValueSet, expected: ValueSet, tolerance: Tolerance, precision: Precision
    ) -> Differences:
        from phonerack.subjects.model.workloads.generate.tokens import token_differences

        problems, tie = token_differences(actual, expected, tolerance, precision)
        if tie is None:
            return Differences(problems)
        warning = f"token {tie + 1} was a near tie and fell the other way, so the later ones are unchecked"
        return Differences(problems, [Warn.NEAR_TIE.of(warning)])

    def gaps(self, outputs: ValueSet) -> Differences:
        """Any tokens are a fair prompt, so a seeded one is no excuse for logits that are not numbers."""
        from phonerack.subjects.model.workloads.generate.tokens import first_step_without_a_choice

        step = first_step_without_a_choice(outputs)
        if step is None:
            return Differences()
        return Differences({"logits": f"is NaN or infinite at token {step + 1}, so that token was not really chosen"})

    def details(self, outputs: ValueSet | None) -> ModelDetails:
        from phonerack.subjects.model.workloads.generate.tokens import tokens_of

        found = self.identity()["generate"] | {"tokens": outputs and tokens_of(outputs)}
        if self.encoder:
            found["encoder"] = {"name": self.encoder.name, "sha256": self.encoder.sha256}
        return {"generate": found}
