"""Who accepted a night, when and why. It is kept in that night's result, under `accepted`."""

from __future__ import annotations

import getpass
import os
from datetime import UTC, datetime

from phonerack.support.json_type import Json

FIELD = "accepted"


def acceptance(reason: str | None) -> Json:
    """Describes an accept that is made now."""
    return {"by": _who(), "at": datetime.now(UTC).isoformat(timespec="seconds"), "reason": reason or None}


def acceptance_text(result: Json) -> str:
    """Returns words such as `accepted by ana at ...: a larger vocabulary`. An older history knows only the first."""
    known = result.get(FIELD)
    if not isinstance(known, dict):
        return "accepted"
    words = {" by ": known.get("by"), " at ": known.get("at"), ": ": known.get("reason")}
    return "accepted" + "".join(before + " ".join(str(text).split()) for before, text in words.items() if text)


def _who() -> str | None:
    try:
        return os.environ.get("GITHUB_ACTOR") or getpass.getuser()  # all of a rack's workflows share one account
    except (KeyError, OSError):  # a container's user may have no name
        return None
