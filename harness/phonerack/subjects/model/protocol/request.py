"""What the host asks of a runner for one launch."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field

from phonerack.measure.launch import Monitor
from phonerack.support.json_type import Json

PROTOCOL = 3


@dataclass(frozen=True)
class Session:
    """Everything that the runtime is told."""

    provider: str = "cpu"
    threads: int = 0
    session_config: dict[str, str] = field(default_factory=dict)
    provider_options: dict[str, str] = field(default_factory=dict)
    dimensions: dict[str, int] = field(default_factory=dict)
    hardware: str = ""


@dataclass(frozen=True)
class Phase:
    """Runs `min_runs` times, and then on until `max_runs` or until it has taken `budget_ms`."""

    min_runs: int
    max_runs: int
    budget_ms: int = 0


@dataclass(frozen=True)
class Steady:
    """Ends the timed phase early, though never before its `min_runs`, once these percentiles no longer move."""

    percentiles: tuple[int, ...]
    within_percent: float = 1
    every_ms: int = 100


@dataclass(frozen=True)
class RunPlan:
    """How long one launch runs."""

    warmup: Phase
    timed: Phase
    deadline_s: float
    profile: bool = False
    monitor: Monitor | None = None
    settle_s: float = 0
    """The wait between coming to the front and loading the model. `deadline_s` does not include it."""
    steady: Steady | None = None
    stream_calls: int = 0
    """A growing state is not reset before this many calls, however few the timed phase has."""


@dataclass(frozen=True)
class StagedPaths:
    """The paths of a workload's files on a device."""

    model: str
    side_files: tuple[str, ...]
    inputs: str
    attachments: dict[str, str] = field(default_factory=dict)


def make_request(work: Json, paths: StagedPaths, session: Session, plan: RunPlan) -> Json:
    """`work` has the fields that say what one run is, from `Workload.request_fields`."""
    if state := work.get("state"):
        work = work | {"state": state | {"restart_after": max(state["restart_after"], plan.stream_calls)}}
    settle_ms = math.ceil(plan.settle_s * 1000)
    return {
        **asdict(session),
        **work,
        "protocol": PROTOCOL,
        "model": paths.model,
        "side_files": [*paths.side_files, *paths.attachments.values()],
        "attachments": paths.attachments,
        "inputs": paths.inputs,
        "warmup": asdict(plan.warmup),
        "timed": asdict(plan.timed),
        "steady": plan.steady and asdict(plan.steady),
        "captures": 0,
        "known_outputs": [],
        "profile": plan.profile,
        "monitor": plan.monitor and asdict(plan.monitor),
        "settle_ms": settle_ms,
        "deadline_ms": math.ceil(plan.deadline_s * 1000)
        + settle_ms
        + (plan.monitor.duration_ms if plan.monitor else 0),
    }
