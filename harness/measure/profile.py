"""Where a model's nodes ran, from ONNX Runtime's profile."""

from __future__ import annotations

import itertools
import json
from collections import Counter
from dataclasses import dataclass

from harness.spec.providers import short_name


@dataclass(frozen=True)
class NodeRun:
    node: str
    op: str
    provider: str
    time_ms: float


@dataclass(frozen=True)
class Placement:
    """Of one inference, without the copies that the runtime adds between providers."""

    provider_nodes: int
    cpu_nodes: int
    partitions: int
    cpu_operators: dict[str, int]
    cpu_time_percent: float
    """A provider may fuse a whole partition into one node, so the share of nodes would mislead."""


def last_inference(trace: bytes) -> list[NodeRun]:
    """Raises ValueError if the profile has no whole inference."""
    try:
        events = json.loads(trace.decode(errors="replace"), strict=False)
        runs = [event for event in events if event["name"] == "model_run"]
        if not runs:  # an event is written as it ends, so one that is there has all its nodes
            raise ValueError("it was cut off before one inference ended")
        start, end = runs[-1]["ts"], runs[-1]["ts"] + runs[-1]["dur"]
        nodes = [
            e for e in events if e["cat"] == "Node" and e["name"].endswith("_kernel_time") and start <= e["ts"] <= end
        ]
        return [
            NodeRun(
                e["name"].removesuffix("_kernel_time"),
                e["args"]["op_name"],
                short_name(e["args"]["provider"]),
                e["dur"] / 1000,
            )
            for e in sorted(nodes, key=lambda event: event["ts"])
        ]
    except (KeyError, TypeError) as error:
        raise ValueError(f"an event lacks {error}") from None


def placement(runs: list[NodeRun], provider: str) -> Placement:
    work = [run for run in runs if not run.op.startswith("Memcpy")]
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
    )
