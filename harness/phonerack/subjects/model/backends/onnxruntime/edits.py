"""Changes to a model's outputs. Each function reads `source`, writes `target`, and returns the target's path."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from phonerack.errors import InputError, suggest
from phonerack.subjects.model.backends.models import find_model, read_graph
from phonerack.subjects.model.backends.onnxruntime.onnx_file import names_read, wiring_of, without_weights
from phonerack.subjects.model.backends.onnxruntime.targets import MARK, without_links, writing_model
from phonerack.subjects.model.files.graph import constant_outputs
from phonerack.subjects.model.files.source import Model
from phonerack.support.paths import absolute

FilePath = str | os.PathLike[str]
_EXTERNAL_BYTES = 1024


def keep_outputs(source: FilePath, target: FilePath, names: Iterable[str]) -> Path:
    """Keeps these outputs or intermediate tensors, and drops what nothing then needs. The inputs stay."""
    model, proto = _opened(source, "keep-outputs")
    wanted = _listed(names, "keep-outputs")
    _add_outputs(model, proto, wanted)
    _keep_only(proto.graph, wanted)
    return save(proto, model, target)


def promote(source: FilePath, target: FilePath, names: Iterable[str]) -> Path:
    """Makes these intermediate tensors outputs too."""
    model, proto = _opened(source, "promote")
    _add_outputs(model, proto, _listed(names, "promote"))
    return save(proto, model, target)


def store_arrays(source: FilePath, target: FilePath, arrays: Mapping[str, ArrayLike]) -> Path:
    """Adds each array as a constant output, so that labels or thresholds travel inside the model."""
    model, proto = _opened(source, "store-arrays")
    graph = read_graph(model.path)
    taken = {"", *graph.types, *(name for node in graph.nodes for name in node.outputs)}
    for name in _listed(arrays, "store-arrays"):
        if name in taken:
            raise InputError(f"store-arrays: {model.name} has a tensor '{name}' already. Choose another name.")
        tensor = _tensor(name, arrays[name])
        proto.graph.node.append(onnx.helper.make_node("Constant", [], [name], value=tensor))
        proto.graph.output.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    if "ai.onnx" not in graph.opsets:  # as in some of scikit-learn's. Constant needs one
        proto.opset_import.append(onnx.helper.make_opsetid("", 13))
    return save(proto, model, target)


def strip_arrays(source: FilePath, target: FilePath, names: Iterable[str] | None = None) -> Path:
    """Removes these constant outputs, or all of them."""
    model, proto = _opened(source, "strip-arrays")
    constant = constant_outputs(read_graph(model.path))
    doomed = constant if names is None else _listed(names, "strip-arrays")
    if unknown := set(doomed) - set(constant):
        name = min(unknown)
        fix = suggest(name, constant) if constant else "It has none."
        raise InputError(f"strip-arrays: '{name}' is not a constant output of {model.name}. {fix}")
    if not (kept := [name for name in model.facts.outputs if name not in doomed]):
        raise InputError(f"strip-arrays: {model.name} would have no output left. Name fewer.")
    _keep_only(proto.graph, kept)
    return save(proto, model, target)


def find_onnx(source: FilePath, where: str) -> Model:
    model = find_model(os.fspath(source), where)
    if model.facts.format != "onnx":
        raise InputError(
            f"{where}: {model.name} is a .{model.facts.format} file. Edit the .onnx that it was made from."
        )
    return model


def save(proto: onnx.ModelProto, model: Model, target: FilePath) -> Path:
    """`proto` is `model` without its external data, of which the target gets a file of its own."""
    onnx.helper.set_model_props(proto, {entry.key: entry.value for entry in proto.metadata_props} | MARK)
    with writing_model(target, model, ".onnx") as path:
        with without_links(model) as source:
            onnx.load_external_data_for_model(proto, str(source.parent))
        for tensor in proto.graph.initializer if model.side_files else ():
            if len(tensor.raw_data) >= _EXTERNAL_BYTES:  # not onnx's converter, which refuses a name that is in use
                onnx.external_data_helper.set_external_data(tensor, f"{path.name}.data")
        onnx.save(proto, path)
    return absolute(target)


def _opened(source: FilePath, where: str) -> tuple[Model, onnx.ModelProto]:
    model = find_onnx(source, where)
    return model, onnx.load(model.path, "protobuf", load_external_data=False)


def _listed(names: Iterable[str], where: str) -> list[str]:
    if not (listed := [names] if isinstance(names, str) else list(dict.fromkeys(names))):
        raise InputError(f"{where}: nothing is named. Give at least one tensor.")
    return listed


def _tensor(name: str, value: Any) -> onnx.TensorProto:
    try:
        array = np.asarray(value)
        return onnx.numpy_helper.from_array(array.astype(object) if array.dtype.kind in "SUT" else array, name)
    except (KeyError, TypeError, ValueError, NotImplementedError) as error:
        raise InputError(f"store-arrays: ONNX cannot hold '{name}' ({error}). Give numbers or text.") from None


def _add_outputs(model: Model, proto: onnx.ModelProto, names: list[str]) -> None:
    known = [*model.facts.outputs, *wiring_of(proto.graph).writers]
    if unknown := set(names) - set(known):
        name = min(unknown)
        raise InputError(f"{model.name} has no output or intermediate tensor '{name}'. {suggest(name, known)}")
    try:
        inferred = onnx.shape_inference.infer_shapes(without_weights(model.path)).graph.value_info
    except onnx.shape_inference.InferenceError:  # the runtime finds the types itself
        inferred = proto.graph.value_info
    typed = {value.name: value for value in inferred}
    new = [name for name in names if name not in model.facts.outputs]
    proto.graph.output.extend(typed.get(name, onnx.ValueInfoProto(name=name)) for name in new)


def _keep_only(graph: onnx.GraphProto, outputs: list[str]) -> None:
    """onnx's own Extractor would drop the metadata, and nodes that only a loop's body reads."""
    needed = wiring_of(graph).needed_for(outputs)
    nodes = [node for index, node in enumerate(graph.node) if index in needed]
    used = {*outputs, *(name for node in nodes for name in (*names_read(node), *node.output))}
    unused_weights = {tensor.name for tensor in graph.initializer} - used
    by_name = {value.name: value for value in graph.output}
    kept: dict[str, list[Any]] = {
        "node": nodes,
        "output": [by_name[name] for name in outputs],
        "initializer": [tensor for tensor in graph.initializer if tensor.name in used],
        "input": [value for value in graph.input if value.name not in unused_weights],
        "value_info": [value for value in graph.value_info if value.name in used],
    }
    for field, items in kept.items():
        graph.ClearField(field)
        getattr(graph, field).extend(items)
