"""A shell on another machine, and a way to put files there."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from phonerack.errors import DeviceTimeout
from phonerack.support.process import Exited

CALL_TIMEOUT_S = 20.0
PROBE_TIMEOUT_S = 5.0
_DIVIDER = "--phonerack--"


class Link(ABC):
    """Calls raise DeviceFault or DeviceTimeout, and may come from several threads."""

    def __init__(self, name: str, address: str) -> None:
        self.name, self.address = name, address
        self._is_given_up = False
        self._interrupts: list[Callable[[], None]] = []

    @abstractmethod
    def shell(
        self, script: str, doing: str, timeout_s: float = CALL_TIMEOUT_S, stdin: bytes = b"", hold_stdin: bool = False
    ) -> Exited:
        """A long script goes through stdin, so it cannot have input of its own."""

    @abstractmethod
    def push(self, source: Path, target: str, timeout_s: float) -> None:
        """Streams a file. After a failure, part of it may be left under `target`."""

    @abstractmethod
    def command(self, script: str) -> str:
        """Returns what a person would type on this machine to run `script` there."""

    def ask(self, doing: str, *commands: str) -> list[str]:
        """Returns each command's output, in one round trip."""
        output = self.shell(f"; echo; echo {_DIVIDER}; ".join(commands), doing).stdout
        parts = re.split(rf"^{_DIVIDER}\r?\n", output, flags=re.MULTILINE)
        return (parts + [""] * len(commands))[: len(commands)]

    def give_up(self) -> None:
        """The device is frozen: calls under way end now, and later ones do not each wait for their deadline."""
        self._is_given_up = True
        for interrupt in list(self._interrupts):
            with suppress(OSError):
                interrupt()

    def _refuse_if_given_up(self, doing: str) -> None:
        if self._is_given_up:
            raise DeviceTimeout(f"{self.name} stopped answering while {doing}. Restart it.")

    @contextmanager
    def _interruptible(self, interrupt: Callable[[], None], doing: str) -> Iterator[None]:
        self._interrupts.append(interrupt)
        try:
            self._refuse_if_given_up(doing)
            yield
        finally:
            self._interrupts.remove(interrupt)
            self._refuse_if_given_up(doing)
