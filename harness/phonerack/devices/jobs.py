"""The interface to a device's detached jobs: batches of launches that it makes by itself, with no link to us."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from phonerack.devices.runner import Runner
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.support.json_type import Json

JOB_FORMAT = 1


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
    def run(self, name: str, title: str, runner: Runner, requests: list[Json]) -> Marker:
        """Starts a job, and returns once it has ended. Raises JobAway if the device leaves before that."""

    @abstractmethod
    def collect(self, marker: Marker, index: int, runner: Runner) -> Transcript | None:
        """Returns one launch of a job that has ended, or None if the job was stopped before that launch was over."""

    @abstractmethod
    def release(self, marker: Marker) -> None:
        """Marks a job as collected, and removes its results."""

    @abstractmethod
    def clock(self) -> tuple[int, str]:
        """Returns the device's time in seconds, and an id of its current boot."""
