"""Writes the arrays that a Python call gives as the files that an SLO file would name."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from phonerack.errors import InputError
from phonerack.support.cache import cache_dir, made_once


def is_from_call(path: Path) -> bool:
    """A message should not name such a file, because the user has never seen it."""
    return path.is_relative_to(cache_dir("calls"))


def with_files(keys: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Returns the keys, with an .npz file in place of each dict of arrays."""
    changed = dict(keys)
    for key in ("inputs", "expected"):
        if isinstance(keys.get(key), Mapping):
            content = _as_npz(keys[key], f"{where}: '{key}'")
            path = cache_dir("calls") / f"{hashlib.sha256(content).hexdigest()}.npz"
            changed[key] = made_once(path, functools.partial(Path.write_bytes, data=content))
    if isinstance(keys.get("baseline"), Mapping):
        changed["baseline"] = with_files(keys["baseline"], where)
    return changed


@contextlib.contextmanager
def as_dataset(samples: Iterable[Mapping[str, Any]], where: str) -> Iterator[Path]:
    """Yields a folder with one file for each sample. Only one sample is in memory at a time."""
    if isinstance(samples, Mapping | str) or not isinstance(samples, Iterable):
        raise InputError(f"{where}: the samples are one {type(samples).__name__}. Give a list of dicts of arrays.")
    with tempfile.TemporaryDirectory(dir=cache_dir("calls")) as folder:
        for index, sample in enumerate(_blaming_the_caller(samples, where)):
            Path(folder, f"{index:012}.npz").write_bytes(_as_npz(sample, f"{where}: sample {index}"))
        if not any(Path(folder).iterdir()):
            raise InputError(f"{where}: there are no samples. Give at least one.")
        yield Path(folder)


def _blaming_the_caller(samples: Iterable[Mapping[str, Any]], where: str) -> Iterator[Mapping[str, Any]]:
    """The user's own generator may raise, which is no bug of ours."""
    try:
        yield from samples
    except Exception as error:
        raise InputError(f"{where}: reading the samples raised {type(error).__name__}: {error}. Correct it.") from error


def _as_npz(arrays: Mapping[str, Any], what: str) -> bytes:
    """Returns an .npz file. numpy.savez cannot store an array that is named like one of its own arguments."""
    import numpy as np

    if not isinstance(arrays, Mapping):
        raise InputError(f"{what} is a {type(arrays).__name__}. Give a dict of arrays, by the model's own names.")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, given in arrays.items():
            try:
                array = np.asarray(given)
                if array.dtype.kind in "OT" and all(isinstance(item, str) for item in array.flat):
                    array = np.array(array.tolist(), str)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
            except (ValueError, TypeError):
                raise InputError(f"{what}: '{name}' is not an array of numbers or of text. Convert it.") from None
    return content.getvalue()
