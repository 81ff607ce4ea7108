"""Reads the little-endian ELF files that Linux and Android use as shared libraries."""

from __future__ import annotations

import struct

MAGIC = b"\x7fELF"
_MACHINES = {3: "i686", 40: "arm", 62: "x86_64", 183: "aarch64", 243: "riscv64"}
_DYNAMIC_SYMBOLS = 11
# By the file's class, which is 1 for 32 bits and 2 for 64. Each layout skips the fields that are not needed.
_LAYOUTS = {
    b"\x01": ("<32xI10xHH", "<4xI8xIII", "<I10xH"),
    b"\x02": ("<40xQ10xHH", "<4xI16xQQI", "<I2xH16x"),
}


def machine_of(start: bytes) -> str:
    """Names the CPU that it was built for. `start` is at least the file's first 20 bytes."""
    number = int.from_bytes(start[18:20], "little")
    return _MACHINES.get(number, f"ELF machine {number}")


def exports(content: bytes, symbol: str) -> bool:
    """Whether it defines the symbol, and does not only use it. A damaged file defines nothing."""
    if not content.startswith(MAGIC) or content[4:5] not in _LAYOUTS:
        return False
    header, section, entry = _LAYOUTS[content[4:5]]
    wanted = symbol.encode() + b"\0"
    try:
        table, step, count = struct.unpack_from(header, content)
        sections = [struct.unpack_from(section, content, table + step * index) for index in range(count)]
        return any(
            defined_in and content.startswith(wanted, sections[names][1] + name)
            for kind, start, size, names in sections
            if kind == _DYNAMIC_SYMBOLS
            for name, defined_in in struct.iter_unpack(entry, content[start : start + size])
        )
    except (struct.error, IndexError, OverflowError):
        return False
