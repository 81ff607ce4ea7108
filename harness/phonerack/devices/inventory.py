"""Which devices there are, which of them a selector means, and the way in to each."""

from __future__ import annotations

import functools
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phonerack.devices.android.listing import AUTO_BLOCKER, state_problem
from phonerack.devices.base import Device
from phonerack.devices.charging import RETURN_WAIT_S, Charger, resume_abandoned
from phonerack.devices.linux.host import Host
from phonerack.devices.remote.link import PROBE_TIMEOUT_S, Link
from phonerack.devices.slots import Slot, Term, Unit, known_words, parse_selector
from phonerack.errors import DeviceAbsent, HarnessError, InputError, suggest
from phonerack.spec.devices import DeviceKeys, DevicesFile, find_devices_file, load_devices_file, unread_devices_files
from phonerack.support.progress import Progress, silent

if TYPE_CHECKING:
    from phonerack.devices.android.servers import Servers
    from phonerack.devices.remote.device import Remote


def _slot(name: str, keys: DeviceKeys) -> Slot:
    return Slot(name, keys.kind, tuple(map(Unit, keys.all_serials)) or (Unit(ssh=keys.ssh),), keys.tags)


class Inventory:
    def __init__(self, file: DevicesFile, folder: Path, discovered: list[Slot] | None = None) -> None:
        self.file, self.folder = file, folder
        self.notes: list[str] = []
        self._token = uuid.uuid4().hex
        self._discovered = discovered if file.discovers else []
        self._listed = [_slot(name, keys) for name, keys in file.devices.items()]
        if not any(slot.kind == "host" for slot in self._listed):
            self._listed.append(Slot("host", "host", is_in_all=False))

    @classmethod
    def open(cls, devices_file: str | os.PathLike[str] | None = None, progress: Progress = silent) -> Inventory:
        path = find_devices_file(devices_file)
        inventory = cls(load_devices_file(path), path.parent if path else Path.cwd())
        resumed, inventory.notes = resume_abandoned(inventory.chargers())  # first: a hub may cut data with the power
        if devices_file is None:
            inventory.notes += unread_devices_files(path)
        for slot in inventory._listed:
            for unit in filter(lambda unit: unit.serial in resumed, slot.units):
                progress(f"waiting up to {RETURN_WAIT_S} s for {slot.label(unit)}, whose charging was resumed")
                inventory.answers(slot, unit, RETURN_WAIT_S)
        return inventory

    def chargers(self) -> list[Charger]:
        return [
            Charger.of(slot.label(unit), unit.serial, keys.charging, self.folder)
            for slot in self._listed
            for unit in slot.units
            if unit.serial and (keys := self.file.devices.get(slot.name)) and keys.charging
        ]

    def dump(self) -> dict[str, Any]:
        """Plain data from which an xdist worker gets the very same devices."""
        found = self._discovered
        discovered = None if found is None else [(slot.name, asdict(slot.units[0])) for slot in found]
        file = self.file.model_dump(mode="json", exclude_defaults=True)
        return {"file": file, "folder": str(self.folder), "discovered": discovered}

    @classmethod
    def load(cls, data: dict[str, Any]) -> Inventory:
        discovered = data["discovered"] and [
            Slot(name, "android", (Unit(**unit),)) for name, unit in data["discovered"]
        ]
        return cls(DevicesFile.model_validate(data["file"]), Path(data["folder"]), discovered)

    def everything(self) -> list[Slot]:
        if self._discovered is None:
            self._discovered = self._servers.discover(self._listed, self.notes)
        return self._listed + self._discovered

    def unused(self) -> list[Slot]:
        """The attached phones that no test uses, because devices.yaml neither lists nor discovers them."""
        found = [] if self.file.discovers else self._servers.discover(self._listed, notes=[])
        return [slot for slot in found if slot.serials]

    def names_by_serial(self) -> dict[str, str]:
        """Of the devices that are known so far. adb is not asked."""
        return {serial: slot.name for slot in self._listed + (self._discovered or []) for serial in slot.serials}

    def terms(self, texts: Iterable[str], where: str) -> list[Term]:
        """Parses a selector, and refuses a word that means nothing here."""
        terms = parse_selector(texts, where)
        for word in sorted(frozenset[str]().union(*terms) - self._listed_words):
            if word not in known_words(self.everything()):
                # This can reach summary.md, so it offers no serial, and no name that was made from one.
                fix = suggest(word, self._listed_words - self.names_by_serial().keys())
                raise self._refusal(
                    f"{where}: no device has the name, tag or serial '{word}'. {fix} `phonerack devices` lists them."
                )
        return terms

    def select(self, text: str, where: str = "--devices") -> list[Slot]:
        terms = self.terms([text], where)
        # adb is left alone unless a term could mean a phone that is not listed.
        listed_only = self._listed_words - {"all", "android"}
        slots = self._listed if all(term & listed_only for term in terms) else self.everything()
        for term in terms:
            if not any(term <= slot.words for slot in slots):
                raise self._refusal(
                    f"{where}: '{'+'.join(sorted(term))}' finds no device. Attach a phone with USB debugging on,"
                    f" or measure this machine with --devices host. {AUTO_BLOCKER}"
                )
        return list(filter(None, (slot.chosen_by(terms) for slot in slots)))

    def locate(self, slot: Slot, unit: Unit) -> tuple[str, Link | None]:
        """Returns its state in adb's words, and its link if it has one. The device itself is not asked."""
        if unit.ssh:
            from phonerack.devices.remote.ssh import SshLink

            return "device", SshLink(slot.name, unit.ssh)
        return ("device", None) if slot.kind == "host" else self._servers.locate(unit, slot.label(unit))

    def link(self, slot: Slot, unit: Unit) -> Link | None:
        """Raises DeviceAbsent unless the device is there. This machine needs no link."""
        state, link = self.locate(slot, unit)
        if problem := state_problem(state):
            raise DeviceAbsent(f"{slot.name} (serial {unit.serial}): {problem}")
        return link

    def answers(self, slot: Slot, unit: Unit, wait_s: float = 0) -> bool:
        """Waits up to `wait_s` for the device to be there and booted, and says whether it is."""
        deadline = time.monotonic() + wait_s
        probe = "getprop sys.boot_completed" if slot.kind == "android" else "echo 1"
        while True:
            with suppress(HarnessError):
                link = self.link(slot, unit)
                if link is None or link.shell(probe, "being probed", PROBE_TIMEOUT_S).stdout.split()[-1:] == ["1"]:
                    return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.5)

    def this_machine(self, progress: Progress = silent) -> Device:
        """The device on which reference outputs are computed."""
        return Host(progress=progress)

    def look_at(self, slot: Slot, unit: Unit, progress: Progress = silent) -> Host | Remote:
        """For reading a device's facts and state, which needs no lease."""
        link, keys = self.link(slot, unit), self.file.devices.get(slot.name)
        if link is None:
            return Host(slot.name, progress)
        if slot.kind == "linux":
            from phonerack.devices.linux.board import Board

            return Board(link, self.file, self._token, progress, keys.python if keys else None)
        from phonerack.devices.android.phone import Phone

        charger = Charger.of(link.name, link.address, keys.charging, self.folder) if keys and keys.charging else None
        return Phone(link, self.file, self._token, progress, charger, keys.battery_cells if keys else 1)

    @contextmanager
    def connect(self, slot: Slot, unit: Unit, progress: Progress = silent) -> Iterator[Device]:
        """The one way in which a test gets its device."""
        device = self.look_at(slot, unit, progress)
        with device.leased():
            yield device

    @functools.cached_property
    def _servers(self) -> Servers:
        from phonerack.devices.android.servers import Servers

        return Servers(self.file.servers)

    @functools.cached_property
    def _listed_words(self) -> frozenset[str]:
        return known_words(self._listed)

    def _refusal(self, message: str) -> InputError:
        return InputError(message + "".join(f" Note: {note}" for note in self.notes))
