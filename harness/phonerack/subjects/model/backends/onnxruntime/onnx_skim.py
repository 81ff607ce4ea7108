"""Copies an ONNX file's protobuf without its large weights, so that a 2 GB model is read in a few MB."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from phonerack.subjects.model.files.graph import IF_DAMAGED, BrokenModel

LARGE_BYTES = 4096
_OTHER_FORMATS = "Only .onnx, .ort and .tflite files can be tested."
_DROP: Mapping[int, Any] = {}
# Field numbers from onnx.proto, leading to the fields that hold a tensor's numbers.
_TENSOR = dict.fromkeys((4, 5, 7, 9, 10, 11), _DROP)
_GRAPH: dict[int, Any] = {5: _TENSOR}
# A node's attribute: its string, which in a precompiled model may hold all the weights, its tensor or its subgraph.
_GRAPH[1] = {5: {4: _DROP, 5: _TENSOR, 6: _GRAPH}}
_MODEL = {7: _GRAPH}
_FIXED_BYTES = {1: 8, 5: 4}


def without_weights(path: Path) -> bytes:
    with path.open("rb") as file:
        return _message(file, path.stat().st_size, _MODEL)


def _message(file: BinaryIO, end: int, nested: Mapping[int, Any]) -> bytes:
    kept = bytearray()
    while file.tell() < end:
        key = _varint(file)
        field, wire_type = key >> 3, key & 7
        if field == 0 or wire_type not in (0, 1, 2, 5):
            raise _unreadable(f"byte {file.tell():,} starts no field")
        if wire_type == 0:
            kept += _encoded(key) + _encoded(_varint(file))
            continue
        size = _FIXED_BYTES.get(wire_type) or _varint(file)
        if file.tell() + size > end:
            raise _unreadable(f"a part ends at byte {file.tell() + size:,}")
        inner = nested.get(field) if size > LARGE_BYTES else None
        if inner is _DROP:
            file.seek(size, 1)
            continue
        data = file.read(size) if inner is None else _message(file, file.tell() + size, inner)
        kept += _encoded(key) + (_encoded(len(data)) if wire_type == 2 else b"") + data
    return bytes(kept)


def _unreadable(reason: str) -> BrokenModel:
    return BrokenModel(f"is cut short, or not an ONNX model: {reason}", f"{IF_DAMAGED} {_OTHER_FORMATS}")


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            raise _unreadable("it ends within a field")
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise _unreadable(f"the number at byte {file.tell():,} is too long")


def _encoded(value: int) -> bytes:
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])
