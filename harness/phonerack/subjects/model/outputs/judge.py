"""Judges the outputs of every timed launch, because a model that is fast but wrong must fail."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from phonerack.errors import InputError
from phonerack.measure.launch import Launch
from phonerack.measure.launcher import EarlyVerdict
from phonerack.spec.doubts import Doubt, Warn, Warned
from phonerack.subjects.model.backends.models import explain_load
from phonerack.subjects.model.custom_ops.libraries import lacking_operator
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.files.facts import FINEST_FIRST, Precision
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.launch.launcher import Feature
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.protocol.request import RunPlan
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript
from phonerack.subjects.model.protocol.values import ValueSet, by_step, decode, each_step, read_values
from phonerack.subjects.model.workloads.base import Differences, Workload
from phonerack.support.cache import cache_dir, code_sha256, digest, made_once
from phonerack.support.json_type import Json
from phonerack.verdict.evidence import Finding

_KNOWN_DIGESTS = 16
_PHASES = {"last-timed": "its timed calls", "last-monitor": "its long run of calls"}


def session_precision(staged: StagedModel) -> Precision:
    """An accelerator may compute in 16 bits, whatever the model stores."""
    session = staged.session
    uses_bfloat16 = any("bfloat16" in key and value == "1" for key, value in session.session_config.items())
    return "half" if session.provider not in ("cpu", "xnnpack") or uses_bfloat16 else "full"


def precision_of(staged: StagedModel, other: Model) -> Precision:
    """Returns the coarsest arithmetic among the session, its model, and the model that it is compared with."""
    found = session_precision(staged), staged.workload.coarsest_model.facts.precision, other.facts.precision
    return max(found, key=FINEST_FIRST.index)


@dataclass(frozen=True)
class Right:
    """What the user says that the outputs should be. With neither field, the model is checked against itself."""

    file: Path | None = None
    """From `expected`."""
    model: Workload | None = None
    """From `reference`."""
    scored: frozenset[str] = frozenset()
    """The outputs that a dataset judges. Those are not held to the reference's."""


class OutputJudge(Feature):
    def __init__(self, staged: StagedModel, references: References, tolerance: Tolerance, right: Right) -> None:
        self.staged, self.references, self.is_given = staged, references, bool(right.file or right.model)
        self.expected_file, self.other_model, self._scored = right.file, right.model, right.scored
        self._tolerance = tolerance
        self._expected: ValueSet | None = None
        self._known: list[str] = []
        """Digests of outputs that were judged already, so that a runner need not send them again."""
        self.last: ValueSet | None = None
        """The last outputs that were judged. None until some were."""
        self.wrong: ValueSet = {}
        """The outputs of the first launch that was wrong."""
        self.problems: dict[str, str] = {}
        self.useless: set[str] = set()
        """The outputs among `problems` that are as expected, but hold nothing of use."""
        self._warnings: list[Warned] = []
        self.doubts: list[Doubt] = []

    def added_to(self, request: Json, plan: RunPlan, is_for_job: bool) -> Json:
        """A capture starts from the first state, so it shows a launch's last outputs only if the model has none."""
        workload, facts = self.staged.workload, self.staged.workload.model.facts
        may_have_state = workload.state or facts.keeps_state or facts.layout  # as any .tflite file may
        last = {"last_outputs": True} if may_have_state else {}
        return request | last | {"captures": 1, "known_outputs": [] if is_for_job else self._known}

    def see(self, transcript: Transcript) -> None:
        self._judge(transcript)
        self._require_finite(transcript)

    def faults(self) -> list[Finding]:
        return [Finding("fail", "output", "\n".join(self.problem_lines()))] if self.problems else []

    def details(self, launches: Sequence[Launch]) -> ModelDetails:
        return self.staged.workload.details(self.last)

    def warnings(self, launches: Sequence[Launch]) -> list[Warned]:
        return self._warnings

    def see_variant(self, transcript: Transcript, how: str) -> None:
        """Judges a launch that differs from the timed ones. `how` says in what, after each problem that it has."""
        last, had_problems = self.last, bool(self.problems)
        self._judge(transcript)
        self.last = last
        if not had_problems:
            self.problems = {name: f"{problem}, {how}" for name, problem in self.problems.items()}

    @property
    def source(self) -> str:
        """Where the right outputs come from, in words."""
        if self.other_model:
            return self.other_model.model.name
        return "'expected'" if self.expected_file else "this machine's CPU"

    def problem_lines(self) -> list[str]:
        lines = [
            f"output '{name}' {problem}" + ("" if name in self.useless else f" (against {self._source_of(name)})")
            for name, problem in self.problems.items()
        ]
        if self.other_model and self.staged.workload.is_seeded and self.precision() != "full":
            lines.append(
                "The inputs are seeded, and even a sound quantised model can be far off on those. To know, give real"
                " 'inputs', or better a 'dataset'."
            )
        return lines

    def expected(self) -> ValueSet:
        if self._expected is None:
            self._expected = read_values(self.expected_file)[0] if self.expected_file else self._computed()
        return self._expected

    def differences(self, actual: ValueSet, expected: ValueSet) -> dict[str, str]:
        return self.staged.workload.differences(actual, expected, self._tolerance, self.precision()).problems

    def reference(self) -> list[ValueSet]:
        workload = self.staged.workload
        try:
            return self.references.outputs(workload.for_reference())
        except LaunchFailed as failure:
            version = failure.transcript.runtime.get("version", "")
            model, said = workload.blamed(failure.message)
            why = explain_load(model, said, version) if failure.kind == "load" else failure.summary
            why = lacking_operator(workload.custom_ops, self.references.host, model, said) or why
            key = "custom_ops" if failure.kind == "custom_ops" else "model"
            raise InputError(
                f"{self.staged.subject.origin.where(key)}: this machine cannot run {model.name}, so there"
                f" are no outputs to compare with: {why}\n"
                "Give 'inputs' and 'expected', or set 'check_outputs: false'."
            ) from None

    def instability(self, first: ValueSet, second: ValueSet) -> str | None:
        """Says so if two runs on the same inputs differ by more than the tolerance."""
        if first == second or not (changed := self.differences(second, first)):
            return None
        return (
            f"the model is not deterministic: {', '.join(map(repr, changed))} changed between two runs on the same"
            " inputs, so it cannot be checked. List only the other outputs under 'outputs', or set"
            " 'check_outputs: false'."
        )

    def precision(self) -> Precision:
        return precision_of(self.staged, (self.other_model or self.staged.workload).model)

    def _judge(self, transcript: Transcript) -> None:
        sha256 = transcript.samples().outputs_sha256
        if sha256 in self._known:
            return
        actual = transcript.outputs()
        is_plain = actual == self.expected() and self._has_no_remark(actual, sha256)
        found, gaps = (Differences(), Differences()) if is_plain else self._remarks(actual, self.expected())
        self.last, self._known = actual, [*self._known, sha256][-_KNOWN_DIGESTS:]
        self._warnings += found.warnings + gaps.warnings
        if not (gaps.is_empty and (self.expected_file or self._scored)):  # then the user has judged them otherwise
            self.doubts += gaps.doubts
        if (found.problems or gaps.problems) and not self.problems:
            self.problems, self.wrong = gaps.problems | found.problems, actual
            self.useless = gaps.problems.keys() - found.problems.keys()

    def _remarks(self, actual: ValueSet, expected: ValueSet) -> tuple[Differences, Differences]:
        workload = self.staged.workload
        return workload.differences(actual, expected, self._tolerance, self.precision()), workload.gaps(actual)

    def _has_no_remark(self, right: ValueSet, sha256: str) -> bool:
        """Whether outputs that are exactly right hold real numbers. It is cached, so that a warm run needs no numpy."""

        def write(target: Path) -> None:
            target.write_text(str(self._remarks(right, right) == (Differences(), Differences())))

        workload = self.staged.workload
        key = digest(code_sha256(), sha256, workload.identity(), workload.outputs, str(self._tolerance))
        return made_once(cache_dir("outputs") / key, write).read_text() == "True"

    def _require_finite(self, transcript: Transcript) -> None:
        """A state can blow up after a good start. Raises EarlyVerdict for a NaN or an infinity that is new."""
        sent = [blob for blob in _PHASES if blob in transcript.blobs]  # a runner leaves out what the host already has
        if not sent or self.last is None or self.problems:
            return
        from phonerack.subjects.model.tolerance.content import newly_non_finite  # here, because it needs numpy

        workload, steps = self.staged.workload, by_step(self.last).values()
        fix = (
            "Give real 'inputs' if the seeded ones cause that."
            if workload.is_seeded
            else "Check the model and 'inputs'."
        )
        for blob in sent:
            (last,) = decode(transcript.blobs[blob])
            for name in workload.outputs:
                if kind := newly_non_finite(last[name], [outputs[name] for outputs in steps]):
                    message = (
                        f"{self.staged.device.name}: output '{name}' of {workload.model.name} has {kind} at the end of"
                        f" {_PHASES[blob]}, which it did not have at the start. Its state blows up. {fix}"
                    )
                    raise EarlyVerdict(Finding("fail", "output", message))

    def _source_of(self, name: str) -> str:
        return "this machine's CPU" if name in self._scored else self.source

    def _computed(self) -> ValueSet:
        if (other := self.other_model) is None:
            return self._own_outputs()
        from phonerack.subjects.model.workloads.counterparts import as_expected

        right = as_expected(self.references.outputs(other.for_reference())[0], other, self.staged.workload)
        if not self._scored:
            return right
        unscored = each_step(right, lambda values: {name: values[name] for name in values.keys() - self._scored})
        return self._own_outputs() | unscored

    def _own_outputs(self) -> ValueSet:
        first, second = self.reference()
        if instability := self.instability(first, second):
            raise InputError(f"{self.staged.subject.origin.where('model')}: {instability}")
        if first != second:
            text = "the model is not deterministic, though its outputs vary within the tolerance"
            self._warnings.append(Warn.WEAK_OUTPUT.of(text))
        return first
