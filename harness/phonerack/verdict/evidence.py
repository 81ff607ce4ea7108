"""A verdict is made of evidence. A test passes only if every check that it asks for shows that it ran.

>>> decide(["a", "b"], [("a", Checked())]).verdict
'error'
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from phonerack.spec.doubts import INCONCLUSIVE

WORST_FIRST = ("fail", "error", "inconclusive", "pass", "skip")
"""The one order of verdicts."""


@dataclass(frozen=True)
class Finding:
    """One reason for a verdict other than `pass`."""

    verdict: str
    cause: str
    message: str
    waiver: str | None = None
    """The ID under which the user may waive it. An inconclusive finding has one only if it blocks the run."""
    is_change: bool = False
    """Whether `accept` would make a note of it."""

    @classmethod
    def undecided(cls, message: str, leans_to_fail: bool) -> Finding:
        """It blocks the run if its best estimate is on the wrong side, or if it has none."""
        return cls("inconclusive", "noise", message, INCONCLUSIVE if leans_to_fail else None)


@dataclass(frozen=True)
class Checked:
    """The check ran. With no findings, it found nothing wrong."""

    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class NotApplicable:
    """There is positive proof that the check has nothing to do, such as git's answer that a file is new."""

    reason: str


@dataclass(frozen=True)
class CouldNotCheck:
    """The check was asked for and could not run, which makes the verdict `error` or worse."""

    cause: str
    message: str


LAUNCHES, PROVIDER = "the run of the subject", "the proof of the provider"
"""The names of two checks that every test has. A check's name is in words that can stand in a message."""

Evidence = Checked | NotApplicable | CouldNotCheck
Entry = tuple[str, Evidence]


@dataclass(frozen=True)
class Decision:
    findings: tuple[Finding, ...]
    """The worst come first."""

    @classmethod
    def of(cls, findings: Sequence[Finding]) -> Decision:
        return cls(tuple(sorted(dict.fromkeys(findings), key=lambda finding: WORST_FIRST.index(finding.verdict))))

    def with_finding(self, finding: Finding) -> Decision:
        return Decision.of([*self.findings, finding])

    @property
    def verdict(self) -> str:
        return self.findings[0].verdict if self.findings else "pass"

    @property
    def blocks(self) -> bool:
        """Whether it makes the run exit 1."""
        return self.verdict in ("fail", "error") or any(finding.waiver for finding in self.findings)

    @property
    def causes(self) -> list[str]:
        """The causes of the verdict itself, without those of lesser findings."""
        causes = (finding.cause for finding in self.findings if finding.verdict == self.verdict)
        return list(dict.fromkeys(filter(None, causes)))


def decide(checks: Sequence[str], evidence: Sequence[Entry]) -> Decision:
    """A check may have several entries. All of them count, so nothing that comes later can undo a finding."""
    findings: list[Finding] = []
    for check in dict.fromkeys([*checks, *(check for check, _ in evidence)]):
        entries = [one for its_check, one in evidence if its_check == check]
        if not entries:
            findings.append(Finding("error", "internal", f"{check} left no evidence. This is a bug in phonerack."))
        for one in entries:
            if isinstance(one, Checked):
                findings += one.findings
            elif isinstance(one, CouldNotCheck):
                findings.append(Finding("error", one.cause, one.message))
    return Decision.of(findings)


def ending(check: str, finding: Finding, checks: Sequence[str], evidence: Sequence[Entry]) -> list[Entry]:
    """Returns the entries for a test that `finding` ended during `check`, which cover the checks that never ran."""
    own: Evidence
    others: Evidence
    if finding.verdict == "error":
        own = others = CouldNotCheck(finding.cause, finding.message)
    else:
        own, others = Checked((finding,)), NotApplicable(f"the test had already ended as {finding.verdict}")
    done = {check, *(its_check for its_check, _ in evidence)}
    return [(check, own), *((other, others) for other in checks if other not in done)]


@dataclass(frozen=True)
class Waived:
    decision: Decision
    """What remains."""
    ids: list[str]
    texts: list[str]
    """The doubts that no longer count."""


def waived(decision: Decision, allowed: Collection[str]) -> Waived:
    """A waived error is gone. A waived inconclusive finding stays, and no longer blocks the run."""
    struck = [finding for finding in decision.findings if finding.waiver in allowed]
    kept = [
        replace(finding, waiver=None) if finding in struck else finding
        for finding in decision.findings
        if finding not in struck or finding.verdict == "inconclusive"
    ]
    ids = sorted({str(finding.waiver) for finding in struck})
    return Waived(Decision.of(kept), ids, [finding.message for finding in struck if finding.verdict == "error"])
