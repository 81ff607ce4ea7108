"""One run at a time on a device, across processes and machines.

The lease is a line in a file on the device, `token expiry owner`, changed under flock. Its expiry is on the device's
own clock, so the hosts' clocks need not agree.
"""

from __future__ import annotations

import getpass
import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from shlex import quote

from phonerack.devices.remote.link import PROBE_TIMEOUT_S, Link
from phonerack.errors import DeviceBusy, DeviceFault, DeviceTimeout, HarnessError
from phonerack.support.process import Exited
from phonerack.support.progress import Progress

LIFE_S = 30
_RENEW_EVERY_S = 8
_TICKET_LIFE_S = 5
_POLL_S = 0.5
_LOST = "phonerack: the lease was lost"


def owner_name() -> str:
    try:
        user = getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        user = "someone"
    return re.sub(r"[^\w@. -]", "_", f"{user}@{socket.gethostname()} pid {os.getpid()}")


class Lease:
    def __init__(self, link: Link, root: str, token: str) -> None:
        self._link, self._token = link, token
        self._folder, self._file = quote(str(PurePosixPath(root).parent)), quote(f"{root}.lease")
        self._renewed_at = 0.0

    @contextmanager
    def held(self, wait_s: float, progress: Progress) -> Iterator[bool]:
        """Yields whether the last holder left without tidying up, and may have a runner still going."""
        was_abandoned = self._acquire(wait_s, progress)
        done = threading.Event()
        threading.Thread(target=self._keep_alive, args=(done,), daemon=True).start()
        try:
            yield was_abandoned
        finally:
            done.set()
            with suppress(HarnessError):  # it lapses by itself
                self._link.shell(self._if_ours(f"rm -f {self._file}"), "being freed", PROBE_TIMEOUT_S)

    def guarded(self, script: str, doing: str, timeout_s: float, stdin: bytes, hold_stdin: bool = False) -> Exited:
        """Runs `script` only if the lease is ours, and discards its output unless it still is afterwards."""
        check = f"{self._if_ours(self._write())} || {{ echo {_LOST} >&2; exit; }}"
        self._renewed_at = time.monotonic()
        done = self._link.shell(f"{check}; {script}; {check}", doing, timeout_s, stdin, hold_stdin)
        if _LOST in done.stderr:
            raise DeviceFault(f"{self._link.name}: this run lost its lease, so the launch was discarded. Run again.")
        return done

    def _acquire(self, wait_s: float, progress: Progress) -> bool:
        # A waiter leaves a ticket, so that a run with many tests cannot take the device back after each one.
        ticket = f"{self._file}.next"
        waiting = f"{self._token} $((now + {_TICKET_LIFE_S})) {quote(owner_name())}"
        script = self._locked(
            f"""is_live() {{  # an expiry far ahead means that the clock was set back
                left=$((${{2:-0}} - now))
                [ -n "$1" ] && [ "$1" != {self._token} ] && [ $left -gt 0 ] && [ $left -le {2 * LIFE_S} ]
            }}
            next=; [ ! -e {ticket} ] || read next next_until next_owner <{ticket}
            if is_live "$token" "$until"; then
                is_live "$next" "$next_until" || echo {waiting} >{ticket}
                echo "held $owner"
            elif is_live "$next" "$next_until"; then echo "held $next_owner"
            else rm -f {ticket}; {self._write()} && echo "ours $token"; fi"""
        )
        deadline, holder = time.monotonic() + wait_s, None
        while True:
            said = self._link.shell(f"mkdir -p {self._folder}; {script}", "being leased")
            word, _, rest = said.stdout.strip().partition(" ")
            if word == "ours":
                self._renewed_at = time.monotonic()
                return bool(rest)
            if word != "held":
                raise DeviceFault(f"{self._link.name} cannot be leased: {said.text[-300:]}. Check its free space.")
            if time.monotonic() >= deadline:
                raise DeviceBusy(
                    f"{self._link.name} is in use by {rest}, still after {wait_s:g} s."
                    " Stop that run, or raise 'lease_wait_s'."
                )
            if rest != holder:
                progress(f"waiting for {(holder := rest)}, which has {self._link.name}, for up to {wait_s:g} s")
            time.sleep(_POLL_S)

    def _keep_alive(self, done: threading.Event) -> None:
        while not done.wait(1):
            if time.monotonic() - self._renewed_at >= _RENEW_EVERY_S:
                try:
                    self._link.shell(self._if_ours(self._write()), "renewing its lease")
                    self._renewed_at = time.monotonic()
                except DeviceTimeout:  # long before a launch's own deadline would show it
                    self._link.give_up()
                    return
                except HarnessError:
                    continue  # the call that the test is making will say what happened

    def _write(self) -> str:
        return f"echo {self._token} $((now + {LIFE_S})) {quote(owner_name())} >{self._file}"

    def _if_ours(self, script: str) -> str:
        return self._locked(f'[ "$token" = {self._token} ] && {script}')

    def _locked(self, script: str) -> str:
        read = f"token= until=0; [ ! -e {self._file} ] || read token until owner <{self._file}"
        return f"( flock 0; now=$(date +%s); {read}; {script} ) <{self._folder}"
