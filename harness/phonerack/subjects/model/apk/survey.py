"""What a runtime's AAR would add to an app, and which phones can load it."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from phonerack.spec.backends import BACKENDS
from phonerack.subjects.model.apk.libraries import Library, large_page_warning, libraries_by_abi, total_bytes
from phonerack.subjects.model.apk.maven import is_cached
from phonerack.subjects.model.backends.models import backend_for
from phonerack.support.files import opened_zip
from phonerack.support.json_type import Json
from phonerack.support.paths import shown


def survey(path: Path) -> Json:
    """Describes an AAR or an APK. The runtime's published AAR is shown beside it only if that is already cached."""
    by_abi = _libraries(path)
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
    for row in BACKENDS:
        if (artifact := backend_for(row).stock_aar(names)) and is_cached(artifact):
            return _libraries(artifact.path)
    return {}


def _libraries(path: Path) -> dict[str, list[Library]]:
    with opened_zip(path, "file", "Copy or build it again.") as archive:
        return libraries_by_abi(archive)
