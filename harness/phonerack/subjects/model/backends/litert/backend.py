"""LiteRT behind the Backend interface."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from phonerack.errors import InputError, suggest
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.backends.base import (
    CacheKind,
    HasCompiledCache,
    Inspection,
    Inspects,
    ProvesPlacement,
    ResizesInputs,
    TakesProfiles,
    WritesAppCode,
    support_by_name,
)
from phonerack.subjects.model.backends.litert.android import LAST_TFLITE_VERSION, LiteRtOnPhones
from phonerack.subjects.model.backends.litert.delegation import delegation
from phonerack.subjects.model.backends.litert.tflite_file import CUSTOM, read_tflite
from phonerack.subjects.model.backends.litert.trace import take_profile
from phonerack.subjects.model.backends.models import explain_load
from phonerack.subjects.model.backends.profile import Placement, Profiled, ProfileSource
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.files.graph import Graph
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import Shape
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.keys.work import Settings
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript
from phonerack.support.json_type import Json

_OPTIONS = {"gpu": ("precision", "backend"), "nnapi": ("use_fp16",)}
_CACHES = {
    "xnnpack": CacheKind("weight cache", "weights.xnnpack", is_mapped=True),
    # The delegate logs "Initializing ... API from serialized data" even when the cache is empty.
    "gpu": CacheKind("serialised GPU program", "*", log_text="Initialized InferenceContext from serialized data"),
}
_REGISTERED = ("TFLite_Detection_PostProcess", "NumericVerify", "Mfcc", "AudioSpectrogram")
_ONLY_IN_XNNPACK = ("Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D")  # MediaPipe's
# Those that the GPU delegate has a parser for. It has further limits, on types, ranks and options.
_GPU = """
    ABS ADD ADD_N AVERAGE_POOL_2D BATCH_MATMUL CAST CEIL CONCATENATION CONV_2D COS CUMSUM DENSIFY DEPTHWISE_CONV_2D
    DEPTH_TO_SPACE DEQUANTIZE DIV ELU EQUAL EXP FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GELU GREATER
    GREATER_EQUAL HARD_SWISH LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND LOGISTIC LSTM MAXIMUM MAX_POOL_2D MEAN MINIMUM
    MIRROR_PAD MUL NEG NOT_EQUAL ONE_HOT PACK PAD PADV2 POW PRELU QUANTIZE REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU RELU6
    RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RSQRT SELECT_V2 SIGN SIN SLICE SOFTMAX SPACE_TO_DEPTH
    SPLIT SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE STRIDED_SLICE SUB SUM TANH TILE TRANSPOSE TRANSPOSE_CONV UNPACK
"""
GPU_OPERATORS = _GPU.split()
_OR_NEWER = "or test with a newer runtime (the 'runtime' key)"


class LiteRt(LiteRtOnPhones, ProvesPlacement, TakesProfiles, HasCompiledCache, Inspects, ResizesInputs, WritesAppCode):
    def app_code(self, session: Session, libraries: frozenset[str] | None) -> list[str]:
        """The delegates' Java differs from release to release, so there is none for them."""
        if session.provider not in ("cpu", "xnnpack"):
            return []
        threads = [f"options.setNumThreads({session.threads});"] if session.threads else []
        xnnpack = f"options.setUseXNNPACK({str(session.provider == 'xnnpack').lower()});"
        return ["Interpreter.Options options = new Interpreter.Options();", xnnpack, *threads]

    def read_graph(self, path: Path, model_format: str, signature: str | None) -> Graph:
        return read_tflite(path, signature)

    def with_shapes(self, facts: Facts, shapes: dict[str, int | Shape]) -> Facts:
        """LiteRT can resize an input that the file gives as fixed. The file's output shapes then no longer hold."""
        shapes = {facts.input_aliases.get(name, name): shape for name, shape in shapes.items()}
        resized = {
            name: replace(kind, shape=shape)
            for name, kind in facts.inputs.items()
            if isinstance(shape := shapes.get(name), tuple) and len(shape) == len(kind.shape or ())
        }
        if not resized:
            return facts
        outputs = {name: replace(kind, shape=None) for name, kind in facts.outputs.items()}
        return facts.model_copy(update={"inputs": facts.inputs | resized, "outputs": outputs})

    def load_problems(self, model: Model, runtime_version: str, message: str = "") -> list[str]:
        return litert_problems(model.name, read_tflite(model.path), runtime_version, message)

    def inspect(
        self, model: Model, runtime: Runtime, ops_config: Path | None, try_here: Callable[[str], Transcript]
    ) -> Inspection:
        if ops_config:
            raise InputError("--ops-config: that is ONNX Runtime's, and this is a .tflite model. Leave it out.")
        return inspect_model(model, self.recipe(runtime).release, try_here)

    def refuse_unfit(self, case: ModelCase, provider: str) -> None:
        super().refuse_unfit(case, provider)
        known = _OPTIONS.get(provider, ())
        for option in case.keys.provider_options:
            if option not in known:
                fix = suggest(option, known) if known else "It has none."
                where = case.origin.where("provider_options", option)
                raise InputError(f"{where}: LiteRT's {provider} has no option '{option}'. {fix}")

    def session(self, provider: str, settings: Settings, dimensions: dict[str, int], cores: int | None) -> Session:
        return Session(provider, settings.threads or 0, settings.session_config, settings.provider_options)

    def compiled_cache(self, model: Model, provider: str) -> CacheKind | None:
        return _CACHES.get(provider)

    def placement(self, profiled: Transcript, model: Model, provider: str) -> Placement:
        return delegation(profiled, read_tflite(model.path, model.signature), provider)

    def profile(self, source: ProfileSource) -> Profiled:
        return take_profile(source)


IMPLEMENTATION = LiteRt


def litert_problems(name: str, graph: Graph, version: str, message: str) -> list[str]:
    """`message` is the runtime's own refusal, which names only the first reason."""
    custom = sorted({node.op for node in graph.nodes if node.domain == CUSTOM} - set(_REGISTERED))
    problems = []
    if flex := [op for op in custom if op.startswith("Flex")]:
        problems.append(
            f"{name} has TensorFlow operators, which need the Flex delegate: {', '.join(flex)}."
            " Convert it without SELECT_TF_OPS, or list a select-tf-ops AAR under 'litert'."
        )
    if delegated := [op for op in custom if op in _ONLY_IN_XNNPACK]:
        problems.append(
            f"{name} has custom operators that XNNPACK runs and the plain kernels lack: {', '.join(delegated)}."
            " Test it with 'providers: [xnnpack]'. The plain kernels make the reference, so also give 'inputs' and"
            " 'expected', or set 'check_outputs: false'."
        )
    if others := [op for op in custom if op not in (*flex, *delegated)]:
        problems.append(
            f"{name} has custom operators, which the runner does not register: {', '.join(others)}."
            " Replace them, or move that step out of the model."
        )
    needed = graph.min_runtime_version or ""
    if version == LAST_TFLITE_VERSION and _numbers(needed) > _numbers(version):  # LiteRT numbers its releases anew
        problems.append(f"{name} needs TensorFlow Lite {needed}, which is newer than {version}. Test with LiteRT.")
    if found := re.search(r"Didn't find op for builtin opcode '(\w+)' version '(\d+)'", message):
        problems.append(
            f"LiteRT {version} lacks version {found[2]} of the operator {found[1]}, which {name} has."
            f" Convert it with an older converter, {_OR_NEWER}. A reduced build must be made again."
        )
    elif found := re.search(r"Op builtin_code out of range: (\d+)", message):
        problems.append(f"LiteRT {version} lacks the operator number {found[1]}. Replace it, {_OR_NEWER}.")
    return problems


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d{1,9}", version)))


_ADVICE = "Start on xnnpack, which an app gets by default: cpu is the same with XNNPACK turned off."


def inspect_model(model: Model, phone_version: str | None, try_here: Callable[[str], Transcript]) -> Inspection:
    graph = read_tflite(model.path, model.signature)
    problems = litert_problems(model.name, graph, phone_version or "", "")
    providers: Json = {}
    try:
        transcript = try_here("xnnpack")
    except LaunchFailed as failure:
        version = failure.transcript.runtime.get("version", "")
        problems += explain_load(model, failure.summary, version).splitlines()
    else:
        version, found = transcript.runtime["version"], delegation(transcript, graph, "xnnpack")
        providers["xnnpack"] = {
            "nodes": found.provider_nodes + found.cpu_nodes,
            "supported_nodes": found.provider_nodes,
            "partitions": found.partitions,
            "lacks": found.cpu_operators,
        }
    fields = {
        "min_runtime_version": graph.min_runtime_version,
        "runtimes": {"phones": {"version": phone_version}, "host": {"version": version}},
        "providers": providers | {"gpu": support_by_name(graph, GPU_OPERATORS)},
        "reduced_build_lacks": None,
        "problems": list(dict.fromkeys(problems)),
    }
    version_text = f"schema {graph.ir_version}, for TensorFlow Lite {graph.min_runtime_version or 'of any release'}"
    return Inspection(fields, version_text, _ADVICE)
