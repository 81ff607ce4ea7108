"""A load from the runtime's compiled cache: one launch writes the cache, and the next reads and removes it.

No cache serves twice and each has a random name, so none can be taken for that of another model, runtime or setting.
"""

from __future__ import annotations

import contextlib
import fnmatch
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from phonerack.errors import Unavailable
from phonerack.measure.launch import Launch
from phonerack.measure.launcher import EarlyVerdict
from phonerack.spec.doubts import Warn, Warned
from phonerack.spec.metrics import CACHED_LOAD
from phonerack.subjects.model.backends.base import CacheKind, HasCompiledCache, NoCache, ProvesPlacement
from phonerack.subjects.model.backends.profile import Placement
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.launch.failures import blaming
from phonerack.subjects.model.launch.launcher import Feature, ModelLauncher
from phonerack.subjects.model.launch.plan import untimed_plan
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.outputs.judge import OutputJudge
from phonerack.subjects.model.protocol.request import Phase, RunPlan
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript, brief
from phonerack.support.json_type import Json
from phonerack.verdict.evidence import Finding

_REFUSALS = ("cache", "provider", "load", "run", "type")


class CachedLoad(Feature):
    def __init__(self, staged: StagedModel) -> None:
        self._staged = staged
        self._kind: CacheKind | None = None
        self._details: Json = {}
        self._why_missing: str | None = None

    def prove(self, launcher: ModelLauncher) -> None:
        """Finds out whether there is a cache to measure. A load from it must not leave more to the CPU."""
        staged, workload, uncached = self._staged.shortened(2), self._staged.workload, launcher.placement
        try:
            kind = _kind_of_cache(staged)
            launcher.leased.progress(f"{workload.model.name}: trying its {kind.title}")
            write, read = _pair(staged, replace(_one_run(staged), profile=uncached is not None), captures=0)
            with self._blaming(launcher, "wrote"):
                written = staged.launch(write)
            with self._blaming(launcher, "read"):
                profiled = staged.launch(read)
            size_bytes = _proven_size_bytes(kind, written, profiled)
            if kind.log_text.encode() not in profiled.blobs.get("log", b""):
                raise NoCache(f"the runtime's log does not say that it used its {kind.title}")
            placement = self._proven_placement(profiled, uncached) if uncached else None
        except NoCache as reason:
            self._why_missing = str(reason)
            launcher.add_metrics({}, {CACHED_LOAD: self._why_missing})
            return
        self._kind = kind
        self._details = {"kind": kind.title, "size_bytes": size_bytes, "placement": placement and asdict(placement)}

    def follow_up_requests(self, launcher: ModelLauncher) -> list[Json]:
        """Returns the two launches that give one value."""
        if not (self._kind and launcher.effort.wants_cache):
            return []
        plan = replace(_one_run(self._staged), settle_s=launcher.settle_s)
        return _pair(self._staged, plan, captures=1 if launcher.feature(OutputJudge) else 0)

    def followed_up(self, launcher: ModelLauncher, launch: Launch) -> Launch:
        if not (self._kind and (requests := self.follow_up_requests(launcher))):
            return launch
        try:
            with self._blaming(launcher, "wrote"):
                _, written = launcher.run(requests[0])
            with self._blaming(launcher, "read"):
                cached, transcript = launcher.run(requests[1])
            _proven_size_bytes(self._kind, written, transcript)
        except NoCache as reason:
            raise Unavailable(
                f"{self._staged.device.name}: the compiled cache worked at first, but then {reason}. Run again."
            ) from None
        if judge := launcher.feature(OutputJudge):
            judge.see_variant(transcript, f"after a load from its {self._kind.title}")
        load_ms = transcript.samples().load_ns / 1e6
        return replace(launch, follow_ups={"cached": cached}).with_metrics({CACHED_LOAD: load_ms})

    def details(self, launches: Sequence[Launch]) -> ModelDetails:
        return {"cache": self._details} if self._details else {}

    def warnings(self, launches: Sequence[Launch]) -> list[Warned]:
        text = f"{CACHED_LOAD} is unavailable on {self._staged.device.name}: {self._why_missing}"
        return [Warn.NOT_SHOWN.of(text)] if self._why_missing else []

    @contextlib.contextmanager
    def _blaming(self, launcher: ModelLauncher, did: str) -> Iterator[None]:
        """A runtime that refuses has no cache for this model. One that crashes or hangs ends the test."""
        try:
            with blaming(self._staged, launcher.references):
                try:
                    yield
                except LaunchFailed as failure:
                    if failure.kind in _REFUSALS:
                        raise NoCache(f"the launch that {did} the cache failed: {brief(failure.message)}") from None
                    raise
        except EarlyVerdict as end:
            message = f"in the launch that {did} the compiled cache: {end.finding.message}"
            raise EarlyVerdict(replace(end.finding, message=message), end.crash, end.stage) from None

    def _proven_placement(self, profiled: Transcript, uncached: Placement) -> Placement:
        staged, provider = self._staged, self._staged.subject.provider
        try:
            found = ProvesPlacement.of(staged.workload.backend).placement(profiled, staged.workload.model, provider)
        except ValueError as error:
            raise NoCache(f"nothing shows where the model ran after a cached load: {error}") from None
        if not found.provider_nodes or found.cpu_nodes > uncached.cpu_nodes:
            message = (
                f"{staged.device.name}: after a load from the compiled cache, {provider} leaves {found.cpu_nodes} of"
                f" the nodes of {staged.workload.model.name} on the CPU, and without the cache {uncached.cpu_nodes}."
                " Try another release of the runtime, or do without the cache."
            )
            raise EarlyVerdict(Finding("fail", "fallback", message))
        return found


def _kind_of_cache(staged: StagedModel) -> CacheKind:
    backend, provider = staged.workload.backend, staged.subject.provider
    if isinstance(backend, HasCompiledCache) and (kind := backend.compiled_cache(staged.workload.model, provider)):
        return kind
    raise NoCache(f"{backend.row.title} has no compiled cache for {provider}")


def _one_run(staged: StagedModel) -> RunPlan:
    return replace(untimed_plan(staged.workload, staged.timeout_s), timed=Phase(1, 1))


def _pair(staged: StagedModel, read_plan: RunPlan, captures: int) -> list[Json]:
    name = secrets.token_hex(16)
    write, read = staged.request(staged.session, _one_run(staged)), staged.request(staged.session, read_plan, captures)
    return [request | {"cache": {"name": name, "write": request is write}} for request in (write, read)]


def _proven_size_bytes(kind: CacheKind, written: Transcript, read: Transcript) -> int:
    """Raises NoCache unless the first launch wrote the cache, and the second used it as it was."""
    before, after = written.samples().cache, read.samples().cache
    files = before.get("files", {})
    names = [name for name in fnmatch.filter(files, kind.file_pattern) if files[name]["bytes"]]
    if not names:
        raise NoCache(f"the runtime wrote no {kind.title} for this model")
    if after.get("files") != files:
        raise NoCache(f"the runtime wrote its {kind.title} again, and so did not use it")
    if kind.is_mapped and not set(names) & set(after["mapped"]):
        raise NoCache(f"nothing shows that the runtime used its {kind.title}, which was not in the runner's memory")
    return sum(file["bytes"] for file in files.values())
