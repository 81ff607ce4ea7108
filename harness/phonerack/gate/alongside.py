"""The outputs of the models that run beside the main one. A wrong one fails the test."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from phonerack.measure.measurement import Measurement
from phonerack.measure.outputs import OutputCheck, Right
from phonerack.spec.policy import ALONGSIDE
from phonerack.spec.slo import Case
from phonerack.subjects.model.workloads.subject import Subject
from phonerack.verdict.evidence import Checked, Entry, Finding


def expected_of_others(case: Case, subject: Subject) -> list[Path | None]:
    """Reads each one's `expected`, if it has that key. Raises InputError."""
    return [
        other.workload.read_expected(own.path(own.keys.expected), own.origin.where("expected"))
        if own.keys.expected
        else None
        for own, other in zip(case.others(), subject.others, strict=True)
    ]


def check_others(main: Measurement, case: Case, expected: list[Path | None]) -> None:
    """Has every timed launch check their outputs from now on."""
    for own, other, right in zip(case.keys.alongside, main.alongside.others, expected, strict=True):
        if own.check_outputs:
            references = replace(main.rig.references, settings=other.setup.subject.settings)
            other.outputs = OutputCheck(other.setup, references, own.tolerance, Right(file=right))


def evidence_of_others(main: Measurement) -> list[Entry]:
    """There is none until they have run beside the main model."""
    others = main.alongside.others
    findings = tuple(
        Finding("fail", "output", "\n".join(f"{other.label}: {line}" for line in other.outputs.problem_lines()))
        for other in others
        if other.outputs and other.outputs.problems
    )
    return [(ALONGSIDE, Checked(findings))] if findings or (others and main.series.launches) else []
