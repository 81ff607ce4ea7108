"""A model whose runner and files are on a device, ready to launch."""

from __future__ import annotations

import functools
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, cast

from phonerack.devices.base import Device, StoredFile
from phonerack.devices.files import DeviceFiles
from phonerack.errors import HarnessError
from phonerack.measure.launcher import LastLaunches, LeasedDevice
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.backends.base import HasStandIns, StandIn
from phonerack.subjects.model.custom_ops.libraries import libraries_among, loadable, require_library
from phonerack.subjects.model.launch.plan import untimed_plan
from phonerack.subjects.model.protocol.request import Phase, RunPlan, Session, StagedPaths, make_request
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript
from phonerack.subjects.model.runners.python import BoardRunner, HostRunner
from phonerack.subjects.model.runners.runner import Runner
from phonerack.subjects.model.subject import ModelSubject
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.cache import digest, file_sha256
from phonerack.support.json_type import Json

if TYPE_CHECKING:
    from phonerack.devices.android.phone import Phone
    from phonerack.devices.remote.board import Board


@dataclass(frozen=True)
class Tried:
    """One launch, as a person could repeat it."""

    runner: Runner
    request: Json
    transcript: Transcript | None = None
    """None if the launch never reported."""

    def record(self, may_ask_device: bool) -> Json:
        transcript = self.transcript
        log = transcript.crash.log if transcript and transcript.crash else ""
        if transcript and not log and may_ask_device:
            with suppress(HarnessError):  # the verdict has its own message
                log = self.runner.log(transcript)
        return {"command": self.runner.command(), "request": self.request, "log": log}


@dataclass
class StagedModel:
    subject: ModelSubject
    files: DeviceFiles
    runner: Runner
    paths: StagedPaths
    timeout_s: float | None
    launched: LastLaunches = field(default_factory=LastLaunches)
    must_be_in_front: bool = True
    """A phone's launch ends at once if the runner does not become the top app."""
    reported_runtime: Json = field(default_factory=dict)
    """What the runner last said of its runtime."""
    fixes_dimensions: bool = False
    """Whether even the CPU gets the sizes of free dimensions before the load."""

    @classmethod
    def on(cls, device: Device, subject: ModelSubject, timeout_s: float | None = None) -> StagedModel:
        """Installs the runner and pushes the files, unless the device has them."""
        return cls._among(DeviceFiles(device), subject, timeout_s)

    @classmethod
    def for_test(cls, leased: LeasedDevice, subject: ModelSubject, timeout_s: float | None) -> StagedModel:
        """As `on`, for a model whose files a verdict will rest on."""
        require_library(subject.workload.custom_ops, leased.device)
        staged = cls._among(leased.files, subject, timeout_s)
        return replace(staged, launched=leased.launched, must_be_in_front=not leased.watch.waives("not-in-front"))

    @classmethod
    def _among(cls, files: DeviceFiles, subject: ModelSubject, timeout_s: float | None) -> StagedModel:
        runner = install_runner(files.device, subject.runtime, subject.workload)
        files.add(runner)
        return cls(subject, files, runner, _put(subject.workload, files), timeout_s)

    @property
    def device(self) -> Device:
        return self.files.device

    @property
    def workload(self) -> Workload:
        return self.subject.workload

    @property
    def session(self) -> Session:
        subject, dimensions = self.subject, self.workload.shapes.dimensions
        session = self.workload.backend.session(subject.provider, subject.settings, dimensions, self.device.info.cores)
        return replace(session, dimensions=dimensions) if self.fixes_dimensions else session

    @property
    def stand_in(self) -> StandIn | None:
        if not isinstance(self.workload.backend, HasStandIns):
            return None
        return self.workload.backend.stand_in(self.session, self.device.name, (self.device.info.abis or ("",))[0])

    def with_work(self, workload: Workload) -> StagedModel:
        """The same files, for other work."""
        return replace(self, subject=replace(self.subject, workload=workload))

    def with_files_of(self, workload: Workload) -> StagedModel:
        """The same runner and settings for other files, which are pushed now and may be temporary."""
        return replace(self.with_work(workload), paths=_put(workload, DeviceFiles(self.device)))

    def shortened(self, max_steps: int) -> StagedModel:
        return self.with_work(self.workload.shortened(max_steps))

    def request(self, session: Session, plan: RunPlan, captures: int = 0) -> Json:
        work = self.workload.request_fields()
        if self.workload.custom_ops:
            work["custom_ops"] = [*libraries_among(self.paths.attachments), *self.runner.operator_libraries]
        return make_request(work, self.paths, session, plan) | {"captures": captures}

    def launch(self, request: Json) -> Transcript:
        """Raises LaunchFailed unless the transcript has samples."""
        request = request | {"must_be_in_front": self.must_be_in_front}
        self.launched.last = Tried(self.runner, request)
        return self.accepted(self.runner.launch(request), request)

    def untimed(self, session: Session, captures: int = 0) -> Transcript:
        """Launches the model for its outputs, or to see whether it runs."""
        return self.launch(self.request(session, untimed_plan(self.workload, self.timeout_s), captures))

    def traced(self, session: Session) -> Transcript:
        """Launches the model with the runtime's profiler on, to see where its nodes run."""
        # The first inference does work that later ones do not, so one more is run.
        plan = replace(untimed_plan(self.workload, self.timeout_s), timed=Phase(1, 1), profile=True)
        return self.launch(self.shortened(2).request(session, plan))

    def accepted(self, transcript: Transcript, request: Json) -> Transcript:
        """Every transcript passes through here, before anything is read from it."""
        self.launched.last = Tried(self.runner, request, transcript)
        self.reported_runtime = transcript.runtime or self.reported_runtime
        if transcript.result is None or "error" in transcript.result:
            self.launched.last_failed = self.launched.last
            raise LaunchFailed(transcript)
        return transcript


@functools.singledispatch
def install_runner(device: Device, runtime: Runtime, workload: Workload) -> Runner:
    """Puts the runner for that kind of device on it. A class of device with a runner of its own registers it here."""
    if device.kind == "host":
        return HostRunner(device, runtime)
    if device.kind == "linux":
        return BoardRunner(cast("Board", device), runtime)
    from phonerack.subjects.model.runners.phone import PhoneRunner  # here, because only phones need it

    return PhoneRunner(cast("Phone", device), runtime, workload)


def _put(workload: Workload, files: DeviceFiles) -> StagedPaths:
    workload = replace(workload, custom_ops=loadable(workload.custom_ops, files.device))
    model, folder, attached = workload.model, workload.model.sha256, _attached(workload)
    own = [
        StoredFile(f"{folder}/{folder[:16]}.{model.facts.format}", model.path, "the model"),
        StoredFile(file_sha256(workload.inputs), workload.inputs, "the inputs"),
        *(StoredFile(f"{folder}/{name}", path, f"the model's {name}") for name, path in model.side_files.items()),
    ]
    paths = files.put([*own, *attached.values()])
    model_path, inputs_path, *side_files = paths[: len(own)]
    return StagedPaths(model_path, tuple(side_files), inputs_path, dict(zip(attached, paths[len(own) :], strict=True)))


def _attached(workload: Workload) -> dict[str, StoredFile]:
    """The files of one group share a folder, which is named after all of them."""
    attachments, stored = workload.attachments(), {}
    for name, path in attachments.items():
        group, _, own_name = name.partition("/")
        members = {one: file_sha256(file) for one, file in attachments.items() if one.startswith(f"{group}/")}
        stored[name] = StoredFile(f"{digest(members)}/{own_name}", path, own_name)
    return stored
