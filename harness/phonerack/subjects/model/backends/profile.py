"""What a profiled launch recorded, the same for every runtime, and where it shows that the nodes ran."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import Transcript

Renamer = Callable[[str, str], tuple[str, str]]
"""From a node's name and operator in a profile to those that it has in the model."""


@dataclass(frozen=True)
class NodeRun:
    node: str
    op: str
    provider: str
    time_ms: float
    start_ms: float = 0.0
    """From the start of its inference."""
    input_shapes: tuple[str, ...] = ()
    output_shapes: tuple[str, ...] = ()
    time_is: str = "wall"
    """`wall`, or `submission` if the node only queues work, or `kernel` if the accelerator timed it."""
    is_copy: bool = False
    """Whether the runtime inserted it only to move a value to another provider's memory or layout."""


@dataclass(frozen=True)
class Inference:
    time_ms: float
    nodes: list[NodeRun]
    """In the order in which they began."""
    kernels: list[NodeRun] = field(default_factory=list)


@dataclass(frozen=True)
class ProfileSource:
    """A model that is ready on a device, and the two ways in which a backend can get its operator times."""

    model: Model
    model_path_on_device: str
    input_shapes: dict[str, tuple[int, ...]]
    session: Session
    runtime: Runtime
    is_android: bool
    launch: Callable[[Session], Transcript]
    """Makes a profiled launch of the runner."""
    run_tool: Callable[[Path, list[str]], str]
    """Runs a program with these arguments on the device, and returns what it printed."""


@dataclass(frozen=True)
class Profiled:
    inferences: list[Inference]
    runs: int
    """How many runs at the end were timed ones. Those before them were warm-up."""
    new_renamer: Callable[[], Renamer] | None = None
    """For a runtime that renames nodes. A renamer gives out each name once, so each profile needs a new one."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Placement:
    """Where the nodes of one inference ran, without the copies that the runtime adds between providers."""

    provider_nodes: int
    cpu_nodes: int
    partitions: int
    cpu_operators: dict[str, int]
    cpu_time_percent: float | None
    """A provider may fuse a whole partition into one node, so the share of nodes would mislead. None without times."""
    inserted_copies: int | None = None
    """The copies, which no other field counts. None for a runtime whose record does not tell."""
    accelerators: list[str] | None = None
    """The devices that the provider found, for one that has to show them."""
    only_queues: bool = False
    """Whether the provider's nodes only queue their work, so that their times say nothing of it."""
    cpu_work_percent: float = 0
    """The CPU's share of the profiled time or, where there are no times, of the file's own nodes."""

    def joined(self, other: Placement) -> Placement:
        """Adds up two models of one run. They run a different number of times, so the CPU's share is the larger one."""
        shares = [one.cpu_time_percent for one in (self, other) if one.cpu_time_percent is not None]
        copies = [one.inserted_copies for one in (self, other) if one.inserted_copies is not None]
        return Placement(
            provider_nodes=self.provider_nodes + other.provider_nodes,
            cpu_nodes=self.cpu_nodes + other.cpu_nodes,
            partitions=self.partitions + other.partitions,
            cpu_operators=dict((Counter(self.cpu_operators) + Counter(other.cpu_operators)).most_common()),
            cpu_time_percent=max(shares, default=None),
            inserted_copies=sum(copies) if copies else None,
            only_queues=self.only_queues,
            cpu_work_percent=max(self.cpu_work_percent, other.cpu_work_percent),
        )


def placement(runs: list[NodeRun], provider: str) -> Placement:
    copies = {(run.node, run.op) for run in runs if run.is_copy or run.op.startswith("Memcpy")}
    work = [run for run in runs if (run.node, run.op) not in copies]
    nodes = list({(run.node, run.op): run for run in work}.values())  # a loop's body runs many times
    on_cpu = [run for run in nodes if run.provider != provider]
    total_ms = sum(run.time_ms for run in work)
    cpu_ms = sum(run.time_ms for run in work if run.provider != provider)
    return Placement(
        provider_nodes=len(nodes) - len(on_cpu),
        cpu_nodes=len(on_cpu),
        partitions=sum(name == provider for name, _ in itertools.groupby(run.provider for run in nodes)),
        cpu_operators=dict(Counter(run.op for run in on_cpu).most_common()),
        cpu_time_percent=100 * cpu_ms / total_ms if total_ms else 0.0,
        inserted_copies=len(copies),
        only_queues=any(run.time_is == "submission" for run in work),
    )
