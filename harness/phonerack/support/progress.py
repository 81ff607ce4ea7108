"""How slow steps wait, and tell the user what they are doing."""

from collections.abc import Callable
from typing import Protocol

Progress = Callable[[str], None]


class Routine(str):
    """A message that comes so often that it is worth showing only when nothing else has been said for a while."""


def silent(message: str) -> None:
    """The default for library use."""


class Clock(Protocol):
    """The module `time`, or a clock that a test advances."""

    """The standard library's `time` module is one."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...
