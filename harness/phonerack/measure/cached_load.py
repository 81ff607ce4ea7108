"""A load from the runtime's compiled cache: one launch writes the cache, and the next reads and removes it.

No cache serves twice and each has a random name, so none can be taken for that of another model, runtime or setting.
"""

from __future__ import annotations

import contextlib
import fnmatch
import secrets
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

from phonerack.errors import Unavailable
from phonerack.measure.failures import Ended, blaming
from phonerack.measure.launch import Launch
from phonerack.measure.outputs import OutputCheck
from phonerack.measure.plan import untimed_plan
from phonerack.measure.rig import Rig
from phonerack.measure.setup import Setup
from phonerack.subjects.model.backends.base import CacheKind, NoCache
from phonerack.subjects.model.backends.profile import Placement
from phonerack.subjects.model.protocol.request import Phase, Plan
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript, brief
from phonerack.support.json_type import Json
from phonerack.verdict.evidence import Finding

_REFUSALS = ("cache", "provider", "load", "run", "type")

Launcher = Callable[[Json], tuple[Launch, Transcript]]


class CachedLoad:
    def __init__(self, setup: Setup, rig: Rig, outputs: OutputCheck | None) -> None:
        self._setup, self._rig, self._outputs = setup, rig, outputs
        self._kind: CacheKind | None = None
        self._details: Json = {}
        self.why_missing: str | None = None

    @property
    def is_proved(self) -> bool:
        return self._kind is not None

    def prove(self, uncached: Placement | None) -> None:
        """Finds out whether there is a cache to measure. Raises Ended if a load from it leaves more to the CPU."""
        setup, workload = self._setup.shortened(2), self._setup.workload
        try:
            kind = workload.backend.compiled_cache(workload.model, setup.subject.provider)
            self._rig.progress(f"{workload.model.name}: trying its {kind.title}")
            write, read = _pair(setup, replace(_one_run(setup), profile=uncached is not None), captures=0)
            with self._blaming("wrote"):
                written = setup.launch(write)
            with self._blaming("read"):
                profiled = setup.launch(read)
            size_bytes = _proven_size_bytes(kind, written, profiled)
            if kind.log_text.encode() not in profiled.blobs.get("log", b""):
                raise NoCache(f"the runtime's log does not say that it used its {kind.title}")
            placement = self._proven_placement(profiled, uncached) if uncached else None
        except NoCache as reason:
            self.why_missing = str(reason)
            return
        self._kind = kind
        self._details = {"kind": kind.title, "size_bytes": size_bytes, "placement": placement and asdict(placement)}

    def requests(self, settle_s: float) -> list[Json]:
        """Returns the two launches that give one value."""
        return _pair(self._setup, replace(_one_run(self._setup), settle_s=settle_s), 1 if self._outputs else 0)

    def measure(self, launcher: Launcher, settle_s: float) -> Launch:
        """Returns a launch that loaded from the cache, whose outputs have been checked. Raises Ended."""
        assert self._kind is not None
        write, read = self.requests(settle_s)
        try:
            with self._blaming("wrote"):
                _, written = launcher(write)
            with self._blaming("read"):
                launch, transcript = launcher(read)
            _proven_size_bytes(self._kind, written, transcript)
        except NoCache as reason:
            raise Unavailable(
                f"{self._setup.device.name}: the compiled cache worked at first, but then {reason}. Run again."
            ) from None
        if self._outputs:
            self._outputs.see_variant(transcript, f"after a load from its {self._kind.title}")
        return launch

    def details(self) -> Json:
        return {"cache": self._details} if self._details else {}

    @contextlib.contextmanager
    def _blaming(self, did: str) -> Iterator[None]:
        """A runtime that refuses has no cache for this model. One that crashes or hangs ends the test."""
        try:
            with blaming(self._setup, self._rig.references):
                try:
                    yield
                except LaunchFailed as failure:
                    if failure.kind in _REFUSALS:
                        raise NoCache(f"the launch that {did} the cache failed: {brief(failure.message)}") from None
                    raise
        except Ended as end:
            message = f"in the launch that {did} the compiled cache: {end.finding.message}"
            raise Ended(replace(end.finding, message=message), end.crash, end.stage) from None

    def _proven_placement(self, profiled: Transcript, uncached: Placement) -> Placement:
        setup, provider = self._setup, self._setup.subject.provider
        try:
            found = setup.workload.backend.placement(profiled, setup.workload.model, provider)
        except ValueError as error:
            raise NoCache(f"nothing shows where the model ran after a cached load: {error}") from None
        if not found.provider_nodes or found.cpu_nodes > uncached.cpu_nodes:
            message = (
                f"{setup.device.name}: after a load from the compiled cache, {provider} leaves {found.cpu_nodes} of"
                f" the nodes of {setup.workload.model.name} on the CPU, and without the cache {uncached.cpu_nodes}."
                " Try another release of the runtime, or do without the cache."
            )
            raise Ended(Finding("fail", "fallback", message))
        return found


def _one_run(setup: Setup) -> Plan:
    return replace(untimed_plan(setup.workload, setup.timeout_s), timed=Phase(1, 1))


def _pair(setup: Setup, read_plan: Plan, captures: int) -> list[Json]:
    name = secrets.token_hex(16)
    write, read = setup.request(setup.session, _one_run(setup)), setup.request(setup.session, read_plan, captures)
    return [
        request | {"cache": {"name": name, "write": request is write}, "requires": [*request["requires"], "cache"]}
        for request in (write, read)
    ]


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
