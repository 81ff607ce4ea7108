"""The workload of `generate`: one run is a decoder's whole token loop, and its tokens are its output."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from phonerack.spec.doubts import Warn
from phonerack.subjects.model.backends.models import find_model
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.files.arrays import Array, to_array, to_tensor
from phonerack.subjects.model.files.facts import Precision
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import making_inputs
from phonerack.subjects.model.inputs.user_data import UserData
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.keys.work import Generate, Tolerance
from phonerack.subjects.model.protocol.metrics import token_metrics
from phonerack.subjects.model.protocol.transcript import Samples
from phonerack.subjects.model.protocol.values import Tensor, ValueSet
from phonerack.subjects.model.tolerance.compare import differences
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

# The lead of the best logit over the second that rounding can undo, in standard deviations of the logits.
_NEAR_TIE: dict[Precision, float] = {"full": 0.005, "half": 0.05, "quantised": 0.5}
_BANNED_LOGIT = 5e3  # a model rules a token out with a logit that is at least this far from the others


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
        return super().metrics(samples) | token_metrics(samples, self.new_tokens)

    def for_reference(self) -> Self:
        return replace(self, loop=self.loop | {"runners_up": True})

    def read_expected(self, path: Path, where: str) -> Path:
        data = UserData(path, "output", where)
        tokens = tokens_in(data, "tokens", self.new_tokens, where)
        return cached_values(lambda: [{"tokens": tokens}], data.identity(), "tokens")

    def differences(
        self, actual: ValueSet, expected: ValueSet, tolerance: Tolerance, precision: Precision
    ) -> Differences:

        problems, tie = token_differences(actual, expected, tolerance, precision)
        if tie is None:
            return Differences(problems)
        warning = f"token {tie + 1} was a near tie and fell the other way, so the later ones are unchecked"
        return Differences(problems, [Warn.NEAR_TIE.of(warning)])

    def gaps(self, outputs: ValueSet) -> Differences:
        """Any tokens are a fair prompt, so a seeded one is no excuse for logits that are not numbers."""

        step = first_step_without_a_choice(outputs)
        if step is None:
            return Differences()
        return Differences({"logits": f"is NaN or infinite at token {step + 1}, so that token was not really chosen"})

    def details(self, outputs: ValueSet | None) -> ModelDetails:

        found = self.identity()["generate"] | {"tokens": outputs and tokens_of(outputs)}
        if self.encoder:
            found["encoder"] = {"name": self.encoder.name, "sha256": self.encoder.sha256}
        return {"generate": found}


def token_differences(
    actual: ValueSet, expected: ValueSet, tolerance: Tolerance, precision: Precision
) -> tuple[dict[str, str], int | None]:
    """What is wrong, and the step of a near tie that fell the other way. The user's own `expected` allows none."""
    got, wanted = ({n: to_array(v) for n, v in side.items() if isinstance(v, Tensor)} for side in (actual, expected))
    step = next(iter(np.flatnonzero(got["tokens"] != wanted["tokens"]).tolist()), None)
    problems, is_tie = {}, False
    if "logits" in wanted:
        # An offset that all of a step's logits share changes no choice, and would only widen the tolerance.
        rows = (side["logits"][: 1 if step == 0 else None] for side in (got, wanted))
        with np.errstate(all="ignore"):
            centred = [row - np.nan_to_num(np.median(row, axis=1, keepdims=True), posinf=0, neginf=0) for row in rows]
        problems = differences(
            {"logits": to_tensor(centred[0])}, {"logits": to_tensor(centred[1])}, tolerance, precision
        )
        ordinary = centred[1][np.abs(centred[1]) < _BANNED_LOGIT]
        spread = float(ordinary.std()) if ordinary.size else 0.0
        is_tie = step is not None and _is_near_tie(got, wanted, step, _NEAR_TIE[precision] * spread)
    if step is not None and not is_tie:
        numbers = f"{got['tokens'][step]} where {wanted['tokens'][step]} was expected"
        problems["tokens"] = f"first differs at token {step + 1} of {len(got['tokens'])}: {numbers}"
    return problems, step if is_tie else None


def _is_near_tie(got: dict[str, Array], wanted: dict[str, Array], step: int, widest_margin: float) -> bool:
    """Whether the expected token barely led at this step, and the token that was chosen came second."""
    if not wanted["margins"][step] <= widest_margin:
        return False
    if "runners_up" in wanted:
        return bool(got["tokens"][step] == wanted["runners_up"][step])
    if step < len(wanted["logits"]):
        others = wanted["logits"][step].copy()
        others[wanted["tokens"][step]] = -np.inf
        return bool(got["tokens"][step] == others.argmax())
    # Only the reference names its runners-up. Between two devices' captures, both must have a near tie.
    return bool(got["margins"][step] <= widest_margin)


def first_step_without_a_choice(outputs: ValueSet) -> int | None:
    """Returns the first step whose token means nothing, because its best logit is NaN or none of them is finite."""
    margins, logits = outputs["margins"], outputs["logits"]
    assert isinstance(margins, Tensor)
    assert isinstance(logits, Tensor)
    steps = np.flatnonzero(np.isnan(to_array(margins))).tolist()
    steps += np.flatnonzero(~np.isfinite(to_array(logits)).any(axis=1)).tolist()
    return min(map(int, steps), default=None)


def tokens_of(outputs: ValueSet) -> list[int]:
    tokens = outputs["tokens"]
    assert isinstance(tokens, Tensor)
    return list(to_array(tokens).tolist())
