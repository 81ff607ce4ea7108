"""The steps from sources and an AAR to a signed APK."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import zipfile
from pathlib import Path

from phonerack.errors import InputError, refuse_if_full
from phonerack.spec.runtime import APK_LABEL
from phonerack.subjects.model.apk import aar as aars
from phonerack.subjects.model.apk.maven import fetch
from phonerack.subjects.model.apk.programs import QUICK_JVM, ToolFailed, find_jdk, run
from phonerack.subjects.model.apk.signing import sign
from phonerack.subjects.model.apk.tools import ANDROID, APKSIG, JAVA_LIBRARY, R8, choose_aapt2, unpack_aapt2
from phonerack.subjects.model.backends.recipe import Artifact, OptionalPart, Recipe
from phonerack.subjects.model.protocol.request import PROTOCOL
from phonerack.support.cache import cache_dir, device_apps_dir, quiet_machine
from phonerack.support.files import opened_zip
from phonerack.support.json_type import Json
from phonerack.support.paths import shown
from phonerack.support.progress import Progress

MIN_API_LEVEL = 24
_SHARED_PACKAGES = ("app", "core")


def sources_dir() -> Path:
    return device_apps_dir() / "android" / "src" / "main"


def build_apk(recipe: Recipe, package: str, key: Path, progress: Progress, target: Path) -> None:
    aapt2, libraries = choose_aapt2(), aars.shared_libraries(recipe)
    fetch([ANDROID, JAVA_LIBRARY, R8, APKSIG, *([aapt2] if isinstance(aapt2, Artifact) else [])], progress)
    progress("building the runner APK (once for each runtime)")
    with quiet_machine(progress), tempfile.TemporaryDirectory(dir=cache_dir("work")) as name:
        work = Path(name)
        jars = aars.extract_jars(recipe, work)
        parts = _compile_what_fits(recipe, jars, work, progress)
        _dex([*jars, *(part.library.path for part in parts)], work)
        unsigned = _link(unpack_aapt2(aapt2, work / "aapt2"), package, aars.needs_extraction(recipe, libraries), work)
        label: Json = {"format": 1, "protocol": PROTOCOL, "package": package}
        label |= {"backend": recipe.backend, "release": recipe.release}
        with zipfile.ZipFile(unsigned, "a") as apk:
            for dex in sorted(work.glob("classes*.dex")):
                apk.writestr(zipfile.ZipInfo(dex.name), dex.read_bytes(), zipfile.ZIP_DEFLATED)
            apk.writestr(zipfile.ZipInfo(APK_LABEL), json.dumps(label))
            aars.copy_libraries(libraries, apk)
        sign(key, unsigned, target)


def _has_class(jar: Path, name: str) -> bool:
    with opened_zip(jar, "AAR's classes.jar", "Build it again.") as archive:
        return name in archive.namelist()


def _compile_what_fits(recipe: Recipe, jars: list[Path], work: Path, progress: Progress) -> list[OptionalPart]:
    """Returns the optional parts that went in. A release in which their API differs still gets a runner."""
    parts = [part for part in recipe.optional_parts if any(_has_class(jar, part.if_class) for jar in jars)]
    fetch([part.library for part in parts], progress)
    if parts:
        try:
            _compile(recipe, parts, jars, work)
            return parts
        except InputError as error:
            # A compiler that was killed names no source, and must not leave a lesser runner in the cache.
            if not any(f"{part.java_package}{os.sep}" in str(error) for part in parts):
                raise
    _compile(recipe, [], jars, work)
    for part in parts:
        progress(f"this runner lacks {part.gives}, because the runtime has another version of the API for it")
    return []


def _compile(recipe: Recipe, parts: list[OptionalPart], jars: list[Path], work: Path) -> None:
    for folder in "src", "classes":
        shutil.rmtree(work / folder, ignore_errors=True)
    # Copied, so that the command has short relative names: Windows limits its length.
    for name in *_SHARED_PACKAGES, recipe.java_package, *(part.java_package for part in parts):
        shutil.copytree(sources_dir() / "java/dev/phonerack" / name, work / "src" / name, copy_function=shutil.copyfile)
    sources = sorted(path.relative_to(work) for path in (work / "src").rglob("*.java"))
    class_path = os.pathsep.join(map(str, [ANDROID.path, *jars, *(part.library.path for part in parts)]))
    options = ("--release", "8", "-encoding", "UTF-8", "-nowarn", "-proc:none", "-cp", class_path, "-d", "classes")
    try:
        run("compiling", find_jdk().tool("javac"), f"-J{QUICK_JVM}", *options, *sources, cwd=work)
    except ToolFailed as error:
        refuse_if_full(error.output, work.parent)
        raise InputError(
            f"the runner does not compile against the AAR {shown(recipe.paths[0])}. It needs {recipe.needs},"
            f" and a JDK as new as its classes.\n{error.output.strip()[:1200]}"
        ) from None


def _dex(jars: list[Path], work: Path) -> None:
    ours = shutil.make_archive(str(work / "runner"), "zip", work / "classes")
    d8 = (find_jdk().tool("java"), QUICK_JVM, "-cp", str(R8.path), "com.android.tools.r8.D8")
    options = ("--release", "--min-api", str(MIN_API_LEVEL), "--lib", ANDROID.path, "--lib", JAVA_LIBRARY.path)
    run("converting to dex", *d8, *options, "--output", work, ours, *jars)


def _link(aapt2: Path, package: str, extract: bool, work: Path) -> Path:
    manifest = (sources_dir() / "AndroidManifest.xml").read_text(encoding="utf-8")
    manifest = manifest.replace("${package}", package).replace("${extract}", str(extract).lower())
    (work / "AndroidManifest.xml").write_text(manifest, encoding="utf-8")
    options = ("-I", str(ANDROID.path), "--manifest", "AndroidManifest.xml", "-o", "unsigned.apk")
    run("compiling the manifest", aapt2, "link", *options, cwd=work)
    return work / "unsigned.apk"
