"""Tells a model's format by its first bytes, and says what to do with one that no runner takes."""

from __future__ import annotations

import contextlib
import re
import shlex
import zipfile
from pathlib import Path

from phonerack.spec.backends import BACKENDS
from phonerack.subjects.model.files.graph import BrokenModel
from phonerack.support.paths import shown

_ZIP = rb"\x00{0,16}PK\x03\x04"  # MediaPipe pads the start of a bundle, to align the models in it
_PACKED_MODEL = re.compile(r"(?!__MACOSX/).*\.(tflite|onnx|ort|task)|TF_LITE_\w+", re.IGNORECASE)
_OTHERS = {
    _ZIP: "a zip archive, such as a PyTorch checkpoint",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"GGUF": "a GGUF file",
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
