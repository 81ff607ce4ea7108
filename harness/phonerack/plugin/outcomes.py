"""Verdicts as pytest outcomes. This runs where the test ran, which under xdist is a worker."""

from __future__ import annotations

import json
from collections.abc import Generator

import pytest

from phonerack.errors import CheckFailed, HarnessError, as_harness_error
from phonerack.gate.gate import Gate
from phonerack.plugin.stash import GATE, SPOOLED, TEST, result_id
from phonerack.support.printable import COLOUR, printable
from phonerack.verdict.result import Result

_REPORTED: pytest.StashKey[int] = pytest.StashKey()
_MAX_MESSAGE_CHARACTERS = 2000


def outcome_word(report: pytest.TestReport) -> str:
    if getattr(report, "slo_inconclusive", False):
        return "inconclusive"
    if hasattr(report, "wasxfail"):
        return "xfailed" if report.skipped else "xpassed"
    return "error" if report.failed and report.when != "call" else report.outcome


class Outcomes:
    def __init__(self, is_strict: bool, is_bisecting: bool) -> None:
        self._is_strict, self._is_bisecting = is_strict, is_bisecting

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # outermost, to see what xfail made of the report
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "setup" and report.passed and TEST in item.stash:
            report.slo_test = item.stash[TEST] | {"id": result_id(item)}  # type: ignore[attr-defined]
        if GATE not in item.stash or (call.when == "setup" and report.passed):
            return report
        gate, error = item.stash[GATE], call.excinfo.value if call.excinfo else None
        is_tests_own = error not in (None, gate.ended_by) and getattr(error, "result", None) is None
        unkept = _keep(gate, test_failed=is_tests_own and not report.skipped)
        results = gate.results[item.stash.get(_REPORTED, 0) :]
        item.stash[_REPORTED] = len(gate.results)
        if isinstance(error, CheckFailed):
            report.longrepr = str(error)
        if isinstance(error, HarnessError):
            _make_error(report, str(error))
        elif error is not None and error is gate.ended_by:
            _end_from_outside(report, gate.results[-1])
        elif report.skipped and hasattr(report, "wasxfail"):
            _withdraw_excuse_for_errors(report, gate.results)
        elif report.passed:
            self._mark_close_calls(report, item, results)
        if unkept and report.failed:
            report.longrepr = f"{report.longreprtext}\n{unkept}"
        elif unkept:
            _make_error(report, unkept)
        if report.failed:
            _make_printable(report)
        ending = {"outcome": outcome_word(report)}
        if unkept:
            ending["outcome_message"] = unkept
        elif is_tests_own and call.excinfo and ending["outcome"] != "skipped":
            ending["outcome_message"] = COLOUR.sub("", call.excinfo.exconly())[:_MAX_MESSAGE_CHARACTERS]
        for result in results:
            item.user_properties += _properties(result)
        report.user_properties = list(item.user_properties)
        # As text, because xdist carries only a few plain types.
        records = [result.as_dict() | ending for result in results]
        report.slo_records = json.dumps(records)  # type: ignore[attr-defined]
        report.slo_spooled = item.stash.get(SPOOLED, [])  # type: ignore[attr-defined]
        item.stash[SPOOLED] = []
        has_verdict = any(result.verdict not in ("error", "skip") for result in results)
        report.slo_judged = has_verdict or (gate.connection.was_lent and report.when == "call" and report.passed)  # type: ignore[attr-defined]
        if call.when == "teardown":
            del item.stash[GATE], item.stash[_REPORTED]  # or a night's samples would all stay in memory
        return report

    def _mark_close_calls(self, report: pytest.TestReport, item: pytest.Item, results: list[Result]) -> None:
        message = printable("\n".join(result.message for result in results if result.verdict == "inconclusive"))
        if not message:
            return
        is_excused = vars(report).pop("wasxfail", None) is not None  # at worst it hides the failure that is expected
        blocks = any(result.verdict == "inconclusive" and result.decision.blocks for result in results)
        if self._is_bisecting:
            _make_error(report, f"inconclusive, so this commit is skipped: {message}")
        elif blocks and not is_excused:
            _make_error(report, f"inconclusive, with too much against it to pass: {message}")
        elif self._is_strict:
            report.outcome, report.longrepr = "failed", f"inconclusive, which --slo-strict fails: {message}"
        elif report.when == "call":
            line = (item.reportinfo()[1] or 0) + 1
            report.outcome, report.longrepr = "skipped", (str(item.path), line, f"inconclusive: {message}")
            report.slo_inconclusive = True  # type: ignore[attr-defined]

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(
        self, report: pytest.TestReport
    ) -> tuple[str, str, tuple[str, dict[str, bool]]] | None:
        if getattr(report, "slo_inconclusive", False):
            return "inconclusive", "?", ("INCONCLUSIVE", {"yellow": True})
        return None


def _end_from_outside(report: pytest.TestReport, result: Result) -> None:
    """Nothing excuses such a test, and it is a failure only if one had been found by then."""
    when = report.when
    _make_error(report, printable(result.message))
    if result.verdict == "fail":
        report.when = when


def _keep(gate: Gate, test_failed: bool) -> str | None:
    """Writes a test's results to the history. Returns a message if that failed."""
    try:
        gate.keep(test_failed)
    except Exception as error:
        return f"the result could not be added to the history: {as_harness_error(error)}"
    return None


def _withdraw_excuse_for_errors(report: pytest.TestReport, results: list[Result]) -> None:
    """A result that is `fail` may also have a check that could not run, which no xfail mark excuses."""
    findings = (finding for result in results for finding in result.decision.findings)
    if errors := [finding.message for finding in findings if finding.verdict == "error"]:
        del report.wasxfail
        unsaid = [message for message in errors if printable(message) not in report.longreprtext]
        lines = [report.longreprtext, *unsaid, "xfail does not excuse this test, because a check could not run."]
        report.outcome, report.longrepr = "failed", "\n".join(lines)


def _make_printable(report: pytest.TestReport) -> None:
    """A test's own assertion may quote a result's message. pytest itself may add colours, which can stay."""
    text = COLOUR.sub("", report.longreprtext)
    if printable(text) != text:
        report.longrepr = printable(text)


def _make_error(report: pytest.TestReport, message: str) -> None:
    """An xfail mark is about the model, and never excuses the lab."""
    vars(report).pop("wasxfail", None)
    vars(report).pop("slo_inconclusive", None)
    report.outcome, report.longrepr = "failed", message
    if report.when == "call":
        report.when = "setup"  # what pytest and JUnit call an error


def _properties(result: Result) -> list[tuple[str, object]]:
    """A test's later results get their number, because JUnit's readers keep one value per name."""
    _, _, number = result.id.rpartition("#")
    suffix = f"#{number}" if number.isdecimal() else ""
    named = {"device": result.device, "provider": result.provider, "verdict": result.verdict}
    if result.causes:
        named["causes"] = ",".join(result.causes)
    if result.warnings:
        named["warnings"] = printable("\n".join(result.warnings))
    return [(name + suffix, value) for name, value in (*named.items(), *result.metrics.items())]
