"""The steps from sources and AARs to a signed APK. Of an AAR, only its classes and native libraries are used."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

from phonerack.errors import InputError, refuse_if_full
from phonerack.spec.runtime import APK_LABEL
from phonerack.subjects.model.apk.maven import fetch
from phonerack.subjects.model.apk.tools import (
    ANDROID,
    APKSIG,
    JAVA_LIBRARY,
    QUICK_JVM,
    R8,
    ToolFailed,
    choose_aapt2,
    jdk_tool,
    run,
    sign,
    unpack_aapt2,
)
from phonerack.subjects.model.backends.recipe import Artifact, OptionalPart, Recipe
from phonerack.subjects.model.protocol.request import PROTOCOL
from phonerack.support.cache import cache_dir, device_apps_dir, quiet_machine
from phonerack.support.files import opened_zip
from phonerack.support.json_type import Json
from phonerack.support.paths import shown
from phonerack.support.progress import Progress

MIN_API_LEVEL = 24
_SHARED_PACKAGES = ("app", "core")
_LIBRARY = re.compile(r"jni/([\w-]+)/([\w.+-]+\.so)")
_JAR = re.compile(r"classes\.jar|libs/[^/]+\.jar")
_FIX = "Copy or build it again."


def sources_dir() -> Path:
    return device_apps_dir() / "android" / "src" / "main"


def build_apk(recipe: Recipe, package: str, key: Path, progress: Progress, target: Path) -> None:
    aapt2, libraries = choose_aapt2(), shared_libraries(recipe)
    fetch([ANDROID, JAVA_LIBRARY, R8, APKSIG, *([aapt2] if isinstance(aapt2, Artifact) else [])], progress)
    progress("building the runner APK (once for each runtime)")
    with quiet_machine(progress), tempfile.TemporaryDirectory(dir=cache_dir("work")) as name:
        work = Path(name)
        jars = _extract_jars(recipe, work)
        parts = _compile_what_fits(recipe, jars, work, progress)
        _dex([*jars, *(part.library.path for part in parts)], work)
        unsigned = _link(unpack_aapt2(aapt2, work / "aapt2"), package, _needs_extraction(recipe, libraries), work)
        label: Json = {"format": 1, "protocol": PROTOCOL, "package": package}
        label |= {"backend": recipe.backend, "release": recipe.release}
        with zipfile.ZipFile(unsigned, "a") as apk:
            for dex in sorted(work.glob("classes*.dex")):
                apk.writestr(zipfile.ZipInfo(dex.name), dex.read_bytes(), zipfile.ZIP_DEFLATED)
            apk.writestr(zipfile.ZipInfo(APK_LABEL), json.dumps(label))
            _copy_libraries(libraries, apk)
        sign(key, unsigned, target)


def _has_class(jar: Path, name: str) -> bool:
    with opened_zip(jar, "AAR's classes.jar", "Build it again.") as archive:
        return name in archive.namelist()


def _compile_what_fits(recipe: Recipe, jars: list[Path], work: Path, progress: Progress) -> list[OptionalPart]:
    """Returns the optional parts that went in. A release in which their API differs still gets a runner."""
    parts = [part for part in recipe.optional_parts if any(_has_class(jar, part.if_class) for jar in jars)]
    fetch([part.library for part in parts], progress)
    complaints, left_out = _compile(recipe, parts, jars, work), []
    # A compiler that was killed names no source, and must not leave a lesser runner in the cache.
    if complaints and any(f"{part.java_package}{os.sep}" in complaints for part in parts):
        complaints, left_out = _compile(recipe, [], jars, work), parts
    if complaints is not None:
        raise InputError(
            f"the runner does not compile against the AAR {shown(recipe.paths[0])}. It needs {recipe.needs},"
            f" and a JDK as new as its classes.\n{complaints.strip()[:1200]}"
        )
    for part in left_out:
        progress(f"this runner lacks {part.gives}, because the runtime has another version of the API for it")
    return [] if left_out else parts


def _compile(recipe: Recipe, parts: list[OptionalPart], jars: list[Path], work: Path) -> str | None:
    """Returns what the compiler said, if it failed."""
    for folder in "src", "classes":
        shutil.rmtree(work / folder, ignore_errors=True)
    # Copied, so that the command has short relative names: Windows limits its length.
    for name in *_SHARED_PACKAGES, recipe.java_package, *(part.java_package for part in parts):
        shutil.copytree(sources_dir() / "java/dev/phonerack" / name, work / "src" / name, copy_function=shutil.copyfile)
    sources = sorted(path.relative_to(work) for path in (work / "src").rglob("*.java"))
    class_path = os.pathsep.join(map(str, [ANDROID.path, *jars, *(part.library.path for part in parts)]))
    options = ("--release", "8", "-encoding", "UTF-8", "-nowarn", "-proc:none", "-cp", class_path, "-d", "classes")
    try:
        run("compiling", jdk_tool("javac"), f"-J{QUICK_JVM}", *options, *sources, cwd=work)
    except ToolFailed as error:
        refuse_if_full(error.output, work.parent)
        return error.output
    return None


def _dex(jars: list[Path], work: Path) -> None:
    ours = shutil.make_archive(str(work / "runner"), "zip", work / "classes")
    d8 = (jdk_tool("java"), QUICK_JVM, "-cp", str(R8.path), "com.android.tools.r8.D8")
    options = ("--release", "--min-api", str(MIN_API_LEVEL), "--lib", ANDROID.path, "--lib", JAVA_LIBRARY.path)
    run("converting to dex", *d8, *options, "--output", work, ours, *jars)


def _link(aapt2: Path, package: str, extract: bool, work: Path) -> Path:
    manifest = (sources_dir() / "AndroidManifest.xml").read_text(encoding="utf-8")
    manifest = manifest.replace("${package}", package).replace("${extract}", str(extract).lower())
    (work / "AndroidManifest.xml").write_text(manifest, encoding="utf-8")
    options = ("-I", str(ANDROID.path), "--manifest", "AndroidManifest.xml", "-o", "unsigned.apk")
    run("compiling the manifest", aapt2, "link", *options, cwd=work)
    return work / "unsigned.apk"


def _extract_jars(recipe: Recipe, folder: Path) -> list[Path]:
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
            if (by_abi := _library_names(aar)) or index >= len(recipe.aars):  # an -api AAR may have only classes
                found[path] = by_abi
    abis = [abi for one in found.values() for abi, names in one.items() if set(names) & set(recipe.jni_libraries)]
    if not abis:
        raise InputError(f"the AAR {shown(recipe.paths[0])} has no jni/ABI/{recipe.jni_libraries[0]}. {recipe.fix}")
    abis = [abi for abi in abis if all(abi in by_abi for by_abi in found.values())]
    if not abis:
        each = "; ".join(f"{shown(path)} has {', '.join(by_abi) or 'none'}" for path, by_abi in found.items())
        raise InputError(f"the runtime and its plugins share no ABI: {each}. Use AARs that were built for one.")
    return {f"{abi}/{name}": path for path in reversed(found) for abi in abis for name in found[path][abi]}


def _needs_extraction(recipe: Recipe, libraries: Iterable[str]) -> bool:
    return any(name.rpartition("/")[2].startswith(recipe.loaded_by_path) for name in libraries)


def _copy_libraries(libraries: dict[str, Path], apk: zipfile.ZipFile) -> None:
    for name, path in sorted(libraries.items()):
        # Stored, not deflated, so that Android can map it straight from the APK.
        entry = zipfile.ZipInfo(f"lib/{name}")
        with opened_zip(path, "AAR", _FIX) as aar, aar.open(f"jni/{name}") as source, apk.open(entry, "w") as target:
            shutil.copyfileobj(source, target)


def _library_names(aar: zipfile.ZipFile) -> dict[str, list[str]]:
    by_abi: dict[str, list[str]] = {}
    for found in filter(None, map(_LIBRARY.fullmatch, sorted(set(aar.namelist())))):
        by_abi.setdefault(found[1], []).append(found[2])
    return by_abi
