"""Takes classes and native libraries out of an AAR. Its manifest and all else in it are ignored."""

from __future__ import annotations

import re
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path

from phonerack.errors import InputError
from phonerack.subjects.model.backends.recipe import Recipe
from phonerack.support.files import opened_zip
from phonerack.support.paths import shown

_LIBRARY = re.compile(r"jni/([\w-]+)/([\w.+-]+\.so)")
_JAR = re.compile(r"classes\.jar|libs/[^/]+\.jar")
_FIX = "Copy or build it again."


def extract_jars(recipe: Recipe, folder: Path) -> list[Path]:
    jars: list[Path] = []
    for path in recipe.paths[: len(recipe.aars)]:
        with opened_zip(path, "AAR", recipe.fix) as aar:
            for name in filter(_JAR.fullmatch, aar.namelist()):
                jars.append(folder / f"runtime-{len(jars)}.jar")
                jars[-1].write_bytes(aar.read(name))
    return jars


def shared_libraries(recipe: Recipe) -> dict[str, Path]:
    """Which AAR each `ABI/name.so` comes from, for the ABIs that all share. Refuses only what is sure to fail."""
    found = {}
    for index, path in enumerate(recipe.paths):
        with opened_zip(path, "AAR", recipe.fix) as aar:
            if index == 0 and "classes.jar" not in aar.namelist():
                raise InputError(f"the AAR {shown(path)} has no classes.jar. {recipe.fix}")
            if (by_abi := _libraries(aar)) or index >= len(recipe.aars):  # an -api AAR may have only classes
                found[path] = by_abi
    abis = [abi for one in found.values() for abi, names in one.items() if set(names) & set(recipe.jni_libraries)]
    if not abis:
        raise InputError(f"the AAR {shown(recipe.paths[0])} has no jni/ABI/{recipe.jni_libraries[0]}. {recipe.fix}")
    abis = [abi for abi in abis if all(abi in by_abi for by_abi in found.values())]
    if not abis:
        each = "; ".join(f"{shown(path)} has {', '.join(by_abi) or 'none'}" for path, by_abi in found.items())
        raise InputError(f"the runtime and its plugins share no ABI: {each}. Use AARs that were built for one.")
    return {f"{abi}/{name}": path for path in reversed(found) for abi in abis for name in found[path][abi]}


def needs_extraction(recipe: Recipe, libraries: Iterable[str]) -> bool:
    return any(name.rpartition("/")[2].startswith(recipe.loaded_by_path) for name in libraries)


def copy_libraries(libraries: dict[str, Path], apk: zipfile.ZipFile) -> None:
    for name, path in sorted(libraries.items()):
        # Stored, not deflated, so that Android can map it straight from the APK.
        entry = zipfile.ZipInfo(f"lib/{name}")
        with opened_zip(path, "AAR", _FIX) as aar, aar.open(f"jni/{name}") as source, apk.open(entry, "w") as target:
            shutil.copyfileobj(source, target)


def _libraries(aar: zipfile.ZipFile) -> dict[str, list[str]]:
    by_abi: dict[str, list[str]] = {}
    for found in filter(None, map(_LIBRARY.fullmatch, sorted(set(aar.namelist())))):
        by_abi.setdefault(found[1], []).append(found[2])
    return by_abi
