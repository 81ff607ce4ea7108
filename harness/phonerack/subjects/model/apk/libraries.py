"""The native libraries of an AAR or an APK: their size, and the largest memory page that they can be loaded with."""

from __future__ import annotations

import re
import zipfile
from dataclasses import dataclass

from phonerack.support import elf

LARGE_PAGE_BYTES = 16384
RELINK = "Use a newer release, or link it with -Wl,-z,max-page-size=16384."
_LIBRARY = re.compile(r"(?:jni|lib)/([\w-]+)/([^/]+\.so)")


@dataclass(frozen=True)
class Library:
    name: str
    size_bytes: int
    alignment_bytes: int | None
    """None unless it is a 64-bit ELF file: a phone with large pages runs no 32-bit code."""


def libraries_by_abi(archive: zipfile.ZipFile) -> dict[str, list[Library]]:
    by_abi: dict[str, list[Library]] = {}
    for entry in archive.infolist():
        if found := _LIBRARY.fullmatch(entry.filename):
            with archive.open(entry) as file:
                library = Library(found[2], entry.file_size, elf.alignment_bytes(file.read(4096)))
            by_abi.setdefault(found[1], []).append(library)
    return dict(sorted(by_abi.items()))


def total_bytes(libraries: list[Library]) -> int:
    return sum(library.size_bytes for library in libraries)


def aligned_below(libraries: list[Library], page_bytes: int) -> str | None:
    """In words, those that a phone with such pages cannot load."""
    small = [library for library in libraries if (library.alignment_bytes or page_bytes) < page_bytes]
    if not small:
        return None
    kb = min(library.alignment_bytes or 0 for library in small) // 1024
    return f"{', '.join(library.name for library in small)} {'are' if small[1:] else 'is'} aligned to {kb} KB"


def large_page_warning(abi: str, libraries: list[Library]) -> str | None:
    small = aligned_below(libraries, LARGE_PAGE_BYTES)
    return small and f"for {abi}, {small}, so a phone with 16 KB pages cannot load the runtime. {RELINK}"
