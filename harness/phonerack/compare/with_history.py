"""A test's comparison with the side that its history accepted."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from phonerack.compare.ab import OldSideFailed
from phonerack.compare.accepted import AcceptedSide, RememberedAB, stored_side, trend
from phonerack.compare.comparison import Comparison
from phonerack.compare.renames import earlier_name
from phonerack.errors import InputError, Unavailable
from phonerack.history.store import DamagedHistory, Night
from phonerack.interfaces.kind import ComparingCheck, Subject
from phonerack.measure.series import Series
from phonerack.measure.voting import Voting
from phonerack.spec.doubts import Warn, Warned
from phonerack.spec.metrics import ACCURACY, METRICS, Metric
from phonerack.spec.slo_keys import is_never_reached
from phonerack.support.cache import digest
from phonerack.support.json_type import Json
from phonerack.verdict.changes import Change, changes_between
from phonerack.verdict.evidence import Finding
from phonerack.verdict.regression import SCREEN_LAUNCHES

LASTING_PERCENT, LASTING_NIGHTS = 20, 3
_ORDINARY_PERCENT = 10
_SEARCHED_NIGHTS = 30


class WithHistory(Comparison):
    source = "history"
    accepted: AcceptedSide | None = None
    _remembered: tuple[str, RememberedAB] | None = None
    """The A/B's key, and the A/B."""

    def find(self, device_names: frozenset[str]) -> None:
        """`device_names` are those of all the lab's devices."""
        test, draft, history = self.test, self.draft, self.test.options.history
        assert history is not None
        try:
            self.accepted = AcceptedSide.find(history, test.id)
            if self.accepted is None and (name := earlier_name(history, test, self.subject, device_names)):
                self.accepted = AcceptedSide.find(history, name)
                draft.notes.append(f"it takes over the history of {name}, which no longer exists")
        except DamagedHistory:
            if not test.options.accept:
                raise
            text = "the night that was accepted before is damaged, so nothing was compared with it"
            draft.warnings.append(Warn.NOT_IN_HISTORY.of(text))
        draft.details |= trend(history, test, self.accepted)
        if self.accepted:
            draft.old_subjects[self.old_name] = functools.partial(self.accepted.restored, test)
        else:
            self.skip("the history has not accepted this test", is_noted=False)

    @property
    def is_pending(self) -> bool:
        return self.accepted is not None

    @property
    def to_remember(self) -> Json:
        """What this night adds to its record in the history, so that later nights need not repeat its A/B."""
        if self._remembered is None:
            return {}
        ab_key, ab = self._remembered
        if "explanation" in self.ab_record:
            ab = replace(ab, explanation=self.ab_record["explanation"], operators=self.ab_record.get("operators", ()))
        return ab.field(ab_key, self._ab_settings())

    @property
    def launches_needed(self) -> int:
        """A night's value is the median of at least this many launches, unless its detached job has only one."""
        effort = self.test.effort
        has_only_one = self.test.options.quick or (effort.is_detached and effort.is_quick)
        return SCREEN_LAUNCHES if (self.accepted or not effort.launches) and not has_only_one else 1

    def has_run_on_provider(self, main: Series) -> bool:
        return self.accepted is not None and not self.test.options.accept  # it was accepted, so it ran

    def likely_old_side(self) -> Subject | None:
        if self.accepted and self.accepted.stored.fingerprint != self.subject.fingerprint(self.test.target.kind):
            with contextlib.suppress(Unavailable, InputError):  # `run` says why it cannot be had
                return self.accepted.restored(self.test)
        return None

    def has_other_digest(self) -> bool:
        """A night that was stored without a digest differs if its fingerprint does."""
        if self.accepted is None:
            return False
        if stored := self.accepted.accepted.night.result.get("digest"):
            return bool(stored != self.test.digest)
        return self.accepted.stored.fingerprint != self.subject.fingerprint(self.test.target.kind)

    def is_accepted(self) -> bool:
        return self.test.options.accept or super().is_accepted()

    def run(self, main: Series, voting: Voting) -> None:
        assert self.accepted is not None
        test, settle_s = self.test, main.launcher.settle_s
        side = self.accepted.at_settle(settle_s)
        if not side.accepted.nights:
            self.draft.notes.append(f"'settle_s' is now {settle_s:g}, so a new level starts")
        was, now = side.accepted.night.os_build, main.leased.device.info.os_build
        if was != now:
            self.is_level = False
            self.draft.notes.append(
                f"the environment changed: {test.target.name} had the OS build {was}, and now has {now}"
            )
        self.require_metrics(main, (one for one in self.thresholds(main) if not one.is_default))
        has_fingerprint = side.stored.fingerprint == self.subject.fingerprint(test.target.kind)
        if has_fingerprint and not side.stored.has_other_runtime(*main.launcher.installed_runtime()):
            voting.finish()
            self.draft.comparisons += [change.record(self.source) for change in self._judge_drift(side, main)]
            return
        # The level is no shortcut here, because a bad night or a faster OS could hide a slower subject from it.
        ab_key = self._ab_key(main)
        if remembered := side.remembered(ab_key, self._ab_settings(), self.thresholds(main), test.case.keys.metric):
            self._let_stand(remembered)
            if not any(change.is_suspect for change in remembered.changes):
                voting.finish()
                self._judge_drift(side, main, {one.metric for one in remembered.changes if one.threshold})
        else:
            remembered = self._with_accepted_side(main, voting, side)
        self._remembered = (ab_key, remembered) if remembered else None

    def _judge_drift(self, side: AcceptedSide, main: Series, only: set[Metric] | None = None) -> list[Change]:
        """Returns tonight's changes from the level. Only one that has lasted fails, and only on a phone or a board."""
        test, draft, device = self.test, self.draft, self.test.target.name
        changes = [one for one in self._against_level(side, main, main) if only is None or one.metric in only]
        far = list(filter(is_far, changes)) if test.target.kind != "host" else []
        if far:  # or the level would follow the drift before that could fail
            self.is_level = False
        may_fail = test.options.writes_history and not self.is_accepted()
        lasting = [change for change in far if may_fail and has_lasted(change, side)]
        builds = side.accepted.night.os_build, main.leased.device.info.os_build
        draft.add(self.check_name, (lasting_drift(change, device, *builds) for change in lasting))
        draft.warnings += drift_warnings([change for change in changes if change not in lasting], device)
        if lasting:
            draft.details["drift"] = [change.metric.name for change in lasting]
        return [change.judged_as(verdict="fail" if change in lasting else "pass") for change in changes]

    def _let_stand(self, remembered: RememberedAB) -> None:
        note = f"it differs from the accepted side as it did on {remembered.date}, so that night's A/B stands"
        self.draft.notes.append(note)
        self.draft.compared_metrics |= set(remembered.judged_metrics)
        self.report(remembered.changes, remembered.differences)
        self.report_outputs(remembered.outputs)
        self.draft.explanation += [f"on {remembered.date}, {line}" for line in remembered.explanation]
        reused = {"source": self.source, "date": remembered.date, "operators": list(remembered.operators)}
        self.draft.details["reused_ab"] = reused

    def _with_accepted_side(self, main: Series, voting: Voting, side: AcceptedSide) -> RememberedAB | None:
        self.require_metrics(main, self.thresholds(main))
        try:
            old = side.restored(self.test)
            ab, changes = self.measure(main, voting, old)
            version, _ = ab.old.launcher.installed_runtime()
            if version != side.stored.version:  # a board's wheel is not kept
                raise Unavailable(
                    f"it ran version {side.stored.version} of its runtime, and its interpreter now has {version}"
                )
            if unmeasured := self.unmeasured(ab, changes, "for it"):
                raise Unavailable(unmeasured[0])
        except (OldSideFailed, Unavailable, InputError) as error:
            self.has_lost_old_side = True
            message = f"it differs from its history, but the accepted side cannot be run: {error}"
            self.report_findings([Finding("error", "unavailable", f"{message}\nFix that, or use --slo-accept.")])
            return None
        self.draft.warnings += drift_warnings(self._against_level(side, ab.old, main), self.test.target.name)
        self.report(changes, ab.differences())
        outputs, judged = self.explain(ab, changes, old), [threshold.metric.name for threshold in ab.thresholds]
        if ab.old.metrics().keys() - main.metrics().keys() - METRICS.keys():  # a later night must find that too
            return None
        return RememberedAB(datetime.now(UTC).date().isoformat(), changes, outputs, judged, ab.differences())

    @property
    def _scoring(self) -> ComparingCheck[Any, Any]:
        """The check that measures accuracy, or else one that has no identity."""
        return next((check for check in self.comparing if check.identity), ComparingCheck(self.test, self.draft))

    def _ab_key(self, main: Series) -> str:
        """The name under which this A/B is remembered. Histories store it, so it must never change."""
        (side, _), keys = stored_side(self.test, self.subject, main), self.test.case.keys
        thresholds = self.test.case.stored_thresholds()
        if self._scoring.identity and ACCURACY in main.metrics():
            thresholds.setdefault(ACCURACY, 1.0)
        gated = [pair for pair in thresholds.items() if not is_never_reached(keys.metric(pair[0]), pair[1] or 0)]
        os_build = main.leased.device.info.os_build
        return digest(side.fingerprint, side.files, side.version, gated, os_build, self._scoring.identity)

    def _ab_settings(self) -> Json:
        """What an A/B depends on besides its key. It is made again when one of these changes."""
        keys = self.test.case.keys
        return keys.model_dump(include=keys.ab_keys) | {"scorer": self._scoring.code_sha256}

    def _against_level(self, side: AcceptedSide, measured: Series, main: Series) -> list[Change]:
        return side.against_level(measured.metrics(), self.thresholds(main), self._scoring.identity)


def is_far(change: Change) -> bool:
    """Whether an unchanged test has drifted from its level. The environment is then the cause, and not the subject.

    A metric that is compared by difference has no percentage, so its threshold decides alone.
    """
    has_unit = change.metric.difference_unit is not None
    return change.is_suspect and (has_unit or round(change.worsening, 9) >= LASTING_PERCENT)


def has_lasted(tonight: Change, side: AcceptedSide) -> bool:
    """Whether the nights before this one were as far off. One that does not show the environment is passed over."""
    accepted, metric = side.accepted.night, tonight.metric.name
    nights = side.history.nights(accepted.test, _SEARCHED_NIGHTS)
    values = [
        night.result["metrics"][metric]
        for night in nights
        if night.accept == accepted.id and metric in night.result["metrics"] and _shows_environment(night)
    ][1 - LASTING_NIGHTS :]
    thresholds = [tonight.threshold] if tonight.threshold else []
    earlier = [changes_between({metric: tonight.old}, {metric: value}, thresholds)[0] for value in values]
    return len(earlier) == LASTING_NIGHTS - 1 and all(map(is_far, earlier))


def _shows_environment(night: Night) -> bool:
    """It does not if the model itself was worse that night."""
    verdicts = {one["verdict"] for one in night.result.get("comparisons", ()) if one["source"] == "history"}
    return bool(night.result.get("drift")) or verdicts <= {"pass", None}


def lasting_drift(change: Change, device: str, old_build: str | None, new_build: str | None) -> Finding:
    build = f" Its OS build went from {old_build} to {new_build}." if old_build != new_build else ""
    message = (
        f"the environment has changed, and not the model: {change.metric} is {_amount(change)} from its accepted level"
        f" on {device}, and has been far from it for {LASTING_NIGHTS} nights in a row.{build}\n"
        "Check the device's cooling, battery and settings. If this is how it runs now, take the new level with"
        " --slo-accept or `phonerack history accept`."
    )
    return Finding("fail", "regression", message)


def drift_warnings(changes: list[Change], device: str) -> list[Warned]:
    """`changes` compare the accepted side's own launches tonight with its level."""
    return [
        Warn.SHORT_DRIFT.of(
            f"the accepted side's {change.metric} is {_amount(change)} from its accepted level on {device}: a change of"
            " environment, not of the model"
        )
        for change in changes
        if change.is_suspect
        if change.metric.difference_unit or abs(change.judgement.change_percent) >= _ORDINARY_PERCENT
    ]


def _amount(change: Change) -> str:
    size, unit = change.judgement.change_percent, change.metric.difference_unit
    return f"{size:+.2f} {unit}" if unit else f"{size:+.0f} %"
