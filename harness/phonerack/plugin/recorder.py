"""Keeps results as they arrive, and sums them up. This runs only in the controlling process."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

from phonerack.errors import HarnessError, as_harness_error
from phonerack.plugin.flags import BASELINE_RUNTIME, only_lists_tests
from phonerack.plugin.gone_devices import gone_from_pools
from phonerack.plugin.run import Run
from phonerack.plugin.stash import NO_MATCH, NO_START
from phonerack.plugin.workers import Spool, WorkerDeaths
from phonerack.report.notices import loosened_lines, some, without_device
from phonerack.report.reports import Reports
from phonerack.report.results_file import PAGE_NAME, REPRODUCE, Record, ResultsFile
from phonerack.report.serials import names_by_serial
from phonerack.report.terminal import summary
from phonerack.spec.doubts import Warn
from phonerack.support.paths import absolute, shown
from phonerack.support.printable import printable

_CUT_SHORT = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)


class Recorder:
    def __init__(self, config: pytest.Config, run: Run, exits: ExitStack) -> None:
        self._run, self._config = run, config
        self._runs_tests = not only_lists_tests(config.option)
        self._reports = Reports()
        self._has_judged = False
        self._measured_nothing = False
        self._other_problems = 0
        self._attempts: dict[str, list[Record]] = {}
        """By test, the results of an attempt that pytest-rerunfailures may yet replace."""
        self._write_errors: list[str] = []
        self._report_errors: list[str] = []
        folder = config.option.slo_results
        self._file = ResultsFile(absolute(folder) if folder else None)
        try:
            if self._runs_tests:
                self._file.prepare()
            spool = exits.enter_context(tempfile.TemporaryDirectory(prefix="phonerack-", ignore_cleanup_errors=True))
            self._loosened = None
            if run.options.against:
                from phonerack.plugin.pull_request import Loosened

                self._loosened = Loosened(config, run.options.against(Path.cwd()))
        except (HarnessError, OSError) as error:
            raise pytest.UsageError(str(as_harness_error(error))) from None
        run.spool = self._spool = Spool(Path(spool))
        self._deaths, self._left_out = WorkerDeaths(self._spool), LeftOut()
        config.pluginmanager.register(self._deaths)
        config.pluginmanager.register(self._left_out)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        if NO_START in session.config.stash:
            del session.config.stash[NO_START]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        records = self._deaths.annotated(report, json.loads(vars(report).pop("slo_records", "[]")))
        self._has_judged |= getattr(report, "slo_judged", False)
        self._other_problems += report.failed and not records
        if hasattr(report, "rerun"):  # pytest-rerunfailures sends an attempt's reports together, when it has ended
            attempt = self._attempts.setdefault(report.nodeid, [])
            attempt += records
            if str(report.outcome) == "rerun":
                attempt[:] = [record | {"outcome": "rerun"} for record in attempt]
        else:
            self._keep(records)
        self._spool.discard(vars(report).pop("slo_spooled", []))
        for listener in self._run.listeners:
            listener(report, records)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._keep(self._attempts.pop(nodeid, []))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._other_problems += report.failed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._run.remarks += getattr(node, "workeroutput", {}).get("phonerack_remarks", [])

    def _keep(self, records: list[Record]) -> None:
        for record in records:
            with _noting_failure(self._write_errors):
                self._file.append(record)
            with _noting_failure(self._report_errors):
                self._reports.add(record, self._file.folder)

    @pytest.hookimpl(trylast=True)  # after xdist has ended its workers
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._runs_tests:
            self._reports.remarks = list(dict.fromkeys(self._run.remarks))
            return
        lost = [record | {"git": self._run.options.git.of(Path.cwd())} for record in self._deaths.never_run_again()]
        self._keep([*self._deaths.standing, *lost])
        self._keep_unreported()
        run_errors = [*self._write_errors[:1], *self._unmet_demands()]
        if lost or run_errors:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        if not self._has_judged and session.exitstatus in (0, pytest.ExitCode.NO_TESTS_COLLECTED):
            self._measured_nothing = not self._run.unchanged_tests
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED if self._measured_nothing else pytest.ExitCode.OK
        # Under xdist, -x and --maxfail end the run with the exit code of an interruption.
        has_failed_enough = 0 < (session.config.option.maxfail or 0) <= session.testsfailed
        was_cut_short = session.exitstatus in _CUT_SHORT and not has_failed_enough
        self._reports.other_problems = self._other_problems + len(run_errors) or int(was_cut_short)
        why_stopped = "-x or --maxfail stopped the run" if has_failed_enough else "the run was cut short"
        remarks = [*(f"error: {message}" for message in run_errors), *self._left_out.remarks(why_stopped)]
        used = {record["device"] for record in self._reports.records if record["verdict"] != "skip"}
        if used and (idle := [target.name for target in self._run.targets if target.name not in used]):
            remarks.append(f"not covered ({some(idle, 32)}): these devices were selected, and ran no test")
        if self._loosened:
            remarks += self._loosened.remarks()
            remarks += loosened_lines(self._loosened.cases_without_a_line(self._reports.records))
        self._reports.remarks = list(dict.fromkeys(remarks + self._run.remarks))
        self._write_reports()

    def _keep_unreported(self) -> None:
        """Keeps the finished calls of tests that were interrupted, or whose worker died."""
        for attempt in self._attempts.values():
            self._keep(attempt)
        reported = {record["id"] for record in self._reports.records}
        with _noting_failure(self._write_errors):
            records = list(self._spool.left_over().values())
            for record in reversed(records):  # of several attempts, the latest counts
                record["outcome"] = "rerun" if record["id"] in reported else "interrupted"
                reported.add(record["id"])
            self._keep(records)

    def _unmet_demands(self) -> list[str]:
        """Returns an error for each thing that the run as a whole was asked for, and did not do."""
        run, records = self._run, self._reports.records
        used = {
            (record["device"], side["serial"])
            for record in records
            for side in (record, record.get("second_phone"))
            if side and side["metrics"]
        }
        errors = list(gone_from_pools(run.lab.inventory, run.targets, used))
        if not run.options.writes_history:
            run.remarks += [f"warning: {Warn.GONE_DEVICE.of(text)}" for text in errors]
            errors = []
        sources = {one["source"] for record in records for one in record["comparisons"]}
        is_green = self._has_judged and not any(record["blocks"] for record in records)
        has_no_device = not any(run.options.baseline_runtime.touches(target.kind) for target in run.targets)
        if BASELINE_RUNTIME.is_typed(self._config) and (has_no_device or (is_green and "baseline" not in sources)):
            errors.append(
                "--slo-baseline-runtime compared nothing. It applies to tests that name no runtime. Phones take aar,"
                " apk or litert, and other devices take python."
            )
        return errors

    def _write_reports(self) -> None:
        """The verdicts stand without their reports, so a failure here is only a note."""
        self._reports.names_by_serial = self._run.lab.inventory.names_by_serial()
        if history := self._run.options.history:
            with _noting_failure([]):  # a history that cannot be read gave no message with a serial
                nights = (night.result for night in history.expected_nights())
                self._reports.names_by_serial = names_by_serial(nights) | self._reports.names_by_serial
        with _noting_failure(self._report_errors):
            if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
                with Path(step_summary).open("a", encoding="utf-8") as file:
                    file.write(self._reports.summary())
        with _noting_failure(self._report_errors):
            if self._run.unchanged_tests:  # a run that left out every test still has a summary
                self._file.create()
            if self._file.folder:
                self._reports.write(self._file.folder)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        _say_each_error_once(terminalreporter.stats.get("error", []))
        yield
        records, folder = self._reports.records, self._file.folder
        lines = list(self._reports.remarks)
        if not self._write_errors:
            lines += [f"note: a report could not be written: {message}" for message in self._report_errors[:1]]
        if self._measured_nothing:
            lines.append(
                "nothing was measured: on the selected devices, no *.slo.yaml file ran, and no test called check,"
                " measure or run, or used its device's serial"
            )
        if folder and (records or self._run.unchanged_tests):
            lines.append(f"results: {shown(folder)}")
            if self._reports.has_reproductions:
                lines.append(f"to repeat a launch that failed: {shown(folder / REPRODUCE)}")
            if os.path.exists(folder / PAGE_NAME):  # noqa: PTH110 - never raises
                lines.append(f"report: {shown(folder / PAGE_NAME)}")
        is_verbose = terminalreporter.config.get_verbosity() > 0
        lines = [*summary(records, terminalreporter.hasmarkup, is_verbose), *map(printable, lines)]
        if lines:
            terminalreporter.section("phonerack")
            for line in lines:
                terminalreporter.line(line)


@contextmanager
def _noting_failure(messages: list[str]) -> Iterator[None]:
    """An exception that left one of our hooks would end the whole run."""
    try:
        yield
    except Exception as error:
        messages.append(str(as_harness_error(error)))


def _say_each_error_once(reports: list[Any]) -> None:
    """One missing model or phone fails many tests alike. JUnit and the results file have the message for each."""
    first: dict[str, str] = {}
    for report in reports:
        is_ours = isinstance(report.longrepr, str) and "slo" in getattr(report, "keywords", ())
        if is_ours and (origin := first.setdefault(report.longrepr, report.nodeid)) != report.nodeid:
            report.longrepr = f"the same error as {origin}"


class LeftOut:
    """Follows which tests of a run gave no result, and why."""

    def __init__(self) -> None:
        self._collected: list[str] = []
        self._ended: set[str] = set()
        self._without_device: list[str] = []
        self._uncollected: list[str] = []

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._collected = [item.nodeid for item in session.items]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._collected = list(ids)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._uncollected.append(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed or report.when == "teardown":
            self._ended.add(report.nodeid)
        if report.skipped and isinstance(report.longrepr, tuple) and report.longrepr[2].endswith(NO_MATCH):
            self._without_device.append(without_device(report.nodeid))

    def remarks(self, why_stopped: str) -> list[str]:
        lines = []
        if self._uncollected:
            lines.append(f"error ({some(self._uncollected, 10)}): tests could not be collected. See pytest's output")
        if unfinished := [nodeid for nodeid in self._collected if nodeid not in self._ended]:
            lines.append(f"left out ({some(unfinished, 10)}): {why_stopped}, so {len(unfinished)} test(s) did not end")
        if self._without_device:
            lines.append(f"skipped ({some(self._without_device, 10)}): {NO_MATCH}")
        return lines
