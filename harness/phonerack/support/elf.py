"""Reads the ELF files that Linux and Android use as shared libraries.

pyelftools is imported late, because most tests read no library. It raises errors of many kinds for a damaged file.
"""

from __future__ import annotations

import io
from typing import Any

MAGIC = b"\x7fELF"
_MACHINES = {3: "i686", 40: "arm", 62: "x86_64", 183: "aarch64", 243: "riscv64"}


def machine_of(start: bytes) -> str:
    """Names the CPU that it was built for. `start` is at least the file's first 20 bytes."""
    number = int.from_bytes(start[18:20], "little")
    return _MACHINES.get(number, f"ELF machine {number}")


def exports(content: bytes, symbol: str) -> bool:
    """Whether it defines the symbol, and does not only use it. A damaged file defines nothing."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.hash import GNUHashTable
    from elftools.elf.sections import StringTableSection, SymbolTableSection

    try:
        file = ELFFile(io.BytesIO(content))
        sections = _headers(content, file.structs.Elf_Shdr, file["e_shoff"], file["e_shnum"])
        by_type = {section.sh_type: section for section in sections}
        table = by_type["SHT_DYNSYM"]
        table.sh_entsize = file.structs.Elf_Sym.sizeof()  # a loader does not need the file to state it
        symbols = SymbolTableSection(table, "", file, StringTableSection(sections[table.sh_link], "", file))
        if hashes := by_type.get("SHT_GNU_HASH"):  # it holds only what the file defines, and saves reading every symbol
            return GNUHashTable(file, hashes.sh_offset, symbols).get_symbol(symbol) is not None
        return any(found["st_shndx"] != "SHN_UNDEF" for found in symbols.get_symbol_by_name(symbol) or ())
    except Exception:
        return False


def alignment_bytes(start: bytes) -> int | None:
    """The least alignment of a 64-bit file's loadable segments. `start` need only reach past the program headers."""
    from elftools.elf.elffile import ELFFile

    try:
        file = ELFFile(io.BytesIO(start))
        segments = _headers(start, file.structs.Elf_Phdr, file["e_phoff"], file["e_phnum"])
    except Exception:
        return None
    if file.elfclass != 64:
        return None
    return min((segment.p_align for segment in segments if segment.p_type == "PT_LOAD"), default=None)


def _headers(content: bytes, layout: Any, offset: int, count: int) -> list[Any]:
    """Reads a table of headers. The iterators of ELFFile would also parse every section, and need the whole file."""
    stream = io.BytesIO(content)
    stream.seek(offset)
    return [layout.parse_stream(stream) for _ in range(count)]
