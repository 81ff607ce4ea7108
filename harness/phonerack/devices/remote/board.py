"""A Linux board, as a device. It is reached over ssh, or over its own adbd."""

from __future__ import annotations

import re

from phonerack.devices.remote.device import Remote
from phonerack.devices.remote.link import Link
from phonerack.devices.remote.storage import parse_free_mb
from phonerack.devices.state import Info, State, Thermal, parse_cpuinfo
from phonerack.spec.devices import DevicesFile
from phonerack.support.progress import Progress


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
