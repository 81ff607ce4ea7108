"""The Python runner, as a child process on this machine or over a board's shell."""

from __future__ import annotations

import json
import os
import re
import signal
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from shlex import join, quote
from typing import TYPE_CHECKING

from phonerack.devices.base import GRACE_S, Device, StoredFile
from phonerack.errors import DeviceFault, InputError
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.subjects.model.runners.runner import Runner
from phonerack.support.cache import cache_dir, device_apps_dir, file_sha256, made_once, quiet_machine, tree_sha256
from phonerack.support.json_type import Json
from phonerack.support.process import Crash, NotStarted, TimedOut, run_process

if TYPE_CHECKING:
    from phonerack.devices.remote.board import Board

LOG_CHARACTERS = 8000
_NOT_FOUND = (126, 127)
_SIGNALLED = 128


def runner_folder() -> Path:
    return device_apps_dir() / "linux"


def runner_zipapp() -> Path:
    """The runner as one file, for boards. Its timestamps are fixed, so every host pushes the same bytes."""
    folder = runner_folder()

    def write(target: Path) -> None:
        with zipfile.ZipFile(target, "w") as archive:
            for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.py")):
                archive.writestr(zipfile.ZipInfo(name), (folder / name).read_bytes())

    return made_once(cache_dir("runners") / f"{tree_sha256(folder, '.py')}.pyz", write)


class HostRunner(Runner):
    def __init__(self, host: Device, runtime: Runtime) -> None:
        self._host, self.address, self._packages = host, runtime.python or sys.executable, runtime.packages

    def launch(self, request: Json) -> Transcript:
        with quiet_machine(self._host.progress):
            try:
                return self._run(request)
            except NotStarted as error:
                raise InputError(
                    f"{self._host.name}: cannot start the runtime's interpreter {self.address}: {error}."
                    " Name a Python that has the model's runtime."
                ) from None

    def command(self) -> str:
        packages = [f"PYTHONPATH={self._packages}"] if self._packages else []
        return join(["env", "ORT_DISABLE_TELEMETRY=1", *packages, self.address, str(runner_folder())])

    def _run(self, request: Json) -> Transcript:
        transcript, deadline_s = Transcript(self._host.name), request["deadline_ms"] / 1000
        environment = {"ORT_DISABLE_TELEMETRY": "1"}
        if self._packages:
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, [self._packages, os.environ.get("PYTHONPATH")]))
        started = time.monotonic()
        with tempfile.TemporaryFile() as messages:
            try:
                done = run_process(
                    [self.address, runner_folder()],
                    deadline_s + GRACE_S,
                    stdin=json.dumps(request).encode() + b"\n",
                    hold_stdin=True,  # the runner exits when its input closes, so it cannot outlive us
                    stdout=messages,
                    environment=environment,
                )
                status, log = done.status, done.stderr
            except TimedOut as late:
                status, log = 1, late.stderr
            was_late = time.monotonic() - started >= deadline_s
            messages.seek(0)
            for line in messages:
                if line.startswith(b"{") and line.endswith(b"\n"):  # not a wrapper's chatter, nor a line that was cut
                    transcript.feed(line)
        transcript.stderr = log[-LOG_CHARACTERS:].strip()
        if transcript.result is None:
            transcript.crash = crash_of(status, was_late, transcript.stderr)
        return transcript


class BoardRunner(Runner):
    def __init__(self, board: Board, runtime: Runtime) -> None:
        self._board, self.address = board, runtime.python or board.python
        script = runner_zipapp()
        self._file = StoredFile(f"{file_sha256(script)}/runner.pyz", script, "the runner")
        (path,), pushed_bytes = board.store([self._file])
        self.was_installed = bool(pushed_bytes)
        self._start = f"ORT_DISABLE_TELEMETRY=1 {quote(self.address)} {quote(path)}"

    def launch(self, request: Json) -> Transcript:
        # The runner exits when its stdin closes, so it cannot outlive this run.
        script = self._start
        deadline_s, started = request["deadline_ms"] / 1000, time.monotonic()
        line = json.dumps(request).encode() + b"\n"
        done = self._board.lease.guarded(
            script + '; printf "\\nstatus %s\\n" $?', "running the model", deadline_s + GRACE_S, line, hold_stdin=True
        )
        transcript = Transcript(self._board.name, stderr=done.stderr[-LOG_CHARACTERS:].strip())
        for message in done.stdout.splitlines():
            if message.startswith("{") and message.endswith("}"):
                transcript.feed(message)
        if transcript.result is None:
            found = re.search(r"^status (\d+)$", done.stdout, re.MULTILINE)
            if not found:
                raise DeviceFault(f"{self._board.name}: the launch was cut off. Check its connection.")
            if (status := int(found[1])) in _NOT_FOUND:
                raise InputError(
                    f"{self._board.name} cannot run {self.address}."
                    " Set its 'python' to one that has the model's runtime."
                )
            is_late = time.monotonic() - started >= deadline_s
            transcript.crash = crash_of(
                _SIGNALLED - status if status > _SIGNALLED else status, is_late, transcript.stderr
            )
        return transcript

    def command(self) -> str:
        path = quote(f"{self._board.storage.root}/request-by-hand.json")
        return self._board.link.command(f"cat >{path} && {self._start} <{path}")

    def install(self) -> None:
        self._board.store([self._file])

    def remove_if_damaged(self) -> list[str]:
        return [file.words for file in self._board.remove_damaged([self._file])]


def crash_of(status: int, was_late: bool, log: str) -> Crash:
    """`status` is negative for a signal."""
    if was_late:
        return Crash("hang", "it stopped answering", log)
    if status >= 0:  # Windows gives the exception's code
        return Crash("native" if status >= 0xC0000000 else "unknown", f"exit status {status:#x}", log)
    name = signal.Signals(-status).name if -status in signal.valid_signals() and -status < 32 else f"signal {-status}"
    if name == "SIGKILL":
        return Crash("low-memory", "SIGKILL, most often sent by the kernel when memory runs out", log)
    return Crash("stopped" if name in ("SIGTERM", "SIGINT", "SIGHUP") else "native", name, log)
