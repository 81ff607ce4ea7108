"""Changes that ONNX Runtime's own tools make. Each function writes `target`, and returns its path."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import onnx

from phonerack.errors import InputError
from phonerack.spec.declaration import HUB_PREFIX
from phonerack.spec.file_names import SLO_SUFFIXES
from phonerack.spec.schema import validated
from phonerack.spec.slo import read_slo_file
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.backends.models import facts_of, find_model
from phonerack.subjects.model.backends.onnxruntime.edits import (
    MARK,
    FilePath,
    files_of,
    find_onnx,
    save,
    without_links,
    writing,
    writing_model,
)
from phonerack.subjects.model.backends.onnxruntime.tool_process import call_tool
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import split_shapes
from phonerack.subjects.model.inputs.user_data import UserData
from phonerack.subjects.model.keys.test import ModelKeys
from phonerack.support.files import link_or_copy, temporary_folder
from phonerack.support.paths import absolute, shown

_CONFIG_SIGNATURE = rb"\A(# for .*\n)+([\w.]+;\d+;|\s*\Z)"


def fix_dimensions(source: FilePath, target: FilePath, shapes: Mapping[str, int | Sequence[int]]) -> Path:
    """`shapes` is as in an SLO file. Dimensions that it does not name stay free."""
    model, origin = find_onnx(source, "fix-dimensions"), Origin("fix-dimensions", Path.cwd())
    sizes, whole = split_shapes(model.facts, validated(ModelKeys, {"shapes": dict(shapes)}, origin).shapes, origin)
    with temporary_folder() as folder, without_links(model) as plain:
        fixed, failed = Path(folder, "fixed.onnx"), f"fix-dimensions: ONNX Runtime refused {model.name}"
        call_tool("fix_dimensions", failed, source=plain, target=fixed, sizes=sizes, shapes=whole)
        return save(onnx.load(fixed, load_external_data=False), model, target)


def quantise(source: FilePath, target: FilePath, calibration: Iterable[FilePath] = ()) -> Path:
    """To 8 bits: dynamically, or with `calibration`, which are .npz files of real inputs, statically."""
    model, samples = find_onnx(source, "quantise"), [absolute(path) for path in _paths(calibration)]
    for path in samples:
        UserData(path, "input", "quantise").read(model.facts.inputs, list(model.facts.inputs))
    with writing_model(target, model, ".onnx", samples) as path, without_links(model) as plain:
        keys = {"source": plain, "target": path, "calibration": samples, "has_side_files": bool(model.side_files)}
        call_tool("quantise", f"quantise: ONNX Runtime refused {model.name}", **keys, mark=MARK)
        if model.facts.precision == "quantised" or facts_of(path).precision != "quantised":
            fix = "Start from a float32 model." + ("" if samples else " Convolutions need calibration inputs.")
            raise InputError(f"quantise: {model.name} has nothing that can be quantised this way. {fix}")
    return absolute(target)


def to_ort(source: FilePath, target: FilePath, for_accelerators: bool = False) -> Path:
    """Optimised for an Arm CPU. `for_accelerators` leaves out the fusions that only its provider can run."""
    model = find_onnx(source, "to-ort")
    with writing_model(target, model, ".ort") as path, temporary_folder() as folder:
        keys = {"source": _linked(model, folder), "target": path, "for_accelerators": for_accelerators}
        call_tool("to_ort", f"to-ort: ONNX Runtime refused {model.name}", **keys, mark=MARK)
    return absolute(target)


def required_ops(sources: Iterable[FilePath], target: FilePath, types: bool = False) -> Path:
    """The config for a custom build's --include_ops_by_config. `sources` are models, SLO files and folders of those."""
    files = [file for source in _paths(sources) for file in _slo_files_or_itself(source)]
    found = {model.sha256: model for file in files for model in _models(file) if model.facts.format in ("onnx", "ort")}
    if not found:
        raise InputError("required-ops: no ONNX model was found. Name models, SLO files, or folders of SLO files.")
    inputs = [absolute(file) for file in files if not file.startswith(HUB_PREFIX)]
    inputs += [file for model in found.values() for file in files_of(model)]
    with writing(target, inputs, _CONFIG_SIGNATURE) as path, temporary_folder() as folder:
        copies = [_linked(model, Path(folder, sha256)) for sha256, model in found.items()]
        call_tool("required_operators", "required-ops: ONNX Runtime refused", sources=copies, target=path, types=types)
        # Its own header names temporary files.
        header = sorted({f"# for {' '.join(model.name.split())}\n" for model in found.values()})
        lines = [line for line in path.read_text().splitlines(keepends=True) if not line.startswith("#")]
        path.write_text("".join(header + lines), encoding="utf-8")
    return absolute(target)


def _paths(given: Iterable[FilePath] | FilePath) -> list[str]:
    return [os.fspath(given)] if isinstance(given, str | os.PathLike) else [os.fspath(path) for path in given]


def _slo_files_or_itself(source: str) -> list[str]:
    if source.startswith(HUB_PREFIX) or not absolute(source).is_dir():
        return [source]
    folder = absolute(source)
    found = (path.relative_to(folder) for path in sorted(folder.rglob("*.slo.*")) if path.name.endswith(SLO_SUFFIXES))
    return [shown(folder / path) for path in found if not any(part.startswith(".") for part in path.parts)]


def _models(file: str) -> Iterator[Model]:
    if not file.endswith(SLO_SUFFIXES):
        yield find_model(file, "required-ops")
        return
    for case in read_slo_file(absolute(file), [ModelKeys]):
        for side in filter(None, (case, case.baseline)):
            yield find_model(side.keys.model or "", side.origin.where("model"), side.path)


def _linked(model: Model, folder: Path) -> Path:
    """The converter goes by a file's suffix, follows links, and writes beside its input."""
    copy = folder / f"{model.path.stem.replace('.', '_')}.{model.facts.format}"
    for path, source in {copy: model.path, **{folder / name: path for name, path in model.side_files.items()}}.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        link_or_copy(source, path)
    return copy
