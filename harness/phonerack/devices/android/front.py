"""Gets the runner's activity onto the screen of a phone that does not let an app show itself from the background."""

from __future__ import annotations

from phonerack.devices.remote.link import Link
from phonerack.errors import NeverInFront

_ACTIVITY = "dev.phonerack.app.FrontActivity"
MIUI_OP = 10021
"""Xiaomi's permission to start an activity from the background."""
_MIUI_SETTING = "Display pop-up windows while running in the background"


def allow(package: str) -> str:
    """A command that grants Xiaomi's permission. Other phones lack it, and some Xiaomis keep it from the shell."""
    return f"appops set {package} {MIUI_OP} allow >/dev/null 2>&1"


def helped(instrument: str, package: str) -> str:
    """Wraps `am instrument`, so that the shell starts the activity if the runner says that it is still behind.

    The shell reads slowly, so it looks only at the lines that come before the runtime's.
    """
    start = f"am start --activity-no-animation -n {package}/{_ACTIVITY} >/dev/null 2>&1 </dev/null"
    react = f"""case $line in *'"event":"behind"'*) {start} ;; *'"event":"runtime"'*) break ;; esac"""
    return (
        f'{instrument} | {{ while IFS= read -r line || [ -n "$line" ]; do print -r -- "$line"; {react}; done; cat; }}'
    )


def refusal(link: Link, package: str) -> NeverInFront:
    log, op = link.ask("reading its log", "logcat -d -t 2000", f"appops get {package} {MIUI_OP} 2>&1")
    if "MIUILOG- Permission Denied Activity" in log or f"MIUIOP({MIUI_OP}): ignore" in op:
        fix = (
            f"MIUI denied its activity. In Settings, under Apps, 'phonerack runner' and 'Other permissions', allow"
            f" '{_MIUI_SETTING}'. Turn on the developer option 'USB debugging (Security settings)' too, so that the"
            " next runner is allowed without you."
        )
    else:
        fix = "Unlock the phone, close any dialog on its screen, and let the runner show windows from the background."
    return NeverInFront(
        f"{link.name}: the runner never came to the front, though the shell also tried to start it. {fix}"
        " To measure anyway: --slo-allow=not-in-front"
    )
