"""How slow steps wait, and tell the user what they are doing."""

import contextlib
import time
from collections.abc import Callable
from typing import Protocol

from phonerack.support.printable import printable

Progress = Callable[[str], None]
QUIET_S = 10.0
"""How long nothing must have been said before a routine message is shown."""


class Routine(str):
    """A message that comes so often that it is worth showing only when nothing else has been said for a while."""


class Interim(Routine):
    """What the launches so far suggest, such as the change in an A/B that is not decided yet."""


def silent(message: str) -> None:
    """The default for library use."""


class Clock(Protocol):
    """The module `time`, or a clock that a test advances."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


def progress_lines(device: str, write: Callable[[str], object]) -> Progress:
    """Returns a device's progress. It counts launches aloud only in a long test, and says anything else at once."""
    last_at = time.monotonic()

    def progress(message: str) -> None:
        nonlocal last_at
        if not isinstance(message, Routine) or time.monotonic() - last_at >= QUIET_S:
            last_at = time.monotonic()
            with contextlib.suppress(OSError):  # a closed terminal must not change a verdict
                write(printable(f"[{device}] {message}"))

    return progress
