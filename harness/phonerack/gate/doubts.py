"""Turns a test's doubts into errors or warnings, and applies what the user has waived."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from phonerack.gate.options import DeviceTest
from phonerack.measure.plan import runs_needed
from phonerack.spec.doubts import Doubt
from phonerack.spec.effort import Effort
from phonerack.spec.metrics import PERCENTILES
from phonerack.spec.warnings import Warn, Warned
from phonerack.verdict.evidence import Checked, Decision, Finding


def weighed(doubts: Iterable[Doubt], judged_metrics: Collection[str]) -> tuple[Checked, list[Warned]]:
    """Returns an error for each doubt that could change the verdict, and a warning for each other one."""
    findings, warnings = [], []
    for doubt in doubts:
        if doubt.metrics is None or not doubt.metrics.isdisjoint(judged_metrics):
            findings.append(Finding("error", doubt.cause, doubt.text, waiver=doubt.id))
        else:
            warnings.append(Warn.UNJUDGED_DOUBT.of(doubt.text))
    return Checked(tuple(findings)), warnings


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


def lines_to_add(test: DeviceTest, decision: Decision, digest: str | None) -> dict[str, str]:
    """Returns each line that would let the test go on, with the sentence that introduces it."""
    case, lines = test.case, {}
    place = f"the case '{case.name}' of {case.origin.name}" if case.file else "the call"
    if digest and any(finding.is_change for finding in decision.findings):
        verb = "put this in place of 'accept' in" if case.keys.accept else "add this to"
        lines[case.line("accept", [digest])] = f"If this one change is intended, {verb} {place}:"
    if ids := [finding.waiver for finding in decision.findings if finding.waiver]:
        verb = "put this in place of 'allow' in" if case.keys.allow else "add this to"
        line = case.line("allow", list(dict.fromkeys([*case.keys.allow, *ids])))
        lines[line] = f"To go on with this doubt from now on, {verb} {place}:"
    return lines


def too_few_runs(effort: Effort, where: str) -> Iterator[Doubt]:
    """Finds each judged percentile beyond which none of a launch's calls can lie."""
    for metric in sorted(effort.judged_metrics & PERCENTILES.keys()):
        if effort.runs is not None and effort.runs < _least_runs(metric):
            text = (
                f"{where}: 'runs' is {effort.runs}, and none of so few calls can lie beyond {metric}. Remove 'runs',"
                f" or write 'runs: {runs_needed(metric, effort)}'. The least is {_least_runs(metric)}."
            )
            yield Doubt("input", text, metrics=frozenset({metric}))


def thin_tails(effort: Effort) -> list[Warned]:
    """Warns of each judged percentile, and of lateness, that the test's own `runs` leave unsteady."""
    return [
        Warn.FEW_RUNS.of(
            f"{metric} needs {runs_needed(metric, effort)} runs a launch to be steady, and 'runs' is {effort.runs}"
        )
        for metric in sorted(effort.judged_metrics)
        if effort.runs is not None and _least_runs(metric) <= effort.runs < runs_needed(metric, effort)
    ]


def _least_runs(metric: str) -> int:
    return 100 // (100 - PERCENTILES[metric]) if metric in PERCENTILES else 1
