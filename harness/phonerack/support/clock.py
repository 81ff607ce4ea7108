"""The clock that the gate's waits use. Tests pass one that they can advance."""

from typing import Protocol


class Clock(Protocol):
    """The standard library's `time` module is one."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...
