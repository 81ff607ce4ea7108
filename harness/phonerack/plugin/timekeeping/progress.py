"""Carries each test's progress to the view. An xdist worker sends it through a file that the controller follows."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import threading
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

from phonerack.plugin.timekeeping.forecast import Forecast, time_text
from phonerack.plugin.timekeeping.view import DeviceStatus, ThroughView, View
from phonerack.report.results_file import Record
from phonerack.report.standing import verdict_text
from phonerack.support.json_type import Json
from phonerack.support.progress import Interim, Progress, Routine

_FILE_NAME = "progress.jsonl"
_REFRESH_S = 0.5

Send = Callable[[Json], None]


class Terminal:
    """Where this process says what it is doing."""

    def __init__(self, config: pytest.Config) -> None:
        fd = os.dup(2)  # capture is off at this moment, and a worker's stderr is the controller's
        config.add_cleanup(lambda: os.close(fd))
        self.view = View(fd)
        self.send: Send | None = None
        """It stays None under -q."""
        self.queue: str | None = None
        """The device of the test that is running."""

    def say(self, line: str) -> None:
        """For a line that is shown even under -q."""
        if self.send:
            self.send({"line": line})
        else:
            self.view.say(line)

    def progress_of(self, device: str) -> Progress:
        return functools.partial(self._progress, device)

    def _progress(self, device: str, message: str) -> None:
        if self.send:
            self.send(
                {"queue": self.queue, "update": {"estimate" if isinstance(message, Interim) else "step": message}}
            )
            if not isinstance(message, Routine):
                self.say(f"[{device}] {message}")

    def send_through(self, folder: Path) -> None:
        def send(event: Json) -> None:
            with contextlib.suppress(OSError), (folder / _FILE_NAME).open("ab", buffering=0) as file:
                file.write(json.dumps(event).encode() + b"\n")

        self.send = send


class Announcer:
    """Runs wherever the tests run, and says where each stands among those of its device."""

    def __init__(self, forecast: Forecast, terminal: Terminal) -> None:
        self._forecast, self._terminal = forecast, terminal
        self._places: dict[pytest.Item, Json] = {}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if session.config.option.collectonly:
            return
        for queue, tests in self._forecast.queues(session.items, asks_what_changed=False).items():
            for number, one in enumerate(tests, 1):
                status = {"device": queue, "test": one.item.name, "number": number, "count": len(tests)}
                self._places[one.item] = {
                    "queue": queue,
                    "begin": status | {"likely_s": one.likely_s, "later_s": one.later_s},
                }

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        terminal, place = self._terminal, self._places.get(item)
        if not (place and terminal.send):
            return (yield)
        terminal.queue = place["queue"]
        terminal.send(place)
        try:
            return (yield)
        finally:
            if place["begin"]["number"] == place["begin"]["count"]:
                terminal.send({"queue": terminal.queue, "end": True})


class Presenter:
    """Runs in the controlling process. A line for each verdict takes the place of pytest's dot."""

    def __init__(self, view: View, folder: Path) -> None:
        self._view, self._path, self._read_bytes = view, folder / _FILE_NAME, 0
        self._lock, self._has_ended = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_fresh, daemon=True)

    def take(self, event: Json) -> None:
        if "line" in event:
            self._view.say(event["line"])
        elif "begin" in event:
            self._view.begin(event["queue"], DeviceStatus(**event["begin"]))
        elif "update" in event:
            self._view.update(event["queue"], **event["update"])
        else:
            self._view.end(event["queue"])

    def see(self, report: pytest.TestReport, records: list[Record]) -> None:
        self._follow_workers()
        for record in records:
            took = f" in {time_text(record['duration_s'])}" if record.get("duration_s") else ""
            self._view.say(f"[{record['device']}] {record['id']}: {verdict_text(record)}{took}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
            writer = session.config.get_terminal_writer()
            writer._file = ThroughView(writer._file, self._view)  # pytest has no hook for this
            reporter.showfspath = False
        self._thread.start()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> Generator[None, Any, Any]:
        status = yield
        return (status[0], "", status[2]) if status and "slo" in getattr(report, "keywords", ()) else status

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self.pytest_unconfigure()

    def pytest_enter_pdb(self) -> None:
        self.pytest_unconfigure()

    def pytest_unconfigure(self) -> None:
        self._has_ended.set()
        if self._thread.is_alive():
            self._thread.join(_REFRESH_S)
        self._follow_workers()
        self._view.close()

    def _keep_fresh(self) -> None:
        while not self._has_ended.wait(_REFRESH_S):
            self._follow_workers()
            self._view.refresh()

    def _follow_workers(self) -> None:
        with self._lock, contextlib.suppress(OSError), self._path.open("rb") as file:
            file.seek(self._read_bytes)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._read_bytes += len(line)
                with contextlib.suppress(ValueError):  # a full disk cut it short
                    self.take(json.loads(line))
