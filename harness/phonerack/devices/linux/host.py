"""This machine, as a device."""

from __future__ import annotations

import functools
import os
import platform
import shlex
import sys
from pathlib import Path

from phonerack.devices.base import Device
from phonerack.devices.linux.python_runner import run_runner, runner_folder
from phonerack.devices.runner import Runner
from phonerack.devices.state import Info, State, parse_cpuinfo
from phonerack.errors import InputError, Unavailable
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.protocol.request import Staged
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.cache import quiet_machine
from phonerack.support.json_type import Json
from phonerack.support.process import NotStarted, ProcessError, run_process
from phonerack.support.progress import Progress, silent


class Host(Device):
    kind = "host"

    def __init__(self, name: str = "host", progress: Progress = silent) -> None:
        self.name = name
        self.info = _info()
        self._progress = progress

    def state(self) -> State:
        return State()

    def runner(self, runtime: Runtime, workload: Workload) -> Runner:
        return Runner(runtime.python or sys.executable, packages=runtime.packages)

    def stage(self, workload: Workload) -> Staged:
        return workload.in_place()

    def launch(self, runner: Runner, request: Json) -> Transcript:
        with quiet_machine(self._progress):
            try:
                return run_runner(self.name, runner, request)
            except NotStarted as error:
                raise InputError(
                    f"{self.name}: cannot start the runtime's interpreter {runner.address}: {error}."
                    " Name a Python that has the model's runtime."
                ) from None

    def launch_command(self, runner: Runner) -> str:
        packages = [f"PYTHONPATH={runner.packages}"] if runner.packages else []
        return shlex.join(["env", "ORT_DISABLE_TELEMETRY=1", *packages, runner.address, str(runner_folder())])

    def log(self, transcript: Transcript) -> str:
        return transcript.stderr

    def run_tool(self, program: Path, arguments: list[str], timeout_s: float) -> str:
        with quiet_machine(self._progress):
            try:
                return run_process([program, *arguments], timeout_s).text
            except ProcessError as error:
                raise Unavailable(f"{self.name} cannot run {program.name}: {error}") from None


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
