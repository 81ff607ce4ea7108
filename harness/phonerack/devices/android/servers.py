"""Finds phones on the run's adb servers, and connects wireless ones."""

from __future__ import annotations

import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future, wait
from multiprocessing.pool import ThreadPool

from phonerack.devices.android.adb import AdbEntry, AdbLink, NoAdb, Server
from phonerack.devices.remote.link import CALL_TIMEOUT_S, PROBE_TIMEOUT_S
from phonerack.devices.targets import Target, Unit, known_words
from phonerack.errors import DeviceError, HarnessError

_SILENT_WAIT_S = 3
_IDENTITY = "getprop ro.serialno; cat /proc/sys/kernel/random/boot_id"


def is_wireless(serial: str | None) -> bool:
    return bool(re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):\d{2,5}", serial or ""))


def _is_on_network(phone: AdbEntry) -> bool:
    """adb names a phone that it has paired with after its mDNS service."""
    return is_wireless(phone.serial) or "._adb" in phone.serial


class Servers:
    def __init__(self, listed: dict[str, str]) -> None:
        self._servers = {name: Server.at(address) for name, address in listed.items()} or {
            "adb": Server.from_environment()
        }
        self._silent: dict[Server, tuple[HarnessError, float]] = {}

    def discover(self, listed: list[Target], notes: list[str]) -> list[Target]:
        found: list[tuple[str, AdbEntry]] = []
        targets: list[Target] = []
        answers = self._ask(self._servers.values())
        for name, server in self._servers.items():
            try:
                found += [(name, phone) for phone in answers[server].result()]
            except NoAdb as error:
                notes.append(f"no phone can be found: {error}")
            except HarnessError:  # its phones are unknown, so it stands in for them, and fails their tests
                targets.append(Target(_free_name(name, listed), "android", (Unit(server=name),)))
        taken = frozenset[str]().union(*(target.serials for target in listed))
        found = sorted(
            (pair for pair in self._once_each(found, taken) if pair[1].serial not in taken),
            key=lambda pair: (pair[1].serial, pair[0], pair[1].usb or ""),
        )
        anywhere, on_one = (
            Counter(phone.serial for _, phone in found),
            Counter((name, phone.serial) for name, phone in found),
        )
        for name, phone in found:
            usb = phone.usb if on_one[name, phone.serial] > 1 else None
            parts = [
                phone.serial,
                *([name] if anywhere[phone.serial] > on_one[name, phone.serial] else []),
                *([f"usb-{usb}"] if usb else []),
            ]
            targets.append(
                Target(_free_name("-".join(parts), listed + targets), "android", (Unit(phone.serial, None, name, usb),))
            )
        return targets

    def locate(self, unit: Unit, label: str) -> tuple[str, AdbLink | None]:
        """A phone's state as adb has it now, or `missing`, and its link if it can be used."""
        servers = [self._servers[unit.server]] if unit.server else list(self._servers.values())
        found, failure = self._look(unit, servers)
        if is_wireless(unit.serial) and not any(phone.state in ("device", "unauthorized") for _, phone in found):
            (found[0][0] if found else servers[0]).reconnect(unit.serial or "")
            found, failure = self._look(unit, servers)
        usable = [(server, phone) for server, phone in found if phone.state == "device"]
        if len(usable) > 1 and not is_wireless(unit.serial):
            raise DeviceError(
                f"{label}: {len(usable)} phones have the serial {unit.serial}. Unplug all but one, or leave it out of"
                " devices.yaml, so that each is discovered by its server and USB port."
            )
        if usable:
            return "device", AdbLink(label, *usable[0], by_id=unit.usb is not None)
        if failure and not found:
            raise failure
        return found[0][1].state if found else "missing", None

    def _once_each(self, found: list[tuple[str, AdbEntry]], listed: frozenset[str]) -> list[tuple[str, AdbEntry]]:
        """A phone on both a cable and Wi-Fi is in adb's list twice. Its listed serial is kept, or else the cable's."""
        if len(found) < 2 or not any(_is_on_network(phone) and phone.state == "device" for _, phone in found):
            return found
        ordered = sorted(
            found, key=lambda pair: (pair[1].serial not in listed, _is_on_network(pair[1]), pair[1].serial)
        )
        with ThreadPool(len(ordered)) as pool:
            identities = pool.starmap(self._identity, ordered)
        return [pair for at, pair in enumerate(ordered) if not identities[at] or identities[at] not in identities[:at]]

    def _identity(self, server: str, phone: AdbEntry) -> list[str]:
        """Returns a phone's serial number and, as cheap phones share one, its boot's id. A silent phone gives []."""
        if phone.state != "device":
            return []
        link = AdbLink(phone.serial, self._servers[server], phone, by_id=phone.transport_id is not None)
        try:
            said = link.shell(_IDENTITY, "saying which phone it is", PROBE_TIMEOUT_S).stdout.split()
        except HarnessError:  # its tests will say what is wrong with it
            return []
        return said if len(said) == 2 else []

    def _look(self, unit: Unit, servers: list[Server]) -> tuple[list[tuple[Server, AdbEntry]], HarnessError | None]:
        found, failure = [], None
        for server, answer in self._ask(servers).items():
            try:
                found += [(server, p) for p in answer.result() if p.serial == unit.serial and unit.usb in (None, p.usb)]
            except HarnessError as error:  # it may well be on another
                failure = error
        return found, failure

    def _ask(self, servers: Iterable[Server]) -> dict[Server, Future[list[AdbEntry]]]:
        """Asks all of them at once, and returns when each has answered or passed its deadline."""
        answers: dict[Server, Future[list[AdbEntry]]] = {server: Future() for server in servers}
        for server, answer in answers.items():
            # Not in a pool, whose threads the interpreter would wait for after Ctrl-C.
            threading.Thread(target=self._answer, args=(server, answer), daemon=True).start()
        wait(answers.values(), _SILENT_WAIT_S)
        if slow := [str(server) for server, answer in answers.items() if not answer.done()]:
            # Phones are looked for before any test is under way, so there is no test's progress to report to.
            print(f"waiting up to {CALL_TIMEOUT_S:.0f} s for adb at {', '.join(slow)}", file=sys.stderr, flush=True)
            wait(answers.values())
        return answers

    def _answer(self, server: Server, answer: Future[list[AdbEntry]]) -> None:
        try:
            answer.set_result(self._attached(server))
        except Exception as error:
            answer.set_exception(error)

    def _attached(self, server: Server) -> list[AdbEntry]:
        """Lists a server's phones. One that was slow to fail is left alone for a while, or every test would wait."""
        error, until = self._silent.get(server, (None, 0.0))
        if error and time.monotonic() < until:
            raise error
        started = time.monotonic()
        try:
            return server.attached()
        except HarnessError as failure:
            self._silent[server] = failure, time.monotonic() + 10 * (time.monotonic() - started)
            raise


def _free_name(text: str, targets: list[Target]) -> str:
    name = re.sub(r"[^\w.-]+", "_", text)
    while name in known_words(targets):
        name += "_"
    return name
