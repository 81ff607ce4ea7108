"""Reads `adb devices -l`, which also shows the phones that cannot be used."""

from __future__ import annotations

import re
from dataclasses import dataclass

from phonerack.devices.state import ReadinessProblem

_STATES = (
    "device|offline|unauthorized|authorizing|connecting|bootloader|recovery|rescue|sideload|host|unknown|detached"
    "|no permissions"
)
AUTO_BLOCKER = "On a Samsung, turn off Auto Blocker, under 'Security and privacy'."
# A serial may hold spaces, and so may the sentence that begins "no permissions".
_LINE = re.compile(rf"(?P<serial>.+?)\s+(?P<state>{_STATES})(?P<rest>$|[\s;].*)")


@dataclass(frozen=True)
class Attached:
    serial: str
    state: str
    transport_id: int | None = None
    usb: str | None = None


def parse_devices(text: str) -> list[Attached]:
    phones = []
    for line in text.splitlines():
        found = _LINE.fullmatch(line.strip())
        if found and not line.startswith(("*", "List of devices")):
            transport = re.search(r"\btransport_id:(\d+)$", found["rest"])
            usb = re.search(r"\busb:(\S+)", found["rest"])
            transport_id = int(transport[1]) if transport else None
            phones.append(Attached(found["serial"], found["state"], transport_id, usb[1] if usb else None))
    return phones


def state_problem(state: str) -> ReadinessProblem | None:
    """`state` is adb's, or `missing`."""
    match state:
        case "device":
            return None
        case "missing":
            return ReadinessProblem(
                "missing", "it is not attached", f"Check its cable and that USB debugging is on. {AUTO_BLOCKER}"
            )
        case "unauthorized" | "authorizing":
            fix = "Unlock it, and accept 'Allow USB debugging?' with 'Always allow'."
            return ReadinessProblem("unauthorized", "it is unauthorized", fix)
        case "no permissions":
            fix = "Install udev rules for Android phones, join the plugdev group, and plug it in again."
            return ReadinessProblem("no-permissions", "this user may not open its USB port", fix)
        case "offline" | "connecting" | "unknown" | "detached":
            return ReadinessProblem("offline", f"it is {state}", "Plug it in again, or run `adb reconnect offline`.")
    return ReadinessProblem("not-booted", f"it is in {state} mode", "Restart it into Android.")
