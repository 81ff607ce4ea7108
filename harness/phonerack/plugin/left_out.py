"""Follows which tests of a run gave no result, and why. This runs only in the controlling process."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from phonerack.plugin.stash import NO_MATCH
from phonerack.report.notices import some, without_device


class LeftOut:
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
