"""A subject that is set up on a device, ready to launch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from phonerack.devices.base import Device
from phonerack.devices.runner import Runner
from phonerack.errors import DeviceFault, FilesChanged, Unavailable
from phonerack.measure.custom_ops import as_staged
from phonerack.measure.plan import untimed_plan
from phonerack.measure.trail import Trail, Tried
from phonerack.subjects.model.backends.base import StandIn
from phonerack.subjects.model.protocol.request import Phase, Plan, Session, Staged, make_request
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.custom_ops import libraries_among
from phonerack.subjects.model.workloads.subject import Subject
from phonerack.support.cache import file_sha256
from phonerack.support.json_type import Json
from phonerack.support.paths import shown


@dataclass
class StagedSamples:
    files: set[Path] = field(default_factory=set)
    pushed_bytes: int = 0


@dataclass
class Setup:
    subject: Subject
    device: Device
    runner: Runner
    staged: Staged
    timeout_s: float | None
    digests: dict[Path, str]
    """The SHA-256 that each of the workload's files had when it was staged."""
    reported_runtime: Json = field(default_factory=dict)
    """What the runner last said of its runtime."""
    samples: StagedSamples = field(default_factory=StagedSamples)
    trail: Trail = field(default_factory=Trail)
    must_be_in_front: bool = True
    """A phone's launch ends at once if the runner does not become the top app."""

    @classmethod
    def on(cls, device: Device, subject: Subject, timeout_s: float | None = None) -> Setup:
        """Installs the runner and pushes the files, unless the device has them."""
        digests = {path: file_sha256(path) for path in subject.workload.files().values()}
        runner = device.runner(subject.runtime, subject.workload)
        return cls(subject, device, runner, device.stage(as_staged(subject.workload, device)), timeout_s, digests)

    def require_unchanged(self) -> None:
        """Raises FilesChanged if a file on this machine is no longer what was staged."""
        for path, sha256 in self.digests.items():
            if not path.is_file() or file_sha256(path) != sha256:
                raise FilesChanged(f"{shown(path)} was changed or damaged while it was being tested. Run again.")

    def damage(self) -> DeviceFault | None:
        """Has the device remove its damaged copies of the files and the runner. Returns the fault, if it had any."""
        damaged = self.device.remove_damaged(self.runner, as_staged(self.workload, self.device))
        if self.samples.files and self.device.remove_damaged_samples(sorted(self.samples.files)):
            damaged.append("a part of the dataset")
        if not damaged:
            return None
        return DeviceFault(
            f"{self.device.name} had a damaged copy of {' and '.join(damaged)}, which was removed. If that happens"
            " again, check its storage."
        )

    @property
    def workload(self) -> Workload:
        return self.subject.workload

    @property
    def session(self) -> Session:
        subject, dimensions = self.subject, self.workload.shapes.dimensions
        return self.workload.backend.session(subject.provider, subject.settings, dimensions, self.device.info.cores)

    @property
    def stand_in(self) -> StandIn | None:
        return self.workload.backend.stand_in(self.session, self.device.name, (self.device.info.abis or ("",))[0])

    def shortened(self, max_steps: int) -> Setup:
        return replace(self, subject=replace(self.subject, workload=self.workload.shortened(max_steps)))

    def with_workload(self, workload: Workload) -> Setup:
        """The same runner and settings for other files, which are pushed now."""
        staged = self.device.stage(as_staged(workload, self.device))
        return replace(self, subject=replace(self.subject, workload=workload), staged=staged)

    def stage_samples(self, files: Sequence[Path]) -> list[str]:
        paths, pushed_bytes = self.device.stage_samples(files)
        self.samples.files.update(files)
        self.samples.pushed_bytes += pushed_bytes
        return paths

    def request(self, session: Session, plan: Plan, captures: int = 0, known_outputs: Sequence[str] = ()) -> Json:
        work = self.workload.request_fields()
        if self.workload.custom_ops:
            libraries = [*libraries_among(self.staged.attachments), *self.runner.operator_libraries]
            work |= {"custom_ops": libraries, "requires": [*work["requires"], "custom_ops"]}
        if captures and plan.timed.min_runs:
            work |= _last_outputs_fields(self.workload, work["requires"])
        return make_request(work, self.staged, session, plan, captures, known_outputs)

    def launch(self, request: Json) -> Transcript:
        """Raises LaunchFailed unless the transcript has samples."""
        request = request | {"must_be_in_front": self.must_be_in_front}
        self.trail.last = Tried(self.runner, request)
        return self.accepted(self.device.launch(self.runner, request), request)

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
        self.trail.last = Tried(self.runner, request, transcript)
        self.reported_runtime = transcript.runtime or self.reported_runtime
        # An older runner ignores a field that it does not know, and would measure something else without a word.
        # One that lacks `last_outputs` refuses a request for them, so here it can only be a job that was stored.
        if lacking := sorted(set(request["requires"]) - transcript.features - {"last_outputs"}):
            raise Unavailable(
                f"{self.device.name}: the runner is too old for this test, because it lacks {', '.join(lacking)}."
                " Build the APK again with this version's `phonerack build-runner`."
            )
        if transcript.result is None or "error" in transcript.result:
            self.trail.last_failed = self.trail.last
            raise LaunchFailed(transcript)
        return transcript


def _last_outputs_fields(workload: Workload, requires: list[str]) -> Json:
    """A capture starts from the first state, so it shows a launch's last outputs only if the model has none."""
    if workload.has_state or workload.model.facts.keeps_state:
        return {"last_outputs": True, "requires": [*requires, "last_outputs"]}
    return {"last_outputs": True} if workload.model.facts.layout else {}  # any .tflite file may have variable tensors
