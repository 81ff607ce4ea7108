"""A second phone's view of a result, so that one bad phone of a pool cannot fail a model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from harness.gate.job import Job
from harness.spec.metrics import EXACT
from harness.spec.runtime import Runtime
from harness.verdict.result import Result

_SPOT_CHECKS = 3  # passing tests of each phone that get one launch on another, to show a phone that is always slower


def second_opinion(job: Job, first: Result, run_elsewhere: Callable[[Job], Result]) -> Result:
    if job.fixed_launches == 1:
        return first
    broken = _broken_limits(first)
    serial = first.as_dict().get("serial", "")
    if first.causes == ["slo"] and not broken & EXACT:
        return _confirmed(first, run_elsewhere(_alone(job, quick=False)), broken)
    if first.verdict == "pass" and job.options.spot_checks[serial] < _SPOT_CHECKS:
        job.options.spot_checks[serial] += 1
        return _with_second(first, run_elsewhere(_alone(job, quick=True)))
    return first


def _alone(job: Job, quick: bool) -> Job:
    """Without comparisons, which have their own defence against a slow phone."""
    options = replace(job.options, quick=quick, baseline_runtime=Runtime(), against=None, history=None, accept=False)
    keys = job.case.keys.model_copy(update={"profile": False})
    if quick:  # only its latency is wanted
        keys = keys.model_copy(update={"max": {}, "min": {}, "energy": False, "sustain_s": None, "detached": False})
    return replace(job, case=replace(job.case, keys=keys, baseline=None), options=options)


def _broken_limits(result: Result) -> set[str]:
    return {limit["metric"] for limit in result.as_dict().get("limits", []) if limit["verdict"] == "fail"}


def _with_second(first: Result, second: Result) -> Result:
    record = second.as_dict()
    return first.with_details(
        second_phone={key: record.get(key) for key in ("serial", "verdict", "causes", "message", "metrics", "launches")}
    )


def _confirmed(first: Result, second: Result, broken: set[str]) -> Result:
    here, there = (result.as_dict().get("serial") for result in (first, second))
    result = _with_second(first, second)
    if second.verdict == "error" or (second.verdict == "fail" and second.causes != ["slo"]):
        return replace(
            result, message=f"{first.message}\non {here}; no second phone could confirm it: {second.message}"
        )
    if broken & _broken_limits(second):
        return replace(result, message=f"{first.message}\non {here}, and confirmed on {there}")
    values = ", ".join(f"{name} is {second.metrics[name]:.3g}" for name in sorted(broken) if name in second.metrics)
    message = f"two phones of the pool disagree. On {here}: {first.message}\nOn {there}: {values or second.message}"
    return replace(result, verdict="inconclusive", causes=["noise"], message=message)
