"""What the comparisons with a baseline, a merge base and a history have in common."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from phonerack.compare.ab import AB, OLD_SIDE_TRIES, OldSideFailed
from phonerack.compare.ab_in_job import ABInJob, needs_job
from phonerack.errors import InputError, Unavailable
from phonerack.interfaces.kind import (
    Check,
    ComparingCheck,
    DeviceTest,
    Draft,
    OldSideUnfit,
    OutputChanges,
    OutputsCheck,
    Sides,
    Subject,
)
from phonerack.measure.series import Series
from phonerack.measure.voting import Voting
from phonerack.spec.doubts import NEW_OUTPUTS, Warn
from phonerack.spec.metrics import Metric
from phonerack.spec.policy import OLD_SIDE_NAMES, Threshold
from phonerack.support.json_type import Json
from phonerack.verdict.accuracy import Estimate
from phonerack.verdict.changes import Change
from phonerack.verdict.evidence import CouldNotCheck, Finding, NotApplicable


class Comparison:
    """A test's comparison with one old side, which a subclass finds before the device is leased."""

    source: ClassVar[str]

    def __init__(self, test: DeviceTest, subject: Subject, checks: Sequence[Check[Any, Any]], draft: Draft) -> None:
        """`checks` are the subject's own."""
        self.test, self.subject, self.draft = test, subject, draft
        self.old_name = OLD_SIDE_NAMES[self.source]
        self.check_name = f"the comparison with {self.old_name}"
        self.old_provider: str | None = None
        """It tells the old sides of a `baseline` apart, if that has several."""
        self.old: Subject | None = None
        """The side that an A/B needs, if there is one."""
        self.is_level = True
        """Nothing speaks against counting this night towards the accepted level."""
        self.has_lost_old_side = False
        """An old side was found, and did not run."""
        self.ab_record: Json = {}
        """The A/B's entry in `old_sides`. The checks add its explanation once all launches have been made."""
        self._in_job: ABInJob | None = None
        self.comparing = [check for check in checks if isinstance(check, ComparingCheck)]
        self._outputs = next((check for check in checks if isinstance(check, OutputsCheck)), None)

    @property
    def is_pending(self) -> bool:
        """Whether `run` has anything to do."""
        return self.old is not None

    @property
    def launches_needed(self) -> int:
        """How many launches of the test's own it needs."""
        return 1

    def likely_old_side(self) -> Subject | None:
        """Returns the old side as far as it is known before any launch."""
        return self.old

    def join_job(self, main: Series) -> None:
        """Is called before the first launch. An old side that does not run is dealt with in `run`."""
        thresholds = self.thresholds(main)
        if needs_job(main, thresholds) and (old := self.likely_old_side()):
            with contextlib.suppress(OldSideFailed):
                self._in_job = ABInJob(self.test, main, self._to_launch(old), thresholds)

    def run(self, main: Series, voting: Voting) -> None:
        assert self.old is not None
        try:
            ab, changes = self.measure(main, voting, self.old)
            self.report(changes, ab.differences())
            for message in self.unmeasured(ab, changes, f"for {self.old_name}"):
                self.draft.evidence.append((self.check_name, CouldNotCheck("unavailable", message)))
            self.explain(ab, changes, self.old)
        except OldSideFailed as failure:
            self.do_without(failure)
        except OldSideUnfit as unfit:
            self.report_findings([Finding("error", "input", str(unfit))])

    def has_run_on_provider(self, main: Series) -> bool:
        """Whether the old side can use this test's provider, which the new side cannot."""
        if self.old is None or self.old.provider != self.test.provider:
            return False
        ab = AB(self.test, main, self.old, ())
        try:
            ab.patiently(ab.old.launcher.prove, has_control=False)
        except OldSideFailed as failure:
            if failure.may_be_the_labs:
                raise Unavailable(f"it is not known whether the old side used this provider: {failure}") from None
            return False
        return True

    def has_other_digest(self) -> bool:
        """Whether the old side's own digest differs from the test's. Only then can `accept` act."""
        return False

    def is_accepted(self) -> bool:
        """Whether the user has said that the change against this old side is intended."""
        return (
            any(self.test.digest.startswith(given) for given in self.test.case.keys.accept) and self.has_other_digest()
        )

    def thresholds(self, main: Series) -> list[Threshold]:
        return self.test.case.keys.thresholds(main.metrics())

    def require_metrics(self, main: Series, thresholds: Iterable[Threshold]) -> None:
        reasons = main.unavailable()
        if lacking := [threshold.metric for threshold in thresholds if threshold.metric.name in reasons]:
            raise Unavailable(_unavailable_text(lacking[0], f"on {self.test.target.name}", reasons))

    def measure(self, main: Series, voting: Voting, old: Subject) -> tuple[AB, list[Change]]:
        """Makes the A/B, whose launches of the new side vote on the limits too. Raises OldSideFailed."""
        thresholds = self.thresholds(main)
        self.require_metrics(main, thresholds)
        self.test.progress(f"comparing {self.test.case.name} with {self.old_name}")
        old = self._to_launch(old)
        in_job = self._in_job.changes() if self._in_job else []
        ab = AB(self.test, main, old, [one for one in thresholds if one not in (change.threshold for change in in_job)])
        try:
            ab.run(voting.offer)
            if ab.why_apart:
                self.draft.notes.append(f"it and {self.old_name} ran in separate launches, because {ab.why_apart}")
            self._report_lost_metrics(ab.old, main)
            self.draft.compared_metrics |= {threshold.metric.name for threshold in thresholds}
            sides = self._sides(ab)
            intervals = {name: one for check in self.comparing for name, one in check.compare(sides).items()}
        except BaseException:
            if failures := [change for change in in_job if change.has_failed] + ab.decided_failures():
                self.report(failures, ab.differences())
            raise
        return ab, in_job + [_with_interval(change, intervals.get(change.metric.name)) for change in ab.changes()]

    def unmeasured(self, ab: AB, changes: list[Change], place: str) -> list[str]:
        """Returns a message for each gated metric that the old side lacks. A new one gets only a note."""
        compared = {change.metric for change in changes if change.threshold}
        lacking = [one for one in ab.thresholds if one.metric not in compared]
        if new := [one for one in lacking if one.may_be_new and compared]:
            names = ", ".join(one.metric.name for one in new)
            self.draft.notes.append(f"not compared, because {self.old_name} did not report it: {names}")
        return [_unavailable_text(one.metric, place, ab.old.unavailable()) for one in lacking if one not in new]

    def _report_lost_metrics(self, old: Series, main: Series) -> None:
        """A change must not pass by no longer reporting what it made slower."""
        gated = (one.metric for one in self.test.case.keys.thresholds(old.metrics()) if one.may_be_new)
        lost = [metric for metric in gated if metric.name in old.metrics().keys() - main.metrics().keys()]
        texts = [
            f"{self.old_name} reports {metric}, and the new side does not.\n"
            f"If it is meant to be gone, add the line 'regression: {{{json.dumps(metric.name)}: off}}'."
            for metric in lost
        ]
        if texts:
            self.report_findings([Finding("error", "unavailable", text) for text in texts])

    def explain(self, ab: AB, changes: list[Change], old: Subject) -> OutputChanges:
        """This launches both sides again for their outputs, so it comes after the changes are reported."""
        sides = self._sides(ab)
        outputs = self._outputs.changes(sides) if self._outputs else OutputChanges({}, [], [])
        self.report_outputs(outputs)
        identity = {"source": self.source, "model": {"name": old.name, "sha256": old.sha256}}
        sides.record.update(ab.record() | identity, provider=old.provider or None, outputs=outputs.distances)
        self.draft.details.setdefault("old_sides", []).append(sides.record)
        self.ab_record = sides.record
        for check in self.comparing:
            check.explain(sides, {change.metric.topic for change in changes if change.has_failed})
        return outputs

    def report(self, changes: list[Change], differences: Mapping[str, str]) -> None:
        self.draft.comparisons += [change.record(self.source, self.old_provider) for change in changes]
        findings = [change.finding(self.old_name) for change in changes if change.is_suspect]
        self.report_findings(findings)
        if differences:
            self.draft.details.setdefault("differences", {}).setdefault(self.source, {}).update(differences)
            self.draft.explanation += (
                [f"against {self.old_name}, {'; '.join(differences.values())}"] if findings else []
            )

    def report_outputs(self, outputs: OutputChanges) -> None:
        if warnings := list(map(Warn.CHANGED_OUTPUTS.of, outputs.sentences)):
            self.draft.details.setdefault("changed_outputs", []).extend(warnings)
            self.draft.warnings += warnings
        is_doubted = self.source != "baseline" and outputs.names  # a baseline is meant to be another subject
        if is_doubted and self._outputs and (advice := self._outputs.why_unjudged(outputs.names)):
            message = f"{'; '.join(outputs.sentences)}.\n{advice}"
            self.report_findings([Finding("error", "unavailable", message, NEW_OUTPUTS)])

    def report_findings(self, findings: list[Finding]) -> None:
        """Adds what a change has caused. If the user has accepted the change, that only makes notes."""
        if any(finding.waiver != NEW_OUTPUTS for finding in findings):
            self.is_level = False
        if findings and self.is_accepted():
            self.draft.notes += [f"accepted: {finding.message.splitlines()[0]}" for finding in findings]
            findings = []
        self.draft.add(self.check_name, (replace(one, is_change=self.has_other_digest()) for one in findings))

    def skip(self, reason: str, is_noted: bool = True) -> None:
        """Call it only with positive proof that there is nothing to compare."""
        self.draft.evidence.append((self.check_name, NotApplicable(reason)))
        if is_noted:
            self.draft.notes.append(reason)

    def do_without(self, failure: OldSideFailed) -> None:
        """A pull request must be able to repair an old side that does not run."""
        reason = f"no baseline: {self.old_name} does not run: {failure}"
        self.has_lost_old_side = True
        if failure.may_be_the_labs:
            doubt = f"That happened on each of {OLD_SIDE_TRIES} tries, but a busy device can cause it too."
            self.report_findings([Finding.undecided(f"{reason}\n{doubt}", leans_to_fail=True)])
        else:
            self.skip(reason)

    def use(self, old: Subject) -> None:
        self.old, self.draft.old_subjects[self.old_name] = old, lambda: old

    def _to_launch(self, old: Subject) -> Subject:
        """A check may have another subject launched in place of the old side's own."""
        for check in self.comparing:
            old = check.old_subject(old, self.source)
        return old

    def _sides(self, ab: AB) -> Sides[Any]:
        return Sides(self.old_name, ab.old, ab.new, ab.thresholds, ab.patiently, ab.differences())


class WithBaseline(Comparison):
    """The comparison that the key `baseline` or --slo-baseline-runtime asks for."""

    source = "baseline"

    @classmethod
    def for_each_provider(
        cls, test: DeviceTest, subject: Subject, checks: Sequence[Check[Any, Any]], draft: Draft
    ) -> list[Comparison]:
        case = test.case
        named = (case.baseline or case).keys.named_providers
        is_its_own = named != case.keys.named_providers or "providers" in (case.keys.baseline or ())
        providers = named if named and is_its_own else (test.provider,)
        comparisons = [cls(test, subject, checks, draft) for _ in providers]
        for comparison, provider in zip(comparisons, providers, strict=True):
            if len(providers) > 1:
                comparison.old_name += f" on {provider}"
                comparison.check_name += f" on {provider}"
                comparison.old_provider = provider
            comparison.find(provider)
        return list(comparisons)

    def find(self, provider: str) -> None:
        test, case, flag = self.test, self.test.case, self.test.options.baseline_runtime
        is_affected = functools.partial(self.subject.is_affected_by, device_kind=test.target.kind)
        flag_applies = is_affected(flag) and not is_affected(case.runtime())
        if case.baseline is None and not flag_applies:
            self.skip("--slo-baseline-runtime does not apply to this test's runtime", is_noted=False)
            return
        runtime = case.runtime().over(test.options.runtime)
        old = case.baseline or case
        self.use(test.kind.prepare(old, provider, flag.over(runtime) if flag_applies else runtime, test.progress))

    def thresholds(self, main: Series) -> list[Threshold]:
        """A baseline is meant to be another subject, so its size and its memory have no default."""
        keys = self.test.case.keys
        gains = [Threshold(keys.metric(name), 0, gain=gain) for name, gain in keys.better.items()]
        return gains + [one for one in super().thresholds(main) if not (one.floor or one.metric.name in keys.better)]

    def do_without(self, failure: OldSideFailed) -> None:
        if self.test.case.keys.better or self.old_provider or not self.test.is_optional:
            where = self.test.case.origin.where("baseline")
            raise InputError(f"{where}: the old side does not run: {failure}") from None
        super().do_without(failure)


def _with_interval(change: Change, estimate: Estimate | None) -> Change:
    if estimate is None:
        return change
    missable = max(-estimate.low if change.metric.higher_is_better else estimate.high, 0)
    return change.judged_as(interval_percent=(estimate.low, estimate.high), could_miss_percent=missable)


def _unavailable_text(metric: Metric, place: str, reasons: dict[str, str]) -> str:
    return (
        f"the comparison gates {metric}, which is unavailable {place}: {reasons.get(metric.name)}\n"
        f"To compare without it, add the line 'regression: {{{metric}: off}}'."
    )
