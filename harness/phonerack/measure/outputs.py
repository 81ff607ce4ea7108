"""Checks the outputs of every timed launch, because a model that is fast but wrong must fail."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from phonerack.errors import InputError
from phonerack.measure.custom_ops import lacking_operator
from phonerack.measure.reference import References
from phonerack.measure.setup import Setup
from phonerack.spec.doubts import Doubt
from phonerack.spec.slo_keys import Tolerance
from phonerack.spec.warnings import Warn, Warned
from phonerack.subjects.model.backends.models import explain_load
from phonerack.subjects.model.files.facts import Precision
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript
from phonerack.subjects.model.protocol.values import ValueSet, each_step, read_values
from phonerack.subjects.model.workloads.base import Workload

FINEST_FIRST: tuple[Precision, ...] = ("full", "half", "quantised")
_KNOWN_DIGESTS = 16


def session_precision(setup: Setup) -> Precision:
    """An accelerator may compute in 16 bits, whatever the model stores."""
    session = setup.session
    uses_bfloat16 = any("bfloat16" in key and value == "1" for key, value in session.session_config.items())
    return "half" if session.provider not in ("cpu", "xnnpack") or uses_bfloat16 else "full"


def precision_of(setup: Setup, other: Model) -> Precision:
    """Returns the coarsest arithmetic among the session, its model, and the model that it is compared with."""
    found = session_precision(setup), setup.workload.coarsest_model.facts.precision, other.facts.precision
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


class OutputCheck:
    def __init__(self, setup: Setup, references: References, tolerance: Tolerance, right: Right) -> None:
        self.setup, self.references, self.is_given = setup, references, bool(right.file or right.model)
        self.expected_file, self.other_model, self._scored = right.file, right.model, right.scored
        self._tolerance = tolerance
        self._expected: ValueSet | None = None
        self.known: list[str] = []
        """Digests of outputs that were judged already, so that a runner need not send them again."""
        self.last: ValueSet | None = None
        """The last outputs that were judged. None until some were."""
        self.wrong: ValueSet = {}
        """The outputs of the first launch that was wrong."""
        self.problems: dict[str, str] = {}
        self.useless: set[str] = set()
        """The outputs among `problems` that are as expected, but hold nothing of use."""
        self.warnings: list[Warned] = []
        self.doubts: list[Doubt] = []

    def see(self, transcript: Transcript) -> None:
        sha256 = transcript.samples().outputs_sha256
        if sha256 in self.known:
            return
        actual = transcript.outputs()
        found = self.setup.workload.differences(actual, self.expected(), self._tolerance, self.precision())
        gaps = self.setup.workload.gaps(actual)
        self.last, self.known = actual, [*self.known, sha256][-_KNOWN_DIGESTS:]
        self.warnings += found.warnings + gaps.warnings
        if not (gaps.is_empty and (self.expected_file or self._scored)):  # then the user has judged them otherwise
            self.doubts += gaps.doubts
        if (found.problems or gaps.problems) and not self.problems:
            self.problems, self.wrong = gaps.problems | found.problems, actual
            self.useless = gaps.problems.keys() - found.problems.keys()

    def see_variant(self, transcript: Transcript, how: str) -> None:
        """Judges a launch that differs from the timed ones. `how` says in what, after each problem that it has."""
        last, had_problems = self.last, bool(self.problems)
        self.see(transcript)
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
        if self.other_model and self.setup.workload.is_seeded and self.precision() != "full":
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
        return self.setup.workload.differences(actual, expected, self._tolerance, self.precision()).problems

    def reference(self) -> list[ValueSet]:
        workload = self.setup.workload
        try:
            return self.references.outputs(workload.for_reference())
        except LaunchFailed as failure:
            version = failure.transcript.runtime.get("version", "")
            model, said = workload.blamed(failure.message)
            why = explain_load(model, said, version) if failure.kind == "load" else failure.summary
            why = lacking_operator(workload, self.references.host, failure.message) or why
            key = "custom_ops" if failure.kind == "custom_ops" else "model"
            raise InputError(
                f"{self.setup.subject.origin.where(key)}: this machine cannot run {model.name}, so there"
                f" are no outputs to compare with: {why}\n"
                "Give 'inputs' and 'expected', or set 'check_outputs: false'."
            ) from None

    def instability(self, first: ValueSet, second: ValueSet) -> str | None:
        """Says so if two runs on the same inputs differ by more than the tolerance."""
        if not (changed := self.differences(second, first)):
            return None
        return (
            f"the model is not deterministic: {', '.join(map(repr, changed))} changed between two runs on the same"
            " inputs, so it cannot be checked. List only the other outputs under 'outputs', or set"
            " 'check_outputs: false'."
        )

    def precision(self) -> Precision:
        return precision_of(self.setup, (self.other_model or self.setup.workload).model)

    def _source_of(self, name: str) -> str:
        return "this machine's CPU" if name in self._scored else self.source

    def _computed(self) -> ValueSet:
        if (other := self.other_model) is None:
            return self._own_outputs()
        from phonerack.subjects.model.workloads.counterparts import as_expected

        right = as_expected(self.references.outputs(other.for_reference())[0], other, self.setup.workload)
        if not self._scored:
            return right
        unscored = each_step(right, lambda values: {name: values[name] for name in values.keys() - self._scored})
        return self._own_outputs() | unscored

    def _own_outputs(self) -> ValueSet:
        first, second = self.reference()
        if instability := self.instability(first, second):
            raise InputError(f"{self.setup.subject.origin.where('model')}: {instability}")
        if first != second:
            text = "the model is not deterministic, though its outputs vary within the tolerance"
            self.warnings.append(Warn.WEAK_OUTPUT.of(text))
        return first
