"""Shows a run's progress: as whole lines in a log, and in a terminal also as a live line for each device."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from dataclasses import dataclass, field
from typing import Any, TextIO

from rich.cells import cell_len, set_cell_size

from phonerack.plugin.timekeeping.forecast import time_text
from phonerack.support.printable import COLOUR, printable
from phonerack.support.progress import QUIET_S

_ERASE_BELOW = "\x1b[J"


@dataclass
class DeviceStatus:
    device: str
    test: str
    number: int
    count: int
    likely_s: float
    later_s: float
    """The likely time of the tests that follow this one."""
    step: str = "starting"
    estimate: str = ""
    started_s: float = field(default_factory=time.monotonic)
    said_s: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        spent_s = time.monotonic() - self.started_s
        left = time_text(self.later_s + max(self.likely_s - spent_s, 0.2 * spent_s))
        parts = f"test {self.number} of {self.count}", f"about {left} left", self.estimate, self.test, self.step
        return f"[{self.device}] {' | '.join(filter(None, parts))}"


class View:
    """Owns stderr. pytest's own output passes through here too, so that the two never share a line.

    The live lines stand below the cursor, so whatever is written next only has to erase what is below it.
    """

    def __init__(self, fd: int) -> None:
        """`fd` is a copy of stderr that pytest does not capture."""
        self._fd, self._lock = fd, threading.RLock()
        self._is_live = os.isatty(fd) and os.environ.get("TERM") != "dumb" and os.name != "nt"
        self._statuses: dict[str, DeviceStatus] = {}
        self._column, self._is_drawn = 0, False

    def say(self, line: str) -> None:
        with self._lock:
            self._erase()
            self._write(("\n" if self._column else "") + printable(line) + "\n")
            self._column = 0

    def begin(self, queue: str, status: DeviceStatus) -> None:
        with self._lock:
            self._statuses[queue] = status

    def update(self, queue: str, **fields: str) -> None:
        with self._lock:
            if queue in self._statuses:
                vars(self._statuses[queue]).update(fields)

    def end(self, queue: str) -> None:
        with self._lock:
            self._statuses.pop(queue, None)

    def refresh(self) -> None:
        """Draws the live lines again. A log gets a device's line only once a test has gone on for a while."""
        with self._lock:
            if self._is_live:
                self._draw()
                return
            for status in self._statuses.values():
                if time.monotonic() - status.said_s >= QUIET_S:
                    status.said_s = time.monotonic()
                    self.say(str(status))

    def close(self) -> None:
        with self._lock:
            self._statuses.clear()
            self._erase()

    def pass_on(self, text: str, file: TextIO) -> None:
        """Writes some of pytest's own output."""
        with self._lock:
            self._erase()
            file.write(text)
            file.flush()
            _, newline, rest = text.rpartition("\n")
            self._column = (0 if newline else self._column) + cell_len(COLOUR.sub("", rest))

    def _draw(self) -> None:
        with contextlib.suppress(OSError):
            columns, rows = os.get_terminal_size(self._fd)
            columns, rows = columns or 80, rows or 24
            lines = [printable(" ".join(str(status).split())) for _, status in sorted(self._statuses.items())]
            if len(lines) > (room := max(rows - 2, 1)):
                lines[room - 1 :] = [f"and {len(lines) - room + 1} more devices"]
            text = "".join(f"\n{set_cell_size(line, columns - 1).rstrip()}" for line in lines)
            back = f"\x1b[{len(lines)}A\x1b[{self._column % columns + 1}G" if lines else ""
            self._write(_ERASE_BELOW + text + back)
            self._is_drawn = True

    def _erase(self) -> None:
        if self._is_drawn:
            self._write(_ERASE_BELOW)
            self._is_drawn = False

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed terminal must not change a verdict
            os.write(self._fd, text.encode(errors="replace"))


class ThroughView:
    """Stands in for the file to which pytest writes."""

    def __init__(self, file: TextIO, view: View) -> None:
        self._file, self._view = file, view

    def write(self, text: str) -> None:
        self._view.pass_on(text, self._file)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)
