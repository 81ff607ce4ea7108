"""The runner APK for a runtime: prebuilt, cached, or built now."""

from __future__ import annotations

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

from phonerack.devices.android.install import PACKAGE_PREFIX, App
from phonerack.errors import InputError, Unavailable
from phonerack.spec.runtime import APK_LABEL, Runtime
from phonerack.subjects.model.apk.build import build_apk, shared_libraries, sources_dir
from phonerack.subjects.model.apk.libraries import Library, libraries_by_abi
from phonerack.subjects.model.apk.maven import fetch
from phonerack.subjects.model.apk.tools import signing_key
from phonerack.subjects.model.backends.base import Backend, RunsOnPhones
from phonerack.subjects.model.backends.recipe import Artifact, Recipe
from phonerack.subjects.model.protocol.request import PROTOCOL
from phonerack.support.cache import cache_dir, digest, file_sha256, made_once, tree_sha256
from phonerack.support.files import opened_zip
from phonerack.support.paths import shown
from phonerack.support.progress import Progress

_REBUILD = "Make it with this version's `phonerack build-runner -o FILE`."

# So that the tests that follow a failed download do not each wait for it again.
_failures: dict[Recipe, Unavailable] = {}


@dataclass(frozen=True)
class RunnerApk(App):
    libraries: dict[str, list[Library]]
    """By ABI."""
    release: str | None
    refusal: str | None
    """Why it cannot be launched, if it speaks another protocol."""


def runner_apk(backend: Backend, runtime: Runtime, progress: Progress) -> RunnerApk:
    runtime = runtime.for_backend(backend.row)
    if prebuilt := runtime.prebuilt_apk:
        return _read(Path(prebuilt), backend, is_prebuilt=True)
    recipe = RunsOnPhones.of(backend).recipe(runtime)
    if recipe in _failures:
        raise Unavailable(str(_failures[recipe]))
    try:
        return _read(_built(recipe, progress), backend, is_prebuilt=False)
    except Unavailable as error:
        _failures[recipe] = error
        raise


def _built(recipe: Recipe, progress: Progress) -> Path:
    fetch([part for part in (*recipe.aars, *recipe.plugins) if isinstance(part, Artifact)], progress)
    shared_libraries(recipe)
    key = signing_key(progress)
    # This package's own code stands for the tools' versions and flags.
    code = tree_sha256(sources_dir(), ".java", ".xml"), tree_sha256(Path(__file__).parent, ".py")
    package = PACKAGE_PREFIX + digest(code, recipe.identity(), *map(file_sha256, [*recipe.paths, key]))[:16]
    build = functools.partial(build_apk, recipe, package, key, progress)
    return made_once(cache_dir("runners") / f"{package}.apk", build, progress)


def _read(path: Path, backend: Backend, is_prebuilt: bool) -> RunnerApk:
    with opened_zip(path, "APK", _REBUILD) as apk:
        try:
            label = json.loads(apk.read(APK_LABEL))
            package, protocol, its_backend = str(label["package"]), label["protocol"], label["backend"]
        except (KeyError, TypeError, ValueError):
            package = protocol = its_backend = ""
        libraries = libraries_by_abi(apk)
    if not re.fullmatch(re.escape(PACKAGE_PREFIX) + r"[0-9a-f]+", package) or its_backend != backend.row.name:
        raise InputError(f"the APK {shown(path)} is not a phonerack runner for {backend.row.title}. {_REBUILD}")
    refusal = f"the APK {shown(path)} speaks protocol {protocol}, and this version {PROTOCOL}. {_REBUILD}"
    return RunnerApk(
        path, package, is_prebuilt, libraries, label.get("release"), refusal if protocol != PROTOCOL else None
    )
