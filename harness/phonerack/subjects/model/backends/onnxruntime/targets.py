"""Where an edit may write: never over what it reads or over a file that is not ours, and never a broken result."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from phonerack.errors import InputError, refuse_if_full
from phonerack.subjects.model.backends.models import facts_of
from phonerack.subjects.model.backends.onnxruntime.tool_process import call_tool
from phonerack.subjects.model.files.source import Model
from phonerack.support.files import not_ours, require_replaceable, temporary_folder
from phonerack.support.paths import absolute, shown

MARK = {"phonerack.edit": "1"}
"""The metadata of every model that an edit writes. It shows that a later edit may replace the file."""
_MODEL_SIGNATURE = rb"phonerack\.edit"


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
