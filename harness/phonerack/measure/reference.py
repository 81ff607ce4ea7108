"""A workload's outputs on this machine's CPU, which are computed once and cached."""

from __future__ import annotations

import functools
import importlib.metadata
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from phonerack.devices.base import Device
from phonerack.measure.plan import untimed_plan
from phonerack.measure.sample_runs import run_samples
from phonerack.measure.setup import Setup
from phonerack.spec.runtime import Runtime
from phonerack.spec.settings import Settings
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.values import ValueSet, read_values, write_values
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.chunk import Chunk
from phonerack.subjects.model.workloads.subject import Subject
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
        return workload.backend.reference_session(workload.coarsest_model.facts, self.settings, self.is_for_arm)

    def setup(self, workload: Workload) -> Setup:
        """Sets the workload up on this machine, with the runtime that is installed beside us."""
        subject = Subject(workload, "cpu", Settings(), Runtime(), Origin("the reference", Path.cwd()))
        # A short `timeout_s` was chosen for the test's device and provider, which may be far quicker than this CPU.
        timeout_s = max(self.timeout_s or 0, untimed_plan(workload, None).deadline_s)
        return Setup.on(self.host, subject, timeout_s)

    def outputs(self, workload: Workload) -> list[ValueSet]:
        """Returns the outputs of two runs in a row. Raises LaunchFailed."""

        def compute(target: Path) -> None:
            setup = self.setup(workload)
            target.write_bytes(setup.untimed(self.session_for(workload), captures=2).outputs_file())
            setup.require_unchanged()  # or outputs of other files would be kept under these files' digests

        return read_values(made_once(self._path(workload, workload.inputs), compute, self.progress))

    def sample_outputs(self, workload: Workload, chunks: Sequence[Chunk]) -> list[Path]:
        """Returns a values file of outputs for each chunk of a dataset. Raises LaunchFailed."""
        setup = functools.cache(lambda: self.setup(workload))
        runs: Iterator[tuple[Chunk, list[ValueSet]]] | None = None

        def compute(number: int, target: Path) -> None:
            nonlocal runs  # one launch runs many chunks, so the next call may find its outputs here
            first = 0 if workload.has_state else number
            runs = runs or run_samples(setup(), self.session_for(workload), chunks[first:], self.progress)
            write_values(target, next(outputs for chunk, outputs in runs if chunk == chunks[number]))
            setup().require_unchanged()

        paths, before = [], [file_sha256(workload.inputs)] if workload.has_state else []
        for number, chunk in enumerate(chunks):
            path = self._path(workload, chunk.path, "samples", *before)
            paths.append(made_once(path, functools.partial(compute, number), self.progress))
            before = before and [path.stem]  # a stream's outputs depend on all that came before them
        return paths

    def _path(self, workload: Workload, inputs: Path, *kind: str) -> Path:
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
