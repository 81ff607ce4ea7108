"""A Linux board, as a device. It is reached over ssh, or over its own adbd."""

from __future__ import annotations

import functools
import re
from pathlib import Path, PurePosixPath
from shlex import join, quote
from typing import IO

from phonerack.devices.remote.device import Remote
from phonerack.devices.remote.link import CALL_TIMEOUT_S, Link
from phonerack.devices.remote.storage import parse_free_mb
from phonerack.devices.state import Info, State, Thermal, parse_cpuinfo
from phonerack.errors import DeviceError, DeviceFault, DeviceTimeout
from phonerack.spec.devices import DevicesFile
from phonerack.support.process import Exited, NotStarted, TimedOut, run_process
from phonerack.support.progress import Progress

_SSH_FAILED = 255


class Board(Remote):
    kind = "linux"

    def __init__(self, link: Link, file: DevicesFile, token: str, progress: Progress, python: str | None) -> None:
        home, system, model, cpuinfo = link.ask(
            "describing itself",
            "echo ${HOME:-/var/tmp}",  # adbd sets no HOME
            "uname -m; uname -sr",
            "cat /proc/device-tree/model",
            "cat /proc/cpuinfo",
        )
        # The last line, because a login script may print something first.
        super().__init__(
            link, f"{home.strip().splitlines()[-1].rstrip('/')}/.cache/phonerack-runner", file, token, progress
        )
        self.python = python or "python3"
        machine, _, os_build = system.strip().partition("\n")
        cpu = parse_cpuinfo(cpuinfo)
        self.info = Info(
            model=model.strip("\0\n ") or f"Linux {machine}",
            soc=cpu.hardware or cpu.model_name,
            os_build=os_build or None,
            abis=(machine,),
            cpu_features=cpu.features or None,
            cores=cpu.cores or None,
        )

    def state(self) -> State:
        zones = 'for z in /sys/class/thermal/thermal_zone*; do echo "$(cat $z/type) $(cat $z/temp)"; done'
        sensors, space = self.link.ask("reporting its state", zones, "df -k ${HOME:-/var/tmp}")
        millidegrees = re.findall(r"^\S*(?:cpu|core|soc|pkg)\S* (\d+)$", sensors, re.MULTILINE | re.IGNORECASE)
        cpu_c = max((int(value) / 1000 for value in millidegrees), default=None)
        return State(thermal=Thermal(cpu_c=cpu_c), free_mb=parse_free_mb(space))

    def _stop_runners(self) -> str:
        return "pkill -9 -f '/phonerack-runner/files/[0-9a-f]*/runner[.]py'"


class SshLink(Link):
    """A link through the system's own ssh, so that the user's keys and configuration apply."""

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
        argv = ["ssh", "-T", "-o", "BatchMode=yes", "--", self.address, f"exec sh -c {quote(script)}"]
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
