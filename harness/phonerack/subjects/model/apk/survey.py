"""What a runtime's AAR would add to an app, and which phones can load it."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from phonerack.spec.backends import BACKENDS
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.apk.libraries import Library, large_page_warning, libraries_by_abi, total_bytes
from phonerack.subjects.model.apk.maven import is_cached
from phonerack.subjects.model.backends.base import RunsOnPhones
from phonerack.subjects.model.backends.models import backend_for
from phonerack.subjects.model.backends.recipe import Artifact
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
    for backend in map(backend_for, BACKENDS):
        if isinstance(backend, RunsOnPhones) and (recipe := backend.recipe(Runtime())).own_library in names:
            stock = recipe.aars[0]
            if isinstance(stock, Artifact) and is_cached(stock):
                return _libraries(stock.path)
    return {}


def _libraries(path: Path) -> dict[str, list[Library]]:
    with opened_zip(path, "file", "Copy or build it again.") as archive:
        return libraries_by_abi(archive)
