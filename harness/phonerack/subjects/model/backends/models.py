"""Finds a model, has its backend read it, and refuses what is sure not to load."""

from __future__ import annotations

import contextlib
import functools
import importlib
import math
import re
import shlex
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from phonerack.errors import InputError, suggest
from phonerack.spec.backends import BACKENDS, BackendRow, row_for_format
from phonerack.spec.declaration import HUB_PREFIX
from phonerack.subjects.model.backends.base import Backend, FetchesIntermediates, WarnsOfModels
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.files.graph import IF_DAMAGED, BrokenModel, Graph
from phonerack.subjects.model.files.hub import from_hub
from phonerack.subjects.model.files.source import Model, check_side_file
from phonerack.subjects.model.protocol.transcript import brief
from phonerack.support.cache import cache_dir, code_sha256, digest, file_sha256, made_once
from phonerack.support.files import check_file
from phonerack.support.paths import absolute, shown
from phonerack.support.progress import Progress, silent

_ZIP = rb"\x00{0,16}PK\x03\x04"  # MediaPipe pads the start of a bundle, to align the models in it
_PACKED_MODEL = re.compile(r"(?!__MACOSX/).*\.(tflite|onnx|ort|task)|TF_LITE_\w+", re.IGNORECASE)
_OTHERS = {
    _ZIP: "a zip archive, such as a PyTorch checkpoint",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"\x89HDF": "a Keras file",
    rb"(?s).{4}\x00{4}\{\"": "a safetensors file",
    rb"(?s)[^\x08].{3}ET\d\d": "an ExecuTorch program",
    rb"\x93NUMPY": "a numpy array",
}
_COMPRESSED = rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd"
_ONNX_TEXT = rb"[\s{<\"]*ir_?[vV]ersion"
_LENGTH = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
# A GraphDef begins with a node, and that with its name and operator. An ONNX model begins with a number.
_FROZEN_GRAPH = rb"\n" + _LENGTH + rb"\n" + _LENGTH + rb"[ -~]+\x12.[A-Z]|\s*node\s*\{"
_SAVED_MODEL = rb"\x08\x01\x12" + _LENGTH + rb"\n|\s*saved_model_schema_version"
_CONVERT = "Convert it, with TensorFlow installed:\n  tflite_convert {} --output_file=model.tflite"


@functools.cache
def backend_for(row: BackendRow) -> Backend:
    """Each backend's folder has a module `backend`, which names its class as `IMPLEMENTATION`."""
    backend: Backend = importlib.import_module(f"{__package__}.{row.name}.backend").IMPLEMENTATION(row)
    return backend


def backend_of(model: Model) -> Backend:
    return backend_for(row_for_format(model.facts.format))


def intermediates_of(model: Model) -> FetchesIntermediates | None:
    """Returns the model's backend, if that can fetch this model's intermediate tensors."""
    backend = backend_of(model)
    return backend if isinstance(backend, FetchesIntermediates) and backend.has_intermediates(model) else None


def model_warnings(model: Model) -> list[str]:
    backend = backend_of(model)
    return backend.model_warnings(model) if isinstance(backend, WarnsOfModels) else []


def find_model(name: str, where: str, locate: Callable[[str], Path] = absolute, progress: Progress = silent) -> Model:
    """`name` is a path, which `locate` resolves, or a model on the hub. Error messages begin with `where`."""
    try:
        is_on_hub = name.startswith(HUB_PREFIX)
        path = from_hub(name, where, lambda file: facts_of(file).side_files, progress) if is_on_hub else locate(name)
        with _reading(name, where):
            refuse_saved_model(path)
            check_file(path, f"{where}: the model", "Export or download it again.")
        model = Model(name, path, facts_of(path))
        with _reading(name, where):
            for location, size_bytes in model.facts.side_files.items():
                check_side_file(model, location, size_bytes, where)
    except BrokenModel as error:
        raise InputError(f"{where}: the model {name} {error}. {error.fix}") from None
    return model


@contextmanager
def _reading(name: str, where: str) -> Iterator[None]:
    """Blames the user's file for an OSError, so nothing inside may write to the cache."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{where}: cannot read {error.filename or name}: {error.strerror}.") from None


def with_signature(model: Model, signature: str | None, where: str) -> Model:
    """Returns the model as that signature calls it. Error messages begin with `where`."""
    if signature is None:
        return model
    known = model.facts.signatures
    if not known:
        raise InputError(f"{where}: {model.name} has no signatures, which only a .tflite model can have. Leave it out.")
    if signature not in known:
        raise InputError(f"{where}: {model.name} has no signature '{signature}'. {suggest(signature, known)}")
    try:
        return replace(model, facts=facts_of(model.path, signature), signature=signature)
    except BrokenModel as error:
        raise InputError(f"{where}: the model {model.name} {error}. {error.fix}") from None


def read_graph(path: Path, signature: str | None = None) -> Graph:
    model_format = format_of(path)
    graph = backend_for(row_for_format(model_format)).read_graph(path, model_format, signature)
    _refuse_damage(graph)
    return graph


def _refuse_damage(graph: Graph) -> None:
    """Catches what a damaged file can hold though it parses, whatever its format."""
    if not graph.outputs:
        raise BrokenModel("has no outputs", IF_DAMAGED)
    for name, kind in (graph.inputs | graph.defaults).items():
        if kind.leaf.kind == "tensor" and kind.leaf.element <= 0:
            raise BrokenModel(f"is damaged or badly exported: its input {name!r} has no element type", IF_DAMAGED)
    for name, (scale, _) in graph.scales.items():
        if not math.isfinite(scale) and (name in graph.inputs or name in graph.outputs):
            raise BrokenModel(f"is damaged or badly quantised: the scale of {name!r} is {scale}", IF_DAMAGED)


def facts_of(path: Path, signature: str | None = None) -> Facts:
    """The facts are cached by the model's content, so a warm run never parses the model."""

    def write(target: Path) -> None:
        target.write_text(Facts.of(read_graph(path, signature), format_of(path)).model_dump_json(), encoding="utf-8")

    return _load(made_once(cache_dir("facts") / f"{digest(code_sha256(), file_sha256(path), signature)}.json", write))


@functools.cache
def _load(path: Path) -> Facts:
    return Facts.model_validate_json(path.read_bytes())


def explain_load(model: Model, message: str, runtime_version: str) -> str:
    """Turns a runtime's refusal of a model into what to change."""
    backend = backend_of(model)
    unexplained = f"{backend.row.title} {runtime_version} cannot load {model.name}: {brief(message)}"
    return "\n".join(backend.load_problems(model, runtime_version, message)) or unexplained


def format_of(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(300)
    formats = [format_and_pattern for row in BACKENDS for format_and_pattern in row.formats.items()]
    name, signature = next(pair for pair in formats if re.match(pair[1], start, re.DOTALL))
    if not signature:
        _refuse_other_formats(path, start)
    return name


def _refuse_other_formats(path: Path, start: bytes) -> None:
    if re.match(_SAVED_MODEL, start):
        raise _saved_model(path.parent)
    if re.match(_FROZEN_GRAPH, start, re.DOTALL):
        source = f"--enable_v1_converter --graph_def_file={shlex.quote(shown(path))}"
        raise BrokenModel(
            "is a frozen TensorFlow graph", _CONVERT.format(f"{source} --input_arrays=IN --output_arrays=OUT")
        )
    if re.match(_ZIP, start) and (names := _models_in(path)):
        raise BrokenModel(
            f"is a zip archive of models, such as a MediaPipe bundle, and holds {', '.join(names[:20])}",
            f"Unzip it, and name one as the model:\n  python -m zipfile -e {shlex.quote(shown(path))} unzipped",
        )
    if start.startswith(b"GGUF"):
        raise BrokenModel("is a GGUF file, not an ONNX model", "To test it with llama.cpp, end its name in .gguf.")
    for magic, what in _OTHERS.items():
        if re.match(magic, start):
            raise BrokenModel(f"is {what}, not an ONNX model", "Export the model to ONNX or to a .tflite file.")
    if re.match(_COMPRESSED, start):
        raise BrokenModel("is a compressed file, not an ONNX model", "Unpack it, and name the model that it holds.")
    if re.match(_ONNX_TEXT, start):
        raise BrokenModel("is ONNX as text, which no runtime loads", "Save it as an .onnx file with onnx.save.")
    if re.match(rb"(?i)\s*<(!doctype|html)", start):
        raise BrokenModel("is a web page, not an ONNX model", "Download the file itself, and not the page about it.")


def _models_in(archive: Path) -> list[str]:
    with contextlib.suppress(zipfile.BadZipFile, NotImplementedError, ValueError), zipfile.ZipFile(archive) as members:
        return list(filter(_PACKED_MODEL.fullmatch, members.namelist()))
    return []


def refuse_saved_model(path: Path) -> None:
    if any((path / name).is_file() for name in ("saved_model.pb", "saved_model.pbtxt")):
        raise _saved_model(path)


def _saved_model(folder: Path) -> BrokenModel:
    return BrokenModel("is a TensorFlow SavedModel", _CONVERT.format(f"--saved_model_dir={shlex.quote(shown(folder))}"))
