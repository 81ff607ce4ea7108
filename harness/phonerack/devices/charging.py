"""Stops a phone's charging with the user's commands, and sees to it that charging resumes.

A hub may cut data with the power, so each stop is first noted on this machine. A note whose lock nobody holds was
left by a process that died, or whose `resume` failed. Such a phone is resumed as this process ends, and else by the
next run, before that looks for phones.
"""

from __future__ import annotations

import json
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from phonerack.devices.state import Battery
from phonerack.errors import DeviceError, HarnessError
from phonerack.spec.devices import Charging
from phonerack.support.cache import digest, replacing
from phonerack.support.locks import locked
from phonerack.support.printable import printable
from phonerack.support.process import ProcessError, run_process
from phonerack.support.progress import Progress
from phonerack.support.signals import before_exit, uninterrupted

NOTE_FORMAT = 1
RETURN_WAIT_S = 30
_STOP_WAIT_S = 10
_COMMAND_TIMEOUT_S = 60
_WAYS = "Give it 'charging' commands in devices.yaml, use adb over Wi-Fi with no cable, or use a phone with power rails"

_switching = threading.RLock()
"""Held while a command runs and its note changes."""
_looked_after: dict[Path, Charger] = {}
"""The phones that must be charging when this process ends, by the path of their note."""
_stopped_here: set[Path] = set()


def _notes_dir() -> Path:
    return platformdirs.user_state_path("phonerack", appauthor=False) / "charging"


@dataclass(frozen=True)
class Charger:
    name: str
    serial: str
    stop: list[str]
    resume: list[str]
    folder: str

    @classmethod
    def of(cls, name: str, serial: str, commands: Charging, folder: Path) -> Charger:
        stop, resume = (
            [word.replace("{serial}", serial) for word in argv] for argv in (commands.stop, commands.resume)
        )
        return cls(name, serial, stop, resume, str(folder))

    @property
    def note(self) -> Path:
        return _notes_dir() / f"{digest(self.serial)[:16]}.json"

    @contextmanager
    def stopped(self, progress: Progress) -> Iterator[None]:
        note = self.note
        _look_after(self)
        note.parent.mkdir(parents=True, exist_ok=True)
        with locked(note.with_suffix(".lock"), f"another run to resume the charging of {self.name}", progress):
            with replacing(note) as partial:
                partial.write_text(json.dumps({"format": NOTE_FORMAT, **asdict(self)}), encoding="utf-8")
            try:
                with uninterrupted(), _switching:
                    _stopped_here.add(note)
                    self.run("stop")
                yield
            except (KeyboardInterrupt, SystemExit):
                with suppress(DeviceError):  # the run must still end. It tries again as it exits, and reports that
                    self._resume()
                raise
            except BaseException:
                self._resume()
                raise
            self._resume()

    def _resume(self) -> None:
        with uninterrupted(), _switching:
            _stopped_here.discard(self.note)
            self.run("resume")
            self.note.unlink(missing_ok=True)

    def run(self, which: str) -> None:
        argv = self.stop if which == "stop" else self.resume
        program = Path(self.folder, argv[0])
        command = [str(program) if program.is_file() else argv[0], *argv[1:]]
        try:
            done = run_process(command, _COMMAND_TIMEOUT_S, cwd=self.folder, own_session=True)
            if done.status == 0:
                return
            said = f"exit status {done.status}: {done.text[-500:]}"
        except (ProcessError, HarnessError, OSError) as error:
            said = str(error)
        after = " It may not be charging; the next run tries again." if which == "resume" else ""
        raise DeviceError(
            f"{self.name}: the command to {which} charging, {argv}, failed ({said}). Check it in devices.yaml.{after}"
        )


def resume_abandoned(chargers: Iterable[Charger]) -> tuple[list[str], list[str]]:
    """Returns the serials of the phones that charge again, and what to tell the user.

    `chargers` are those of today's devices.yaml. This process also sees to them as it ends.
    """
    for charger in chargers:
        _look_after(charger)
    serials, messages = [], []
    for note in sorted(_notes_dir().glob("[!.]*.json")):
        try:
            if resumed := _resume_if_abandoned(note):
                serials.append(resumed.serial)
                messages.append(f"an earlier run died with the charging of {resumed.name} stopped, so it was resumed")
        except DeviceError as error:
            messages.append(f"an earlier run stopped a phone's charging: {error} To give up, delete {note}.")
    return serials, messages


def _resume_if_abandoned(note: Path, is_own: bool = False) -> Charger | None:
    """Uses the note's own command. If that fails, as when its folder is gone, it falls back on today's."""
    with suppress(Timeout, FileNotFoundError):  # its owner is alive, or has just resumed it
        lock = nullcontext() if is_own else FileLock(note.with_suffix(".lock"), timeout=0)
        with uninterrupted(), _switching, lock:
            charger, today = None, _looked_after.get(note)
            try:
                charger = _noted(note)
                charger.run("resume")
            except DeviceError:
                if today in (None, charger):
                    raise
                charger = _looked_after[note]
                charger.run("resume")
            note.unlink()
            return charger
    return None


def _noted(note: Path) -> Charger:
    try:
        fields = json.loads(note.read_bytes())
        return Charger(*(fields[key] for key in ("name", "serial", "stop", "resume", "folder")))
    except (ValueError, KeyError, TypeError) as error:
        raise DeviceError(f"its note is damaged ({error}), so check that every phone charges.") from None


def _look_after(charger: Charger) -> None:
    _looked_after[charger.note] = charger
    before_exit(_resume_at_exit)


def _resume_at_exit() -> None:
    """Covers a thread that is still measuring, an xdist worker that was killed, and a `resume` that failed."""
    _switching.acquire()  # for good, so that no thread stops a charger after this
    for note in filter(Path.exists, list(_looked_after)):
        try:
            _resume_if_abandoned(note, is_own=note in _stopped_here)
        except DeviceError as error:
            _warn(str(error))


def _warn(message: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print(printable(f"phonerack: {message}"), file=sys.stderr)


@contextmanager
def running_on_battery(
    read: Callable[[], Battery], charger: Charger | None, progress: Progress
) -> Iterator[str | None]:
    """Yields None while the phone is really discharging, or else why it is not."""
    battery = read()
    if battery.is_faked or battery.plugged is None or charger is None:
        yield _why_not_discharging(battery)
        return
    progress("stopping its charging")
    not_charging = f"{charger.name} does not charge after the 'resume' command. Check the hub and the command."
    has_ended_early = True
    try:
        with charger.stopped(progress):
            after = _await(read, lambda battery: battery.plugged is None, _STOP_WAIT_S)
            if after is None:
                reason = "the phone left adb when its charging was stopped: the hub cuts data too. Use adb over Wi-Fi"
            elif after.plugged:
                reason = f"the phone is still on {after.plugged} power after the 'stop' command. Check the hub"
            elif not (reason := _why_not_discharging(after) or ""):
                yield None
        has_ended_early = False
    finally:
        progress(f"waiting up to {RETURN_WAIT_S} s for it to charge again")
        again = _await(read, lambda battery: battery.plugged is not None, RETURN_WAIT_S)
        is_charging = again is not None and again.plugged is not None
        if has_ended_early and not is_charging:  # the exception that ended the test has its own message
            before_exit(lambda: _warn(not_charging))
    if not is_charging:
        raise DeviceError(not_charging)
    if reason:
        yield reason


def _why_not_discharging(battery: Battery) -> str | None:
    if battery.is_faked:
        return "its battery state is faked (UPDATES STOPPED), which stops no charging. Run `dumpsys battery reset`"
    if battery.level_percent is None:
        return "the device has neither a battery nor power rails"
    if battery.plugged or battery.status == "charging":
        source = {"usb": "USB", "ac": "AC"}.get(battery.plugged or "", battery.plugged or "a cable")
        return f"the phone is charging over {source}, so its gauge shows the charger's current. {_WAYS}"
    return None


def _await(read: Callable[[], Battery], is_done: Callable[[Battery], bool], timeout_s: float) -> Battery | None:
    """The last reading, or None if the phone was away."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            battery = read()
        except HarnessError:
            battery = None
        if (battery and is_done(battery)) or time.monotonic() > deadline:
            return battery
        time.sleep(0.25)
