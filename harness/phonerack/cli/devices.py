"""`phonerack devices`"""

from __future__ import annotations

import json
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from typing import Any

from phonerack.cli.common import say, show
from phonerack.devices.inventory import Inventory
from phonerack.devices.remote.device import Remote
from phonerack.devices.state import Info, ReadinessProblem, State, state_problem
from phonerack.devices.targets import Target, Unit
from phonerack.errors import HarnessError
from phonerack.measure.readiness import problems_before
from phonerack.report.terminal import render_table

_NOT_LISTED = ReadinessProblem(
    "not-listed", "no test uses it, because devices.yaml does not list it", "List it, or add 'discover: true' there."
)


@dataclass
class Health:
    """What is known of one machine, as a line of the listing."""

    target: Target
    unit: Unit
    adb_state: str = "device"
    info: Info = field(default_factory=Info)
    state: State = field(default_factory=State)
    problems: list[ReadinessProblem] = field(default_factory=list)
    was_cleaned: bool = False

    def record(self) -> dict[str, Any]:
        return {
            "name": self.target.name,
            "kind": self.target.kind,
            "tags": self.target.tags,
            "serial": self.unit.serial,
            "state": self.adb_state,
            **_pick(self.info, "model", "soc", "api_level", "abis", "cpu_features"),
            "battery": _pick(self.state.battery, "level_percent", "temperature_c", "voltage_v", "plugged"),
            "thermal": _pick(self.state.thermal, "status", "skin_c", "cpu_c"),
            "problems": [problem.id for problem in self.problems],
        }

    def row(self) -> list[str]:
        battery, info = self.state.battery, self.info
        charge = None if battery.level_percent is None else f"{battery.level_percent:.0f}% {battery.plugged or ''}"
        cells = (self.target.name, self.unit.serial or self.unit.ssh, self.adb_state, info.model, info.soc, charge)
        numbers = (info.api_level, battery.temperature_c, self.state.thermal.status)
        return ["-" if cell is None else str(cell) for cell in (*cells, *numbers)]


def _pick(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _clean(device: Remote, health: Health) -> None:
    try:
        device.clean()
    except HarnessError as error:
        health.problems.append(ReadinessProblem("not-cleaned", "it still has our files", str(error)))
    else:
        health.was_cleaned = True
        say(f"cleaned {device.name}")


def _examine(inventory: Inventory, target: Target, unit: Unit, clean: bool) -> Health:
    health = Health(target, unit, "unknown")
    try:
        health.adb_state = inventory.locate(target, unit)[0]
        if problem := state_problem(health.adb_state):
            health.problems.append(problem)
            return health
        device = inventory.look_at(target, unit, say)
        if clean and isinstance(device, Remote):
            with device.leased():
                _clean(device, health)
        health.info, health.state = device.info, device.state()
        health.problems += problems_before(health.state, inventory.file.readiness)
    except HarnessError as error:
        health.adb_state = "offline" if unit.ssh else health.adb_state
        health.problems.append(ReadinessProblem("unreachable", "it cannot be reached", str(error)))
    return health


def _unused(inventory: Inventory, target: Target) -> Health:
    """Returns only adb's word on a phone that no test uses. It may be somebody's own, so it is never cleaned."""
    health = Health(target, target.units[0], "unknown", problems=[_NOT_LISTED])
    with suppress(HarnessError):
        health.adb_state = inventory.locate(target, health.unit)[0]
    return health


def run_devices(args: Namespace) -> int:
    inventory = Inventory.open(args.devices_file, say)
    targets = inventory.everything() if args.devices is None else inventory.select(args.devices)
    units = [(target, unit) for target in targets for unit in target.units]
    with ThreadPool(16) as pool:  # its threads are daemons, so Ctrl-C does not wait for a silent phone
        healths = pool.map(lambda pair: _examine(inventory, pair[0], pair[1], args.clean), units, chunksize=1)
    for note in inventory.notes:
        say(f"note: {note}")
    shown = healths + [_unused(inventory, target) for target in (inventory.unused() if args.devices is None else ())]
    if args.json:
        show(json.dumps([health.record() for health in shown], indent=2))
    else:
        _show_table(shown)
    uncleaned = [health for health in healths if args.clean and health.target.kind != "host" and not health.was_cleaned]
    for health in uncleaned:
        say(f"phonerack: {health.target.label(health.unit)} was not cleaned: {health.problems[0]}")
    is_selected = args.devices is not None
    unready = [one for one in healths if args.check and one.problems and (one.target.is_in_all or is_selected)]
    if unready:
        say(f"phonerack: missing or not ready: {', '.join(one.target.label(one.unit) for one in unready)}")
    return 1 if uncleaned or unready else 0


def _show_table(healths: list[Health]) -> None:
    headers = ("name", "serial", "state", "model", "SoC", "battery"), ("API", "battery C", "thermal")
    show(render_table(*headers, [health.row() for health in healths]))
    for health in healths:
        for problem in health.problems:
            show(f"{health.target.label(health.unit)}: {problem}")
