"""Runs the calls that one test makes on one device, and keeps exactly one result for each."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from phonerack.compare.accepted import AcceptedSide
from phonerack.compare.which_commit import TestCommand, which_commit
from phonerack.devices.targets import Target, Unit
from phonerack.errors import HarnessError, as_harness_error
from phonerack.gate.attempt import Attempt
from phonerack.gate.connection import Connect, Connection, LastTry
from phonerack.gate.lab import Lab
from phonerack.gate.nights import PendingNight
from phonerack.gate.pool import with_second_phone
from phonerack.interfaces.kind import AnyKind, DeviceTest
from phonerack.interfaces.options import Options
from phonerack.spec.slo import Case
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress, silent
from phonerack.verdict.evidence import Decision, Finding
from phonerack.verdict.result import Details, Result


class Gate:
    def __init__(
        self,
        lab: Lab,
        target: Target,
        options: Options,
        progress: Progress = silent,
        command: TestCommand | None = None,
    ) -> None:
        self.target = target
        self.results: list[Result] = []
        self._lab, self._options, self._progress = lab, options, progress
        self._command = command
        self.connection = Connection(lab, target, progress)
        self._unkept: dict[int, PendingNight] = {}
        self._attempts: list[Attempt] = []
        self.ended_by: BaseException | None = None
        """What ended a call from outside, as pytest-timeout does."""

    def require(self) -> None:
        """Raises HarnessError unless the device is there, or worth waiting for."""
        self.connection.require()

    def test(self, test_id: str, case: Case, kind: AnyKind, provider: str) -> DeviceTest:
        target, options, progress = self.target, self._options, self._progress
        asked = {
            "baseline": case.baseline is not None or options.baseline_runtime.touches(target.kind),
            "against": options.against is not None,
            "history": options.history is not None,
        }
        sources = tuple(source for source, is_asked in asked.items() if is_asked)
        limits, effort = case.keys.limits(), case.keys.effort(target.kind, is_compared=bool(sources))
        if options.quick:
            effort = replace(effort, launches=1)
        host = self._lab.inventory.this_machine(progress)
        return DeviceTest(test_id, case, kind, target, provider, options, host, progress, limits, sources, effort)

    def run(self, test_id: str, case: Case, kind: AnyKind, provider: str) -> Result:
        git = self._options.git.of(case.origin.folder)
        self._attempts = []
        try:
            attempt, result = self._judge(self.test(test_id, case, kind, provider))
        except Exception as error:
            return self.refuse(test_id, case.name, provider, as_harness_error(error), case.origin.folder)
        except BaseException as ending:
            if self._attempts and not isinstance(ending, KeyboardInterrupt):
                self._keep_cut_short(ending, git)
            raise
        result = replace(result, details=result.details | {"git": git})
        if side := _regressed_from(attempt, result):
            lines = which_commit(side, git, case, kind, self._command)
            result = replace(result, explanation=[*lines, *result.explanation])
        history = self._options.history
        if history and not self._options.against:  # a pull request never writes to the history
            try:
                self._unkept[len(self.results)] = PendingNight(history, attempt, result)
            except Exception as error:
                result = _not_kept(result, error)
        self.results.append(result)
        return result

    def refuse(self, test_id: str, case_name: str, provider: str, error: HarnessError, folder: Path) -> Result:
        """Records a call that could not be made. `folder` is that of its test."""
        result = Result.of_error(test_id, case_name, self.target.name, provider, error)
        self.results.append(replace(result, details=Details(git=self._options.git.of(folder))))
        return self.results[-1]

    def keep(self, test_failed: bool) -> None:
        """Writes the results so far to the history, if the run has one.

        A result that cannot be written becomes an error, and the first such error is raised after all were tried.
        """
        unkept, self._unkept = self._unkept, {}
        errors = []
        for index, night in unkept.items():
            try:
                self.results[index] = night.keep(test_failed)
            except Exception as error:
                self.results[index] = _not_kept(self.results[index], error)
                errors.append(as_harness_error(error))
        if errors:
            raise errors[0]

    def close(self) -> None:
        self.connection.close()

    def _keep_cut_short(self, ending: BaseException, git: Json | None) -> None:
        """A failure that was found by then stands."""
        attempt = next((one for one in self._attempts if one.failures), self._attempts[-1])
        message = (
            f"the test was ended from outside before it had a verdict: {ending or type(ending).__name__}\n"
            "Give it more time, or measure less."
        )
        decision = Decision.of([*attempt.failures, Finding("error", "timeout", message)])
        result = attempt.result([], decision)
        self.results.append(replace(result, details=result.details | {"git": git}))
        self.ended_by = ending

    def _judge(self, test: DeviceTest) -> tuple[Attempt, Result]:
        last = self._until_judged(test, self.connection.target.units)
        others = self.connection.others(last.unit)
        elsewhere = functools.partial(self._result_on, others) if others else None
        decision = with_second_phone(last.outcome, elsewhere, self._lab.spot_checks)
        return last.outcome, last.outcome.result(last.retries, decision)

    def _result_on(self, units: Sequence[Unit], test: DeviceTest) -> Result:
        last = self._until_judged(test, units)
        return last.outcome.result(last.retries)

    def _until_judged(self, test: DeviceTest, units: Sequence[Unit]) -> LastTry[Attempt]:
        def attempt(connect: Connect) -> Attempt:
            self._attempts.append(Attempt(test, self._lab))
            return self._attempts[-1].run(connect)

        return self.connection.until_judged(attempt, units)


def _regressed_from(attempt: Attempt, result: Result) -> AcceptedSide | None:
    """Returns the accepted side, if a change of the test failed against it."""
    has_failed = any(one["source"] == "history" and one["verdict"] == "fail" for one in result.comparisons)
    is_change = has_failed and "regression" in result.causes and "drift" not in result.details
    return attempt.history.accepted if is_change and attempt.history and not attempt.test.options.accept else None


def _not_kept(result: Result, error: Exception) -> Result:
    reason = as_harness_error(error)
    finding = Finding("error", reason.cause, f"the result could not be added to the history: {reason}")
    return replace(result, decision=result.decision.with_finding(finding))
