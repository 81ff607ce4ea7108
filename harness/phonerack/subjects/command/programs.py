"""Runs a program on a leased device, and says whose fault it is if that fails."""

from __future__ import annotations

import contextlib
import re
import signal
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from phonerack.devices.base import Device
from phonerack.devices.remote.board import Board
from phonerack.devices.remote.link import CALL_TIMEOUT_S
from phonerack.errors import DeviceFault, HarnessError, InputError
from phonerack.measure.launch import Launch, Monitor, Reading
from phonerack.measure.launcher import EarlyVerdict, LastLaunches, LeasedDevice
from phonerack.subjects.command.energy import recording
from phonerack.subjects.command.script import MAX_OUTPUT_MB, Invocation, ProgramRun, Script
from phonerack.subjects.command.staging import MAX_COPIED_MB
from phonerack.support.json_type import Json
from phonerack.support.process import Crash
from phonerack.verdict.evidence import Finding

DEFAULT_TIMEOUT_S = 300
_FIRST_API_WITH_MEMORY = 28
NO_MEMORY = "a phone reports a program's memory only from Android 9 on"
_NOT_STARTED = re.compile(
    r"error while loading shared libraries: .*|CANNOT LINK EXECUTABLE.*|Library not loaded: .*|^time: exec .*",
    re.MULTILINE,
)
_SIGNALLED = 128
_FATAL = ("SIGILL", "SIGABRT", "SIGBUS", "SIGFPE", "SIGKILL", "SIGSEGV")


class ProgramFailed(EarlyVerdict):
    """It ended with a status other than 0."""

    def __init__(self, message: str, crash: Crash, run: ProgramRun) -> None:
        super().__init__(Finding("fail", "crash", message), crash)
        self.status, self.output = run.status, run.output


@dataclass
class ByHand:
    """A launch that a person can repeat."""

    command: str
    log: str = ""

    def record(self, may_ask_device: bool) -> Json:
        return {"command": self.command, "request": None, "log": self.log}


@dataclass(frozen=True)
class Programs:
    """The programs of one subject on one device."""

    device: Device
    where: str
    """The line that names the program."""
    timeout_s: float | None
    launched: LastLaunches

    def timed(self, leased: LeasedDevice, invocation: Invocation, energy: Monitor | None) -> tuple[Launch, ProgramRun]:
        """Makes a launch once the device is ready. It has the metrics that every program has."""
        start, monitor = leased.await_ready(), None
        if energy:
            with recording(self.device, energy, self._deadline_s(energy)) as monitor_of:
                run = self.run(invocation, energy)
                monitor = monitor_of(run.marks)
        else:
            run = self.run(invocation)
        return leased.launch_since(start, Reading(run.usage, {"monitor": monitor} if monitor else {}, monitor)), run

    def run(self, invocation: Invocation, energy: Monitor | None = None) -> ProgramRun:
        """Raises EarlyVerdict unless the program comes to its end with status 0, or InputError if it cannot start."""
        device, deadline_s = self.device, self._deadline_s(energy)
        folder = f"{device.work_folder()}/tmp{uuid.uuid4().hex}"
        script = Script(invocation, folder, _timer(device), deadline_s, energy, device.kind == "android")
        by_hand = ByHand(device.by_hand(invocation.by_hand(f"{device.work_folder()}/tmp-by-hand")))
        self.launched.last = by_hand
        try:
            said = device.shell(script.text(), "running the program", deadline_s + CALL_TIMEOUT_S)
            if (run := script.read(said.stdout)) is None:
                raise DeviceFault(f"{device.name}: the launch was cut off: {said.text[-300:]}. Check its free space.")
        except BaseException:  # Ctrl-C too: the program outlives the shell that started it
            with contextlib.suppress(HarnessError):
                device.shell(script.stop(), "stopping the program", CALL_TIMEOUT_S)
            raise
        by_hand.log = run.tail
        try:
            self._require_success(run, invocation.name or invocation.argv[0].rpartition("/")[2], deadline_s)
        except EarlyVerdict:
            self.launched.last_failed = by_hand
            raise
        return run

    def _deadline_s(self, energy: Monitor | None) -> float:
        once_s = self.timeout_s or DEFAULT_TIMEOUT_S
        return 2 * once_s + energy.duration_ms / 1000 if energy else once_s

    def _require_success(self, run: ProgramRun, name: str, deadline_s: float) -> None:
        device, said = self.device.name, f"The end of its output:\n{run.tail}" if run.tail else "It printed nothing."
        if run.written:
            raise InputError(
                f"{self.where}: {name} wrote to {run.written.rpartition('/')[2]}. An entry of over {MAX_COPIED_MB} MB"
                " is shared by all launches, so have the program write to a new file."
            )
        if run.has_said_too_much:
            raise InputError(f"{self.where}: {name} reported over {MAX_OUTPUT_MB} MB. Have it print less. {said}")
        if run.is_late:
            message = f"{device}: {name} was still running after {deadline_s:g} s, and was ended. Raise 'timeout_s'."
            crash = Crash("hang", "it did not end", run.tail)
            raise EarlyVerdict(Finding("error", "timeout", f"{message} {said}"), crash)
        if run.status is None:
            raise DeviceFault(f"{device} could not fill the folder of {name}: {run.tail}. Check its free space.")
        if run.status and (reason := _NOT_STARTED.search(run.tail)):
            raise InputError(
                f"{self.where}: {device} cannot start {name}: {reason[0].removeprefix('time: ')}\nBuild it for this"
                " device's system. Send its libraries with it, and name their folder in LD_LIBRARY_PATH."
            )
        if run.status and not run.usage:
            raise InputError(f"{self.where}: {device} cannot time {name}. A board needs Python 3.8 for that. {said}")
        if run.status:
            crash = _crash(run, self.device.kind == "android")
            raise ProgramFailed(f"{device}: {name} ended with {crash.summary}. {said}", crash, run)


def _timer(device: Device) -> list[str]:
    if device.kind == "android":
        return ["toybox", "time", "-v" if (device.info.api_level or 0) >= _FIRST_API_WITH_MEMORY else "-p"]
    python = device.python if isinstance(device, Board) else sys.executable
    return [python, "-ISc", Path(__file__).with_name("timer.py").read_text(encoding="utf-8")]


def _crash(run: ProgramRun, is_phone: bool) -> Crash:
    """A phone's timer gives the number of a signal as it would an exit status."""
    status = run.status or 0
    number = status - _SIGNALLED if status > _SIGNALLED else status if is_phone else 0
    name = next((name for name in _FATAL if getattr(signal, name, None) == number), None)
    if name is None:
        return Crash("native", f"exit status {status}", run.tail)
    summary = name if status > _SIGNALLED else f"exit status {status}, which on a phone may be the signal {name}"
    return Crash("low-memory" if name == "SIGKILL" else "native", summary, run.tail)
