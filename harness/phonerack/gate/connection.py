"""One test's use of one device or pool. A lab fault is tried again, within bounds. A verdict never is."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from phonerack.devices.base import Device
from phonerack.devices.targets import Target, Unit
from phonerack.errors import (
    DeviceAbsent,
    DeviceBusy,
    DeviceError,
    DeviceFault,
    DeviceTimeout,
    HarnessError,
    InstallRefused,
    JobAway,
    NeverInFront,
    NotReady,
)
from phonerack.gate.lab import Lab
from phonerack.support.progress import Progress, silent
from phonerack.verdict.result import Retry

MAX_TRIES = 3  # on each phone

Connect = Callable[[], Device]


class Try(Protocol):
    @property
    def fault(self) -> HarnessError | None:
        """The error that kept it from reaching a verdict, if one did."""


T = TypeVar("T", bound=Try)


@dataclass(frozen=True)
class LastTry(Generic[T]):
    outcome: T
    unit: Unit
    retries: list[Retry]


class _Leasing:
    def __init__(self, connect: Connect) -> None:
        self.fault: HarnessError | None = None
        try:
            self.device = connect()
        except HarnessError as error:
            self.fault = error


class Connection:
    """It connects at the first need, and keeps the device until it is closed or the device fails."""

    def __init__(self, lab: Lab, target: Target, progress: Progress = silent) -> None:
        self.lab, self.target, self.progress = lab, target, progress
        self._inventory, self._quarantine, self._clock = lab.inventory, lab.quarantine, lab.clock
        self.was_lent = False
        """Whether the test's own code has had the device."""
        self._exits = ExitStack()
        self._held: tuple[Unit, Device] | None = None

    def require(self) -> None:
        """Raises unless a phone of the target is there, or worth waiting for. Only adb servers are asked."""
        errors = []
        for unit in self.target.units:
            try:
                self._refuse_quarantined(unit)
                self._inventory.link(self.target, unit)
            except HarnessError as error:
                errors.append(error)
                if not (unit in self._quarantine.seen and self._comes_back(unit, error, may_wait=True)):
                    continue
            return
        raise DeviceError("\n".join(map(str, errors)))

    def hold(self) -> Device:
        """Leases a device for the test's own code, and keeps to it from then on. Raises HarnessError."""
        last = self.until_judged(_Leasing, self.target.units)
        if last.outcome.fault:
            raise last.outcome.fault
        self.target, self.was_lent = replace(self.target, units=(last.unit,)), True
        return last.outcome.device

    def others(self, unit: Unit) -> list[Unit]:
        """Returns the pool's other phones that are not in quarantine."""
        return [other for other in self.target.units if other != unit and not self._quarantine.reason(other)]

    def close(self) -> None:
        self._held = None
        self._exits.close()

    def until_judged(self, attempt: Callable[[Connect], T], units: Sequence[Unit]) -> LastTry[T]:
        """Makes attempts until one has no lab fault, or no phone is left. The phones take turns."""
        waiting = sorted(units, key=lambda unit: bool(self._quarantine.reason(unit)))
        retries: list[Retry] = []
        tries: Counter[Unit] = Counter()
        back_by_s = 0.0
        while True:
            unit = waiting.pop(0)
            last = LastTry(attempt(functools.partial(self._connect, unit)), unit, retries)
            error = last.outcome.fault
            if not isinstance(error, DeviceError | DeviceTimeout | NotReady):
                if self._held:
                    self._quarantine.clear(unit)
                return last
            self.close()
            if isinstance(error, JobAway):
                back_by_s = back_by_s or self._clock.monotonic() + error.left_s + self._inventory.file.recovery_wait_s
                if not self._returns(unit, error, back_by_s - self._clock.monotonic()):
                    return last
                waiting.insert(0, unit)
                continue
            tries[unit] += 1
            if self._may_try_again(unit, error, tries[unit], is_last=all(map(self._quarantine.reason, waiting))):
                waiting.append(unit)
            waiting = [other for other in waiting if not self._quarantine.reason(other)]
            if not waiting:
                return last
            retries.append(Retry(unit.serial or unit.ssh, error.cause, str(error)))
            self.progress(f"trying again: {str(error).splitlines()[0]}")

    def _returns(self, unit: Unit, error: JobAway, wait_s: float) -> bool:
        """Waits for a phone that left with a job running. The next try then finds the job, and collects it."""
        self.progress(f"it left adb, and its job goes on. Waiting up to {max(wait_s, 0) / 60:.0f} min for it")
        if wait_s > 0 and self._inventory.answers(self.target, unit, wait_s):
            return True
        self._quarantine.put(unit, str(error))
        return False

    def _may_try_again(self, unit: Unit, error: HarnessError, tries: int, is_last: bool) -> bool:
        if isinstance(error, DeviceBusy | InstallRefused | NeverInFront):
            self._quarantine.put(unit, str(error))
        has_left = isinstance(error, DeviceAbsent) and unit in self._quarantine.seen
        if self._quarantine.reason(unit) or not (has_left or isinstance(error, DeviceFault | DeviceTimeout)):
            return False
        if not self._comes_back(unit, error, may_wait=is_last):
            return False
        if tries >= MAX_TRIES:
            self._quarantine.strike(unit, str(error))
        return tries < MAX_TRIES

    def _comes_back(self, unit: Unit, error: HarnessError, may_wait: bool) -> bool:
        if self._quarantine.reason(unit):
            return False
        if self._inventory.answers(self.target, unit):
            return True
        if may_wait and unit in self._quarantine.seen and not self._quarantine.is_on_probation(unit):
            wait_s = self._inventory.file.recovery_wait_s
            self.progress(f"waiting up to {wait_s:g} s for {self.target.label(unit)} to come back")
            if self._inventory.answers(self.target, unit, wait_s):
                return True
        self._quarantine.put(unit, str(error))
        return False

    def _refuse_quarantined(self, unit: Unit) -> None:
        if reason := self._quarantine.reason(unit):
            raise DeviceError(f"{self.target.label(unit)} is in quarantine, and was not tried. Earlier: {reason}")

    def _connect(self, unit: Unit) -> Device:
        if self._held is None or self._held[0] != unit:
            self.close()  # first, or two workers could each wait for the other's phone
            self._refuse_quarantined(unit)
            self._held = unit, self._exits.enter_context(self._inventory.connect(self.target, unit, self.progress))
            self._quarantine.seen.add(unit)
        return self._held[1]
