"""The one way to run another program. Every run has a deadline, and the program is killed if we stop waiting."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from phonerack.support.files import writing_in

Watcher = Callable[[Callable[[], None]], AbstractContextManager[None]]


@dataclass(frozen=True)
class Exited:
    status: int
    """The exit status, or the negated number of the signal that ended the program."""
    stdout: str
    stderr: str

    @property
    def text(self) -> str:
        return (self.stdout + self.stderr).strip()


class ProcessError(Exception):
    """The program did not run to its end. The message says why, in a few words."""


class NotStarted(ProcessError):
    pass


class TimedOut(ProcessError):
    def __init__(self, timeout_s: float, stderr: str) -> None:
        super().__init__(f"it took over {timeout_s:.0f} s")
        self.stderr = stderr


def run_process(
    argv: Sequence[str | Path],
    timeout_s: float,
    *,
    stdin: bytes | IO[bytes] = b"",
    hold_stdin: bool = False,
    stdout: IO[bytes] | None = None,
    cwd: str | Path | None = None,
    environment: Mapping[str, str] | None = None,
    watcher: Watcher | None = None,
    own_session: bool = False,
) -> Exited:
    """Runs a program and waits for it. Raises NotStarted, TimedOut, or FolderFull if its output found no room.

    `hold_stdin` keeps the program's input open until it exits. `stdout` is a file that takes the output in place of
    the result. `environment` is added to our own. `watcher` is entered with a function that kills the program.
    `own_session` puts it in a session of its own, which a terminal's Ctrl-C or hangup does not reach.
    """
    # Output goes to files, because a pipe stays open for as long as any helper of the program has inherited it.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
        try:
            child = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE if isinstance(stdin, bytes) else stdin,
                stdout=stdout or out,
                stderr=log,
                bufsize=0,
                cwd=cwd,
                env={**os.environ, **(environment or {})},
                start_new_session=own_session,
            )
        except OSError as error:
            raise NotStarted(error.strerror) from None
        with child, contextlib.ExitStack() as running:
            running.callback(child.kill)  # leaving `child` waits for it without a deadline
            if watcher:
                running.enter_context(watcher(child.kill))
            if child.stdin and isinstance(stdin, bytes):
                threading.Thread(target=_feed, args=(child.stdin, stdin, hold_stdin), daemon=True).start()
            ended_in_time = _wait(child, timeout_s)
        for file in stdout or out, log:
            _require_room_after(file)
        if not ended_in_time:
            raise TimedOut(timeout_s, _text_of(log))
        return Exited(child.returncode, _text_of(out), _text_of(log))


def _wait(child: subprocess.Popen[bytes], timeout_s: float) -> bool:
    """Uses a timer, because `wait(timeout)` polls, and would add up to 50 ms to every launch."""
    is_late = threading.Event()

    def stop() -> None:
        is_late.set()
        child.kill()

    timer = threading.Timer(timeout_s, stop)
    timer.daemon = True
    timer.start()
    try:
        child.wait()
    finally:
        timer.cancel()
    return not is_late.is_set()


def _require_room_after(file: IO[bytes]) -> None:
    """A program that could not write its output looks as if it had crashed, so this tries to add one more byte."""
    with writing_in(Path(file.name).parent if isinstance(file.name, str) else tempfile.gettempdir()):
        size_bytes = os.lseek(file.fileno(), 0, os.SEEK_END)
        os.write(file.fileno(), b"\0")
        os.ftruncate(file.fileno(), size_bytes)
        os.lseek(file.fileno(), size_bytes, os.SEEK_SET)


def _feed(pipe: IO[bytes], data: bytes, hold: bool) -> None:
    with contextlib.suppress(OSError, ValueError):  # the program has ended, and its status says why
        pipe.write(data)
        if not hold:
            pipe.close()


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


CrashKind = Literal["native", "java", "heap", "low-memory", "hang", "stopped", "unknown"]


@dataclass(frozen=True)
class Crash:
    """How a process died, on any device."""

    kind: CrashKind
    summary: str
    log: str = ""
