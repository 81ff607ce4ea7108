"""Changes to a model's outputs. Each function reads `source`, writes `target`, and returns the target's path."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from phonerack.errors import InputError, refuse_if_full, suggest
from phonerack.subjects.model.backends.models import facts_of, find_model, read_graph
from phonerack.subjects.model.backends.onnxruntime.onnx_file import names_read, wiring_of, without_weights
from phonerack.subjects.model.backends.onnxruntime.tool_process import call_tool
from phonerack.subjects.model.files.graph import constant_outputs
from phonerack.subjects.model.files.source import Model
from phonerack.support.files import not_ours, require_replaceable, temporary_folder
from phonerack.support.paths import absolute, shown

FilePath = str | os.PathLike[str]
_EXTERNAL_BYTES = 1024
MARK = {"phonerack.edit": "1"}
"""The metadata of every model that an edit writes. It shows that a later edit may replace the file."""
_MODEL_SIGNATURE = rb"phonerack\.edit"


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


def files_of(model: Model) -> list[Path]:
    return [model.path, *model.side_files.values()]


@contextmanager
def writing_model(
    target: str | os.PathLike[str], source: Model, suffix: str, other_inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """As `writing`, and the result must load. That is not asked if the source does not load on this machine either."""
    if absolute(target).suffix != suffix:
        raise InputError(f"{shown(absolute(target))} cannot be the result. Name a file such as new{suffix}.")
    with writing(target, [*files_of(source), *other_inputs], _MODEL_SIGNATURE) as path:
        yield path
        failed = f"{path.name} was not written, because ONNX Runtime cannot load the edited {source.name}"
        call_tool("load", failed, target=path, source=source.path)


@contextmanager
def writing(target: str | os.PathLike[str], inputs: Iterable[Path], signature: bytes) -> Iterator[Path]:
    """A path with the target's name in an empty folder. All that is written there then moves beside the target."""
    path, kept = absolute(target), list(inputs)
    if path.is_dir():
        raise InputError(f"{shown(path)} is a folder, and cannot be the result. Name a file.")
    try:
        _refuse_input(path, kept)
        require_replaceable(path, signature)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".phonerack", dir=path.parent) as folder:
            yield Path(folder, path.name)
            data = [file.name for file in Path(folder).iterdir() if file.name != path.name]
            for name in data:
                _refuse_input(path.with_name(name), kept)
                _require_own_data(path, name)
            for name in *data, path.name:
                Path(folder, name).replace(path.with_name(name))
    except OSError as error:
        refuse_if_full(error, path.parent)
        raise InputError(f"cannot write {shown(path)}: {error.strerror}. Name another place.") from None


def _refuse_input(target: Path, inputs: list[Path]) -> None:
    if target.exists() and any(map(target.samefile, inputs)):
        raise InputError(f"{shown(target)} is an input of this edit, and is never overwritten. Name another file.")


def _require_own_data(model: Path, name: str) -> None:
    """External data has no mark. It is ours if it belongs to the model of ours that is being replaced."""
    belongs = model.exists() and model.stat().st_size > 0 and name in facts_of(model).side_files
    if os.path.lexists(model.with_name(name)) and not belongs:
        raise not_ours(model.with_name(name))


@contextlib.contextmanager
def without_links(model: Model) -> Iterator[Path]:
    """Yields the model's path, or if its data is a link of either kind, that of a temporary copy."""
    if not any(path.is_symlink() or path.stat().st_nlink > 1 for path in model.side_files.values()):
        yield model.path
        return
    with temporary_folder() as folder:
        for name, source in {model.path.name: model.path, **model.side_files}.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, Path(folder, name))
        yield Path(folder, model.path.name)
