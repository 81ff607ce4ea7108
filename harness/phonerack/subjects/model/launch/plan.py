"""How long a launch warms up and runs, where the test leaves that open."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from phonerack.spec.doubts import Doubt, Warn, Warned
from phonerack.spec.metrics import LATE, PERCENTILES
from phonerack.spec.policy import Effort
from phonerack.subjects.model.protocol.request import Phase, RunPlan, Steady
from phonerack.subjects.model.workloads.base import Workload

TAIL_SAMPLES = 10
_WARMUP_MS, MAX_WARMUP_MS, _BRIEF_MS = 200, 3200, 30
_CHEAP_PERCENT = 2
_LATE_CALLS, _MAX_PACED_RUNS = 3, 30_000
_USUAL_RUNS = 100  # enough for a p90, which is what a test without limits most often reads
_USUAL_RUNS_BUDGET_NS = 5e9


def runs_needed(metric: str, effort: Effort) -> int:
    """A percentile is steady once TAIL_SAMPLES runs lie beyond it. A limit on lateness must allow a few late calls."""
    if metric == LATE:
        bound = effort.late_bound_percent or 0
        return min(math.ceil(100 * _LATE_CALLS / bound), _MAX_PACED_RUNS) if bound > 0 else 100 * _LATE_CALLS
    return TAIL_SAMPLES * 100 // (100 - PERCENTILES[metric]) if metric in PERCENTILES else 1


def first_plan(effort: Effort, workload: Workload) -> RunPlan:
    size = workload.run_size
    warmup = Phase(size.min_warmup_runs, 20_000, _WARMUP_MS)
    timed = Phase(max([size.min_runs, *(runs_needed(metric, effort) for metric in effort.judged_metrics)]), 1000, 1000)
    if effort.warmup is not None:
        warmup = Phase(effort.warmup, effort.warmup)
    if effort.runs is not None:
        timed = Phase(effort.runs, effort.runs)
    # Nothing is known of the model's speed yet, so allow two seconds a step, and slow storage.
    deadline_s = min(120 + 2 * size.steps * (warmup.min_runs + timed.min_runs) + _reading_s(workload), 3600)
    return RunPlan(
        warmup, timed, effort.timeout_s or deadline_s + _sleeping_s(workload, warmup.min_runs + timed.min_runs)
    )


def untimed_plan(workload: Workload, timeout_s: float | None) -> RunPlan:
    """Plans a launch that is wanted for its outputs, or to see whether the model loads."""
    deadline_s = 300 + 6 * workload.run_size.steps + _reading_s(workload)
    return RunPlan(Phase(0, 0), Phase(0, 0), timeout_s or deadline_s)


def samples_plan(workload: Workload, timeout_s: float | None, samples: int) -> RunPlan:
    """`timeout_s` was chosen for one timed launch, so the samples get time on top of it."""
    plan = untimed_plan(workload, timeout_s)
    return replace(plan, deadline_s=plan.deadline_s + 2 * samples)


def profile_plan(workload: Workload, timeout_s: float | None) -> RunPlan:
    """Plans few runs, because a profile takes some 600 bytes for each node of each, warm-up included."""
    deadline_s = timeout_s or untimed_plan(workload, None).deadline_s + _sleeping_s(workload, 4)
    if workload.run_size.steps > 1:
        return RunPlan(Phase(0, 0), Phase(3, 3), deadline_s, profile=True)
    return RunPlan(Phase(1, 3, 100), Phase(3, 15, 300), deadline_s, profile=True)


def _sleeping_s(workload: Workload, runs: int) -> float:
    return (runs + 1) * (workload.period_ms or 0) / 1000


def _reading_s(workload: Workload) -> float:
    return workload.size_bytes / 10e6


def adapted(
    plan: RunPlan, effort: Effort, latencies_ns: Sequence[int], duration_s: float, period_ms: float | None
) -> RunPlan:
    """Returns the plan for the launches that follow the first."""
    median_ns = max(statistics.median(latencies_ns), (period_ms or 0) * 1e6, 1)
    timed, steady, runs = plan.timed, None, plan.timed.min_runs
    if effort.runs is None:
        runs = max(runs, min(_USUAL_RUNS, int(_USUAL_RUNS_BUDGET_NS / median_ns)))
        steady = None if period_ms else _steady(effort)
        if steady and effort.has_limits:  # it needs the usual runs only if its percentiles still move
            timed = replace(timed, budget_ms=max(timed.budget_ms, math.ceil(runs * median_ns / 1e6)))
        else:
            timed = replace(timed, min_runs=runs)
    deadline_s = 60 + 10 * max(duration_s, runs * median_ns / 1e9)
    return replace(plan, timed=timed, steady=steady, deadline_s=effort.timeout_s or deadline_s)


def first_cheap_launch(plan: RunPlan, effort: Effort, workload: Workload) -> RunPlan:
    """A first launch on this machine's CPU has no boost or throttling to watch for, so it may end early too."""
    steady = None if effort.is_quick or effort.runs is not None or workload.period_ms else _steady(effort)
    return replace(plan, steady=steady and replace(steady, within_percent=_CHEAP_PERCENT, every_ms=_WARMUP_MS))


def for_cheap_launches(plan: RunPlan, effort: Effort, provider: str) -> RunPlan:
    """Shortens the launches of a machine that starts one in a moment, where more of them tell more than longer ones.

    Its CPU has just been busy starting Python, so it needs less warm-up too, unless the first launch showed otherwise.
    """
    if plan.steady is None:
        return plan
    warmup = plan.warmup
    if provider == "cpu" and effort.warmup is None and warmup.budget_ms == _WARMUP_MS:
        warmup = replace(warmup, budget_ms=_BRIEF_MS)
    return replace(plan, warmup=warmup, steady=replace(plan.steady, within_percent=_CHEAP_PERCENT, every_ms=_BRIEF_MS))


def _steady(effort: Effort) -> Steady | None:
    """A mean depends on rare slow runs, so a steady median says nothing of it."""
    if "latency_mean_ms" in effort.judged_metrics:
        return None
    return Steady(tuple(sorted({50, *(PERCENTILES[name] for name in effort.judged_metrics & PERCENTILES.keys())})))


def longer_warmup(plan: RunPlan, effort: Effort, latencies_ns: Sequence[int]) -> RunPlan | None:
    """Returns a plan with more warm-up if the timed runs were still getting faster, and the test leaves that open."""
    if effort.warmup is not None or plan.warmup.budget_ms >= MAX_WARMUP_MS or not slowed_percent(latencies_ns[::-1]):
        return None
    warmup = plan.warmup
    return replace(plan, warmup=Phase(warmup.min_runs * 4, warmup.max_runs * 4, warmup.budget_ms * 4))


def slowed_percent(latencies_ns: Sequence[int]) -> float | None:
    """Returns by how much the last third of the runs is slower than the first, if it clearly is."""
    third = len(latencies_ns) // 3
    if third < 3:
        return None
    early, late = sorted(latencies_ns[:third]), sorted(latencies_ns[-third:])
    # Even the quick late runs were slower than the slow early ones, which a few spikes cannot cause.
    if late[third // 10] <= 1.15 * early[-1 - third // 4]:
        return None
    return 100 * (statistics.median(late) / max(statistics.median(early), 1) - 1)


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
