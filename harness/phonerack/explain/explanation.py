"""What a result says beyond its verdict: where the time went, what changed, and why an output is wrong."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from phonerack.errors import HarnessError, bug_text
from phonerack.explain.profiled import NoProfile
from phonerack.explain.profiling import Profiler, changes_text, slowest_text, submission_notes
from phonerack.measure.measurement import Measurement
from phonerack.measure.outputs import OutputCheck
from phonerack.spec.metrics import METRICS, Topic
from phonerack.spec.warnings import Warn, Warned
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.json_type import Json
from phonerack.verdict.limits import JudgedLimit


@dataclass(frozen=True)
class Slowdown:
    """An A/B that the old side won."""

    old_side_name: str
    old: Measurement
    new: Measurement
    record: Json
    """Its entry in the result's `old_sides`, which gets the operators that changed."""


class Explanation:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.warnings: list[Warned] = []
        self.notes: list[str] = []
        self.profile: list[Json] = []
        self.details: Json = {}

    def add_profiles(self, main: Measurement, limits: list[JudgedLimit], slowdowns: list[Slowdown]) -> None:
        """Profiles a test that asks for it, and one that failed a limit or a comparison."""
        broken = {METRICS[one.limit.metric].topic for one in limits if one.judgement.verdict == "fail"}
        if not (main.effort.wants_profile or broken - {Topic.SIZE, Topic.ACCURACY} or slowdowns):
            return
        profiler = Profiler()
        with self._never_fatal():
            try:
                self._add_own_profile(profiler, main, names_slowest=Topic.INFERENCE in broken)
                for slowdown in slowdowns:
                    changes = slowdown.record["operators"] = profiler.changes(slowdown.old, slowdown.new)
                    self.lines.append(f"against {slowdown.old_side_name}, {changes_text(changes)}")
            except NoProfile as reason:
                self.warnings.append(Warn.NOT_SHOWN.of(f"{main.setup.device.name} gave no operator profile: {reason}"))

    def why_wrong(self, check: OutputCheck, older: Iterable[tuple[str, Workload]]) -> list[str]:
        """Returns as many lines as could be found. The outputs are wrong whether or not we learn why."""
        from phonerack.explain.wrong_outputs import why_wrong  # here, because it needs numpy

        lines: list[str] = []
        with self._never_fatal(), contextlib.suppress(HarnessError, LaunchFailed):
            for line in why_wrong(check, older, self.details):
                lines.append(line)
        return lines

    def add_wrong_layer(self, search: Callable[[], tuple[str, Json | None]]) -> None:
        """`search` returns a line and its record. Only the first search that finds a layer is made."""
        if "first_wrong_layer" in self.details:
            return
        with self._never_fatal(), contextlib.suppress(HarnessError, LaunchFailed):
            line, record = search()
            self.lines += [line] if line else []
            self.details |= {"first_wrong_layer": record} if record else {}

    def _add_own_profile(self, profiler: Profiler, main: Measurement, names_slowest: bool) -> None:
        profiles = profiler.of(main)
        phases = profiles.phases
        self.notes += profiles.notes
        self.profile = [entry for phase, profile in phases.items() for entry in profile.entries(phase)]
        self.details["profile_totals"] = {phase: profile.totals() for phase, profile in phases.items()}
        if names_slowest:
            self.lines.append(slowest_text(phases))
        else:
            self.notes += submission_notes(phases)

    @contextlib.contextmanager
    def _never_fatal(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.warnings.append(Warn.NOT_SHOWN.of(f"the result could not be explained. {bug_text(error)}"))
