"""Which operators a test's time went to. It is found after the verdict, in launches of its own."""

from __future__ import annotations

from dataclasses import asdict

from harness.devices.protocol import Json
from harness.errors import HarnessError
from harness.gate.series import Series
from harness.measure.launch import LaunchFailed
from harness.measure.operators import OperatorChange, Profile, operator_changes, summarise
from harness.measure.ort_trace import read_trace
from harness.measure.plan import profile_plan
from harness.measure.request import with_kernel_times
from harness.model.facts import read_graph
from harness.model.node_names import NodeNames
from harness.verdict.result import number_text

_NAMED = 3


class NoProfile(Exception):
    """The message says why."""


class Profiler:
    """Profiles each series at most once."""

    def __init__(self) -> None:
        self._taken: dict[int, tuple[dict[str, Profile], NodeNames]] = {}

    def phases(self, series: Series) -> dict[str, Profile]:
        return self._of(series)[0]

    def changes(self, old: Series, new: Series) -> list[Json]:
        (before, old_names), after = self._of(old), self.phases(new)
        hidden = old_names.labels if old.job.provider != "cpu" else frozenset()
        times_ms = (side.metrics()["latency_p50_ms"] for side in (old, new))
        found = operator_changes(before["inference"], after["inference"], next(times_ms), next(times_ms), hidden)
        return list(map(asdict, found))

    def _of(self, series: Series) -> tuple[dict[str, Profile], NodeNames]:
        key = id(series.setup)  # an A/B's new side shares it with the main series
        if key not in self._taken:
            self._taken[key] = _take(series)
        return self._taken[key]


def _take(series: Series) -> tuple[dict[str, Profile], NodeNames]:
    setup = series.setup
    series.job.progress(f"profiling {setup.workload.model.name} on {series.job.provider}")
    plan = profile_plan(setup.case.keys, setup.workload.model.size_bytes)
    try:
        transcript = setup.launch(with_kernel_times(series.session), plan)
        inferences = read_trace(transcript.blobs.get("profile", b""), transcript.blobs.get("kernels", b""))
    except LaunchFailed as failure:
        raise NoProfile(failure.summary) from None
    except (HarnessError, ValueError) as error:
        raise NoProfile(str(error)) from None
    names = NodeNames(read_graph(setup.workload.model.path))
    timed = inferences[-len((transcript.result or {})["latencies_ns"]) :]
    return {"inference": summarise(timed).renamed(names.in_model)}, names


def slowest_text(phases: dict[str, Profile]) -> str:
    lines = []
    for phase, profile in phases.items():
        whole_ms = max(profile.time_ms, sum(operator.time_ms for operator in profile.operators)) or 1
        parts = [
            f"{operator} {number_text(operator.time_ms)} ms, {operator.time_ms / whole_ms:.0%}"
            for operator in profile.operators[:_NAMED]
        ]
        parts.append(f"in no node {profile.unattributed_ms / whole_ms:.0%}")
        lines.append(f"slowest operators{'' if phase == 'inference' else f' in {phase}'}: {'; '.join(parts)}")
    return "\n".join([*lines, *submission_notes(phases)])


def submission_notes(phases: dict[str, Profile]) -> list[str]:
    operators = [operator for profile in phases.values() for operator in profile.operators]
    queued = {operator.provider for operator in operators if operator.time_is == "submission"}
    return [
        f"{provider} gave no kernel times, so its nodes' times are only submission, and its real work is in no node"
        for provider in sorted(queued - {operator.provider for operator in operators if operator.time_is == "kernel"})
    ]


def changes_text(records: list[Json]) -> str:
    parts = []
    for one in (OperatorChange(**record) for record in records[:_NAMED]):
        old, new = number_text(one.old_ms), number_text(one.new_ms)
        words = {
            "grew": f"grew from {old} to {new} ms",
            "appeared": f"appeared, at {new} ms",
            "moved": f"moved to the CPU, at {new} ms",
        }
        parts.append(f"{one.node} ({one.op}) {words[one.change]}")
    more = f"; and {len(records) - _NAMED} more" if len(records) > _NAMED else ""
    return (
        f"operators: {'; '.join(parts)}{more}" if parts else "no one operator stands out: the time is spread over all"
    )
