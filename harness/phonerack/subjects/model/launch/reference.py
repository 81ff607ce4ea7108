"""A workload's outputs on this machine's CPU, which are computed once and cached."""

from __future__ import annotations

import functools
import importlib.metadata
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

from phonerack.devices.base import Device
from phonerack.spec.runtime import Runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.backends.base import HasSessionConfig
from phonerack.subjects.model.keys.work import Settings
from phonerack.subjects.model.launch.plan import untimed_plan
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.values import ValueSet, read_values
from phonerack.subjects.model.subject import ModelSubject
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.cache import cache_dir, code_sha256, digest, file_sha256, made_once
from phonerack.support.progress import Progress


@dataclass(frozen=True)
class References:
    host: Device
    timeout_s: float | None
    progress: Progress
    settings: Settings = field(default_factory=Settings)
    """The test's own."""
    is_for_arm: bool = False
    """Whether the outputs will be compared with those of an Arm CPU."""

    def session_for(self, workload: Workload) -> Session:
        if not isinstance(workload.backend, HasSessionConfig):
            return Session()
        return workload.backend.reference_session(workload.coarsest_model.facts, self.settings, self.is_for_arm)

    def staged(self, workload: Workload) -> StagedModel:
        """Sets the workload up on this machine, with the runtime that is installed beside us."""
        subject = ModelSubject(workload, "cpu", Settings(), Runtime(), Origin("the reference", Path.cwd()))
        # A short `timeout_s` was chosen for the test's device and provider, which may be far quicker than this CPU.
        timeout_s = max(self.timeout_s or 0, untimed_plan(workload, None).deadline_s)
        return StagedModel.on(self.host, subject, timeout_s)

    def outputs(self, workload: Workload) -> list[ValueSet]:
        """Returns the outputs of two runs in a row. Raises LaunchFailed."""

        def compute(target: Path) -> None:
            staged = self.staged(workload)
            target.write_bytes(staged.untimed(self.session_for(workload), captures=2).outputs_file())
            staged.files.require_unchanged()  # or outputs of other files would be kept under these files' digests

        return read_values(made_once(self.cache_path(workload, workload.inputs), compute, self.progress))

    def cache_path(self, workload: Workload, inputs: Path, *kind: str) -> Path:
        what = code_sha256(), workload.model.sha256, file_sha256(inputs), workload.request_fields(), kind
        attached = {name: file_sha256(path) for name, path in workload.attachments().items()}
        by = sys.executable, _runtime_version(workload.backend.row.distribution), self.host.info.cpu_features
        return cache_dir("references") / f"{digest(what, attached, by, asdict(self.session_for(workload)))}.values"


@functools.cache
def _runtime_version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:  # a build that is installed under another name
        return ""
