"""ONNX Runtime behind the Backend interface. Whatever needs onnx is imported late, because onnx is slow to load."""

from __future__ import annotations

import functools
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.backends.base import (
    CacheKind,
    FetchesIntermediates,
    HasCompiledCache,
    HasStandIns,
    Inspection,
    Inspects,
    NoCache,
    ProvesPlacement,
    RegistersCustomOps,
    StandIn,
    TakesProfiles,
    WarnsOfModels,
)
from phonerack.subjects.model.backends.models import facts_of, read_graph
from phonerack.subjects.model.backends.onnxruntime import qnn
from phonerack.subjects.model.backends.onnxruntime.android import OnnxRuntimeOnPhones, nnapi_accelerators, phone_version
from phonerack.subjects.model.backends.onnxruntime.app_code import OnnxRuntimeAppCode
from phonerack.subjects.model.backends.onnxruntime.diagnose import (
    ignored_dimensions,
    inferred_types,
    inspect_model,
    load_problems,
    unregistered,
    x86_only,
)
from phonerack.subjects.model.backends.onnxruntime.node_names import NodeNames, with_copies_marked, with_steady_names
from phonerack.subjects.model.backends.onnxruntime.sessions import OnnxRuntimeSessions, with_kernel_times
from phonerack.subjects.model.backends.onnxruntime.trace import read_trace
from phonerack.subjects.model.backends.profile import Placement, Profiled, ProfileSource, placement
from phonerack.subjects.model.files.graph import Graph, Wiring
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.support.cache import made_once
from phonerack.support.files import link_or_copy

# Each is loaded in place of the model, so a load that succeeds has used it.
_CACHES = {"cpu": CacheKind("optimised model", "model.onnx"), "qnn": CacheKind("EP context", "*.bin")}


class OnnxRuntime(
    OnnxRuntimeSessions,
    OnnxRuntimeOnPhones,
    OnnxRuntimeAppCode,
    FetchesIntermediates,
    ProvesPlacement,
    HasStandIns,
    TakesProfiles,
    HasCompiledCache,
    Inspects,
    RegistersCustomOps,
    WarnsOfModels,
):
    can_generate = True

    def read_graph(self, path: Path, model_format: str, signature: str | None) -> Graph:
        if model_format == "ort":
            from phonerack.subjects.model.backends.onnxruntime.ort_file import read_ort

            return read_ort(path)
        from phonerack.subjects.model.backends.onnxruntime.onnx_file import read_onnx

        return read_onnx(path)

    def model_warnings(self, model: Model) -> list[str]:
        return x86_only(model)

    def load_problems(self, model: Model, runtime_version: str, message: str = "") -> list[str]:
        return load_problems(model, runtime_version, message)

    def unregistered(self, model: Model, message: str) -> list[str]:
        return unregistered(model, message)

    def inspect(
        self, model: Model, runtime: Runtime, ops_config: Path | None, try_here: Callable[[str], Transcript]
    ) -> Inspection:
        return inspect_model(model, phone_version(runtime), ops_config)

    def stand_in(self, session: Session, device: str, abi: str) -> StandIn | None:
        return qnn.stand_in(session, device, abi)

    def compiled_cache(self, model: Model, provider: str) -> CacheKind | None:
        if provider == "cpu" and model.facts.format == "ort":
            raise NoCache("a .ort model is optimised already, so load_ms is its cached load")
        return _CACHES.get(provider)

    def placement(self, profiled: Transcript, model: Model, provider: str) -> Placement:
        try:
            nodes = read_trace(profiled.blobs.get("profile", b""))[-1].nodes
        except ValueError as error:
            fix = "Use a runtime that can profile, or inputs on which the model loops less"
            raise ValueError(f"the runtime's profile is of no use: {error}. {fix}") from None
        return placement(with_copies_marked(nodes, read_graph(model.path)), provider)

    def accelerators(self, profiled: Transcript, provider: str) -> list[str] | None:
        return nnapi_accelerators(profiled.result or {}) if provider == "nnapi" else None

    def session_warnings(self, model: Model, session: Session) -> list[str]:
        return ignored_dimensions(model, session.dimensions)

    def profile(self, source: ProfileSource) -> Profiled:
        transcript = source.launch(with_kernel_times(source.session))
        inferences = read_trace(transcript.blobs.get("profile", b""), transcript.blobs.get("kernels", b""))
        graph = read_graph(source.model.path)
        inferences = with_steady_names(inferences, graph, functools.cache(lambda: inferred_types(source.model)))
        return Profiled(inferences, len(transcript.samples().latencies_ns), lambda: NodeNames(graph).in_model)

    def has_intermediates(self, model: Model) -> bool:
        return model.facts.format == "onnx"

    def intermediate_names(self, model: Model) -> list[str]:
        """Only the tensors of the main graph can be made outputs."""
        return [name for name in read_graph(model.path).computed if name not in model.facts.outputs]

    def with_outputs(self, model: Model, names: Sequence[str], folder: Path) -> Model:
        def write(target: Path) -> None:
            import onnx

            # Protobuf merges a message into the one before it, so the weights need not be parsed.
            more = onnx.ModelProto(graph=onnx.GraphProto(output=[onnx.ValueInfoProto(name=name) for name in names]))
            shutil.copyfile(model.path, target)
            with target.open("ab") as file:
                file.write(more.SerializeToString())

        for location, path in model.side_files.items():
            made_once(folder / location, functools.partial(link_or_copy, path))
        path = made_once(folder / model.path.name, write)
        return replace(model, path=path, facts=facts_of(path), original_sha256=model.original_sha256 or model.sha256)

    def wiring(self, model: Model) -> Wiring:
        from phonerack.subjects.model.backends.onnxruntime.onnx_file import read_wiring

        return read_wiring(model.path)


IMPLEMENTATION = OnnxRuntime
