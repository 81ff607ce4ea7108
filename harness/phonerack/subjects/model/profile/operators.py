"""From profiled inferences to each node's typical time, and how two such profiles differ."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace

from phonerack.subjects.model.backends.profile import Inference, NodeRun
from phonerack.support.json_type import Json
from phonerack.verdict.numbers import rounded_span

_HAS_BODY = ("If", "Loop", "Scan", "SequenceMap", "IF", "WHILE", "CALL_ONCE")
_MAX_SPANS = 100  # of one node, in the timeline
_WORTH_NAMING = 0.1  # of all the time that was added
_LEAST_GROWTH = 1.25  # an unchanged node's time can differ by nearly this factor between two launches
_SCATTERS = 3
CHANGES = ("appeared", "removed", "moved", "grew")
"""What can become of a node, in the order in which it is told. `moved` means that it moved to the CPU."""


@dataclass(frozen=True)
class Operator:
    node: str
    op: str
    provider: str
    time_ms: float
    """The time of all its calls in one inference, without the nodes of its body."""
    time_is: str
    calls: int
    input_shapes: tuple[str, ...]
    output_shapes: tuple[str, ...]
    spans_ms: list[tuple[float, float]]
    """The start and length of its calls in the inference of median length."""
    scatter_ms: float
    """How far its time typically is from `time_ms`, from one inference to the next."""

    def __str__(self) -> str:
        return f"{self.node} ({self.op or 'a kernel'} on {self.provider})"


@dataclass(frozen=True)
class Profile:
    operators: list[Operator]
    """The slowest first."""
    inferences: int
    time_ms: float
    unattributed_ms: float

    def renamed(self, name_of: Callable[[str, str], tuple[str, str]]) -> Profile:
        """`name_of` takes and gives a node's name and operator."""
        names = (name_of(one.node, one.op) for one in self.operators)
        operators = [replace(one, node=node, op=op) for one, (node, op) in zip(self.operators, names, strict=True)]
        return replace(self, operators=operators)

    def entries(self, phase: str) -> list[Json]:
        return [asdict(operator) | {"phase": phase} for operator in self.operators]

    def totals(self) -> Json:
        sums: dict[str, Counter[str]] = {"op": Counter(), "provider": Counter()}
        for operator in self.operators:
            for field, times in sums.items():
                times[getattr(operator, field)] += operator.time_ms  # type: ignore[assignment]
        by = {f"by_{field}_ms": {k: round(ms, 6) for k, ms in times.most_common()} for field, times in sums.items()}
        return {"inferences": self.inferences, "time_ms": self.time_ms, "unattributed_ms": self.unattributed_ms, **by}


def summarise(inferences: list[Inference]) -> Profile:
    """Returns one profile, in which each time is the median over the inferences."""
    costs = [_own_times_ms(inference) for inference in inferences]
    typical = sorted(inferences, key=lambda inference: inference.time_ms)[(len(inferences) - 1) // 2]
    calls: dict[tuple[str, str], list[NodeRun]] = {}
    for run in _placed(typical):
        calls.setdefault((run.node, run.provider), []).append(run)
    operators = [
        Operator(
            first.node,
            first.op,
            first.provider,
            round(statistics.median(cost.get(key, 0) for cost in costs), 6),
            first.time_is,
            1 + len(others),
            first.input_shapes,
            first.output_shapes,
            [rounded_span(run.start_ms, run.time_ms, 4) for run in (first, *others)[:_MAX_SPANS]],
            _scatter_ms([cost.get(key, 0) for cost in costs]),
        )
        for key, (first, *others) in calls.items()
    ]
    outside_ms = (inference.time_ms - sum(cost.values()) for inference, cost in zip(inferences, costs, strict=True))
    return Profile(
        sorted(operators, key=lambda operator: -operator.time_ms),
        len(inferences),
        round(statistics.median(inference.time_ms for inference in inferences), 6),
        round(max(statistics.median(outside_ms), 0), 6),
    )


def _scatter_ms(times_ms: list[float]) -> float:
    median_ms = statistics.median(times_ms)
    return round(statistics.median(abs(time_ms - median_ms) for time_ms in times_ms), 6)


def _placed(inference: Inference) -> list[NodeRun]:
    """Returns its nodes, with kernels in place of their submission. Having no start, they are laid end to end."""
    submitted = {run.node: run for run in inference.nodes if run.time_is == "submission"}
    providers = {kernel.provider for kernel in inference.kernels}
    at_ms = min((run.start_ms for run in inference.nodes if run.provider in providers), default=0.0)
    kernels = []
    for kernel in inference.kernels:
        like = submitted.get(kernel.node, kernel)
        kernels.append(replace(like, start_ms=at_ms, time_ms=kernel.time_ms, time_is="kernel"))
        at_ms += kernel.time_ms
    replaced = submitted.keys() & {kernel.node for kernel in kernels}
    return [run for run in inference.nodes if run.node not in replaced] + kernels


def _own_times_ms(inference: Inference) -> dict[tuple[str, str], float]:
    times: dict[tuple[str, str], float] = {}
    parents: list[NodeRun] = []
    runs = _placed(inference)
    for run in runs:
        times[run.node, run.provider] = times.get((run.node, run.provider), 0) + run.time_ms
        while parents and (run.time_is == "kernel" or run.start_ms >= parents[-1].start_ms + parents[-1].time_ms):
            parents.pop()
        if parents:
            times[parents[-1].node, parents[-1].provider] -= run.time_ms
        if run.op in _HAS_BODY:
            parents.append(run)
    # A partition that waits for its kernels has their time in its own.
    queued = {run.node for run in inference.nodes if run.time_is == "submission"}
    inner = [kernel for kernel in inference.kernels if kernel.node not in queued]
    providers = {kernel.provider for kernel in inner}
    waiting = {(run.node, run.provider) for run in inference.nodes if run.provider in providers}
    waiting -= {(node, provider) for node in queued for provider in providers}
    if waited_ms := sum(times[key] for key in waiting):
        share = 1 - sum(kernel.time_ms for kernel in inner) / waited_ms
        times |= {key: times[key] * share for key in waiting}
    return {key: max(time_ms, 0) for key, time_ms in times.items()}


@dataclass(frozen=True)
class OperatorChange:
    node: str
    op: str
    provider: str
    change: str
    """One of CHANGES."""
    old_ms: float
    new_ms: float


def operator_changes(
    old: Profile, new: Profile, old_ms: float, new_ms: float, hidden: Collection[str] = (), kept: Collection[str] = ()
) -> list[OperatorChange]:
    """Returns the changes in the order of CHANGES, with the largest of each kind first.

    `hidden` are old nodes that a provider may have fused out of its profile, and `kept` are the new model's nodes.
    Two single launches differ in their overall speed, so each profile gives only the shares, of `old_ms` or `new_ms`.
    """
    old_scale, new_scale = old_ms / (old.time_ms or 1), new_ms / (new.time_ms or 1)
    before = {operator.node: operator for operator in old.operators}
    changes = []
    for now in new.operators:
        then = before.get(now.node)
        was_elsewhere = then.provider != "cpu" if then else now.node in hidden
        change = "moved" if now.provider == "cpu" and was_elsewhere else "grew" if then else "appeared"
        times_ms = round(then.time_ms * old_scale if then else 0, 6), round(now.time_ms * new_scale, 6)
        changes.append(OperatorChange(now.node, now.op, now.provider, change, *times_ms))
    after = {operator.node: operator for operator in new.operators}
    changes += [
        OperatorChange(then.node, then.op, then.provider, "removed", round(then.time_ms * old_scale, 6), 0)
        for then in old.operators
        if then.node not in after and then.node not in kept
    ]
    changes.sort(key=lambda one: (CHANGES.index(one.change), -abs(one.new_ms - one.old_ms)))
    least_ms = _WORTH_NAMING * sum(max(one.new_ms - one.old_ms, 0) for one in changes)

    def has_grown(one: OperatorChange) -> bool:
        noise_ms = _SCATTERS * (before[one.node].scatter_ms * old_scale + after[one.node].scatter_ms * new_scale)
        return one.new_ms - one.old_ms > max(least_ms, noise_ms) and _stands_out(one, changes)

    # A node that is new or has moved can cost far more than its own time, in copies and lost fusions.
    return [one for one in changes if one.change != "grew" or has_grown(one)]


def _stands_out(node: OperatorChange, changes: list[OperatorChange]) -> bool:
    """Whether it grew by more than the other nodes that both sides have, which show how the two launches differ."""
    others = [one.new_ms / one.old_ms for one in changes if one is not node and one.change == "grew" and one.old_ms]
    usual = statistics.median_low(others) if others else 1
    return node.new_ms > node.old_ms * max(usual, 1) * _LEAST_GROWTH
