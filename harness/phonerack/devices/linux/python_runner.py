"""The Python runner: where its code is, how it is run as a child process, and how it ended."""

from __future__ import annotations

import json
import os
import signal
import tempfile
import time
import zipfile
from pathlib import Path

from phonerack.devices.base import GRACE_S
from phonerack.devices.runner import Runner
from phonerack.subjects.model.protocol.transcript import Crash, Transcript
from phonerack.support.cache import cache_dir, device_apps_dir, made_once, tree_sha256
from phonerack.support.json_type import Json
from phonerack.support.process import TimedOut, run_process

LOG_CHARACTERS = 8000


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


def run_runner(device: str, runner: Runner, request: Json) -> Transcript:
    """Raises NotStarted if the interpreter cannot be run."""
    transcript, deadline_s = Transcript(device), request["deadline_ms"] / 1000
    environment = {"ORT_DISABLE_TELEMETRY": "1"}
    if runner.packages:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [runner.packages, os.environ.get("PYTHONPATH")]))
    started = time.monotonic()
    with tempfile.TemporaryFile() as messages:
        try:
            done = run_process(
                [runner.address, runner_folder()],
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
