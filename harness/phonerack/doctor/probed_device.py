"""A device as the probes see it. Each way of asking it keeps the raw answer, for a bug report."""

from __future__ import annotations

import threading
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from pathlib import PurePosixPath
from shlex import join

from phonerack.devices.android.phone import Phone
from phonerack.devices.base import Device
from phonerack.devices.remote.device import Remote
from phonerack.devices.remote.link import CALL_TIMEOUT_S, PROBE_TIMEOUT_S, Link
from phonerack.errors import HarnessError
from phonerack.spec.devices import Readiness
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.protocol.request import Phase, RunPlan, Session, StagedPaths
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Samples, Transcript
from phonerack.subjects.model.subject import ModelSubject
from phonerack.support.json_type import Json
from phonerack.support.process import Exited

LAUNCH_DEADLINE_S = 60
BRIEF = RunPlan(Phase(1, 1), Phase(3, 3), LAUNCH_DEADLINE_S)
NO_WAIT = {"max_wait_ms": 0, "max_thermal_status": 1000, "max_temperature_c": 1000, "unplugged": False}


@dataclass(frozen=True)
class Durations:
    """The defaults add up to about two minutes on a phone."""

    boost_s: float = 14
    """Some phones boost an app for 10 s, and the load must go on well past that."""
    heat_s: float = 30
    noise_launches: int = 8
    noise_timed_s: float = 0.7
    gauge_window_s: float = 3
    slow_gauge_window_s: float = 16
    """For a second try, if the gauge changed too rarely in the first."""
    screen_off_s: float = 2
    """How long a phone is given to go dark."""


class Interrupted(BaseException):
    """The user stopped the doctor."""


@dataclass
class ProbedDevice:
    """A leased device, with what its probes share."""

    device: Device
    runtime: Runtime
    references: References
    readiness: Readiness
    has_charging_commands: bool
    durations: Durations
    stop: threading.Event
    undo: ExitStack
    """What puts the device back as it was. It is run while the lease is still held."""
    answers: list[Json] = field(default_factory=list)
    """The raw answers of the probe that is running."""
    _staged: StagedModel | None = None
    _first_launch: Transcript | None = None

    @property
    def link(self) -> Link:
        assert isinstance(self.device, Remote)
        return self.device.link

    @property
    def phone(self) -> Phone:
        assert isinstance(self.device, Phone)
        return self.device

    @property
    def staged(self) -> StagedModel:
        """The small model on the CPU. It is there once the check `install` has passed."""
        assert self._staged is not None
        return self._staged

    @property
    def has_runner(self) -> bool:
        return self._staged is not None

    @property
    def has_launched(self) -> bool:
        return self._first_launch is not None

    def begin_check(self) -> list[Json]:
        """Returns the list that gathers the raw answers from now on."""
        self.answers = []
        return self.answers

    def stage(self, subject: ModelSubject) -> None:
        """Puts the runner and the small model on the device."""
        self._staged = StagedModel.on(self.device, subject, LAUNCH_DEADLINE_S)
        self.remove_later(self._staged.paths)

    def first_launch(self) -> Transcript:
        """Returns the first launch that succeeded, and makes one if none has."""
        if self._first_launch is None:
            self._first_launch = self.launch(self.staged.request(self.staged.session, BRIEF))
        return self._first_launch

    def raise_if_stopped(self) -> None:
        if self.stop.is_set():
            raise Interrupted

    def shell(self, script: str, doing: str, timeout_s: float = CALL_TIMEOUT_S) -> Exited:
        self.raise_if_stopped()
        done = self.link.shell(script, doing, timeout_s)
        self.answers.append({"command": script, **asdict(done)})
        return done

    def ask(self, doing: str, *commands: str) -> list[str]:
        """Returns each command's output and errors."""
        self.raise_if_stopped()
        texts = [text.strip() for text in self.link.ask(doing, *(f"{{ {command}; }} 2>&1" for command in commands))]
        self.answers += [{"command": command, "stdout": text} for command, text in zip(commands, texts, strict=True)]
        return texts

    def launch(self, request: Json, staged: StagedModel | None = None) -> Transcript:
        """Makes one launch. Raises LaunchFailed unless its transcript has samples."""
        self.raise_if_stopped()
        try:
            transcript = (staged or self.staged).launch(request)
        except LaunchFailed as failure:
            self.keep(failure.transcript, request)
            raise
        self.keep(transcript, request)
        return transcript

    def samples(self, plan: RunPlan) -> Samples:
        return self.launch(self.staged.request(self.staged.session, plan)).samples()

    def stamped_request(self, session: Session, plan: RunPlan) -> Json:
        """Returns a request whose result says when the runner came to the front and ended, on the phone's clock."""
        return self.staged.request(session, plan) | {"ready": NO_WAIT}

    def keep(self, transcript: Transcript, request: Json) -> None:
        crash = transcript.crash and asdict(transcript.crash)
        told = {"runtime": transcript.runtime, "stage": transcript.stage, "result": transcript.result}
        self.answers.append({"request": request, **told, "crash": crash, "stderr": transcript.stderr})

    def tidy(self, script: str) -> None:
        """Runs a command that undoes something. If the device is gone, a check has said so already."""
        with suppress(HarnessError):
            self.link.shell(script, "being put back as it was", 2 * PROBE_TIMEOUT_S)

    def remove_later(self, staged: StagedPaths) -> None:
        if isinstance(self.device, Remote):
            self.undo.callback(self.tidy, join(["rm", "-rf", str(PurePosixPath(staged.model).parent), staged.inputs]))

    def end_launch(self) -> None:
        """Stops the runner. Another thread may call it, so that an interrupted doctor need not wait for a long load."""
        if self._staged and isinstance(self.device, Phone):
            self.tidy(f"am force-stop {self._staged.runner.address}")
