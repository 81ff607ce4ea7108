"""What the host asks of a runner for one launch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from phonerack.support.json_type import Json

PROTOCOL = 1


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
class Monitor:
    """After the timed runs: a rest and then an unbroken load, with the battery sampled throughout."""

    idle_ms: int
    load_ms: int
    sample_ms: int
    counters: bool = False
    memory_steps: int = 0
    """The load is cut into this many equal steps, and memory is read at their edges."""

    @property
    def duration_ms(self) -> int:
        return self.idle_ms + self.load_ms


@dataclass(frozen=True)
class Plan:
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
class Staged:
    """The paths of a workload's files on a device."""

    model: str
    side_files: tuple[str, ...]
    inputs: str
    attachments: dict[str, str] = field(default_factory=dict)
    pushed_bytes: int = 0


def make_request(
    work: Json, staged: Staged, session: Session, plan: Plan, captures: int = 0, known_outputs: Sequence[str] = ()
) -> Json:
    """`work` has the fields that say what one run is, from `Workload.request_fields`."""
    requires = list(work["requires"])
    if plan.profile:
        requires.append("profile")
    if plan.monitor:
        requires.append("monitor")
    if captures and work.get("reload"):
        requires.append("reload")
    if state := work.get("state"):
        work = work | {"state": state | {"restart_after": max(state["restart_after"], plan.stream_calls)}}
    settle_ms = math.ceil(plan.settle_s * 1000)
    return {
        **asdict(session),
        **work,
        "protocol": PROTOCOL,
        "requires": requires,
        "model": staged.model,
        "side_files": [*staged.side_files, *staged.attachments.values()],
        "attachments": staged.attachments,
        "inputs": staged.inputs,
        "warmup": asdict(plan.warmup),
        "timed": asdict(plan.timed),
        "steady": plan.steady and asdict(plan.steady),
        "captures": captures,
        "known_outputs": list(known_outputs),
        "profile": plan.profile,
        "monitor": plan.monitor and asdict(plan.monitor),
        "settle_ms": settle_ms,
        "deadline_ms": math.ceil(plan.deadline_s * 1000)
        + settle_ms
        + (plan.monitor.duration_ms if plan.monitor else 0),
    }
