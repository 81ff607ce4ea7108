"""What ONNX Runtime's releases and providers can take. A provider has further limits, on types, ranks and options."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from phonerack.subjects.model.files.graph import Graph

# The newest IR version and opsets that each release loads, as its wheel says when it refuses a model.
_NEWEST = {20: (10, 21), 21: (10, 22), 22: (10, 22), 23: (11, 23), 24: (13, 25), 32: (14, 28)}
_NEWEST |= dict.fromkeys(range(25, 32), (13, 26))
_NEWEST_ML_OPSET = 5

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
PROVIDER_OPERATORS: dict[str, dict[str, Any]] = {
    "xnnpack": {
        "operators": [*_XNNPACK.split(), "DequantizeLinear"],
        "fused": dict.fromkeys(("Clip", "Relu"), ("AveragePool", "Conv", "MaxPool"))
        | {"QuantizeLinear": _XNNPACK_UNITS},
    },
    "webgpu": {"operators": _WEBGPU.split() + [f"com.microsoft:{op}" for op in _WEBGPU_MICROSOFT.split()], "fused": {}},
}


def newest_loaded(version: str) -> dict[str, int] | None:
    """By `IR version` or an opset's domain. None for a release that we do not know."""
    major, minor, *_ = [*version.split("."), ""]
    if major != "1" or not minor.isdecimal() or int(minor) not in _NEWEST:
        return None
    return dict(zip(("IR version", "ai.onnx", "ai.onnx.ml"), (*_NEWEST[int(minor)], _NEWEST_ML_OPSET), strict=True))


def too_new(graph: Graph, version: str) -> Iterator[tuple[str, int, int]]:
    """What, the model's number, and the runtime's."""
    has = {"IR version": graph.ir_version, **graph.opsets}
    for name, newest in (newest_loaded(version) or {}).items():
        if has.get(name, 0) > newest:
            yield name, has[name], newest


def foreign_operators(graph: Graph) -> list[str]:
    """Those of a domain that neither ONNX nor the runtime defines, and that the model does not define either."""
    foreign = (node for node in graph.nodes if not node.domain.startswith(("ai.onnx", "com.microsoft", "com.ms.")))
    contributed = (node for node in graph.nodes if node.domain == "ai.onnx.contrib")  # onnxruntime-extensions
    return sorted({node.qualified_op for node in (*foreign, *contributed)} - graph.functions)
