"""A Linux board, as a device. It runs the same runner as this machine, over ssh or over its own adbd."""

from __future__ import annotations

import json
import re
import time
from shlex import quote

from phonerack.devices.base import GRACE_S
from phonerack.devices.linux.python_runner import LOG_CHARACTERS, crash_of, runner_zipapp
from phonerack.devices.remote.device import Remote
from phonerack.devices.remote.link import Link
from phonerack.devices.remote.storage import StoredFile, files_of, parse_free_mb
from phonerack.devices.runner import Runner
from phonerack.devices.state import Info, State, Thermal, parse_cpuinfo
from phonerack.errors import DeviceFault, InputError
from phonerack.spec.devices import DevicesFile
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.cache import file_sha256
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress

_NOT_FOUND = (126, 127)
_SIGNALLED = 128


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
        self._python = python or "python3"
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
        sensors, space = self._link.ask("reporting its state", zones, "df -k ${HOME:-/var/tmp}")
        millidegrees = re.findall(r"^\S*(?:cpu|core|soc|pkg)\S* (\d+)$", sensors, re.MULTILINE | re.IGNORECASE)
        cpu_c = max((int(value) / 1000 for value in millidegrees), default=None)
        return State(thermal=Thermal(cpu_c=cpu_c), free_mb=parse_free_mb(space))

    def runner(self, runtime: Runtime, workload: Workload) -> Runner:
        script = runner_zipapp()
        self._script = f"{file_sha256(script)}/runner.pyz"
        return Runner(runtime.python or self._python, was_installed=bool(self._storage.ensure({self._script: script})))

    def remove_damaged(self, runner: Runner, workload: Workload) -> list[str]:
        files = [StoredFile(self._script, runner_zipapp(), "the runner"), *files_of(workload)]
        return [file.words for file in self._storage.remove_damaged(files)]

    def launch(self, runner: Runner, request: Json) -> Transcript:
        # The runner exits when its stdin closes, so it cannot outlive this run.
        script = self._start(runner)
        deadline_s, started = request["deadline_ms"] / 1000, time.monotonic()
        line = json.dumps(request).encode() + b"\n"
        done = self._lease.guarded(
            script + '; printf "\\nstatus %s\\n" $?', "running the model", deadline_s + GRACE_S, line, hold_stdin=True
        )
        transcript = Transcript(self.name, stderr=done.stderr[-LOG_CHARACTERS:].strip())
        for message in done.stdout.splitlines():
            if message.startswith("{") and message.endswith("}"):
                transcript.feed(message)
        if transcript.result is None:
            found = re.search(r"^status (\d+)$", done.stdout, re.MULTILINE)
            if not found:
                raise DeviceFault(f"{self.name}: the launch was cut off. Check its connection.")
            if (status := int(found[1])) in _NOT_FOUND:
                raise InputError(
                    f"{self.name} cannot run {runner.address}. Set its 'python' to one that has the model's runtime."
                )
            is_late = time.monotonic() - started >= deadline_s
            transcript.crash = crash_of(
                _SIGNALLED - status if status > _SIGNALLED else status, is_late, transcript.stderr
            )
        return transcript

    def launch_command(self, runner: Runner) -> str:
        path = quote(f"{self._storage.root}/request-by-hand.json")
        return self._link.command(f"cat >{path} && {self._start(runner)} <{path}")

    def _start(self, runner: Runner) -> str:
        return f"ORT_DISABLE_TELEMETRY=1 {quote(runner.address)} {quote(self._storage.path(self._script))}"

    def log(self, transcript: Transcript) -> str:
        return transcript.stderr

    def _stop_runners(self) -> str:
        return "pkill -9 -f '/phonerack-runner/files/[0-9a-f]*/runner[.]py'"
