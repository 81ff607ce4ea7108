"""The interface through which any subject is launched, and the device that it is launched on."""

from __future__ import annotations

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

from typing_extensions import TypeVar

from phonerack.devices.base import Device
from phonerack.devices.files import DeviceFiles
from phonerack.devices.state import State
from phonerack.measure.launch import Launch, Plan, Reading
from phonerack.measure.readiness import ReadinessWatch
from phonerack.spec.doubts import Warned
from phonerack.spec.policy import Effort
from phonerack.support.json_type import Json
from phonerack.support.process import Crash
from phonerack.support.progress import Progress
from phonerack.verdict.evidence import LAUNCHES, Finding


@dataclass(eq=False)
class EarlyVerdict(Exception):
    """Something has ended a test before all its checks could run, as a crash does."""

    finding: Finding
    crash: Crash | None = None
    stage: str = ""
    """How far the launch had come, if one failed."""
    refusal: str | None = None
    """Why the provider cannot be used, if that is what happened. A provider that nobody named is then skipped."""
    check: str = LAUNCHES

    def __str__(self) -> str:
        return self.finding.message

    @property
    def may_be_the_labs(self) -> bool:
        """Whether the process was killed or hung, which a busy device can cause as well as a subject can."""
        return self.crash is not None and self.crash.kind in ("low-memory", "hang", "unknown")


class NoMoreLaunches(Exception):
    """A launcher that hands out launches which were made earlier has none left."""


class NoTurns(Exception):
    """Two sides turn out to be unable to take turns, which is the fault of neither. The message says why."""


@dataclass(eq=False)
class FailedInTurns(Exception):
    """One of two sides failed while they shared a process."""

    launcher: Launcher
    end: EarlyVerdict


class Repeatable(Protocol):
    def record(self, may_ask_device: bool) -> Json:
        """Returns the field `reproduce` of a result, with which a person can repeat a launch."""


@dataclass
class LastLaunches:
    last: Repeatable | None = None
    last_failed: Repeatable | None = None


@dataclass(frozen=True)
class LeasedDevice:
    """A device while one test holds it. All the test's launchers share this."""

    device: Device
    watch: ReadinessWatch
    files: DeviceFiles
    host: Device
    """This machine."""
    progress: Progress
    launched: LastLaunches = field(default_factory=LastLaunches)

    def await_ready(self) -> tuple[State, float]:
        """Call this before each timed launch, and give what it returns to `launch_since`. Raises NotReady."""
        return self.watch.wait(), time.monotonic()

    def launch_since(self, start: tuple[State, float], reading: Reading) -> Launch:
        before, started_s = start
        duration_s = time.monotonic() - started_s
        launch = Launch(reading, before, self.device.state(), duration_s)
        self.watch.see(launch)
        return launch


class Launcher(ABC):
    """A subject that is set up on a device. Only `launch` must be written, and the rest is for those that need it."""

    settle_s: float = 0
    """How long each launch waits before its work. A history keeps a level for each such wait."""
    period_ms: float = 0
    """The longest pause between two pieces of its work, which an energy window must cover many times."""
    is_live = True
    """Whether each launch is made when it is asked for, so that letting the device rest has an effect."""

    def __init__(self, leased: LeasedDevice, effort: Effort, label: str) -> None:
        self.leased, self.effort, self.label = leased, effort, label
        self.metrics: dict[str, float] = {}
        """The metrics that do not come from the timed launches, such as a size."""
        self.why_missing: dict[str, str] = {}
        """For each metric that it knows of, the reason to give if that is not measured."""

    @abstractmethod
    def launch(self, plan: Plan) -> Launch:
        """Makes one timed launch, in a fresh process. Raises EarlyVerdict if that fails."""

    def prove(self) -> None:
        """Raises EarlyVerdict unless the subject runs where the test asks that it should."""
        return

    def try_once(self) -> None:
        """Shows that the subject still runs, in a launch that does not count. Raises EarlyVerdict."""
        self.launch(Plan())

    def adapt(self, launch: Launch) -> str | None:
        """Sees each fair launch, and may choose the later ones' run counts. Returns a reason to leave this one out."""
        return None

    def follow(self, other: Self) -> None:
        """Takes over another launcher's run counts, so that the two sides of an A/B differ in nothing else."""
        return

    def again(self, effort: Effort) -> Self:
        """Returns a launcher for a further series of the same subject, which need not be set up or proved again."""
        twin = copy.copy(self)
        twin.effort = effort
        return twin

    def differences(self, old: Self) -> dict[str, str]:
        """Returns a sentence for each thing in which an old side differs, by what a report may lay a failure on."""
        return {}

    def as_fair_to(self, others: Sequence[Self]) -> bool:
        """Changes what it must to be compared with these. Returns whether its launches are still the test's own."""
        return True

    def app_code(self) -> str | None:
        """Returns the code with which an app runs the subject as this does, if there is such a thing."""
        return None

    def faults(self) -> list[Finding]:
        """Returns what its launches have shown to be wrong so far, such as an output."""
        return []

    def installed_runtime(self) -> tuple[str | None, Path | None]:
        """Returns the version of a runtime that no fingerprint covers, and its folder if it is on this machine."""
        return None, None

    def details(self, launches: Sequence[Launch]) -> Mapping[str, object]:
        """Returns its own fields of a result's record."""
        return {}

    def warnings(self, launches: Sequence[Launch]) -> list[Warned]:
        return []


class TakesTurns(Launcher):
    """A launcher whose process can hold a second subject, so that a change in the machine slows both alike.

    The other side is always a launcher of the same class.
    """

    @abstractmethod
    def why_no_turns(self, other: Any, is_asked: bool) -> str | None:
        """Is called on the new side. With `is_asked`, the user wants turns even where they could hide a change."""

    @abstractmethod
    def launch_with(self, second: Any, plan: Plan) -> Launch:
        """As `launch`, and the two then take turns. Raises NoTurns or FailedInTurns too."""


class MakesJobs(Launcher):
    """A launcher whose launches a device can make by itself, as one detached job."""

    @abstractmethod
    def require_one_job(self, other: Any) -> None:
        """Raises InputError unless one job can launch both."""

    @abstractmethod
    def add_to_job(self, launchers: Sequence[Any]) -> None:
        """Adds a launch by each of these to the job, before that starts. They then take their launches from it."""


L = TypeVar("L", bound=Launcher, default=Launcher)
