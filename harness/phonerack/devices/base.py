"""The interface through which a test uses a device, and its detached jobs."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from phonerack.devices.state import Info, State
from phonerack.support.json_type import Json
from phonerack.support.process import Exited
from phonerack.support.progress import Progress

GRACE_S = 10.0
"""How long past its own deadline a process has to report that, before it is stopped from outside."""
JOB_FORMAT = 1


@dataclass(frozen=True)
class StoredFile:
    name: str
    """Its path in the device's storage, which begins with a digest."""
    source: Path
    words: str
    """What a message calls it."""
    is_evictable: bool = False
    """Whether the next push may remove it to make room, though its test has not ended."""


@dataclass(frozen=True)
class Job:
    """A batch of launches that a device makes by itself, with no link to us."""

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
    """A device's detached jobs."""

    uncollected: dict[str, Marker]
    is_unplugged_by_hand = True
    """Otherwise a hub does it, which may have to be turned on again by the clock."""

    @abstractmethod
    def run(self, job: Job) -> Marker:
        """Starts a job, and returns once it has ended. Raises JobAway if the device leaves before that."""

    @abstractmethod
    def release(self, marker: Marker) -> None:
        """Marks a job as collected, and removes its results."""

    @abstractmethod
    def clock(self) -> tuple[int, str]:
        """Returns the device's time in seconds, and an id of its current boot."""


class Device(ABC):
    """A machine that runs tests. Every method has a deadline, and raises only HarnessError."""

    name: str
    kind: str
    serial: str | None = None
    info: Info
    progress: Progress
    battery_cells = 1
    jobs: Jobs | None = None
    """Only phones can run detached jobs."""
    max_batch_bytes = math.inf
    """How much evictable data one launch may need at once."""

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def run_tool(self, program: Path, arguments: list[str], timeout_s: float) -> str:
        """Runs a program of the user's on the device, and returns all that it printed."""

    @abstractmethod
    def work_folder(self) -> str:
        """Returns where a launch may make a folder of its own, whose name begins with `tmp`."""

    @abstractmethod
    def shell(self, script: str, doing: str, timeout_s: float) -> Exited:
        """Runs a script in a POSIX shell that has a session of its own."""

    def by_hand(self, script: str) -> str:
        """Returns what a person would type on this machine to run `script` on the device."""
        return script

    def store(self, files: Sequence[StoredFile]) -> tuple[list[str], int]:
        """Returns where a process on the device can read these files, and the bytes that had to be pushed."""
        return [str(file.source) for file in files], 0

    def remove_damaged(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        """Verifies its copies of these files, and removes and returns the damaged ones."""
        return []

    def make_room(self, wanted_mb: float) -> bool:
        """Frees this much by removing files and apps of ours that are not in use. Returns whether it could."""
        return False

    def release_files(self) -> None:
        """Says that nothing which was stored so far is in use any more, so that it may be removed to make room."""
        return

    def leased(self) -> AbstractContextManager[None]:
        """Keeps other runs off the device."""
        return nullcontext()

    def may_have_energy_counters(self) -> bool:
        return True

    def on_battery(self) -> AbstractContextManager[str | None]:
        """Stops charging for a while if it can. Yields the reason if the battery's gauge is known to be of no use."""
        return nullcontext()
