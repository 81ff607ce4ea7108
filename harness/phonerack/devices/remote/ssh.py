"""A link through the system's own ssh, so that the user's keys and configuration apply."""

from __future__ import annotations

import functools
from pathlib import Path, PurePosixPath
from shlex import join, quote
from typing import IO

from phonerack.devices.remote.link import CALL_TIMEOUT_S, Link
from phonerack.errors import DeviceError, DeviceFault, DeviceTimeout
from phonerack.support.process import Exited, NotStarted, TimedOut, run_process

_SSH_FAILED = 255


class SshLink(Link):
    def shell(
        self, script: str, doing: str, timeout_s: float = CALL_TIMEOUT_S, stdin: bytes = b"", hold_stdin: bool = False
    ) -> Exited:
        return self._run(script, doing, timeout_s, stdin, hold_stdin)

    def push(self, source: Path, target: str, timeout_s: float) -> None:
        script = f"mkdir -p {quote(str(PurePosixPath(target).parent))} && cat >{quote(target)}"
        with source.open("rb") as file:
            done = self._run(script, f"receiving {source.name}", timeout_s, file)
        if done.status:
            raise DeviceFault(f"{self.name} could not store {source.name}: {done.text}. Check its free space.")

    def command(self, script: str) -> str:
        return join(["ssh", "-T", "--", self.address, f"sh -c {quote(script)}"])

    def _run(self, script: str, doing: str, timeout_s: float, stdin: bytes | IO[bytes], hold: bool = False) -> Exited:
        # The login shell may be anything, and a prompt for a password would never be answered.
        argv = ["ssh", "-T", "-o", "BatchMode=yes", "--", self.address, f"sh -c {quote(script)}"]
        watcher = functools.partial(self._interruptible, doing=doing)
        try:
            done = run_process(argv, timeout_s, stdin=stdin, hold_stdin=hold, watcher=watcher)
        except NotStarted as error:
            raise DeviceError(f"{self.name}: cannot run ssh: {error}. Install an OpenSSH client.") from None
        except TimedOut:
            raise DeviceTimeout(
                f"{self.name} did not answer within {timeout_s:.0f} s while {doing}. Restart it."
            ) from None
        if done.status == _SSH_FAILED or done.status < 0:
            raise DeviceFault(
                f"{self.name} cannot be reached while {doing}: {done.stderr.strip()[-300:]}."
                f" Check that `ssh {self.address} true` works without a prompt."
            )
        return done
