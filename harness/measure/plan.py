"""How long a launch warms up and runs, where the test leaves that open."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.spec.metrics import PERCENTILES
from harness.spec.slo import SloKeys

TAIL_SAMPLES = 10
MAX_WARMUP_MS = 3200
_USUAL_RUNS = 100  # enough for a p90, which is what a test without limits most often reads
_USUAL_RUNS_BUDGET_NS = 5e9


@dataclass(frozen=True)
class Phase:
    min_runs: int
    max_runs: int
    budget_ms: int = 0


@dataclass(frozen=True)
class Monitor:
    idle_ms: int
    load_ms: int
    sample_ms: int
    counters: bool = False

    @property
    def duration_ms(self) -> int:
        return self.idle_ms + self.load_ms


@dataclass(frozen=True)
class Plan:
    warmup: Phase
    timed: Phase
    deadline_s: float
    profile: bool = False
    monitor: Monitor | None = None


def runs_needed(metric: str) -> int:
    return TAIL_SAMPLES * 100 // (100 - PERCENTILES[metric]) if metric in PERCENTILES else 1


def first_plan(keys: SloKeys, model_bytes: int) -> Plan:
    # One run of a decoder is many steps of its model.
    steps, least, least_warmup = (keys.generate.new_tokens, 3, 1) if keys.generate else (1, 10, 3)
    least = max([least, *map(runs_needed, keys.max | keys.min)])
    warmup = Phase(least_warmup, 20_000, 200) if keys.warmup is None else Phase(keys.warmup, keys.warmup)
    timed = Phase(least, 1000, 1000) if keys.runs is None else Phase(keys.runs, keys.runs)
    # Nothing is known of the model's speed yet: allow two seconds a step, and slow storage.
    deadline_s = min(120 + 2 * steps * (warmup.min_runs + timed.min_runs) + model_bytes / 10e6, 3600)
    return Plan(warmup, timed, keys.timeout_s or deadline_s)


def untimed_plan(keys: SloKeys, model_bytes: int) -> Plan:
    """For a launch that is wanted for its outputs, or to see whether the model loads."""
    steps = keys.generate.new_tokens if keys.generate else 0
    return Plan(Phase(0, 0), Phase(0, 0), max(keys.timeout_s or 0, 300 + 6 * steps + model_bytes / 10e6))


def profile_plan(keys: SloKeys, model_bytes: int) -> Plan:
    """Few runs, because a profile takes some 600 bytes for each node of each, warm-up included."""
    warmup, timed = (Phase(0, 0), Phase(3, 3)) if keys.generate else (Phase(1, 3, 100), Phase(3, 15, 300))
    return Plan(warmup, timed, untimed_plan(keys, model_bytes).deadline_s, profile=True)


def adapted(plan: Plan, keys: SloKeys, latencies_ns: Sequence[int], duration_s: float) -> Plan:
    """The plan for the launches that follow the first."""
    median_ns = max(statistics.median(latencies_ns), 1)
    timed = plan.timed
    if keys.runs is None:
        usual = min(_USUAL_RUNS, int(_USUAL_RUNS_BUDGET_NS / median_ns))
        timed = replace(timed, min_runs=max(timed.min_runs, usual))
    deadline_s = 60 + 10 * max(duration_s, timed.min_runs * median_ns / 1e9)
    return Plan(plan.warmup, timed, keys.timeout_s or deadline_s)


def longer_warmup(plan: Plan, keys: SloKeys, latencies_ns: Sequence[int]) -> Plan | None:
    """A new plan if the timed runs were still getting faster, and more warm-up is ours to give."""
    third = len(latencies_ns) // 3
    if keys.warmup is not None or plan.warmup.budget_ms >= MAX_WARMUP_MS or third < 3:
        return None
    early, late = sorted(latencies_ns[:third]), sorted(latencies_ns[-third:])
    # Even the quick early runs were slower than the slow late ones, which a few spikes cannot cause.
    if early[third // 10] <= 1.15 * late[-1 - third // 4]:
        return None
    warmup = plan.warmup
    return replace(plan, warmup=Phase(warmup.min_runs * 4, warmup.max_runs * 4, warmup.budget_ms * 4))
