"""The devices of one run, what the run has learnt of them, and the quarantine of those that are broken."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Unit
from phonerack.measure.readiness import DeviceNotes
from phonerack.support.progress import Clock

MAX_STRIKES = 3  # tests in a row that a device spoiled though it answered
FIRST_TERM_S = 300


@dataclass(frozen=True)
class _Term:
    reason: str
    length_s: float
    ends_at_s: float


class Quarantine:
    """Keeps tests away from a broken device, so that it costs the run one deadline and not one for each test.

    After its term a device gets one more chance. If it fails again, its next term is twice as long.
    """

    def __init__(self, clock: Clock) -> None:
        self.seen: set[Unit] = set()
        """The devices that have worked in this run, and so are worth waiting for."""
        self._clock = clock
        self._strikes: Counter[Unit] = Counter()
        self._terms: dict[Unit, _Term] = {}

    def reason(self, unit: Unit) -> str | None:
        """Says why the device is in quarantine, or returns None if it is not."""
        term = self._terms.get(unit)
        return term.reason if term and self._clock.monotonic() < term.ends_at_s else None

    def is_on_probation(self, unit: Unit) -> bool:
        return unit in self._terms

    def put(self, unit: Unit, reason: str) -> None:
        length_s = 2 * self._terms[unit].length_s if unit in self._terms else FIRST_TERM_S
        self._terms[unit] = _Term(reason, length_s, self._clock.monotonic() + length_s)

    def strike(self, unit: Unit, reason: str) -> None:
        self._strikes[unit] += 1
        if self._strikes[unit] >= MAX_STRIKES and not self.reason(unit):
            self.put(unit, reason)

    def clear(self, unit: Unit) -> None:
        self._strikes.pop(unit, None)
        self._terms.pop(unit, None)


class Lab:
    def __init__(self, inventory: Inventory, clock: Clock = time) -> None:
        self.inventory, self.clock = inventory, clock
        self.quarantine = Quarantine(clock)
        self.notes: defaultdict[str, DeviceNotes] = defaultdict(DeviceNotes)
        """By the device's name."""
        self.spot_checks: Counter[str | None] = Counter()
        """By serial: how many passing tests of a pool's phone were also launched on another."""

    @property
    def device_names(self) -> frozenset[str]:
        """The names that devices.yaml lists."""
        return frozenset(self.inventory.file.devices)
