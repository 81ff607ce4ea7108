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

from phonerack.devices.base import Device
from phonerack.devices.charging import RETURN_WAIT_S, Charger, resume_abandoned
from phonerack.devices.host import Host
from phonerack.devices.remote.link import PROBE_TIMEOUT_S, Link
from phonerack.devices.state import AUTO_BLOCKER, state_problem
from phonerack.devices.targets import Target, Term, Unit, known_words, parse_selector, unwanted, wanted
from phonerack.errors import DeviceAbsent, HarnessError, InputError, suggest
from phonerack.spec.devices import DeviceKeys, DevicesFile, find_devices_file, load_devices_file, unread_devices_files
from phonerack.support.progress import Progress, silent

if TYPE_CHECKING:
    from phonerack.devices.android.servers import Servers
    from phonerack.devices.remote.device import Remote


def _target(name: str, keys: DeviceKeys) -> Target:
    return Target(name, keys.kind, tuple(map(Unit, keys.all_serials)) or (Unit(ssh=keys.ssh),), keys.tags)


class Inventory:
    def __init__(self, file: DevicesFile, folder: Path, discovered: list[Target] | None = None) -> None:
        self.file, self.folder = file, folder
        self.notes: list[str] = []
        self._token = uuid.uuid4().hex
        self._discovered = discovered if file.discovers else []
        self._listed = [_target(name, keys) for name, keys in file.devices.items()]
        if not any(target.kind == "host" for target in self._listed):
            self._listed.append(Target("host", "host", is_in_all=False))

    @classmethod
    def open(cls, devices_file: str | os.PathLike[str] | None = None, progress: Progress = silent) -> Inventory:
        path = find_devices_file(devices_file)
        inventory = cls(load_devices_file(path), path.parent if path else Path.cwd())
        resumed, inventory.notes = resume_abandoned(inventory.chargers())  # first: a hub may cut data with the power
        if devices_file is None:
            inventory.notes += unread_devices_files(path)
        for target in inventory._listed:
            for unit in filter(lambda unit: unit.serial in resumed, target.units):
                progress(f"waiting up to {RETURN_WAIT_S} s for {target.label(unit)}, whose charging was resumed")
                inventory.answers(target, unit, RETURN_WAIT_S)
        return inventory

    def chargers(self) -> list[Charger]:
        return [
            Charger.of(target.label(unit), unit.serial, keys.charging, self.folder)
            for target in self._listed
            for unit in target.units
            if unit.serial and (keys := self.file.devices.get(target.name)) and keys.charging
        ]

    def dump(self) -> dict[str, Any]:
        """Plain data from which an xdist worker gets the very same devices."""
        found = self._discovered
        discovered = None if found is None else [(target.name, asdict(target.units[0])) for target in found]
        file = self.file.model_dump(mode="json", exclude_defaults=True)
        return {"file": file, "folder": str(self.folder), "discovered": discovered}

    @classmethod
    def load(cls, data: dict[str, Any]) -> Inventory:
        discovered = data["discovered"] and [
            Target(name, "android", (Unit(**unit),)) for name, unit in data["discovered"]
        ]
        return cls(DevicesFile.model_validate(data["file"]), Path(data["folder"]), discovered)

    def everything(self) -> list[Target]:
        if self._discovered is None:
            self._discovered = self._servers.discover(self._listed, self.notes)
        return self._listed + self._discovered

    def unused(self) -> list[Target]:
        """The attached phones that no test uses, because devices.yaml neither lists nor discovers them."""
        found = [] if self.file.discovers else self._servers.discover(self._listed, notes=[])
        return [target for target in found if target.serials]

    def names_by_serial(self) -> dict[str, str]:
        """Returns the names of the devices that are known so far. adb is not asked."""
        return {serial: target.name for target in self._listed + (self._discovered or []) for serial in target.serials}

    def terms(self, texts: Iterable[str], where: str) -> list[Term]:
        """Parses a selector, and refuses a word that means nothing here."""
        terms = parse_selector(texts, where)
        for word in sorted(frozenset[str]().union(*map(wanted, terms), *map(unwanted, terms)) - self._listed_words):
            if word not in known_words(self.everything()):
                # This can reach summary.md, so it offers no serial, and no name that was made from one.
                fix = suggest(word, self._listed_words - self.names_by_serial().keys())
                raise self._refusal(
                    f"{where}: no device has the name, tag or serial '{word}'. {fix} `phonerack devices` lists them."
                )
        return terms

    def select(self, text: str, where: str = "--devices") -> list[Target]:
        terms = self.terms([text], where)
        # adb is left alone unless a term could mean a phone that is not listed.
        listed_only = self._listed_words - {"all", "android"}
        targets = self._listed if all(term & listed_only for term in terms) else self.everything()
        for term in terms:
            if any(target.chosen_by([term]) for target in targets):
                continue
            if any(target.chosen_by([wanted(term)]) for target in targets):
                left_out = " and ".join(f"'!{word}'" for word in sorted(unwanted(term)))
                raise self._refusal(f"{where}: no device is left after {left_out}. Exclude fewer devices.")
            raise self._refusal(
                f"{where}: '{'+'.join(sorted(term))}' finds no device. Attach a phone with USB debugging on,"
                f" or measure this machine with --devices host. {AUTO_BLOCKER}"
            )
        return list(filter(None, (target.chosen_by(terms) for target in targets)))

    def locate(self, target: Target, unit: Unit) -> tuple[str, Link | None]:
        """Returns its state in adb's words, and its link if it has one. The device itself is not asked."""
        if unit.ssh:
            from phonerack.devices.remote.board import SshLink

            return "device", SshLink(target.name, unit.ssh)
        return ("device", None) if target.kind == "host" else self._servers.locate(unit, target.label(unit))

    def link(self, target: Target, unit: Unit) -> Link | None:
        """Raises DeviceAbsent unless the device is there. This machine needs no link."""
        state, link = self.locate(target, unit)
        if problem := state_problem(state):
            raise DeviceAbsent(f"{target.name} (serial {unit.serial}): {problem}")
        return link

    def answers(self, target: Target, unit: Unit, wait_s: float = 0) -> bool:
        """Waits up to `wait_s` for the device to be there and booted, and says whether it is."""
        deadline = time.monotonic() + wait_s
        probe = "getprop sys.boot_completed" if target.kind == "android" else "echo 1"
        while True:
            with suppress(HarnessError):
                link = self.link(target, unit)
                if link is None or link.shell(probe, "being probed", PROBE_TIMEOUT_S).stdout.split()[-1:] == ["1"]:
                    return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.5)

    def this_machine(self, progress: Progress = silent) -> Device:
        """The device on which reference outputs are computed."""
        return Host(progress=progress)

    def look_at(self, target: Target, unit: Unit, progress: Progress = silent) -> Host | Remote:
        """Returns the device without a lease, which is enough for reading its facts and state."""
        link, keys = self.link(target, unit), self.file.devices.get(target.name)
        if link is None:
            return Host(target.name, progress)
        if target.kind == "linux":
            from phonerack.devices.remote.board import Board

            return Board(link, self.file, self._token, progress, keys.python if keys else None)
        from phonerack.devices.android.phone import Phone

        charger = Charger.of(link.name, link.address, keys.charging, self.folder) if keys and keys.charging else None
        return Phone(link, self.file, self._token, progress, charger, keys.battery_cells if keys else 1)

    @contextmanager
    def connect(self, target: Target, unit: Unit, progress: Progress = silent) -> Iterator[Device]:
        """The one way in which a test gets its device."""
        device = self.look_at(target, unit, progress)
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
