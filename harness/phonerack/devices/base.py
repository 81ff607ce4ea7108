"""The one interface through which a test uses a device."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from phonerack.devices.jobs import Jobs
from phonerack.devices.runner import Runner
from phonerack.devices.state import Info, State
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.protocol.request import Staged
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.json_type import Json

GRACE_S = 10.0
"""How long past its own deadline a runner has to report that, before it is stopped from outside."""


class Device(ABC):
    """Every method has a deadline, and raises only HarnessError."""

    name: str
    kind: str
    serial: str | None = None
    info: Info
    battery_cells = 1
    jobs: Jobs | None = None
    """Only phones can run detached jobs."""
    max_sample_bytes = math.inf
    """How much of a dataset one launch may need at once."""

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def runner(self, runtime: Runtime, workload: Workload) -> Runner:
        """Builds and installs the runner if need be. Raises Unavailable if it could not carry the workload's values."""

    @abstractmethod
    def stage(self, workload: Workload) -> Staged:
        """Puts the workload's files where a runner can read them."""

    def stage_samples(self, files: Sequence[Path]) -> tuple[list[str], int]:
        """Returns where a runner can read these chunks of a dataset, and the bytes that had to be pushed.

        The chunks of earlier calls may be removed to make room.
        """
        return list(map(str, files)), 0

    @abstractmethod
    def launch(self, runner: Runner, request: Json) -> Transcript:
        """Returns once the runner has ended: the transcript has either a result or a crash."""

    @abstractmethod
    def launch_command(self, runner: Runner) -> str:
        """Returns a command for a person's shell on this machine, which launches the request on its stdin."""

    @abstractmethod
    def log(self, transcript: Transcript) -> str:
        """Returns what that launch logged."""

    @abstractmethod
    def run_tool(self, program: Path, arguments: list[str], timeout_s: float) -> str:
        """Runs a program of the user's on the device, and returns all that it printed."""

    def remove_damaged(self, runner: Runner, workload: Workload) -> list[str]:
        """Verifies the device's copies of this runner and these files, and removes any that are damaged.

        Returns each in words, such as "the model". The next `runner` and `stage` put them there again.
        """
        return []

    def remove_damaged_samples(self, files: Sequence[Path]) -> bool:
        """Verifies the copies of these chunks that the device still has. Returns whether any was damaged."""
        return False

    def make_room(self, wanted_mb: float) -> bool:
        """Frees this much by removing files and runners of ours that are not in use. Returns whether it could."""
        return False

    def release_files(self) -> None:
        """Says that nothing which was staged so far is in use any more, so that it may be removed to make room."""
        return

    def leased(self) -> AbstractContextManager[None]:
        """Keeps other runs off the device."""
        return nullcontext()

    def may_have_energy_counters(self) -> bool:
        return True

    def on_battery(self) -> AbstractContextManager[str | None]:
        """Stops charging for a while if it can. Yields the reason if the battery's gauge is known to be of no use."""
        return nullcontext()
