"""Makes the A/Bs of a test's comparisons, and gathers what they find."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from phonerack.errors import Unavailable
from phonerack.explain.explanation import Slowdown
from phonerack.gate.ab import AB
from phonerack.gate.changed_outputs import ALL_OUTPUTS, OutputChanges, output_changes
from phonerack.gate.digest import case_digest, shortened
from phonerack.gate.options import DeviceTest
from phonerack.measure.launch import Launch
from phonerack.measure.measurement import Measurement
from phonerack.spec.doubts import NEW_OUTPUTS
from phonerack.spec.metrics import METRICS, Topic
from phonerack.spec.policy import OLD_SIDE_NAMES, Threshold, comparison_check
from phonerack.spec.warnings import Warn, Warned
from phonerack.subjects.model.workloads.subject import Subject
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress
from phonerack.verdict.changes import Change
from phonerack.verdict.evidence import Checked, Entry, Evidence, Finding, NotApplicable

if TYPE_CHECKING:  # it needs numpy, which a test without a dataset may never load
    from phonerack.gate.accuracy import Accuracy


_NOTHING_JUDGED = (
    "Nothing checked whether the new outputs are right. For that, add real samples with 'dataset: eval.npz', and give"
    " them labels or a 'scorer', or name the original model as 'reference'."
)
_NOT_SCORED = "The scorer does not read that output. To have it checked, name the original model as 'reference'."


class Compared:
    """What a test's comparisons have found so far."""

    def __init__(self, test: DeviceTest, evidence: list[Entry], progress: Progress) -> None:
        """What the comparisons find is appended to `evidence`."""
        self._test, self._evidence, self._progress = test, evidence, progress
        self.accuracy: Accuracy | None = None
        self.has_reference = False
        """Whether the test's `reference` is another model than its own."""
        self.old_digests: dict[str, Callable[[], str | None]] = {}
        """For each source that `accept` can act against, the digest of its old side."""
        self.warnings: list[Warned] = []
        self.notes: list[str] = []
        self.records: list[Json] = []
        self.slowdowns: list[Slowdown] = []
        self.outputs: dict[str, OutputChanges] = {}
        """By source."""
        self.judged_metrics: set[str] = set()
        """The metrics on which an A/B has judged the test."""
        self.fields: Json = {}
        """Further fields for the result's record."""
        self.is_level = True
        """Nothing speaks against counting this night towards the accepted level."""
        self.has_lost_old_side = False
        """An old side was found, and did not run."""
        self.offer: Callable[[Launch], None] = lambda launch: None
        """It is given each launch of the new side that an A/B makes."""
        self._ab_records: list[Json] = []

    @functools.cached_property
    def digest(self) -> str:
        return case_digest(self._test.case, self._test.options.named_runtime)

    def is_accepted(self, source: str) -> bool:
        """Whether the user has said that the change against this old side is intended."""
        if source == "history" and self._test.options.accept:
            return True
        return any(self.digest.startswith(given) for given in self._test.case.keys.accept) and self._differs(source)

    def thresholds(self, source: str) -> list[Threshold]:
        """A baseline is meant to be another model, so its size and its memory have no default."""
        has_scores = bool(self.accuracy and self.accuracy.has_scores)
        return [
            one
            for one in self._test.policy.thresholds
            if not (one.floor and source == "baseline")
            if has_scores or not (one.is_default and METRICS[one.metric].needs == "dataset")
        ]

    def require_metrics(self, main: Measurement, thresholds: list[Threshold]) -> None:
        reasons = main.unavailable()
        if lacking := [threshold for threshold in thresholds if threshold.metric in reasons]:
            raise Unavailable(unavailable_text(lacking[0].metric, f"on {self._test.slot.name}", reasons))

    def measured_ab(self, source: str, main: Measurement, old: Subject) -> tuple[AB, list[Change]]:
        thresholds = self.thresholds(source)
        self.require_metrics(main, thresholds)
        self._progress(f"comparing {self._test.case.name} with {OLD_SIDE_NAMES[source]}")
        if self.accuracy and source != "baseline":  # a baseline has today's dataset already, or names its own inputs
            old = self.accuracy.timing_todays_sample(old, main.rig.references)
        ab = AB(main, old, thresholds, self._test.options.quick)
        self.warnings += ab.old.setting_warnings()
        try:
            ab.run(self.offer)
            self.judged_metrics |= {threshold.metric for threshold in thresholds}
            return ab, self.accuracy.compared(ab, thresholds) if self.accuracy else ab.changes()
        except Exception:
            if failures := ab.decided_failures():
                self.report(source, failures)
            raise

    def describe(self, source: str, ab: AB, changes: list[Change]) -> None:
        """This launches both sides again for their outputs, so it comes after the changes are reported."""
        name, failed = OLD_SIDE_NAMES[source], {METRICS[one.metric].topic for one in changes if one.has_failed}
        checked = ab.new.outputs.last if ab.new.outputs else None
        outputs = output_changes(ab.old.setup, ab.new.setup, self._test.policy.tolerance, name, checked)
        self.report_outputs(source, outputs)
        self._ab_records.append(ab.record(source) | {"outputs": outputs.distances})
        if self.accuracy:
            self._ab_records[-1] |= self.accuracy.describe(ab, name, has_failed=Topic.ACCURACY in failed)
        if failed & {Topic.INFERENCE, Topic.PLACEMENT}:
            self.slowdowns.append(Slowdown(name, ab.old, ab.new, self._ab_records[-1]))

    def uncovered(self, source: str, changes: list[Change]) -> list[str]:
        compared = {change.metric for change in changes}
        return [threshold.metric for threshold in self.thresholds(source) if threshold.metric not in compared]

    def report(self, source: str, changes: list[Change]) -> None:
        self.records += [change.record(source) for change in changes]
        self.report_findings(source, [change.finding(source) for change in changes if change.is_suspect])

    def report_outputs(self, source: str, outputs: OutputChanges) -> None:
        self.outputs[source] = outputs
        if source != "baseline" and (advice := self._unjudged(outputs.names)):
            message = f"{'; '.join(outputs.sentences)}.\n{advice}"
            self.report_findings(source, [Finding("error", "unavailable", message, NEW_OUTPUTS)])

    def report_findings(self, source: str, findings: list[Finding]) -> None:
        """Adds what a change has caused. If the user has accepted the change, that only makes notes."""
        if any(finding.waiver != NEW_OUTPUTS for finding in findings):
            self.is_level = False
        if findings and self.is_accepted(source):
            self.notes += [f"accepted: {finding.message.splitlines()[0]}" for finding in findings]
            findings = []
        self.add(source, Checked(tuple(replace(one, is_change=self._differs(source)) for one in findings)))

    def not_compared(self, source: str, reason: str) -> None:
        self.notes.append(reason)
        self.add(source, NotApplicable(reason))

    def add(self, source: str, evidence: Evidence) -> None:
        self._evidence.append((comparison_check(source), evidence))

    def forget(self) -> None:
        """Drops all that was found, because it was measured on files that proved to be damaged."""
        self.notes, self.records, self._ab_records, self.outputs = [], [], [], {}

    def offered_digest(self, findings: tuple[Finding, ...]) -> str | None:
        return shortened(self.digest) if any(finding.is_change for finding in findings) else None

    def details(self) -> Json:
        changed = self.changed_outputs()
        return self.fields | {"old_sides": self._ab_records} | ({"changed_outputs": changed} if changed else {})

    def changed_outputs(self) -> list[Warned]:
        sentences = itertools.chain(*(outputs.sentences for outputs in self.outputs.values()))
        return list(map(Warn.CHANGED_OUTPUTS.of, sentences))

    def _differs(self, source: str) -> bool:
        return source in self.old_digests and self.old_digests[source]() != self.digest

    def _unjudged(self, names: list[str]) -> str | None:
        """If nothing has judged some of these outputs, returns what the user can add."""
        test, accuracy = self._test, self.accuracy
        if not names or not test.policy.checks_outputs or test.sink or test.case.keys.expected or self.has_reference:
            return None
        if not (accuracy and accuracy.is_gated):
            return _NOTHING_JUDGED
        return _NOT_SCORED if set(names) - {ALL_OUTPUTS, *accuracy.scored_outputs} else None


def unavailable_text(metric: str, place: str, reasons: dict[str, str]) -> str:
    return (
        f"the comparison gates {metric}, which is unavailable {place}: {reasons.get(metric)}\n"
        f"To compare without it, add the line 'regression: {{{metric}: off}}'."
    )
