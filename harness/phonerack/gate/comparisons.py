"""A test's comparisons: with its `baseline`, with a merge base, and with its history. Any of them can fail it."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from phonerack.errors import InputError, NotFetched, Unavailable
from phonerack.gate.ab import OLD_SIDE_TRIES, OldSide, OldSideFailed, OldSideUnfit
from phonerack.gate.compared import Compared, unavailable_text
from phonerack.gate.limits import Voting
from phonerack.gate.loosened import added_waivers, loosened
from phonerack.gate.old_cases import NoOldSide, old_case
from phonerack.gate.old_sides import AtMergeBase, Untracked, from_baseline
from phonerack.gate.options import DeviceTest
from phonerack.gate.unchanged import is_unpinned
from phonerack.gate.with_history import WithHistory
from phonerack.history.git import MergeBase
from phonerack.measure.measurement import Measurement
from phonerack.spec.policy import OLD_SIDE_NAMES
from phonerack.spec.warnings import Warn
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.subject import Subject
from phonerack.support.progress import Progress
from phonerack.verdict.evidence import CouldNotCheck, Entry, Finding, NotApplicable

if TYPE_CHECKING:  # it needs numpy, which a test without a dataset may never load
    from phonerack.gate.accuracy import Accuracy


class Comparisons:
    def __init__(self, test: DeviceTest, evidence: list[Entry], progress: Progress) -> None:
        """What the comparisons find is appended to `evidence`."""
        self._test, self._progress = test, progress
        self.found = Compared(test, evidence, progress)
        self.history = WithHistory(test, self.found)
        self._old: dict[str, Subject] = {}
        self._borrowed: str | None = None

    def find_old_sides(
        self, new: Subject, accuracy: Accuracy | None, reference: Workload | None, device_names: frozenset[str]
    ) -> None:
        """This needs no device. `device_names` are those of all the lab's devices."""
        self.found.accuracy = accuracy
        self.found.has_reference = reference is not None and reference.model.sha256 != new.workload.model.sha256
        test, sources = self._test, self._test.policy.sources
        if "history" in sources and test.options.history:
            self.history.find_accepted(test.options.history, new, device_names)
        if "baseline" in sources:
            if baseline := from_baseline(test, new, self._progress):
                self._old["baseline"] = baseline
            else:
                self.found.add(
                    "baseline", NotApplicable("--slo-baseline-runtime does not apply to this test's runtime")
                )
        if "against" in sources and test.options.against:
            self._find_merge_base(test.options.against(test.case.origin.folder), new)

    def run(self, main: Measurement, voting: Voting) -> None:
        self.found.offer = voting.offer
        sources = [*self._old, *(["history"] if self.history.accepted else [])]
        if main.outputs and main.outputs.problems:
            for source in sources:
                self.found.add(source, NotApplicable("the outputs are wrong, so their speed is of no interest"))
            return
        for source, subject in self._old.items():
            try:
                self._run_ab(source, main, subject)
            except OldSideFailed as failure:
                self._without_old_side(source, failure)
            except OldSideUnfit as unfit:
                self.found.report_findings(source, [Finding("error", "input", str(unfit))])
        if self.history.accepted:
            self.history.run(main, self.history.accepted, voting)

    def old_side_that_used_provider(self, main: Measurement) -> str | None:
        """Names an old side on which this test's provider took nodes, if there is one."""
        if self.history.accepted and not self._test.options.accept:
            return OLD_SIDE_NAMES["history"]  # it was accepted, so it ran
        for source, subject in self._old.items():
            if subject.provider == self._test.provider and _uses_provider(OldSide(subject, main, ())):
                return OLD_SIDE_NAMES[source]
        return None

    def old_workloads(self) -> Iterator[tuple[str, Workload]]:
        for source, subject in self._old.items():
            yield OLD_SIDE_NAMES[source], subject.workload
        if self.history.accepted:
            yield OLD_SIDE_NAMES["history"], self.history.accepted.restored(self._test).workload

    def _find_merge_base(self, base: MergeBase, new: Subject) -> None:
        test, found = self._test, self.found
        found.warnings += [
            Warn.UNPINNED_MODEL.of(
                f"{file.text} is not pinned, so the merge base has today's version of it too. To compare its versions,"
                " write it as hf://org/repo@COMMIT/path."
            )
            for file in test.case.files()
            if file.is_run and is_unpinned(file)
        ]
        try:
            then = old_case(test.case, base)
            if looser := loosened(then, test.case, base):
                found.fields |= {"loosened": looser, "added_waivers": added_waivers(then.keys, test.case.keys)}
                found.warnings += map(Warn.LOOSENED.of, looser)
            self._use_merge_base(AtMergeBase(test, then, base), new)
        except NoOldSide as reason:
            found.not_compared("against", f"no baseline: {reason}")
        except Untracked as reason:
            self._use_accepted_side(str(reason), new)

    def _use_merge_base(self, then: AtMergeBase, new: Subject) -> None:
        kind = self._test.slot.kind
        self.found.old_digests["against"] = functools.cache(then.digest)
        try:
            old = then.subject(self._progress)
        except NotFetched:
            raise
        except InputError as error:
            self._report_misfit(then.borrowed, str(error))
            return
        if old.fingerprint(kind) == new.fingerprint(kind):
            self.found.not_compared("against", "unchanged since the merge base, so no A/B was needed")
        else:
            self._old["against"], self._borrowed = old, then.borrowed

    def _use_accepted_side(self, reason: str, new: Subject) -> None:
        test, accepted = self._test, self.history.accepted
        if accepted is None:
            raise InputError(
                f"{test.case.origin.where('model')}: {reason}, so there is no old side. Commit that file,"
                " with Git LFS if it is large, or give --slo-history with a history that has accepted this test."
            ) from None
        if accepted.stored.fingerprint == new.fingerprint(test.slot.kind):
            self.found.not_compared("against", "unchanged since it was accepted, so no A/B was needed")
        else:
            self._old["against"] = accepted.restored(test)
            self.found.old_digests["against"] = self.found.old_digests["history"]
            self.found.notes.append(f"{reason}, so its old side is the one that the history accepted")

    def _run_ab(self, source: str, main: Measurement, old: Subject) -> None:
        ab, changes = self.found.measured_ab(source, main, old)
        self.found.report(source, changes)
        for metric in self.found.uncovered(source, changes):
            message = unavailable_text(metric, f"for {OLD_SIDE_NAMES[source]}", ab.old.unavailable())
            self.found.add(source, CouldNotCheck("unavailable", message))
        self.found.describe(source, ab, changes)

    def _without_old_side(self, source: str, failure: OldSideFailed) -> None:
        """A pull request must be able to repair an old side that does not run."""
        test, name = self._test, OLD_SIDE_NAMES[source]
        if source == "baseline" and not test.is_optional:
            raise InputError(f"{test.case.origin.where('baseline')}: the old side does not run: {failure}") from None
        reason = f"no baseline: {name} does not run: {failure}"
        self.found.has_lost_old_side = True
        if failure.may_be_the_labs:
            doubt = f"That happened on each of {OLD_SIDE_TRIES} tries, but a busy device can cause it too."
            self.found.report_findings(source, [Finding.undecided(f"{reason}\n{doubt}", leans_to_fail=True)])
        elif source == "against" and self._borrowed and failure.has_loaded:
            self._report_misfit(self._borrowed, str(failure))
        else:
            self.found.not_compared(source, reason)

    def _report_misfit(self, borrowed: str | None, problem: str) -> None:
        message = f"the merge base does not run with {borrowed}, so nothing was compared: {problem}"
        self.found.report_findings("against", [Finding("error", "input", message)])


def _uses_provider(old_side: OldSide) -> bool:
    try:
        old_side.patiently(old_side.measurement.prove_provider, control=lambda: None)
    except OldSideFailed as failure:
        if failure.may_be_the_labs:
            raise Unavailable(f"it is not known whether the old side used this provider: {failure}") from None
        return False
    return True
