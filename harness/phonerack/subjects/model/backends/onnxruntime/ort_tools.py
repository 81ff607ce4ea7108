"""ONNX Runtime's own tools, as a script: they load the model, so they get a process of their own.

It reads a JSON object with `tool` and its arguments from stdin, and writes what that returns to the file `answer`.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.tools import convert_onnx_models_to_ort as converter
from onnxruntime.tools import onnx_model_utils, ort_format_model, reduced_build_config_parser
from onnxruntime.tools.mobile_helpers import usability_checker

Json = dict[str, Any]
WORK = Path.cwd()
PER_CHANNEL_OPSET = 13  # the first in which DequantizeLinear has an axis


def fix_dimensions(source: str, target: str, sizes: dict[str, int], shapes: dict[str, list[int]]) -> None:
    model = onnx.load(source, load_external_data=False)
    for name, size in sizes.items():
        onnx_model_utils.make_dim_param_fixed(model.graph, name, size)
    for name, shape in shapes.items():
        onnx_model_utils.make_input_shape_fixed(model.graph, name, shape)
    # Not its fix_output_shapes, whose checker refuses external data and the runtime's own operators.
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.output
    for output, found in zip(model.graph.output, inferred, strict=True):
        if onnx_model_utils.is_fixed_size_tensor(found):
            output.type.CopyFrom(found.type)
    onnx.save(model, target)


def _marked(model: onnx.ModelProto, mark: dict[str, str]) -> onnx.ModelProto:
    onnx.helper.set_model_props(model, {entry.key: entry.value for entry in model.metadata_props} | mark)
    return model


def _opset(model: onnx.ModelProto) -> int:
    return next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 0)


def _has_attention(graph: onnx.GraphProto) -> bool:
    weights = {node.output[0] for node in graph.node if node.op_type == "Softmax"}
    for node in graph.node:
        if node.op_type in ("Cast", "Dropout", "Identity", "Reshape", "Where") and weights & set(node.input):
            weights.add(node.output[0])
    return any(node.op_type == "MatMul" and weights & set(node.input) for node in graph.node)


def quantise(source: str, target: str, calibration: list[str], has_side_files: bool, mark: dict[str, str]) -> None:
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        paths = iter(calibration)

        def get_next(self) -> Any:
            path = next(self.paths, None)
            return path and dict(np.load(path, allow_pickle=False))

    # Given a path, it would write a file beside the user's.
    model = onnx.load(source, load_external_data=False)
    if calibration and _opset(model) < PER_CHANNEL_OPSET:
        with contextlib.suppress(RuntimeError, onnx.version_converter.ConvertError):  # it then gets a scale per tensor
            model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    onnx.load_external_data_for_model(_marked(model, mark), str(Path(source).parent))
    if calibration:
        options: Json = {"per_channel": _opset(model) >= PER_CHANNEL_OPSET}
        if _has_attention(model.graph):  # 8 bits cannot hold a transformer's mask, nor the steps of its normalisation
            options["op_types_to_quantize"] = ["MatMul", "Gemm", "Conv", "Gather"]
            options["extra_options"] = {"OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"]}
            options["activation_type"] = quantization.QuantType.QUInt8  # signed ones are not fused, and run as floats
        quantization.quantize_static(model, target, Samples(), use_external_data_format=has_side_files, **options)
    else:  # not Conv, for which the runtime's makers advise static quantisation
        ops = ["MatMul", "Gather", "Attention", "LSTM", "EmbedLayerNormalization"]
        quantization.quantize_dynamic(model, target, op_types_to_quantize=ops, use_external_data_format=has_side_files)


def _converted(source: str, style: converter.OptimizationStyle, level: str = "all") -> Path:
    folder = WORK / f"converted-{len(list(WORK.iterdir()))}"
    os.environ["ORT_CONVERT_ONNX_MODELS_TO_ORT_OPTIMIZATION_LEVEL"] = level
    converter.convert_onnx_models_to_ort(Path(source), folder, [style], target_platform="arm")
    return next(folder.glob("*.ort"))


def to_ort(source: str, target: str, for_accelerators: bool, mark: dict[str, str]) -> None:
    """`source` is a link in a folder of ours. A marked copy takes its place."""
    model = _marked(onnx.load(source, load_external_data=False), mark)
    Path(source).unlink()
    Path(source).write_bytes(model.SerializeToString())
    style = converter.OptimizationStyle.Runtime if for_accelerators else converter.OptimizationStyle.Fixed
    shutil.move(_converted(source, style), target)


def load(target: str, source: str) -> None:
    """Raises the runtime's refusal of an edit's result, unless the source does not load here either."""
    try:
        ort.InferenceSession(target, providers=["CPUExecutionProvider"])
    except Exception as refusal:
        try:
            ort.InferenceSession(source, providers=["CPUExecutionProvider"])
        except Exception:  # it may need custom operators, an accelerator or a newer runtime
            return
        raise RuntimeError(str(refusal).replace(target, Path(target).name)) from None


def required_operators(sources: list[str], target: str, types: bool) -> None:
    """A build that loads an .onnx file needs its operators both as they are written and as it fuses them."""
    models = [Path(source) for source in sources if source.endswith(".ort")]
    for source in filter(lambda source: not source.endswith(".ort"), sources):
        models += [
            _converted(source, converter.OptimizationStyle.Fixed, level) for level in ("disable", "basic", "all")
        ]
    ort_format_model.create_config_from_models(models, Path(target), types)


def lacking_in_build(source: str, config: str) -> list[str]:
    try:
        built = reduced_build_config_parser.parse_config(config)[0]
    except (ValueError, RuntimeError):
        raise ValueError(f"{config} does not have lines such as ai.onnx;17;Conv,Relu") from None
    if built is None:  # it says to keep all
        return []
    required_operators([source], "needed.config", types=False)
    spans = _kernel_spans()
    return sorted(
        {
            _qualified(domain, op)
            for domain, by_opset in reduced_build_config_parser.parse_config("needed.config")[0].items()
            for opset, ops in by_opset.items()
            for op in ops
            # A build keeps each kernel whose range of opsets has one that the config lists.
            if not any(
                op in listed and first <= other <= last
                for first, last in [*spans.get((domain, op), ()), (opset, opset)]
                for other, listed in built.get(domain, {}).items()
                if first <= opset <= last
            )
        }
    )


def _kernel_spans() -> dict[tuple[str, str], list[tuple[int, int]]]:
    spans: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for kernel in ort.capi._pybind_state.get_all_opkernel_def():  # type: ignore[attr-defined]
        if kernel.provider == "CPUExecutionProvider":
            spans.setdefault((kernel.domain or "ai.onnx", kernel.op_name), []).append(kernel.version_range)
    return spans


def _qualified(domain: str, op: str) -> str:
    return op if domain in ("", "ai.onnx") else f"{domain}:{op}"


class _Supported:
    """What the runtime's partition estimate asks of a provider."""

    def __init__(self, ops: Iterable[str], fused: dict[str, list[str]], graph: onnx.GraphProto) -> None:
        self._ops, self._fused = set(ops), fused
        self._writers = {name: node.op_type for node in graph.node for name in node.output}
        self.lacking: dict[int, str] = {}

    def is_op_supported(self, node: onnx.NodeProto) -> bool:
        name = _qualified(node.domain, node.op_type)
        if name in self._ops or (node.input and self._writers.get(node.input[0]) in self._fused.get(name, ())):
            return True
        self.lacking[hash(tuple(node.output))] = name
        return False


def examine(source: str, dimensions: dict[str, int], providers: Json) -> Json:
    """Whether it loads here, and what each provider would take of it once constants are folded."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = "basic.onnx"
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "basic.data")
    options.add_session_config_entry("session.optimized_model_external_initializers_min_size_in_bytes", "1024")
    for name, size in dimensions.items():
        options.add_free_dimension_override_by_name(name, size)
    found: Json = {"version": ort.__version__, "error": None, "providers": {}}
    try:
        ort.InferenceSession(source, None if source.endswith(".ort") else options, ["CPUExecutionProvider"])
    except Exception as error:
        found["error"] = str(error)
    page = (Path(usability_checker.__file__).parent / "nnapi_supported_ops.md").read_text(encoding="utf-8")
    rows = [line.split("|")[1].rpartition(":") for line in page.splitlines() if line.startswith("|")]
    found["nnapi_operators"] = [_qualified(domain, op) for domain, _, op in rows if domain]
    if not source.endswith(".ort"):
        graph = onnx.load(source if found["error"] else "basic.onnx", load_external_data=False).graph
        for name, table in (providers | {"nnapi": {"operators": found["nnapi_operators"], "fused": {}}}).items():
            supported: Any = _Supported(["Constant", *table["operators"]], table["fused"], graph)
            estimate = usability_checker.check_partitioning(graph, supported, require_fixed_input_sizes=False)
            found["providers"][name] = {
                "nodes": estimate.num_nodes,
                "supported_nodes": estimate.num_supported_nodes,
                "partitions": estimate.num_partitions,
                "lacks": dict(Counter(supported.lacking.values()).most_common()),
            }
    return found


def main() -> None:
    tools = (fix_dimensions, quantise, to_ort, load, required_operators, lacking_in_build, examine)
    arguments = json.load(sys.stdin)
    tool: Any = {tool.__name__: tool for tool in tools}[arguments.pop("tool")]
    try:
        answer = {"value": tool(**arguments)}
    except Exception as error:
        answer = {"error": str(error) or type(error).__name__}
    Path("answer").write_text(json.dumps(answer), encoding="utf-8")


if __name__ == "__main__":
    main()
