"""One try of a test on one device. Its checks add evidence, and the verdict is made of nothing else."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime

from phonerack.compare.comparison import Comparison
from phonerack.compare.with_history import WithHistory
from phonerack.devices.base import Device
from phonerack.devices.files import DeviceFiles
from phonerack.errors import DeviceError, DeviceTimeout, FilesChanged, HarnessError, as_harness_error
from phonerack.gate.checks import Doubts, LimitsAndComparisons, Proof, find_old_sides
from phonerack.gate.connection import Connect
from phonerack.gate.lab import Lab
from phonerack.interfaces.digest import shortened
from phonerack.interfaces.kind import DeviceTest, Draft, Subject
from phonerack.measure.launcher import EarlyVerdict, LastLaunches, LeasedDevice
from phonerack.measure.readiness import ReadinessWatch
from phonerack.measure.series import Series
from phonerack.spec.metrics import METRICS
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo_keys import SloKeys
from phonerack.verdict.evidence import LAUNCHES, Decision, Finding, decide, ending, waived
from phonerack.verdict.result import Details, Result, Retry


class Attempt:
    """Runs a test's checks around the launches of its subject, and keeps what they find."""

    def __init__(self, test: DeviceTest, lab: Lab) -> None:
        self.test, self._lab = test, lab
        self.draft = Draft()
        self.serial = test.target.units[0].serial
        self.subject: Subject | None = None
        self.comparisons: list[Comparison] = []
        self.main: Series | None = None
        self.is_discarded = False
        """Whether a damaged file made all that it found worthless."""
        self._subject_details: Mapping[str, object] = {}
        self._leased: LeasedDevice | None = None
        self._check_names: list[str] = [LAUNCHES]
        self._error: HarnessError | None = None
        self._started, self._started_s = datetime.now(UTC), time.monotonic()
        self._set_up_s, self._duration_s = 0.0, 0.0

    def run(self, connect: Connect) -> Attempt:
        """Never raises for a bad subject, input or device, nor for a bug of ours: those are evidence too."""
        try:
            self._run_checks(connect)
        except EarlyVerdict as end:
            self._end(end.check, end.finding)
            if end.crash:
                self.draft.details["crash"] = asdict(end.crash) | {"stage": end.stage}
        except Exception as error:
            self._end_with(as_harness_error(error))
        if self.main:
            self._verify_files(self.main.leased.files)
            self._keep_failed_launch(self.main.leased.launched)
        self._duration_s = time.monotonic() - self._started_s
        return self

    @property
    def decision(self) -> Decision:
        """What this device alone shows, before any second phone is asked."""
        return waived(decide(self._check_names, self.draft.evidence), self.test.allowed).decision

    @property
    def failures(self) -> list[Finding]:
        """Those that have been found so far, even if the attempt has not ended."""
        return [finding for finding in decide([], self.draft.evidence).findings if finding.verdict == "fail"]

    @property
    def fault(self) -> HarnessError | None:
        """A failure that was found before the fault stands, and is never tried again."""
        return self._error if self.decision.verdict == "error" else None

    @property
    def history(self) -> WithHistory | None:
        return next((one for one in self.comparisons if isinstance(one, WithHistory)), None)

    def result(self, retries: list[Retry], decision: Decision | None = None) -> Result:
        """`decision` takes the place of the attempt's own, as that of a pool does."""
        test, draft, main = self.test, self.draft, self.main
        own, final = (waived(one, test.allowed) for one in (decide([], draft.evidence), decision or self.decision))
        waived_notes = [f"waived: {text.splitlines()[0]}" for text in own.texts]
        result = Result(
            test.id,
            test.case.name,
            test.target.name,
            test.provider,
            final.decision,
            explanation=draft.explanation,
            lines_to_add=_lines_to_add(test, final.decision),
            warnings=list(dict.fromkeys(draft.warnings)),
            notes=[*draft.notes, *(main.notes() if main else ()), *waived_notes],
            serial=self.serial,
            limits=sorted(draft.limits, key=lambda judged: test.limits.index(judged.limit)),
            waived=sorted({*own.ids, *final.ids, *(self._leased.watch.waived if self._leased else ())}),
            retries=retries,
            comparisons=draft.comparisons,
            details=self._details() | draft.details,
            subject_details={**self._subject_details, **draft.subject_details},
        )
        return _with_measurements(result, main, test.case.keys) if main else result

    def _run_checks(self, connect: Connect) -> None:
        test, draft = self.test, self.draft
        # Files are read first, so that bad input never costs a phone's time.
        subject = self.subject = test.kind.prepare(test.case, test.provider, test.options.runtime, test.progress)
        self._subject_details = subject.details()
        if test.options.named_runtime != Runtime() and test.case.keys.needs_device:
            is_for = functools.partial(subject.is_affected_by, device_kind=test.target.kind)
            if is_for(test.case.runtime()) or not is_for(test.options.named_runtime):
                draft.details["kept_own_runtime"] = True
        own = test.kind.checks(test, subject, draft)
        comparisons = self.comparisons = find_old_sides(test, subject, own, draft, self._lab.device_names)
        doubts, proof = Doubts(test, draft), Proof(test, comparisons, draft)
        launches = LimitsAndComparisons(test, comparisons, draft)
        # A message lists their findings in this order.
        self._check_names = [name for check in (*own, launches, proof) for name in check.names]
        self._check_names += [*(comparison.check_name for comparison in comparisons), *doubts.names]

        main = self.main = Series(test.kind.set_up(subject, self._lease(connect()), test.effort))
        self._set_up_s = time.monotonic() - self._started_s
        with contextlib.ExitStack() as running:
            for check in doubts, proof, *own, launches:
                running.enter_context(check.around(main))

    def _lease(self, device: Device) -> LeasedDevice:
        test, lab, self.serial = self.test, self._lab, device.serial
        limits = lab.inventory.file.readiness_of(test.target.name, device.kind)
        watch = ReadinessWatch(device, limits, test.allowed, lab.notes[device.name], lab.clock, test.progress)
        self._leased = LeasedDevice(device, watch, DeviceFiles(device), test.host, test.progress)
        watch.wait(only=("low-storage",))  # before anything is pushed
        return self._leased

    def _details(self) -> Details:
        test, leased = self.test, self._leased
        details = Details(
            kind=test.case.keys.main_key,
            started=self._started.isoformat(timespec="seconds"),
            duration_s=round(self._duration_s or time.monotonic() - self._started_s, 3),
            set_up_s=round(self._set_up_s, 3),
            waited_s=round(leased.watch.waited_s, 1) if leased else 0.0,
            quick=test.effort.is_quick,
            fixed_performance=self._lab.inventory.file.readiness.fixed_performance and test.target.kind == "android",
            pushed_bytes=leased.files.pushed_bytes if leased else 0,
            old_sides=[],
        )
        return details | {"device_info": asdict(leased.device.info)} if leased else details

    def _verify_files(self, files: DeviceFiles) -> None:
        """A subject is never blamed, and a comparison never dropped, because a stored file was damaged."""
        try:
            files.require_unchanged()
            is_suspect = self.decision.verdict != "pass" or any(one.has_lost_old_side for one in self.comparisons)
            if is_suspect and not self._has_lost_device and (damage := files.damage()):
                self._discard(damage)
        except FilesChanged as error:
            self._discard(error)
        except HarnessError as error:  # no damage was shown, so a failure stands, and anything else is tried again
            self._end_with(error)

    def _keep_failed_launch(self, launched: LastLaunches) -> None:
        launch = launched.last if self._error else launched.last_failed
        if launch and {"crash", "timeout", "device", "not-ready"} & set(self.decision.causes):
            self.draft.details["reproduce"] = launch.record(may_ask_device=not self._has_lost_device)

    @property
    def _has_lost_device(self) -> bool:
        return isinstance(self._error, DeviceError | DeviceTimeout)

    def _discard(self, error: HarnessError) -> None:
        """Drops all that was found, because it was found with files that proved to be damaged."""
        self.draft, self.is_discarded = Draft(), True
        self._end_with(error)

    def _end_with(self, error: HarnessError) -> None:
        self._error = error
        self._end(LAUNCHES, Finding("error", error.cause, str(error)))

    def _end(self, check_name: str, finding: Finding) -> None:
        self.draft.evidence += ending(check_name, finding, self._check_names, self.draft.evidence)


def _with_measurements(result: Result, main: Series, keys: SloKeys) -> Result:
    launcher, metrics, details = main.launcher, main.metrics(), result.details | main.details()
    if own := {name: keys.metric(name).definition() for name in metrics.keys() - METRICS.keys()}:
        details["metric_definitions"] = dict(sorted(own.items()))
    return replace(
        result,
        metrics=metrics,
        unavailable=main.unavailable(),
        warnings=list(dict.fromkeys([*result.warnings, *launcher.warnings(main.launches), *main.energy.warnings()])),
        launches=[launch.record() for launch in main.launches],
        details=details,
        subject_details={**launcher.details(main.launches), **result.subject_details},
    )


def _lines_to_add(test: DeviceTest, decision: Decision) -> dict[str, str]:
    """Returns each line that would let the test go on, with the sentence that introduces it."""
    case, lines = test.case, {}
    place = f"the case '{case.name}' of {case.origin.name}" if case.file else "the call"
    if any(finding.is_change for finding in decision.findings):
        verb = "put this in place of 'accept' in" if case.keys.accept else "add this to"
        lines[case.line("accept", [shortened(test.digest)])] = f"If this one change is intended, {verb} {place}:"
    if ids := [finding.waiver for finding in decision.findings if finding.waiver]:
        verb = "put this in place of 'allow' in" if case.keys.allow else "add this to"
        line = case.line("allow", list(dict.fromkeys([*case.keys.allow, *ids])))
        lines[line] = f"To go on with this doubt from now on, {verb} {place}:"
    return lines
