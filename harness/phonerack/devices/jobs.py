"""The interface to a device's detached jobs: batches of launches that it makes by itself, with no link to us."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from phonerack.support.json_type import Json

JOB_FORMAT = 1


@dataclass(frozen=True)
class Job:
    name: str
    title: str
    package: str
    """The app that runs it."""
    launches: list[Json]
    """What the app is asked, once for each launch."""
    files: list[str]
    """The stored files that it reads."""
    deadline_s: int
    """How long its launches may take together."""
    waits_s: float
    """How long they are known to rest, or to hold a load."""
    load_ms: int
    needs_battery: bool


@dataclass(frozen=True)
class Marker:
    """A job that is not collected yet. It is stored on the device, where every run of any host can see it."""

    name: str
    title: str
    package: str
    run: str
    results: str
    launches: int
    load_ms: int
    """How long each timed launch is monitored under load."""
    files: list[str]
    began_s: int
    """On the phone's clock, as is `until_s`."""
    until_s: int
    boot: str
    format: int = JOB_FORMAT
    is_running: bool = True


class Jobs(ABC):
    uncollected: dict[str, Marker]

    @abstractmethod
    def run(self, job: Job) -> Marker:
        """Starts a job, and returns once it has ended. Raises JobAway if the device leaves before that."""

    @abstractmethod
    def release(self, marker: Marker) -> None:
        """Marks a job as collected, and removes its results."""

    @abstractmethod
    def clock(self) -> tuple[int, str]:
        """Returns the device's time in seconds, and an id of its current boot."""
