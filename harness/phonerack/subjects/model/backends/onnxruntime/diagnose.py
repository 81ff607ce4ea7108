"""What ONNX Runtime can take of a model, for `phonerack inspect` and for explaining a refusal."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from phonerack.subjects.model.backends.base import Inspection, support_by_name
from phonerack.subjects.model.backends.models import explain_load, read_graph
from phonerack.subjects.model.backends.onnxruntime.tool_process import call_tool
from phonerack.subjects.model.files.graph import Graph
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import GUESSED_SIZE, free_dimensions
from phonerack.subjects.model.protocol.types import ValueType, element_name
from phonerack.support.json_type import Json

# The newest IR version and opsets that each release loads, as its wheel says when it refuses a model.
_NEWEST = {20: (10, 21), 21: (10, 22), 22: (10, 22), 23: (11, 23), 24: (13, 25), 32: (14, 28)}
_NEWEST |= dict.fromkeys(range(25, 32), (13, 26))
_NEWEST_ML_OPSET = 5

_X86_DOMAIN = "com.microsoft.nchwc"
_OR_NEWER = "or test with a newer runtime (the 'runtime' key)"
# The operators that each provider takes. It has further limits, on types, ranks and options.
# From its NodeSupportChecker. It takes an activation into the node before it.
_XNNPACK = "AveragePool Conv ConvTranspose Gemm MatMul MaxPool QLinearConv Resize Softmax"
_XNNPACK_UNITS = ["AveragePool", "Conv", "ConvTranspose", "MaxPool", "Resize", "Softmax"]
# The kernels that the plugin registers in its release 0.4.0.
_WEBGPU = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Clip Concat Conv
    ConvTranspose Cos Cosh CumSum DFT DepthToSpace DequantizeLinear Div Einsum Elu Equal Erf Exp Expand Flatten Floor
    GRU Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GridSample
    HardSigmoid HardSwish Identity If InstanceNormalization LSTM LayerNormalization LeakyRelu Less LessOrEqual Log
    LpNormalization MatMul Max MaxPool Min Mul Neg Not PRelu Pad Pow RMSNormalization Range Reciprocal ReduceL1 ReduceL2
    ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize
    RotaryEmbedding ScatterElements ScatterND Shape Sigmoid SimplifiedLayerNormalization Sin Sinh Slice Softmax Softplus
    Split Sqrt Squeeze Sub Tan Tanh ThresholdedRelu Tile TopK Transpose Trilu Unsqueeze Where
"""
_WEBGPU_MICROSOFT = """
    Attention BiasAdd BiasGelu BiasSplitGelu FastGelu FusedConv GatherBlockQuantized Gelu GroupQueryAttention MatMulBnb4
    MatMulNBits MultiHeadAttention QMoE QuickGelu RotaryEmbedding SkipLayerNormalization
    SkipSimplifiedLayerNormalization
"""
_PROVIDER_OPERATORS: dict[str, dict[str, Any]] = {
    "xnnpack": {
        "operators": [*_XNNPACK.split(), "DequantizeLinear"],
        "fused": dict.fromkeys(("Clip", "Relu"), ("AveragePool", "Conv", "MaxPool"))
        | {"QuantizeLinear": _XNNPACK_UNITS},
    },
    "webgpu": {"operators": _WEBGPU.split() + [f"com.microsoft:{op}" for op in _WEBGPU_MICROSOFT.split()], "fused": {}},
}


def load_problems(model: Model, runtime_version: str, message: str = "") -> list[str]:
    """`message` is the runtime's own refusal, which names only the first reason."""
    graph, runtime = read_graph(model.path), f"ONNX Runtime {runtime_version}"
    newer = {name: (has, most) for name, has, most in _too_new(graph, runtime_version)}
    if found := re.search(r"model IR version: (\d+), max supported IR version: (\d+)", message):
        newer["IR version"] = int(found[1]), int(found[2])
    if found := re.search(r"Opset (\d+) is under dev.*domain (\S+) is till opset (\d+)", message, re.DOTALL):
        newer[found[2]] = int(found[1]), int(found[3])
    problems = []
    for name, (has, most) in newer.items():
        what, how = (name, f"with ir_version={most}") if name == "IR version" else (f"{name} opset", f"at opset {most}")
        problems.append(
            f"{model.name} is too new: it has {what} {has}, and {runtime} loads up to {most}."
            f" Export it {how}, {_OR_NEWER}."
        )
    # After another refusal, a library may well have registered them.
    if (foreign := _foreign_operators(graph)) and (not message or unregistered(model, message)):
        problems.append(
            f"{model.name} has custom operators, which the runtime lacks: {', '.join(foreign)}."
            " Name their libraries under 'custom_ops', or move that step out of the model."
        )
    if not message or _X86_DOMAIN in message:
        problems += x86_only(model)
    return problems + list(filter(None, [_refusal(model, runtime_version, message)]))


def unregistered(model: Model, message: str) -> list[str]:
    """The runtime stops at the first operator that it lacks, and writes it with a version, as in `Upper(-1)`."""
    named = re.findall(r"(?:(\S+):)?(\w+)\(-?\d+\) (?:is not a registered|node with name)", message)
    return [
        operator
        for operator in _foreign_operators(read_graph(model.path))
        if any(operator == f"{domain}:{op}" or (not domain and operator.endswith(f":{op}")) for domain, op in named)
    ]


def x86_only(model: Model) -> list[str]:
    if _X86_DOMAIN not in model.facts.domains:
        return []
    return [
        f"{model.name} was optimised for an x86 CPU, and Arm phones may not load its {_X86_DOMAIN} operators."
        " Ship the model as it was before that, optimise it at the level 'extended', or convert that earlier model"
        " with `phonerack model to-ort`."
    ]


def ignored_dimensions(model: Model, dimensions: dict[str, int]) -> list[str]:
    """The runtime fixes free dimensions in an optimiser, which it does not run on a model in its own format."""
    if model.facts.format != "ort" or not dimensions:
        return []
    sizes = " ".join(shlex.quote(f"{name}={size}") for name, size in dimensions.items())
    return [
        f"The runtime cannot fix the free dimensions of an .ort file such as {model.name}, and an accelerator may"
        f" leave nodes that have them to the CPU. Run `phonerack model fix-dimensions MODEL.onnx {sizes} -o"
        " FIXED.onnx`, and convert that file."
    ]


def _refusal(model: Model, runtime_version: str, message: str) -> str | None:
    runtime = f"ONNX Runtime {runtime_version}"
    if found := re.search(r"ORT format model version \[(\w+)\] is not supported", message):
        return (
            f"{model.name} has ORT format version {found[1]}, which {runtime} does not load."
            f" Convert it with onnxruntime {runtime_version}, {_OR_NEWER}."
        )
    if "ONNX format model is not supported in this build" in message:
        return f"this {runtime} is a minimal build, which loads only .ort files. Use `phonerack model to-ort`."
    if found := re.search(r"Could not find an implementation for (\w+)\((\d+)\) node with name '(.*?)'", message):
        op, name = found[1], found[3]
        opset, types = _opset_and_types(model, op, name)
        return (
            f"{runtime} has no kernel for {op} at opset {opset or found[2]} on {types}"
            f"{f' (node {name!r})' if name else ''}. Cast to another type around it, or export at another opset."
            " If it is a reduced build, make its config again with `phonerack model required-ops`."
        )
    return None


def _opset_and_types(model: Model, op: str, name: str) -> tuple[int | None, str]:
    graph = read_graph(model.path)
    nodes = [node for node in graph.nodes if node.op == op]
    nodes = [node for node in nodes if node.name == name] or nodes
    if not nodes:  # the runtime made the node itself, from a function or a fusion
        return None, "its input types"
    inputs = [value for node in nodes for value in node.inputs if value]
    types = graph.types if set(inputs) <= set(graph.types) else inferred_types(model) | graph.types
    names = dict.fromkeys(element_name(types[value].leaf.element) for value in inputs if value in types)
    return graph.opsets.get(nodes[0].domain), ", ".join(names) or "its input types"


def newest_loaded(version: str) -> dict[str, int] | None:
    """Returns the newest `IR version` and opset of each domain that a release loads, if we know the release."""
    major, minor, *_ = [*version.split("."), ""]
    if major != "1" or not minor.isdecimal() or int(minor) not in _NEWEST:
        return None
    return dict(zip(("IR version", "ai.onnx", "ai.onnx.ml"), (*_NEWEST[int(minor)], _NEWEST_ML_OPSET), strict=True))


def _too_new(graph: Graph, version: str) -> Iterator[tuple[str, int, int]]:
    """Yields each version that the release cannot load: its name, the model's number, and the runtime's."""
    has = {"IR version": graph.ir_version, **graph.opsets}
    for name, newest in (newest_loaded(version) or {}).items():
        if has.get(name, 0) > newest:
            yield name, has[name], newest


def _foreign_operators(graph: Graph) -> list[str]:
    """Returns the operators that neither ONNX, the runtime nor the model itself defines."""
    foreign = (node for node in graph.nodes if not node.domain.startswith(("ai.onnx", "com.microsoft", "com.ms.")))
    contributed = (node for node in graph.nodes if node.domain == "ai.onnx.contrib")  # onnxruntime-extensions
    return sorted({node.qualified_op for node in (*foreign, *contributed)} - graph.functions)


def inferred_types(model: Model) -> dict[str, ValueType]:
    from phonerack.subjects.model.backends.onnxruntime.onnx_file import infer_types

    with contextlib.suppress(Exception):  # the message stands without the types
        return infer_types(model.path)
    return {}


def inspect_model(model: Model, phone_version: str | None, ops_config: Path | None) -> Inspection:
    graph = read_graph(model.path)
    free = {size for kind in graph.inputs.values() for size in kind.shape or () if isinstance(size, str)}
    needed = free_dimensions(model.facts)
    sizes = {name: GUESSED_SIZE if name in needed else 1 for name in free}
    failed = f"ONNX Runtime could not examine {model.name}"
    here = call_tool("examine", failed, source=model.path, dimensions=sizes, providers=_PROVIDER_OPERATORS)
    problems = load_problems(model, phone_version) if phone_version else x86_only(model)
    lacking = None
    if here["error"]:
        problems += explain_load(model, here["error"], here["version"]).splitlines()
    elif ops_config and (lacking := call_tool("lacking_in_build", failed, source=model.path, config=ops_config)):
        fix = "Make its config again with `phonerack model required-ops`."
        problems.append(f"a build from {ops_config.name} lacks {', '.join(lacking)}. {fix}")
    providers = here["providers"]
    if not providers:
        tables = {name: [*table["operators"], *table["fused"]] for name, table in _PROVIDER_OPERATORS.items()}
        tables["nnapi"] = here["nnapi_operators"]
        providers = {name: support_by_name(graph, operators) for name, operators in tables.items()}
    fields = {
        "runtimes": {"phones": _runtime(phone_version), "host": _runtime(here["version"])},
        "providers": providers,
        "reduced_build_lacks": lacking,
        "problems": list(dict.fromkeys(problems)),
    }
    opsets = ", ".join(f"{domain} opset {version}" for domain, version in graph.opsets.items())
    return Inspection(fields, f"IR {graph.ir_version}, {opsets}", _advice(model, providers))


def _runtime(version: str | None) -> Json:
    newest = newest_loaded(version or "") or {}
    return {"version": version, "max_ir_version": newest.get("IR version"), "max_opset": newest.get("ai.onnx")}


def _advice(model: Model, providers: Json) -> str:
    if model.facts.precision == "quantised":
        return "Start on cpu, because the model is quantised. Then compare the others with `phonerack bench`."
    if not providers["xnnpack"]["supported_nodes"]:
        return "Start on cpu: xnnpack, the usual choice for a model that is not quantised, takes none of it."
    return "Start on xnnpack, because the model is not quantised. Then compare with `phonerack bench`."
