"""Profiles a test that asks for it, and one that failed a limit or a comparison. This never changes a verdict."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import asdict

from phonerack.interfaces.checks import ComparingCheck, Draft, Sides
from phonerack.measure.series import Series
from phonerack.spec.metrics import Topic
from phonerack.spec.warnings import Warn
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.launch.launcher import ModelLauncher
from phonerack.subjects.model.profile.operators import Profile, operator_changes
from phonerack.subjects.model.profile.taking import NoProfile, Profiles, take_profiles
from phonerack.support.json_type import Json
from phonerack.verdict.numbers import number_text

_NAMED = 3


class ProfileCheck(ComparingCheck[ModelLauncher]):
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._slowdowns: list[Sides[ModelLauncher]] = []
        """The A/Bs that the old side won."""

    def explain(self, sides: Sides[ModelLauncher], failed: Collection[Topic]) -> None:
        if Topic.INFERENCE in failed or Topic.PLACEMENT in failed:
            self._slowdowns.append(sides)

    @contextlib.contextmanager
    def around(self, main: Series[ModelLauncher]) -> Iterator[None]:
        yield
        draft = self._draft
        broken = {one.limit.metric.topic for one in draft.limits if one.judgement.verdict == "fail"}
        if not (main.effort.wants_profile or broken - {Topic.SIZE, Topic.ACCURACY} or self._slowdowns):
            return
        with draft.explaining():
            try:
                own = _profiles_of(main)
                self._add_own(own, names_slowest=Topic.INFERENCE in broken)
                for sides in self._slowdowns:
                    changes = sides.record["operators"] = _changes(sides, _profiles_of(sides.old), own)
                    draft.explanation.append(f"against {sides.old_name}, {changes_text(changes)}")
            except NoProfile as reason:
                text = f"{main.leased.device.name} gave no operator profile: {reason}"
                draft.warnings.append(Warn.NOT_SHOWN.of(text))

    def _add_own(self, profiles: Profiles, names_slowest: bool) -> None:
        draft, phases = self._draft, profiles.phases
        draft.notes += profiles.notes
        draft.subject_details |= ModelDetails(
            profile=[entry for phase, profile in phases.items() for entry in profile.entries(phase)],
            profile_totals={phase: profile.totals() for phase, profile in phases.items()},
        )
        if names_slowest:
            draft.explanation.append(slowest_text(phases))
        else:
            draft.notes += submission_notes(phases)


def _profiles_of(series: Series[ModelLauncher]) -> Profiles:
    series.leased.progress(f"profiling {series.launcher.label}")
    return take_profiles(series.launcher.staged)


def _changes(sides: Sides[ModelLauncher], before: Profiles, after: Profiles) -> list[Json]:
    """Returns the operators that changed. For a decoder, they are those of the phase that grew the most."""
    old, new, phases = sides.old, sides.new, sorted(before.phases.keys() & after.phases.keys())
    if not phases:
        raise NoProfile("only one of the two sides generates tokens")
    phase = max(phases, key=lambda phase: _time_ms(new, phase) / _time_ms(old, phase))
    hidden = before.labels if old.launcher.staged.subject.provider != "cpu" else frozenset()
    times_ms = _time_ms(old, phase), _time_ms(new, phase)
    found = operator_changes(before.phases[phase], after.phases[phase], *times_ms, hidden)
    return [asdict(change) | {"phase": phase} for change in found]


def _time_ms(series: Series[ModelLauncher], phase: str) -> float:
    """Returns the time of one inference of that phase, as the timed launches measured it."""
    metrics = series.metrics()
    if phase == "decode":
        return 1000 / metrics["tokens_per_s"]
    return metrics["first_token_ms" if phase == "prefill" else "latency_p50_ms"]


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
