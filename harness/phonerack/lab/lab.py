"""The devices of one run, and all that the run has learnt of them."""

from __future__ import annotations

import time
from collections import Counter, defaultdict

from phonerack.devices.inventory import Inventory
from phonerack.lab.quarantine import Quarantine
from phonerack.measure.memory import DeviceMemory
from phonerack.support.progress import Clock


class Lab:
    def __init__(self, inventory: Inventory, clock: Clock = time) -> None:
        self.inventory, self.clock = inventory, clock
        self.quarantine = Quarantine(clock)
        self.memories: defaultdict[str, DeviceMemory] = defaultdict(DeviceMemory)
        """By the device's name."""
        self.spot_checks: Counter[str | None] = Counter()
        """By serial: how many passing tests of a pool's phone were also launched on another."""

    @property
    def device_names(self) -> frozenset[str]:
        """The names that devices.yaml lists."""
        return frozenset(self.inventory.file.devices)
