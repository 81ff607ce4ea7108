"""The native libraries of an AAR or an APK: what they add to an app, and which phones can load them."""

from __future__ import annotations

import re
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path

from phonerack.spec.backends import BACKENDS
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.apk.maven import is_cached
from phonerack.subjects.model.backends.base import RunsOnPhones
from phonerack.subjects.model.backends.models import backend_for
from phonerack.subjects.model.backends.recipe import Artifact
from phonerack.support import elf
from phonerack.support.files import opened_zip
from phonerack.support.json_type import Json
from phonerack.support.paths import shown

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
    """Names the libraries that a phone with such pages cannot load."""
    small = [library for library in libraries if (library.alignment_bytes or page_bytes) < page_bytes]
    if not small:
        return None
    kb = min(library.alignment_bytes or 0 for library in small) // 1024
    return f"{', '.join(library.name for library in small)} {'are' if small[1:] else 'is'} aligned to {kb} KB"


def large_page_warning(abi: str, libraries: list[Library]) -> str | None:
    small = aligned_below(libraries, LARGE_PAGE_BYTES)
    return small and f"for {abi}, {small}, so a phone with 16 KB pages cannot load the runtime. {RELINK}"


def survey(path: Path) -> Json:
    """Describes an AAR or an APK. The runtime's published AAR is shown beside it only if that is already cached."""
    by_abi = _libraries_in(path)
    stock = _stock_libraries(by_abi)
    abis = {
        abi: {
            "size_bytes": total_bytes(libraries),
            "stock_size_bytes": total_bytes(stock[abi]) if abi in stock else None,
            "libraries": list(map(asdict, libraries)),
        }
        for abi, libraries in by_abi.items()
    }
    problems = list(filter(None, (large_page_warning(abi, libraries) for abi, libraries in by_abi.items())))
    if by_abi and "arm64-v8a" not in by_abi:
        problems.append("it has no libraries for arm64-v8a, which nearly every phone needs.")
    return {"name": shown(path), "format": path.suffix[1:].lower(), "abis": abis, "problems": problems}


def _stock_libraries(by_abi: dict[str, list[Library]]) -> dict[str, list[Library]]:
    names = {library.name for libraries in by_abi.values() for library in libraries}
    for backend in map(backend_for, BACKENDS):
        if isinstance(backend, RunsOnPhones) and (recipe := backend.recipe(Runtime())).own_library in names:
            stock = recipe.aars[0]
            if isinstance(stock, Artifact) and is_cached(stock):
                return _libraries_in(stock.path)
    return {}


def _libraries_in(path: Path) -> dict[str, list[Library]]:
    with opened_zip(path, "file", "Copy or build it again.") as archive:
        return libraries_by_abi(archive)
