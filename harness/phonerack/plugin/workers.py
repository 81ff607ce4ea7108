"""Keeps results from being lost when a test is interrupted, or when an xdist worker dies."""

from __future__ import annotations

import json
import re
import time
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from phonerack.errors import DeviceError
from phonerack.report.results_file import Record
from phonerack.support.cache import replacing
from phonerack.support.printable import printable
from phonerack.verdict.result import Result

GROUP_PREFIX = "phonerack-"
MAX_DEATHS = 2
MESSAGE = "its xdist worker died. Check this machine's memory, and what else may kill processes on it."


class WorkerDeaths:
    """A worker that dies is a lab fault. xdist runs its test again, and this bounds that and keeps the record."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._deaths: Counter[str] = Counter()
        self._begun: dict[str, dict[str, str]] = {}
        self._given_up: dict[str, str] = {}
        """The tests that a new worker must not run, each with the reason."""
        self.standing: list[Record] = []
        """The results that were red when their worker died. No later try takes their place."""

    def annotated(self, report: pytest.TestReport, records: list[Record]) -> list[Record]:
        if report.when == "setup" and hasattr(report, "slo_test"):
            self._begun[report.nodeid] = report.slo_test
        elif report.when in ("setup", "call", "teardown"):
            self._begun.pop(report.nodeid, None)
        deaths = [{"serial": None, "cause": "device", "message": MESSAGE}] * self._deaths[report.nodeid]
        return [record | {"retries": deaths + record.get("retries", [])} for record in records] if deaths else records

    def never_run_again(self) -> list[Record]:
        """Results for the tests that xdist gave no new worker."""
        lost = (test for nodeid, test in self._begun.items() if self._deaths[nodeid])
        results = (Result.of_error(t["id"], t["case"], t["device"], t["provider"], DeviceError(MESSAGE)) for t in lost)
        return [result.as_dict() | {"outcome": "error"} for result in results]

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any) -> None:
        crashitem = report.nodeid = re.sub(rf"@{GROUP_PREFIX}\d+$", "", crashitem)  # only here does xdist add the group
        if crashitem not in self._begun:
            return
        self._deaths[crashitem] += 1
        report.outcome = "rerun"
        waiting = self._spool.left_over()
        own = {
            name: one for name, one in waiting.items() if one["id"].partition("#")[0] == self._begun[crashitem]["id"]
        }
        if any(record["blocks"] for record in own.values()):
            self.standing += [record | {"outcome": "failed"} for record in own.values()]
            self._spool.discard(list(own))
            report.outcome = "failed"
            report.longrepr = printable("\n".join([*(one["message"] for one in own.values()), f"Then {MESSAGE}"]))
            self._given_up[crashitem] = f"it was not run again, because it had already failed when {MESSAGE}"
        elif self._deaths[crashitem] >= MAX_DEATHS:
            self._given_up[crashitem] = f"on each of {MAX_DEATHS} tries, {MESSAGE}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["phonerack_given_up"] = self._given_up

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        return ("rerun", "R", "RERUN") if report.outcome == "rerun" and report.nodeid in self._deaths else None


@dataclass(frozen=True)
class Spool:
    """Holds each finished call's result until pytest reports it.

    pytest reports nothing for a test that is interrupted, and xdist's controller stops listening to its workers. So the
    results also wait in a temporary folder, where the controller finds those that never arrived.
    """

    folder: Path

    def put(self, record: Record) -> str:
        """Returns the name under which the record waits."""
        name = f"{time.time_ns()}-{uuid.uuid4().hex}.json"
        # This is only a spare copy, and a worker on another machine has no such folder.
        with suppress(OSError), replacing(self.folder / name) as partial:
            partial.write_text(json.dumps(record), encoding="utf-8")
        return name

    def discard(self, names: list[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)

    def left_over(self) -> dict[str, Record]:
        """Returns the records that still wait, by their names, oldest first."""
        return {path.name: json.loads(path.read_bytes()) for path in sorted(self.folder.glob("[0-9]*.json"))}
