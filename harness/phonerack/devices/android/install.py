"""The runners that are installed on a phone.

Each has a note on the phone. Its first line is the APK's SHA-256, and the others are the checksums of what Android
made of the APK when it was installed. The note's time says when the runner was last used.
"""

from __future__ import annotations

import re
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from phonerack.devices.android import front
from phonerack.devices.remote.link import Link
from phonerack.devices.remote.storage import Spare, Storage, kilobytes_to_mb
from phonerack.devices.state import AUTO_BLOCKER
from phonerack.errors import DeviceError, DeviceFault, InstallRefused
from phonerack.support.cache import file_sha256
from phonerack.support.progress import Progress

ROOT = "/data/local/tmp/phonerack"
"""The folder of all our files on a phone."""
NOTES = f"{ROOT}/installed"
PACKAGE_PREFIX = "dev.phonerack.runner.h"
MAX_RUNNERS = 6  # those that were used longest ago make way
_INSTALL_TIMEOUT_S = 180
# Without a user, `pm` asks for all of them, and fails on one that is closed to the shell, such as a Secure Folder.
_LIST_RUNNERS = f"pm list packages --user $(am get-current-user) {PACKAGE_PREFIX}"
_DAMAGED = "damaged"
_DIVIDER = "--as-found--"
_NO_SPACE = "INSTALL_FAILED_INSUFFICIENT_STORAGE"
_CURED_BY_UNINSTALL = ("INSTALL_FAILED_UPDATE_INCOMPATIBLE", "INSTALL_FAILED_VERSION_DOWNGRADE")
_OTHER_FIX = f"Try `adb install` on the file from `phonerack build-runner`. {AUTO_BLOCKER}"
_FIXES = {
    _NO_SPACE: "Free some space on it.",
    "INSTALL_FAILED_NO_MATCHING_ABIS": "Use an AAR that has libraries for its ABI.",
}
_LOOK_EVERY_S = 15
_WAITING = "phonerack: it waits on"
_PLAY_PROTECT = "com.android.vending"
# The packages whose window, in front during an install, is a question to the user.
_ASKERS = (_PLAY_PROTECT, "packageinstaller", "safecenter", "securitycenter", "appdetail")
_VERIFIER = "A verifier such as Play Protect stopped it. Turn off the developer option 'Verify apps over USB'."
_ACCEPT = "Accept the prompt on its screen, and tell the phone not to ask again."
_REFUSAL_FIXES = {
    "INSTALL_FAILED_USER_RESTRICTED": "Turn on 'Install via USB' in its developer options, and accept the prompt.",
    "INSTALL_FAILED_ABORTED": _ACCEPT,
    "INSTALL_FAILED_VERIFICATION_FAILURE": _VERIFIER,
}


@dataclass(frozen=True)
class App:
    """An APK of ours."""

    path: Path
    package: str
    is_prebuilt: bool


@dataclass(frozen=True)
class Installation:
    ok: bool
    code: str | None = None


def parse_install(text: str) -> Installation:
    if codes := re.findall(r"Failure \[(-?\w+)", text):
        return Installation(False, codes[-1])
    if "not enough space" in text:  # a Java exception, without a code
        return Installation(False, _NO_SPACE)
    return Installation("Success" in (line.strip() for line in text.splitlines()))


def ensure_installed(link: Link, storage: Storage, apk: App, kept: Collection[str], progress: Progress) -> bool:
    """Returns whether it had to be installed. The packages of `kept` hold a job's results, and are left alone."""
    note, sha256 = f"{NOTES}/{apk.package}", file_sha256(apk.path)
    found = link.shell(f"pm path {apk.package}; cat {note}; touch -c {note}", "looking for the runner").stdout
    # Our own build's name stands for its content. A prebuilt one can have been changed under its name.
    is_the_same = "package:" in found and (sha256 in found or not apk.is_prebuilt)
    if is_the_same and _DAMAGED not in found.splitlines():
        return False
    if "package:" in found and not is_the_same and apk.package in kept:
        raise DeviceError(f"{link.name}: this APK would replace one whose detached job is not collected. Run its test.")
    progress("installing the runner")
    others = "".join(f" | grep -vx {name}" for name in kept)
    oldest = f"ls -t {NOTES} | grep ^{PACKAGE_PREFIX} | tail -n +{MAX_RUNNERS}{others}"
    remove = f"for name in $({oldest}); do pm uninstall $name; rm -f {NOTES}/$name; done"
    link.shell(remove, "removing old runners", _INSTALL_TIMEOUT_S)
    remote = f"{storage.root}/partial/{uuid.uuid4().hex}.apk"
    storage.push_verified(apk.path, remote)
    said = _install(link, remote)
    if parse_install(said).code in _CURED_BY_UNINSTALL and apk.package not in kept:
        link.shell(f"pm uninstall {apk.package}", "replacing the runner", _INSTALL_TIMEOUT_S)
        said = _install(link, remote)
    outcome = parse_install(said)
    # An install over adb is not compiled ahead, so the runner would begin every launch in the interpreter.
    prepare = f"cmd package compile -m speed -f {apk.package} >/dev/null 2>&1; {front.allow(apk.package)}"
    finish = f"{prepare}; mkdir -p {NOTES}; {{ echo {sha256}; {_checksums(apk.package)}; }} >{note}"
    script = f"rm -f {remote}; {finish if outcome.ok else 'df -h /data'}"
    after = link.shell(script, "tidying up", _INSTALL_TIMEOUT_S).stdout
    if not outcome.ok:
        if refused := refusal(link.name, "the runner", said):
            raise refused
        fix = _FIXES.get(outcome.code or "", _OTHER_FIX)
        space = f"\n{after.strip()}" if outcome.code == _NO_SPACE else ""
        raise DeviceFault(f"{link.name} refused the runner: {said[:600] or 'no reason given'}\n{fix}{space}")
    return True


def _install(link: Link, path: str) -> str:
    doing = "installing the runner (is a prompt on its screen?)"
    return link.shell(watched(f"pm install -r {path}"), doing, _INSTALL_TIMEOUT_S).text


def is_intact(link: Link, package: str) -> bool:
    """Whether the APK, and any libraries that were extracted from it, are as they were when it was installed."""
    script = f"tail -n +2 {NOTES}/{package}; echo {_DIVIDER}; {_checksums(package)}"
    said = link.shell(script, "verifying the runner", _INSTALL_TIMEOUT_S).stdout
    noted, _, found = said.partition(_DIVIDER)
    return "base.apk" in found and noted.split() == found.split()


def discard(link: Link, package: str, kept: Collection[str]) -> None:
    """Sees to it that the next test installs this runner again.

    An uninstall would take a job's results with it, so a package of `kept` is only marked, to be replaced in place.
    """
    note = f"{NOTES}/{package}"
    mark = f"mkdir -p {NOTES}; echo {_DAMAGED} >>{note}"
    script = mark if package in kept else f"{mark}; pm uninstall {package} && rm -f {note}"
    link.shell(script, "removing a damaged runner", _INSTALL_TIMEOUT_S)


def each_runner(command: str) -> str:
    """A script that runs `command` on the package of every runner that is installed."""
    return f"for name in $({_LIST_RUNNERS}); do {command} ${{name#package:}}; done"


def uninstall_all(link: Link) -> None:
    """The list is read again afterwards, because `pm` can fail and still exit with 0."""
    left = link.shell(f"{each_runner('pm uninstall')} >/dev/null 2>&1; {_LIST_RUNNERS}", "being cleaned", 300)
    if left.status or "package:" in left.stdout or "Exception" in left.text:
        raise DeviceError(
            f"{link.name} could not be cleaned of its runners: {left.text[:300]}\nSwitch the phone to its owner, or"
            " uninstall 'phonerack runner' in its settings."
        )


def spare_runners(link: Link, kept: Collection[str]) -> list[Spare]:
    """Returns the runners that may be uninstalled to make room, with those that were used longest ago first."""
    size = f'{_find_folder("$name")} && echo $name $(du -sk "$folder" 2>/dev/null)'
    script = f"for name in $(ls -tr {NOTES}); do {size}; done"
    listing = link.shell(script, "measuring its runners", _INSTALL_TIMEOUT_S).stdout
    return [
        Spare(kilobytes_to_mb(kilobytes), f"pm uninstall {package}; rm -f {NOTES}/{package}")
        for package, kilobytes in re.findall(rf"^({PACKAGE_PREFIX}\w+) (\d+) ", listing, re.MULTILINE)
        if package not in kept
    ]


def _find_folder(package: str) -> str:
    """A command that sets $folder to where the package is installed, or fails."""
    return f'apk=$(pm path {package}); apk=${{apk#package:}}; folder=${{apk%/*}}; [ -n "$folder" ]'


def _checksums(package: str) -> str:
    return f'( {_find_folder(package)} && cd "$folder" && md5sum base.apk lib/*.so lib/*/*.so ) 2>/dev/null'


def watched(install: str) -> str:
    """Wraps `pm install`, and ends it if a prompt has the screen after it has run for a while."""
    prompt = f"dumpsys window | grep mCurrentFocus | grep -E '{'|'.join(_ASKERS)}'"
    end = "pkill -P $pm 2>/dev/null; kill $pm 2>/dev/null"  # from Android 8 on, pm is a script whose child installs
    look = f'((++tenths % {_LOOK_EVERY_S * 10})) || {{ on=$({prompt}) && {{ echo "{_WAITING} $on"; {end}; }}; }}'
    return f"{install} & pm=$! tenths=0; while kill -0 $pm 2>/dev/null; do sleep 0.1; {look}; done"


def refusal(device: str, app: str, said: str) -> InstallRefused | None:
    """Returns the error for an install that needs a person, if `pm` said so."""
    if window := re.search(rf"{_WAITING} .*?([\w.]+)(?:/\S*)?}}", said):
        fix = _VERIFIER if window[1] == _PLAY_PROTECT else _ACCEPT
        return InstallRefused(f"{device}: the install of {app} waits for a person, on a screen of {window[1]}.\n{fix}")
    for code, fix in _REFUSAL_FIXES.items():
        if code in said:
            return InstallRefused(f"{device} refused {app}: {said[:600]}\n{fix}")
    return None
