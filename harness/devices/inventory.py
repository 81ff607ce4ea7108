"""Which devices there are, which of them a selector means, and the way in to each."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.devices.android.listing import Attached, state_problem
from harness.devices.base import Device
from harness.devices.charging import RETURN_WAIT_S, Charger, resume_abandoned
from harness.devices.host import Host
from harness.errors import DeviceError, InputError, suggest
from harness.progress import Progress, silent
from harness.spec.devices import KINDS, DevicesFile, find_devices_file, load_devices_file
from harness.spec.selector import Term, parse_selector

if TYPE_CHECKING:
    from harness.devices.android.adb import Link
    from harness.devices.android.phone import Phone


@dataclass(frozen=True)
class Slot:
    """A device as tests name it, whether or not it is there."""

    name: str
    kind: str
    serial: str | None = None
    tags: tuple[str, ...] = ()
    usb: str | None = None
    """Tells discovered phones apart when they share a serial."""
    is_in_all: bool = True

    @property
    def words(self) -> frozenset[str]:
        return frozenset(
            filter(None, (self.name, self.kind, self.serial, *self.tags, "all" if self.is_in_all else None))
        )


class Inventory:
    def __init__(self, file: DevicesFile, folder: Path, discovered: list[Slot] | None = None) -> None:
        self.file, self.folder = file, folder
        self.notes: list[str] = []
        self._discovered = discovered if file.discovers else []
        self._listed = [Slot(name, keys.kind, keys.serial, keys.tags) for name, keys in file.devices.items()]
        if not any(slot.kind == "host" for slot in self._listed):
            self._listed.append(Slot("host", "host", is_in_all=False))

    @classmethod
    def open(cls, devices_file: str | os.PathLike[str] | None = None) -> Inventory:
        path = find_devices_file(devices_file)
        inventory = cls(load_devices_file(path), path.parent if path else Path.cwd())
        resumed, inventory.notes = resume_abandoned()  # first: a phone without power may be off the bus too
        inventory._await_return(resumed)
        return inventory

    def dump(self) -> dict[str, Any]:
        """Plain data from which an xdist worker gets the very same devices."""
        discovered = None if self._discovered is None else [asdict(slot) for slot in self._discovered]
        file = self.file.model_dump(mode="json", exclude_defaults=True)
        return {"file": file, "folder": str(self.folder), "discovered": discovered}

    @classmethod
    def load(cls, data: dict[str, Any]) -> Inventory:
        discovered = data["discovered"] and [Slot(**slot) for slot in data["discovered"]]
        return cls(DevicesFile.model_validate(data["file"]), Path(data["folder"]), discovered)

    def everything(self) -> list[Slot]:
        if self._discovered is None:
            self._discovered = self._discover()
        return self._listed + self._discovered

    def terms(self, texts: Iterable[str], where: str) -> list[Term]:
        """Parses a selector, and refuses a word that means nothing here."""
        terms = parse_selector(texts, where)
        for word in sorted(frozenset[str]().union(*terms) - _words(self._listed)):
            if word not in (known := _words(self.everything())):
                notes = "".join(f" Note: {note}" for note in self.notes)
                raise InputError(
                    f"{where}: no device has the name, tag or serial '{word}'. {suggest(word, known)}{notes}"
                )
        return terms

    def select(self, text: str, where: str = "--devices") -> list[Slot]:
        terms = self.terms([text], where)
        # adb is left alone unless a term could mean a phone that is not listed.
        listed_only = _words(self._listed) - {"all", "android"}
        slots = self._listed if all(term & listed_only for term in terms) else self.everything()
        for term in terms:
            if not any(term <= slot.words for slot in slots):
                notes = "".join(f" Note: {note}" for note in self.notes)
                raise InputError(
                    f"{where}: '{'+'.join(sorted(term))}' finds no device. Attach a phone with USB debugging on,"
                    f" or measure this machine with --devices host.{notes}"
                )
        return [slot for slot in slots if matches(slot, terms)]

    def attached(self, slot: Slot) -> tuple[str, Link | None]:
        """A phone's state as adb has it now, or `missing`."""
        from harness.devices.android.adb import Link, Server

        server = Server.from_environment()
        found = [p for p in server.attached() if p.serial == slot.serial and slot.usb in (None, p.usb)]
        if len(found) > 1:
            raise DeviceError(
                f"{slot.name}: {len(found)} phones have the serial {slot.serial}. Unplug all but one, or leave it"
                " out of devices.yaml, so that each is discovered by its USB port."
            )
        return (found[0].state, Link(slot.name, server, found[0])) if found else ("missing", None)

    def require(self, slot: Slot) -> None:
        """Raises unless the device is there. Only the adb server is asked."""
        if slot.kind == "android":
            self._link(slot)

    def _link(self, slot: Slot) -> Link:
        state, link = self.attached(slot)
        if link is None or state != "device":
            raise DeviceError(f"{slot.name} (serial {slot.serial}): {state_problem(state)}")
        return link

    def look_at(self, slot: Slot, progress: Progress = silent) -> Device:
        """For reading a device's facts and state, which changes nothing on it."""
        return Host(slot.name, progress) if slot.kind == "host" else self._phone(slot, progress)

    @contextmanager
    def connect(self, slot: Slot, progress: Progress = silent) -> Iterator[Device]:
        """The one way in which a test gets its device."""
        if slot.kind == "host":
            yield Host(slot.name, progress)
            return
        phone = self._phone(slot, progress)
        with phone.performance_mode(self.file.readiness.fixed_performance):
            yield phone

    def _phone(self, slot: Slot, progress: Progress) -> Phone:
        from harness.devices.android.phone import Phone

        keys = self.file.devices.get(slot.name)
        charger = Charger.of(slot.name, keys, self.folder) if keys else None
        return Phone(lambda: self._link(slot), progress, charger, keys.battery_cells if keys else 1)

    def _await_return(self, serials: list[str]) -> None:
        """A hub that cuts data with the power has only just let these phones back on the bus."""
        deadline = time.monotonic() + RETURN_WAIT_S
        for slot in (slot for slot in self._listed if slot.serial in serials):
            with suppress(DeviceError):
                while self.attached(slot)[0] != "device" and time.monotonic() < deadline:
                    time.sleep(0.25)

    def _discover(self) -> list[Slot]:
        from harness.devices.android.adb import NoAdb, Server

        try:
            phones = Server.from_environment().attached()
        except NoAdb as error:
            self.notes.append(f"no phone can be found: {error}")
            return []
        listed = {slot.serial for slot in self._listed}
        phones = sorted((p for p in phones if p.serial not in listed), key=lambda p: (p.serial, p.usb or ""))
        copies = Counter(phone.serial for phone in phones)
        slots: list[Slot] = []
        for phone in phones:
            usb = phone.usb if copies[phone.serial] > 1 else None
            taken = _words(self._listed + slots) - {phone.serial if usb else None}
            slots.append(Slot(_free_name(phone, usb, taken), "android", phone.serial, usb=usb))
        return slots


def matches(slot: Slot, terms: list[Term]) -> bool:
    return any(term <= slot.words for term in terms)


def narrows(slot: Slot, terms: list[Term]) -> bool:
    """For a case's own selector, in which `all` means whatever the run selected."""
    return matches(slot, [term - {"all"} for term in terms])


def _words(slots: Iterable[Slot]) -> frozenset[str]:
    return frozenset({"all", *KINDS}).union(*(slot.words for slot in slots))


def _free_name(phone: Attached, usb: str | None, taken: frozenset[str]) -> str:
    name = re.sub(r"[^\w.-]+", "_", f"{phone.serial}-usb-{usb}" if usb else phone.serial)
    while name in taken:
        name += "_"
    return name
