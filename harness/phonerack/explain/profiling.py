"""Which operators a test's time went to, and how that changed, in words."""

from __future__ import annotations

from dataclasses import asdict

from phonerack.explain.operators import Profile, operator_changes
from phonerack.explain.profiled import NoProfile, Profiles, take_profiles
from phonerack.measure.measurement import Measurement
from phonerack.support.json_type import Json
from phonerack.verdict.numbers import number_text

_NAMED = 3


class Profiler:
    """Profiles each subject at most once."""

    def __init__(self) -> None:
        self._taken: dict[int, Profiles] = {}

    def of(self, measurement: Measurement) -> Profiles:
        setup = measurement.setup
        key = id(setup)  # an A/B's new side shares it with the main measurement
        if key not in self._taken:
            measurement.rig.progress(f"profiling {setup.workload.model.name} on {setup.subject.provider}")
            self._taken[key] = take_profiles(setup)
        return self._taken[key]

    def changes(self, old: Measurement, new: Measurement) -> list[Json]:
        """Returns the operators that changed. For a decoder, they are those of the phase that grew the most."""
        before, after = self.of(old), self.of(new)
        phases = sorted(before.phases.keys() & after.phases.keys())
        if not phases:
            raise NoProfile("only one of the two sides generates tokens")
        phase = max(phases, key=lambda phase: _time_ms(new, phase) / _time_ms(old, phase))
        hidden = before.labels if old.setup.subject.provider != "cpu" else frozenset()
        times_ms = _time_ms(old, phase), _time_ms(new, phase)
        found = operator_changes(before.phases[phase], after.phases[phase], *times_ms, hidden)
        return [asdict(change) | {"phase": phase} for change in found]


def _time_ms(measurement: Measurement, phase: str) -> float:
    return measurement.setup.workload.phase_time_ms(phase, measurement.metrics())


def slowest_text(phases: dict[str, Profile]) -> str:
    lines = []
    for phase, profile in phases.items():
        whole_ms = sum(operator.time_ms for operator in profile.operators) + profile.unattributed_ms or 1
        parts = [
            f"{operator} {number_text(operator.time_ms)} ms, {operator.time_ms / whole_ms:.0%}"
            for operator in profile.operators[:_NAMED]
        ]
        parts.append(f"in no node {profile.unattributed_ms / whole_ms:.0%}")
        lines.append(f"slowest operators{_in(phase)}: {'; '.join(parts)}")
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
    for one in records[:_NAMED]:
        old, new = number_text(one["old_ms"]), number_text(one["new_ms"])
        words = {
            "grew": f"grew from {old} to {new} ms",
            "appeared": f"appeared, at {new} ms",
            "moved": f"moved to the CPU, at {new} ms",
        }
        parts.append(f"{one['node']} ({one['op']}) {words[one['change']]}")
    more = f"; and {len(records) - _NAMED} more" if len(records) > _NAMED else ""
    if not parts:
        return "no one operator stands out: the time is spread over all"
    return f"operators{_in(records[0]['phase'])}: {'; '.join(parts)}{more}"


def _in(phase: str) -> str:
    return "" if phase == "inference" else f" in {phase}"
