"""A second phone's view of a result, so that one bad phone of a pool cannot fail a model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from phonerack.gate.attempt import Attempt
from phonerack.interfaces.kind import DeviceTest
from phonerack.spec.metrics import Topic
from phonerack.verdict.evidence import Decision, Finding
from phonerack.verdict.result import Result

SPOT_CHECKS = 3  # passing tests of each phone that get one launch on another, to show a phone that is always slower
_RECORDED = ("serial", "verdict", "causes", "message", "metrics", "launches")

RunElsewhere = Callable[[DeviceTest], Result]


def with_second_phone(first: Attempt, elsewhere: RunElsewhere | None, spot_checks: Counter[str | None]) -> Decision:
    """Returns the decision of the pool. `elsewhere` is None if no other phone can be used."""
    test, decision = first.test, first.decision
    broken = [judged.limit for judged in first.draft.limits if judged.judgement.verdict == "fail"]
    if elsewhere is None or test.effort.is_quick:
        return decision
    if decision.causes == ["slo"] and not any(limit.metric.is_exact for limit in broken):
        return _combined(first, _recorded(first, elsewhere(_alone(test))))
    if decision.verdict == "pass" and spot_checks[first.serial] < SPOT_CHECKS:
        spot_checks[first.serial] += 1
        return Decision.of(_subjects_faults(_recorded(first, elsewhere(_spot_check(test)))))
    return decision


def _alone(test: DeviceTest) -> DeviceTest:
    """The same test without its comparisons and its accuracy, which a slow phone cannot fail."""
    limits = tuple(limit for limit in test.limits if limit.metric.topic is not Topic.ACCURACY)
    effort = replace(test.effort, wants_profile=False, judged_metrics=frozenset(one.metric.name for one in limits))
    return replace(test, limits=limits, sources=(), effort=effort, is_second_opinion=True)


def _spot_check(test: DeviceTest) -> DeviceTest:
    """One launch, for its latency and its outputs."""
    alone = _alone(test)
    effort = replace(
        alone.effort, launches=1, sustain_s=None, is_detached=False, wants_energy=False, judged_metrics=frozenset()
    )
    return replace(alone, effort=effort, limits=())


def _recorded(first: Attempt, second: Result) -> Result:
    record = second.as_dict()
    first.draft.details["second_phone"] = {key: record[key] for key in _RECORDED}
    return second


def _subjects_faults(second: Result) -> tuple[Finding, ...]:
    """A wrong output or a crash fails the test, whichever phone showed it."""
    return tuple(
        replace(finding, message=f"on {second.serial}, a second phone of the pool: {finding.message}")
        for finding in second.decision.findings
        if finding.verdict == "fail" and finding.cause != "slo"
    )


def _combined(first: Attempt, second: Result) -> Decision:
    """The first phone broke a limit. That stands unless the second shows that it keeps to every limit, or may."""
    here, there, findings = first.serial, second.serial, first.decision.findings
    own = [replace(one, message=f"on {here}: {one.message}") for one in findings if one.cause == "slo"]
    rest = [one for one in findings if one.cause != "slo"]
    if faults := _subjects_faults(second):
        return Decision.of([*own, *rest, *faults])
    voted = [one for judged in second.limits for one in judged.evidence().findings]
    theirs = [replace(one, message=f"on {there}, a second phone of the pool: {one.message}") for one in voted]
    if any(one.verdict == "fail" for one in theirs):
        return Decision.of([*own, *theirs, *rest])
    asked = {judged.limit for judged in first.draft.limits} & set(_alone(first.test).limits)
    if asked - {judged.limit for judged in second.limits}:
        cause = second.causes[0] if second.verdict == "error" else "unavailable"
        return Decision.of(
            [*own, *rest, Finding("error", cause, f"no second phone could confirm it: {second.message}")]
        )
    said = [one.message for one in own] + [f"on {there}: {judged}" for judged in second.limits]
    disputed = Finding.undecided("\n".join(["two phones of the pool disagree.", *said]), leans_to_fail=False)
    return Decision.of([disputed, *theirs, *rest])
