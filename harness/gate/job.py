"""One test to run, and the ways in which it can end early."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from harness.devices.inventory import Slot
from harness.progress import Progress, silent
from harness.spec.runtime import Runtime
from harness.spec.slo import Case


@dataclass(frozen=True)
class Options:
    """What is the same for every test of a run."""

    runtime: Runtime = field(default_factory=Runtime)
    quick: bool = False


@dataclass(frozen=True)
class Job:
    id: str
    case: Case
    slot: Slot
    provider: str
    options: Options
    progress: Progress = silent

    @property
    def is_optional(self) -> bool:
        """Nobody asked for this provider by name, so a device that cannot use it skips it."""
        return self.case.keys.providers is None and self.provider != "cpu"

    @property
    def fixed_launches(self) -> int | None:
        return 1 if self.options.quick else self.case.keys.launches


class Ended(Exception):
    """A verdict that needs no more launches."""

    def __init__(self, verdict: str, cause: str | None, message: str, **details: Any) -> None:
        super().__init__(message)
        self.verdict, self.cause, self.details = verdict, cause, details
