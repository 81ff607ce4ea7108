"""Values files, in which inputs go to a runner and outputs come back. PROTOCOL.md has the layout.

Large values stay in files that are mapped into memory, so that only those being compared take up any.
"""

from __future__ import annotations

import hashlib
import io
import math
import mmap
import struct
import tempfile
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO, TypeAlias

from phonerack.subjects.model.protocol.types import STRING

Buffer = bytes | memoryview
LARGE_BYTES = 4_000_000
_MAGIC = b"PRV1"
_ALIGNMENT_BYTES = 64
_NONE, _TENSOR, _SEQUENCE, _MAP = range(4)
_MARK = " at step "


class BlobBuffer:
    """Collects bytes that arrive in pieces. It moves them to a temporary file once they are large."""

    def __init__(self) -> None:
        self._file: IO[bytes] = io.BytesIO()
        self.pieces = 0
        self.sha256 = hashlib.sha256()

    def add(self, piece: bytes) -> None:
        self._file.write(piece)
        self.sha256.update(piece)
        self.pieces += 1
        if isinstance(self._file, io.BytesIO) and self._file.tell() > LARGE_BYTES:
            so_far = self._file.getvalue()
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.write(so_far)

    def content(self) -> Buffer:
        return self._file.getvalue() if isinstance(self._file, io.BytesIO) else _mapped(self._file)


def _mapped(file: IO[bytes]) -> memoryview:
    """Returns a view of the whole file, which stays valid after the file is closed."""
    file.flush()
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def release(data: object) -> None:
    """Gives back the memory that reading a mapped file took. The data can still be read again."""
    if isinstance(data, memoryview) and isinstance(data.obj, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        data.obj.madvise(mmap.MADV_DONTNEED)


def _same_bytes(one: Buffer, other: Buffer) -> bool:
    """Compares in pieces, because `==` goes through a view one byte at a time."""
    if len(one) != len(other):
        return False
    for start in range(0, len(one), LARGE_BYTES):
        is_same = bytes(one[start : start + LARGE_BYTES]) == bytes(other[start : start + LARGE_BYTES])
        release(one)
        release(other)
        if not is_same:
            return False
    return True


@dataclass(frozen=True)
class Tensor:
    element: int
    shape: tuple[int, ...]
    data: Buffer | tuple[str, ...]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tensor) or (self.element, self.shape) != (other.element, other.shape):
            return False
        if isinstance(self.data, tuple) or isinstance(other.data, tuple):
            return self.data == other.data
        return _same_bytes(self.data, other.data)

    def __hash__(self) -> int:
        return hash((self.element, self.shape))


@dataclass(frozen=True)
class Map:
    keys: Tensor
    values: Tensor


Value: TypeAlias = "Tensor | Map | list[Value] | None"
ValueSet = dict[str, Value]


def encode(sets: Iterable[ValueSet]) -> bytes:
    out = io.BytesIO()
    _write_sets(out, sets)
    return out.getvalue()


def values_sha256(sets: Iterable[ValueSet]) -> str:
    return hashlib.sha256(encode(sets)).hexdigest()


def decode(data: Buffer) -> list[ValueSet]:
    """Raises ValueError unless `data` is a whole values file. The tensors of a large one are views, not copies."""
    if data[: len(_MAGIC)] != _MAGIC:
        raise ValueError("not a values file")
    return _Reader(data).sets()


def write_values(path: Path, sets: Iterable[ValueSet]) -> None:
    with path.open("wb") as out:
        _write_sets(out, sets)


def read_values(path: Path) -> list[ValueSet]:
    """Raises ValueError unless it is a whole values file. A large one is mapped, and read only as it is used."""
    with path.open("rb") as file:
        return decode(_mapped(file) if path.stat().st_size > LARGE_BYTES else file.read())


def tensors_in(value: Value) -> list[Tensor]:
    """Returns the tensors that hold a value's content. A map's keys are not among them."""
    if isinstance(value, list):
        return [tensor for item in value for tensor in tensors_in(item)]
    if isinstance(value, Map):
        return [value.values]
    return [] if value is None else [value]


def _write_sets(out: BinaryIO, sets: Iterable[ValueSet]) -> None:
    out.write(_MAGIC)
    for values in sets:
        out.write(struct.pack("<I", len(values)))
        for name, value in values.items():
            _write_text(out, name)
            _write_value(out, value)


def _write_text(out: BinaryIO, text: str) -> None:
    utf8 = text.encode()
    out.write(struct.pack("<I", len(utf8)) + utf8)


def _write_value(out: BinaryIO, value: Value) -> None:
    if value is None:
        out.write(bytes([_NONE]))
    elif isinstance(value, list):
        out.write(struct.pack("<BI", _SEQUENCE, len(value)))
        for item in value:
            _write_value(out, item)
    else:
        out.write(bytes([_MAP if isinstance(value, Map) else _TENSOR]))
        for tensor in (value.keys, value.values) if isinstance(value, Map) else (value,):
            out.write(struct.pack(f"<II{len(tensor.shape)}q", tensor.element, len(tensor.shape), *tensor.shape))
            if not isinstance(tensor.data, tuple):
                out.write(struct.pack("<Q", len(tensor.data)))
                out.write(bytes(-out.tell() % _ALIGNMENT_BYTES))
                out.write(tensor.data)
            else:
                for text in tensor.data:
                    _write_text(out, text)


class _Reader:
    def __init__(self, data: Buffer) -> None:
        self._data = memoryview(data)
        self._position = len(_MAGIC)

    def sets(self) -> list[ValueSet]:
        sets = []
        while self._position < len(self._data):
            sets.append({self._text(): self._value() for _ in range(self._number("I"))})
        return sets

    def _take(self, size_bytes: int) -> memoryview:
        start, self._position = self._position, self._position + size_bytes
        if self._position > len(self._data):
            raise ValueError("the values file is cut short")
        return self._data[start : self._position]

    def _number(self, code: str) -> int:
        return int(struct.unpack("<" + code, self._take(struct.calcsize(code)))[0])

    def _text(self) -> str:
        return bytes(self._take(self._number("I"))).decode(errors="replace")

    def _value(self) -> Value:
        tag = self._number("B")
        if tag == _SEQUENCE:
            return [self._value() for _ in range(self._number("I"))]
        if tag == _MAP:
            return Map(self._tensor(), self._tensor())
        if tag not in (_NONE, _TENSOR):
            raise ValueError(f"unknown tag {tag} in a values file")
        return self._tensor() if tag == _TENSOR else None

    def _tensor(self) -> Tensor:
        element = self._number("I")
        shape = tuple(self._number("q") for _ in range(self._number("I")))
        if element == STRING:
            return Tensor(element, shape, tuple(self._text() for _ in range(math.prod(shape))))
        size_bytes = self._number("Q")
        self._take(-self._position % _ALIGNMENT_BYTES)
        data = self._take(size_bytes)
        return Tensor(element, shape, data if len(self._data) > LARGE_BYTES else bytes(data))


def by_step(values: ValueSet) -> dict[int, ValueSet]:
    """Returns each step's outputs under their own names. A set without steps, such as a sample's, is step 0."""
    steps: dict[int, ValueSet] = {}
    for key, value in values.items():
        name, _, number = key.rpartition(_MARK)
        has_step = bool(name) and number.isdecimal()
        steps.setdefault(int(number) if has_step else 0, {})[name if has_step else key] = value
    return steps


def each_step(values: ValueSet, change: Callable[[ValueSet], ValueSet]) -> ValueSet:
    """Applies a function that knows outputs by their own names to every step."""
    return {
        f"{name}{_MARK}{step}" if step else name: value
        for step, outputs in by_step(values).items()
        for name, value in change(outputs).items()
    }
