"""A test's comparison with the side that its history accepted."""

from __future__ import annotations

from datetime import UTC, datetime

from phonerack.errors import InputError, Unavailable
from phonerack.gate.ab import OldSideFailed
from phonerack.gate.accepted import AcceptedSide, RememberedAB, trend
from phonerack.gate.compared import Compared, unavailable_text
from phonerack.gate.drift import drift_warnings, has_lasted, is_far, lasting_drift
from phonerack.gate.limits import Voting
from phonerack.gate.options import DeviceTest
from phonerack.gate.renames import earlier_name
from phonerack.history.store import DamagedHistory, History
from phonerack.measure.measurement import Measurement
from phonerack.spec.warnings import Warn
from phonerack.subjects.model.workloads.subject import Subject
from phonerack.support.json_type import Json
from phonerack.verdict.changes import Change
from phonerack.verdict.evidence import Checked, Finding, NotApplicable
from phonerack.verdict.regression import SCREEN_LAUNCHES


class WithHistory:
    def __init__(self, test: DeviceTest, found: Compared) -> None:
        self._test, self._found = test, found
        self.accepted: AcceptedSide | None = None
        self.to_remember: Json = {}
        """What this night adds to its record in the history, so that later nights need not repeat its A/B."""

    def find_accepted(self, history: History, subject: Subject, device_names: frozenset[str]) -> None:
        test, found = self._test, self._found
        try:
            self.accepted = AcceptedSide.find(history, test.id)
            if self.accepted is None and (name := earlier_name(history, test, subject, device_names)):
                self.accepted = AcceptedSide.find(history, name)
                found.notes.append(f"it takes over the history of {name}, which no longer exists")
        except DamagedHistory:
            if not test.options.accept:
                raise
            text = "the night that was accepted before is damaged, so nothing was compared with it"
            found.warnings.append(Warn.NOT_IN_HISTORY.of(text))
        found.fields |= trend(history, test, self.accepted)
        if (side := self.accepted) is None:
            found.add("history", NotApplicable("the history has not accepted this test"))
            return
        # A release that had no digests stored none, but an equal fingerprint shows as much.
        is_same = side.stored.fingerprint == subject.fingerprint(test.slot.kind)
        found.old_digests["history"] = lambda: side.accepted.night.result.get(
            "digest", found.digest if is_same else None
        )

    def launches_needed(self, main: Measurement) -> int:
        """A night's value is the median of at least this many launches, unless its detached job has only one."""
        effort = main.effort
        is_night = self.accepted or ("history" in self._test.policy.sources and not effort.launches)
        has_only_one = self._test.options.quick or (effort.is_detached and effort.is_quick)
        return SCREEN_LAUNCHES if is_night and not has_only_one else 1

    def run(self, main: Measurement, side: AcceptedSide, voting: Voting) -> None:
        test, found = self._test, self._found
        side = side.at_settle(main.series.plan.settle_s)
        if not side.accepted.nights:
            found.notes.append(f"'settle_s' is now {main.series.plan.settle_s:g}, so a new level starts")
        was, now = side.accepted.night.os_build, main.setup.device.info.os_build
        if was != now:
            found.is_level = False
            found.notes.append(f"the environment changed: {test.slot.name} had the OS build {was}, and now has {now}")
        found.require_metrics(main, [one for one in found.thresholds("history") if not one.is_default])
        if side.is_what_ran(main):
            voting.finish()
            found.records += [change.record("history") for change in self._judge_drift(side, main)]
            return
        # The level is no shortcut here, because a bad night or a faster OS could hide a slower model from it.
        ab_key = side.ab_key(main, test.case, found.accuracy)
        if remembered := side.remembered(ab_key, self._ab_settings(), found.thresholds("history")):
            self._let_stand(remembered, ab_key)
            if not any(change.is_suspect for change in remembered.changes):
                voting.finish()
                self._judge_drift(side, main, {one.metric for one in remembered.changes if one.threshold})
        else:
            self._with_accepted_side(main, side, ab_key)

    def _judge_drift(self, side: AcceptedSide, main: Measurement, only: set[str] | None = None) -> list[Change]:
        """Returns tonight's changes from the level. Only one that has lasted fails, and only on a phone or a board."""
        test, found = self._test, self._found
        changes = [one for one in self._against_level(side, main) if only is None or one.metric in only]
        far = list(filter(is_far, changes)) if test.slot.kind != "host" else []
        if far:  # or the level would follow the drift before that could fail
            found.is_level = False
        may_fail = test.options.writes_history and not found.is_accepted("history")
        lasting = [change for change in far if may_fail and has_lasted(change, side)]
        builds = side.accepted.night.os_build, main.setup.device.info.os_build
        found.add("history", Checked(tuple(lasting_drift(change, test.slot.name, *builds) for change in lasting)))
        found.warnings += drift_warnings([change for change in changes if change not in lasting], test.slot.name)
        if lasting:
            found.fields["drift"] = [change.metric for change in lasting]
        return [change.judged_as("fail" if change in lasting else "pass") for change in changes]

    def _let_stand(self, remembered: RememberedAB, ab_key: str) -> None:
        found = self._found
        found.notes.append(
            f"it differs from the accepted side as it did on {remembered.date}, so that night's A/B stands"
        )
        self.to_remember = remembered.field(ab_key, self._ab_settings())
        found.judged_metrics |= set(remembered.judged_metrics)
        found.report("history", remembered.changes)
        found.report_outputs("history", remembered.outputs)

    def _with_accepted_side(self, main: Measurement, side: AcceptedSide, ab_key: str) -> None:
        found = self._found
        found.require_metrics(main, found.thresholds("history"))
        try:
            ab, changes = found.measured_ab("history", main, side.restored(self._test))
            ran = ab.old.setup.reported_runtime.get("version")
            if ran != side.stored.version:  # a board's wheel is not kept
                raise Unavailable(
                    f"it ran version {side.stored.version} of its runtime, and its interpreter now has {ran}"
                )
            if uncovered := found.uncovered("history", changes):
                raise Unavailable(unavailable_text(uncovered[0], "for it", ab.old.unavailable()))
        except (OldSideFailed, Unavailable, InputError) as error:
            found.has_lost_old_side = True
            message = f"it differs from its history, but the accepted side cannot be run: {error}"
            found.report_findings(
                "history", [Finding("error", "unavailable", f"{message}\nFix that, or use --slo-accept.")]
            )
            return
        found.warnings += drift_warnings(self._against_level(side, ab.old), self._test.slot.name)
        found.report("history", changes)
        found.describe("history", ab, changes)
        today, judged = datetime.now(UTC).date().isoformat(), [one.metric for one in found.thresholds("history")]
        self.to_remember = RememberedAB(today, changes, found.outputs["history"], judged).field(
            ab_key, self._ab_settings()
        )

    def _ab_settings(self) -> Json:
        """What an A/B depends on besides its key. It is made again when one of these changes."""
        keys, accuracy = self._test.case.keys, self._found.accuracy
        settings = keys.model_dump(include={"runs", "warmup", "sustain_s", "regression", "tolerance"})
        return settings | {"scorer": accuracy and accuracy.exam.scorer and accuracy.exam.scorer.imports_sha256()}

    def _against_level(self, side: AcceptedSide, measured: Measurement) -> list[Change]:
        exam = self._found.accuracy.identity if self._found.accuracy else None
        return side.against_level(measured.metrics(), self._found.thresholds("history"), exam)
