"""Progress as plain lines, which read as well in a CI log as in a terminal."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from phonerack.support.printable import printable
from phonerack.support.progress import Progress, Routine

_QUIET_S = 10.0


def progress_lines(device: str, write: Callable[[str], object]) -> Progress:
    """Returns a device's progress. It counts launches aloud only in a long test, and says anything else at once."""
    last_at = time.monotonic()

    def progress(message: str) -> None:
        nonlocal last_at
        if not isinstance(message, Routine) or time.monotonic() - last_at >= _QUIET_S:
            last_at = time.monotonic()
            with contextlib.suppress(OSError):  # a closed terminal must not change a verdict
                write(printable(f"[{device}] {message}"))

    return progress
