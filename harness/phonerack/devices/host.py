"""This machine, as a device."""

from __future__ import annotations

import functools
import os
import platform
from pathlib import Path

from phonerack.devices.base import Device
from phonerack.devices.state import Info, State, parse_cpuinfo
from phonerack.errors import DeviceTimeout, Unavailable
from phonerack.support.cache import cache_dir, quiet_machine
from phonerack.support.process import Exited, ProcessError, run_process
from phonerack.support.progress import Progress, silent


class Host(Device):
    kind = "host"

    def __init__(self, name: str = "host", progress: Progress = silent) -> None:
        self.name = name
        self.info = _info()
        self.progress = progress

    def state(self) -> State:
        return State()

    def run_tool(self, program: Path, arguments: list[str], timeout_s: float) -> str:
        with quiet_machine(self.progress):
            try:
                return run_process([program, *arguments], timeout_s).text
            except ProcessError as error:
                raise Unavailable(f"{self.name} cannot run {program.name}: {error}") from None

    def work_folder(self) -> str:
        return str(cache_dir("work"))

    def shell(self, script: str, doing: str, timeout_s: float) -> Exited:
        if os.name != "posix":
            raise Unavailable(f"{self.name} has no POSIX shell, which {doing} needs. Use a phone or a board.")
        with quiet_machine(self.progress):
            try:
                return run_process(["/bin/sh"], timeout_s, stdin=f"{script}\n".encode(), own_session=True)
            except ProcessError as error:
                raise DeviceTimeout(f"{self.name} stopped answering while {doing}: {error}. Run again.") from None


@functools.cache
def _info() -> Info:
    proc = Path("/proc/cpuinfo")
    cpu = parse_cpuinfo(proc.read_text(errors="replace") if proc.exists() else "")
    return Info(
        model=f"{platform.system()} {platform.machine()}",
        soc=cpu.hardware or cpu.model_name or platform.processor() or None,
        os_build=f"{platform.system()} {platform.release()}",
        abis=(platform.machine(),),
        cpu_features=cpu.features or None,
        cores=os.cpu_count(),
    )
