"""Reads a dataset one sample at a time, so that its size does not matter: an .npz, or a folder of them."""

from __future__ import annotations

import contextlib
import functools
import math
import re
import zipfile
import zlib
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from phonerack.errors import InputError
from phonerack.subjects.model.files.arrays import Array
from phonerack.subjects.model.inputs.from_call import is_from_call
from phonerack.support.cache import digest, file_sha256
from phonerack.support.files import check_file
from phonerack.support.paths import shown

LABELS = "labels"
_LIKE_LABELS = re.compile(r"label|lable|^(y|y_\w+|gt|targets?|class(es)?|ground_?truth)$", re.IGNORECASE)
_FIX = "Save it with numpy.savez(path, name=array)."
_UNREADABLE = (ValueError, EOFError, OSError, RuntimeError, NotImplementedError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Sample:
    index: int
    name: str
    """As messages name it: its row, or its file."""
    arrays: dict[str, Array]


class Dataset:
    def __init__(self, path: Path, where: str) -> None:
        self._path, self._is_from_call = path, is_from_call(path)
        self.where = f"{where}: the samples" if self._is_from_call else f"{where}: {shown(path)}"
        self._files = [path]
        self._other_files: list[Path] = []
        if path.is_dir():
            visible = sorted(_visible_files(path), key=lambda file: _natural_order(self._name(file)))
            self._files = [file for file in visible if file.suffix.lower() == ".npz"]
            self._other_files = [file for file in visible if file.suffix.lower() != ".npz"]
            if not self._files:
                raise InputError(f"{self.where} has no .npz file, so the dataset is empty. Put one in for each sample.")
            if arrays := [file for file in self._other_files if file.suffix.lower() == ".npy"]:
                raise InputError(f"{self.where} has {self._name(arrays[0])}, which would not be used. {_FIX}")
        for file in self._files:
            check_file(file, f"{where}: the dataset", "Save it again.")

    def sha256(self) -> str:
        if self._path.is_dir():
            return digest(sorted((self._name(file), file_sha256(file)) for file in self._files))
        return file_sha256(self._path)

    def samples(self, only: Collection[str] | None = None) -> Generator[Sample]:
        """Yields every sample in order. With `only`, the other arrays are not read."""
        if not self._path.is_dir():
            yield from self._rows(only)
            return
        for index, file in enumerate(self._files):
            with _opened(file, f"{self.where}: {self._name(file)}") as members:
                arrays = {name: member.whole() for name, member in members.items() if only is None or name in only}
            yield Sample(index, f"sample {index}" if self._is_from_call else self._name(file), arrays)

    @functools.cached_property
    def labelled(self) -> list[Sample]:
        """Every sample, with no array but its labels."""
        return list(self.samples(only=[LABELS]))

    def has_labels(self) -> bool:
        """Raises InputError if only some samples have them, because a mean over those would mislead."""
        lacking = [sample for sample in self.labelled if LABELS not in sample.arrays]
        if 0 < len(lacking) < len(self.labelled):
            raise InputError(f"{self.where}: {lacking[0].name} has no '{LABELS}', though other samples do. Add them.")
        return not lacking

    def besides(self, inputs: Collection[str]) -> list[str]:
        """Names the first sample's arrays that are not among `inputs`, and the files that are no samples."""
        with _opened(self._files[0], self.where) as members:
            return [*(name for name in members if name not in inputs), *map(self._name, self._other_files)]

    def _name(self, file: Path) -> str:
        return file.relative_to(self._path).as_posix()

    def _rows(self, only: Collection[str] | None) -> Iterator[Sample]:
        with _opened(self._path, self.where) as members:
            count = self._row_count(members)
            rows = {name: member.rows() for name, member in members.items() if only is None or name in only}
            for index in range(count):
                yield Sample(index, f"sample {index}", {name: next(row) for name, row in rows.items()})

    def _row_count(self, members: dict[str, _Member]) -> int:
        for name, member in members.items():
            if not member.shape:
                raise InputError(
                    f"{self.where}: '{name}' is one value, and not a row for each sample. Give a constant input under"
                    " 'values', and leave it out of this file."
                )
        counts = {name: member.shape[0] for name, member in members.items()}
        if len(set(counts.values())) > 1:
            shortest = min(counts, key=counts.__getitem__)
            each = ", ".join(f"'{name}' has {count}" for name, count in counts.items())
            raise InputError(
                f"{self.where}: its arrays differ in length ({each}), so sample {counts[shortest]} has no '{shortest}'."
                " Give each array one row for each sample."
            )
        if not any(counts.values()):
            raise InputError(f"{self.where} has no samples, so the dataset is empty. Add some.")
        return next(iter(counts.values()))


def looks_like_labels(name: str) -> bool:
    return bool(_LIKE_LABELS.search(PurePosixPath(name).stem))


def _visible_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links to folders are followed, unless they lead in a circle."""
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in (inside := (*above, folder.resolve())):
            yield from _visible_files(path, inside)


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """Puts frame_2 before frame_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))], name


class _Member:
    """One array of an .npz, of which only the header has been read."""

    def __init__(self, file: IO[bytes], what: str) -> None:
        version = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        self.shape, self._is_fortran, self._dtype = read_header(file)
        if self._dtype.hasobject:
            raise InputError(
                f"{what} holds pickled objects, which are never loaded. Save text with dtype=str, and samples of"
                " different shapes as a folder with one .npz for each."
            )
        self._file = file

    def whole(self) -> Array:
        return self._read(self.shape[::-1]).T if self._is_fortran else self._read(self.shape)

    def rows(self) -> Iterator[Array]:
        if self._is_fortran:  # its rows are not stored one after another
            whole = self.whole()
            return (whole[index, ...] for index in range(self.shape[0]))
        return (self._read(self.shape[1:]) for _ in range(self.shape[0]))

    def _read(self, shape: tuple[int, ...]) -> Array:
        size_bytes = math.prod(shape) * self._dtype.itemsize
        data = self._file.read(size_bytes)
        if len(data) < size_bytes:
            raise EOFError("it is cut short")
        return np.frombuffer(data, self._dtype, math.prod(shape)).reshape(shape)


@contextlib.contextmanager
def _opened(path: Path, what: str) -> Iterator[dict[str, _Member]]:
    try:
        with zipfile.ZipFile(path) as archive, contextlib.ExitStack() as files:
            names = [name for name in archive.namelist() if name.endswith(".npy") and not name.startswith("__MACOSX/")]
            yield {name.removesuffix(".npy"): _Member(files.enter_context(archive.open(name)), what) for name in names}
    except _UNREADABLE as error:
        raise InputError(f"{what} cannot be read as an .npz file: {error}. {_FIX}") from None
