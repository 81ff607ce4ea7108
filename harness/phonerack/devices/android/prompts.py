"""Installs that a phone refuses, or leaves waiting for a person. Another try would meet the same."""

from __future__ import annotations

import re

from phonerack.errors import InstallRefused

_LOOK_EVERY_S = 15
_WAITING = "phonerack: it waits on"
_PLAY_PROTECT = "com.android.vending"
# The packages whose window, in front during an install, is a question to the user.
_ASKERS = (_PLAY_PROTECT, "packageinstaller", "safecenter", "securitycenter", "appdetail")
_VERIFIER = "A verifier such as Play Protect stopped it. Turn off the developer option 'Verify apps over USB'."
_ACCEPT = "Accept the prompt on its screen, and tell the phone not to ask again."
_FIXES = {
    "INSTALL_FAILED_USER_RESTRICTED": "Turn on 'Install via USB' in its developer options, and accept the prompt.",
    "INSTALL_FAILED_ABORTED": _ACCEPT,
    "INSTALL_FAILED_VERIFICATION_FAILURE": _VERIFIER,
}


def watched(install: str) -> str:
    """Wraps `pm install`, and ends it if a prompt has the screen after it has run for a while."""
    prompt = f"dumpsys window | grep mCurrentFocus | grep -E '{'|'.join(_ASKERS)}'"
    end = "pkill -P $pm 2>/dev/null; kill $pm 2>/dev/null"  # from Android 8 on, pm is a script whose child installs
    look = f'((++tenths % {_LOOK_EVERY_S * 10})) || {{ on=$({prompt}) && {{ echo "{_WAITING} $on"; {end}; }}; }}'
    return f"{install} & pm=$! tenths=0; while kill -0 $pm 2>/dev/null; do sleep 0.1; {look}; done"


def refusal(device: str, said: str) -> InstallRefused | None:
    if window := re.search(rf"{_WAITING} .*?([\w.]+)(?:/\S*)?}}", said):
        fix = _VERIFIER if window[1] == _PLAY_PROTECT else _ACCEPT
        return InstallRefused(f"{device}: the runner's install waits for a person, on a screen of {window[1]}.\n{fix}")
    for code, fix in _FIXES.items():
        if code in said:
            return InstallRefused(f"{device} refused the runner: {said[:600]}\n{fix}")
    return None
