"""Finds the phones that a run would have used if they had been there: those of its history, and of its pools."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target, parse_selector, wanted
from phonerack.history.store import History
from phonerack.support.paths import shown


@dataclass(frozen=True)
class GoneDevice:
    """A device that only the history knows. Its tests are collected as a listed device's are, and each is an error."""

    name: str
    kind: str
    tests: list[str]
    message: str

    @property
    def target(self) -> Target:
        return Target(self.name, self.kind)

    def had(self, test_id: str) -> bool:
        return any(test.partition("#")[0] == test_id for test in self.tests)


def gone_devices(history: History, inventory: Inventory, selector: str) -> list[GoneDevice]:
    open_terms = [term for term in parse_selector([selector], "--devices") if wanted(term) <= {"all", "android"}]
    if not open_terms:  # every other selector asks for devices by a name, a tag or a serial
        return []
    known = {word for target in inventory.everything() for word in (target.name, *target.serials)}
    tests: dict[tuple[str, str], list[str]] = {}
    for night in history.expected_nights():
        device, serial = night.result.get("device"), night.result.get("serial")
        is_phone = night.result.get("device_info", {"api_level": 0}).get("api_level") is not None
        kind = "android" if is_phone else "linux"
        if device and not {device, serial} & known and Target(device, kind).chosen_by(open_terms):
            tests.setdefault((device, kind), []).append(night.test)
    return [
        GoneDevice(
            name,
            kind,
            own,
            f"{name} has {len(own)} accepted test(s) in the history, and was not found. Attach it. If it is gone for"
            f" good, run: {shlex.join(['phonerack', 'history', 'forget', shown(history.folder), '--device', name])}",
        )
        for (name, kind), own in sorted(tests.items())
    ]


def gone_from_pools(
    inventory: Inventory, targets: list[Target], used: Collection[tuple[str, str | None]]
) -> Iterator[str]:
    """`used` has the device and the serial of each result. The other phones of a pool hide that one is missing."""
    for target in targets:
        if len(target.units) > 1 and any(device == target.name for device, _ in used):
            for number, unit in enumerate(target.units, 1):
                if (target.name, unit.serial) not in used and not inventory.answers(target, unit):
                    yield (
                        f"phone {number} of the pool {target.name} was not found. Attach it, or take it out of"
                        " devices.yaml. `phonerack devices` shows which one it is."
                    )
