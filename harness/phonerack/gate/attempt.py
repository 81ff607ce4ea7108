"""One try of a test on one device. Each step adds evidence, and the verdict is made of nothing else."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from phonerack.devices.base import Device
from phonerack.errors import (
    DeviceError,
    DeviceTimeout,
    FilesChanged,
    HarnessError,
    InputError,
    Unavailable,
    as_harness_error,
)
from phonerack.explain.explanation import Explanation
from phonerack.gate.alongside import check_others, evidence_of_others, expected_of_others
from phonerack.gate.comparisons import Comparisons
from phonerack.gate.doubts import lines_to_add, thin_tails, too_few_runs, waived, weighed
from phonerack.gate.limits import Voting, most_launches, on_one_value, unmeasured
from phonerack.gate.options import DeviceTest
from phonerack.gate.right_outputs import reference_of, right_outputs
from phonerack.lab.lab import Lab
from phonerack.lab.visit import Connect
from phonerack.measure.detached import Detached
from phonerack.measure.failures import Ended
from phonerack.measure.job_name import JobIdentity
from phonerack.measure.measurement import Measurement
from phonerack.measure.outputs import OutputCheck, Right
from phonerack.measure.readiness import ReadinessWatch
from phonerack.measure.reference import References
from phonerack.measure.rig import Rig
from phonerack.spec.doubts import MADE_UP_INPUTS
from phonerack.spec.policy import DATASET, DOUBTS, MODEL_RUNS, OUTPUTS, PROVIDER, Check, Limit
from phonerack.spec.slo import Case
from phonerack.spec.warnings import Warned
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.subject import Subject
from phonerack.support.cache import file_sha256
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress
from phonerack.verdict.evidence import Checked, CouldNotCheck, Decision, Entry, Finding, decide, ending
from phonerack.verdict.limits import JudgedLimit
from phonerack.verdict.result import Result, Retry

if TYPE_CHECKING:
    from phonerack.gate.accuracy import Accuracy


class Attempt:
    """One try of a test on one device."""

    def __init__(self, test: DeviceTest, lab: Lab, progress: Progress) -> None:
        self.test, self._lab, self._progress = test, lab, progress
        self.evidence: list[Entry] = []
        self.limits: list[JudgedLimit] = []
        self.comparisons = Comparisons(test, self.evidence, progress)
        self.serial = test.slot.units[0].serial
        self.main: Measurement | None = None
        self.details: Json = {
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "quick": test.effort.is_quick,
            "pushed_bytes": 0,
            "fixed_performance": lab.inventory.file.readiness.fixed_performance and test.slot.kind == "android",
        }
        self._error: HarnessError | None = None
        self._watch: ReadinessWatch | None = None
        self._explanation = Explanation()
        self._accuracy: Accuracy | None = None
        self._warnings: list[Warned] = []
        self._notes: list[str] = []

    def run(self, connect: Connect) -> Attempt:
        """Never raises for a bad model, input or device, nor for a bug of ours: those are evidence too."""
        started = time.monotonic()
        try:
            self._take_steps(connect)
        except Ended as end:
            self._end(MODEL_RUNS, end.finding)
            if end.crash:
                self.details["crash"] = asdict(end.crash) | {"stage": end.stage}
        except Exception as error:
            self._end_with(as_harness_error(error))
        if self.main:
            self._verify_files(self.main.rig)
            self._keep_launch(self.main.rig)
        self.details["duration_s"] = round(time.monotonic() - started, 3)
        return self

    @property
    def decision(self) -> Decision:
        """What this device alone shows, before any second phone is asked."""
        return waived(decide(self.test.policy.checks, self.evidence), self.test.allowed).decision

    @property
    def failures(self) -> list[Finding]:
        """Those that have been found so far, even if the attempt has not ended."""
        return [finding for finding in decide([], self.evidence).findings if finding.verdict == "fail"]

    @property
    def fault(self) -> HarnessError | None:
        """A failure that was found before the fault stands, and is never tried again."""
        return self._error if self.decision.verdict == "error" else None

    def result(self, retries: list[Retry], decision: Decision | None = None) -> Result:
        """`decision` takes the place of the attempt's own, as that of a pool does."""
        test, main, compared, explained = self.test, self.main, self.comparisons.found, self._explanation
        warnings = [*self._warnings, *compared.warnings, *explained.warnings, *(main.warnings() if main else ())]
        warnings += [*(self._accuracy.warnings if self._accuracy else ()), *compared.changed_outputs()]
        own, final = (waived(one, test.allowed) for one in (decide([], self.evidence), decision or self.decision))
        notes = [*compared.notes, *explained.notes, *self._notes, *(main.notes() if main else ())]
        waited = {"waited_s": round(self._watch.waited_s, 1) if self._watch else 0.0}
        return Result(
            test.id,
            test.case.name,
            test.slot.name,
            test.provider,
            final.decision,
            explanation=explained.lines,
            lines_to_add=lines_to_add(test, final.decision, compared.offered_digest(final.decision.findings)),
            metrics=main.metrics() if main else {},
            unavailable=main.unavailable() if main else {},
            warnings=list(dict.fromkeys(warnings)),
            notes=[*notes, *(f"waived: {text.splitlines()[0]}" for text in own.texts)],
            serial=self.serial,
            limits=sorted(self.limits, key=lambda judged: test.policy.limits.index(judged.limit)),
            waived=sorted({*own.ids, *final.ids, *(self._watch.waived if self._watch else ())}),
            retries=retries,
            comparisons=compared.records,
            launches=[launch.record() for launch in main.series.launches] if main else [],
            profile=explained.profile,
            details=self.details | waited | compared.details() | explained.details | (main.details() if main else {}),
        )

    def _take_steps(self, connect: Connect) -> None:
        test = self.test
        # Files are read first, so that bad input never costs a phone's time.
        subject = Subject.of(test.case, test.provider, test.options.runtime, self._progress)
        self.details |= _workload_details(subject.workload) | {"work_sha256": subject.work_sha256()}
        _refuse_slips(test.case, subject)
        references = self._references(subject)
        reference = reference_of(test, subject.workload, self._progress)
        if test.policy.runs_dataset:
            self._read_dataset(subject, reference, references)
        scored = self._accuracy.scored_outputs if self._accuracy else None
        right = right_outputs(test, subject.workload, reference, references, scored)
        rights_of_others = expected_of_others(test.case, subject)
        self.comparisons.find_old_sides(subject, self._accuracy, reference, self._lab.device_names)

        main = self.main = self._set_up(connect(), subject, right, references)
        check_others(main, test.case, rights_of_others)
        self.details["pushed_bytes"] += sum(other.setup.staged.pushed_bytes for other in main.alongside.others)
        if not self._prove_provider(main):
            return
        if self._accuracy:
            self._run_dataset(self._accuracy, main)
        with self._judging_outputs(main), self._detaching(main):
            with main.series.energy.ready():
                self._judge_limits_and_compare(main)
            self._weigh_doubts(main)
            main.compare_with_cpu()
            main.compare_with_unpaced()
            self._explanation.add_profiles(main, self.limits, self.comparisons.found.slowdowns)

    def _weigh_doubts(self, main: Measurement) -> None:
        policy, where = self.test.policy, self.test.case.origin.where("runs")
        judged = {limit.metric for limit in policy.limits} | self.comparisons.found.judged_metrics
        doubts = [*main.doubts(policy.limits), *too_few_runs(main.effort, where)]
        if self.test.options.only_warns:
            doubts = [replace(one, metrics=frozenset()) if one.id == MADE_UP_INPUTS else one for one in doubts]
        evidence, warnings = weighed(doubts, judged | ({policy.raced_metric} if policy.raced_metric else set()))
        self.evidence.append((DOUBTS, evidence))
        self._warnings += warnings

    def _references(self, subject: Subject) -> References:
        """The device's CPU is not known yet, so this assumes the usual one."""
        host, is_for_arm = self._lab.inventory.this_machine(self._progress), self.test.slot.kind != "host"
        return References(host, self.test.effort.timeout_s, self._progress, subject.settings, is_for_arm)

    def _read_dataset(self, subject: Subject, reference: Workload | None, references: References) -> None:
        from phonerack.gate.accuracy import Accuracy  # here, because it needs numpy

        self._accuracy = Accuracy(self.test, subject, reference, self._explanation)
        self._accuracy.check_here(references)

    def _run_dataset(self, accuracy: Accuracy, main: Measurement) -> None:
        """Its limits are judged at once, so that they stand even if the timed launches never end."""
        accuracy.measure(main)
        self.evidence.append((DATASET, Checked()))
        self.details |= accuracy.details
        self.details["pushed_bytes"] += main.setup.samples.pushed_bytes
        judged = list(on_one_value(main, self.test.policy.dataset_limits))
        for one in judged:
            self._keep_judged(one)
        accuracy.explain(judged, main)

    def _set_up(self, device: Device, subject: Subject, right: Right, references: References) -> Measurement:
        test, lab, progress = self.test, self._lab, self._progress
        self.serial, self.details["device_info"] = device.serial, asdict(device.info)
        memory, limits = lab.memories[device.name], lab.inventory.file.readiness_of(test.slot.name, device.kind)
        watch = self._watch = ReadinessWatch(device, limits, test.allowed, memory, lab.clock, progress)
        watch.wait(only=("low-storage",))  # before anything is pushed
        references = replace(references, is_for_arm=device.info.is_arm)
        rig = Rig(device, watch, references, memory, progress)
        setup = rig.set_up(subject, test.effort.timeout_s)
        self.details |= {"pushed_bytes": setup.staged.pushed_bytes, "installed": setup.runner.was_installed}
        outputs = None
        if test.policy.checks_outputs:
            outputs = OutputCheck(setup, references, test.policy.tolerance, right)
        return Measurement(setup, test.effort, rig, outputs)

    def _verify_files(self, rig: Rig) -> None:
        """A model is never blamed, and a comparison never dropped, because a stored file was damaged."""
        try:
            for setup in rig.setups:
                setup.require_unchanged()
            has_lost_device = isinstance(self._error, DeviceError | DeviceTimeout)
            if not has_lost_device and (self.decision.verdict != "pass" or self.comparisons.found.has_lost_old_side):
                damage = list(filter(None, [setup.damage() for setup in rig.setups]))
                if damage:
                    self._discard_evidence(damage[0])
        except FilesChanged as error:
            self._discard_evidence(error)
        except HarnessError as error:  # no damage was shown, so a failure stands, and anything else is tried again
            self._end_with(error)

    def _keep_launch(self, rig: Rig) -> None:
        tried = rig.trail.last if self._error else rig.trail.last_failed
        if tried and {"crash", "timeout", "device", "not-ready"} & set(self.decision.causes):
            has_lost_device = isinstance(self._error, DeviceError | DeviceTimeout)
            self.details["reproduce"] = tried.record(rig.device, may_ask_device=not has_lost_device)

    def _discard_evidence(self, error: HarnessError) -> None:
        self.evidence.clear()
        self.limits.clear()
        self.comparisons.found.forget()
        self.comparisons.history.to_remember = {}
        for key in ("crash", "accuracy", "changed_samples"):
            self.details.pop(key, None)
        self._explanation = Explanation()
        self._end_with(error)

    def _end_with(self, error: HarnessError) -> None:
        self._error = error
        self._end(MODEL_RUNS, Finding("error", error.cause, str(error)))

    def _prove_provider(self, main: Measurement) -> bool:
        """Returns False if the test ends here, because the device cannot use a provider that nobody named."""
        try:
            main.prove_provider()
        except Ended as end:
            if not (end.refusal and self.test.is_optional):
                raise
            if old_side := self.comparisons.old_side_that_used_provider(main):
                message = f"{end.refusal}\nIt ran for {old_side}, so it is not skipped."
                self._end(PROVIDER, Finding("fail", "fallback", message))
            else:
                self._end(PROVIDER, Finding("skip", "", end.refusal))
            return False
        fallbacks = [] if self.test.policy.limits_the_split else main.mostly_on_cpu(not self.test.is_optional)
        self.evidence.append((PROVIDER, Checked(tuple(Finding("fail", "fallback", text) for text in fallbacks))))
        return True

    def _judge_limits_and_compare(self, main: Measurement) -> None:
        """An A/B comes first where it can, so that its launches of the new side vote on the limits too."""
        done = [judged.limit for judged in self.limits]
        limits = [limit for limit in self.test.policy.limits if limit not in done]
        self._warnings += thin_tails(main.effort)
        voting = Voting(main, limits, self._keep_judged, self.comparisons.history.launches_needed(main))
        if not voting.can_share_launches:
            voting.finish()
        try:
            self.comparisons.run(main, voting)
        except (InputError, Unavailable):  # the device still works, and a limit that fails must not be hidden
            self._finish(voting, main, limits)
            raise
        self._finish(voting, main, limits)

    def _finish(self, voting: Voting, main: Measurement, limits: list[Limit]) -> None:
        voting.finish()
        self.evidence += [(one.check, unmeasured(main, one)) for one in limits if one.metric in main.unavailable()]
        self.evidence.append((MODEL_RUNS, Checked()))

    def _keep_judged(self, judged: JudgedLimit) -> None:
        self.limits.append(judged)
        self.evidence.append((judged.limit.check, judged.evidence()))

    @contextlib.contextmanager
    def _judging_outputs(self, main: Measurement) -> Iterator[None]:
        """Every launch inside adds to the check. Outputs that were wrong stay wrong, whatever ends the test later."""
        try:
            yield
        finally:
            self.evidence += evidence_of_others(main)
            check = main.outputs
            if check and check.problems and (reason := _too_sensitive(check)):
                self.evidence.append((OUTPUTS, CouldNotCheck("input", reason)))
            elif check and check.problems:
                lines = check.problem_lines() + self._explanation.why_wrong(check, self.comparisons.old_workloads())
                self.evidence.append((OUTPUTS, Checked((Finding("fail", "output", "\n".join(lines)),))))
            elif check and check.last is not None:
                self.evidence.append((OUTPUTS, Checked()))

    @contextlib.contextmanager
    def _detaching(self, main: Measurement) -> Iterator[None]:
        test = self.test
        if not test.effort.is_detached:
            yield
            return
        fingerprint, os_build = main.setup.subject.fingerprint(test.slot.kind), main.setup.device.info.os_build
        identity = JobIdentity(test.id, fingerprint, test.case, test.effort.launches, os_build)
        job = main.series.source = Detached(main, identity, most_launches(test.effort, test.policy.limits))
        try:
            with job.collecting():
                yield
        finally:
            self.details |= job.details
            self._notes += job.notes

    def _end(self, check: Check, finding: Finding) -> None:
        self.evidence += ending(check, finding, self.test.policy.checks, self.evidence)


def _refuse_slips(case: Case, subject: Subject) -> None:
    """Only today's keys are held to this, so that a pull request that mends a slip still has an old side."""
    for one in filter(None, (case, case.baseline, *case.others())):
        subject.workload.backend.refuse_misspelt(one)


def _too_sensitive(check: OutputCheck) -> str | None:
    from phonerack.measure.sensitivity import too_sensitive  # here, because it needs numpy

    return too_sensitive(check)


def _workload_details(workload: Workload) -> Json:
    model, shapes = workload.model, workload.shapes
    return {
        "model": {
            "name": model.name,
            "sha256": model.original_sha256 or model.sha256,
            "precision": model.facts.precision,
        },
        "inputs": {
            "seeded": workload.is_seeded,
            "sha256": file_sha256(workload.inputs),
            "shapes": shapes.by_input,
            "assumed": dict.fromkeys(shapes.assumed, 1),
        },
    }
