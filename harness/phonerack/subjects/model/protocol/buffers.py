"""Keeps large values in files that are mapped into memory, so that only those being compared take up any."""

from __future__ import annotations

import hashlib
import io
import mmap
import tempfile
import weakref
from pathlib import Path
from typing import IO

Buffer = bytes | memoryview
LARGE_BYTES = 4_000_000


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
        return self._file.getvalue() if isinstance(self._file, io.BytesIO) else mapped(self._file)


def read_buffer(path: Path) -> Buffer:
    with path.open("rb") as file:
        return mapped(file) if path.stat().st_size > LARGE_BYTES else file.read()


def mapped(file: IO[bytes]) -> memoryview:
    """Returns a view of the whole file, which stays valid after the file is closed."""
    file.flush()
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def release(data: object) -> None:
    """Gives back the memory that reading a mapped file took. The data can still be read again."""
    if isinstance(data, memoryview) and isinstance(data.obj, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        data.obj.madvise(mmap.MADV_DONTNEED)


def same_bytes(one: Buffer, other: Buffer) -> bool:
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
