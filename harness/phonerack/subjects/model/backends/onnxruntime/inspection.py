"""ONNX Runtime's part of `phonerack inspect`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from phonerack.subjects.model.backends.base import Inspection, support_by_name
from phonerack.subjects.model.backends.models import explain_load, read_graph
from phonerack.subjects.model.backends.onnxruntime.diagnose import load_problems, newest_loaded, x86_only
from phonerack.subjects.model.backends.onnxruntime.tool_process import call_tool
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import GUESSED_SIZE, free_dimensions
from phonerack.support.json_type import Json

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
