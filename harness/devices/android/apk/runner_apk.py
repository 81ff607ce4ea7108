"""The runner APK for a runtime: prebuilt, cached, or built now."""

from __future__ import annotations

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

from harness.cache import cache_dir, digest, file_sha256, made_once, tree_sha256
from harness.devices.android.apk.aar import check_aar, opened, shared_libraries
from harness.devices.android.apk.build import LABEL_ENTRY, MIN_API_LEVEL, build_apk, sources_dir
from harness.devices.android.apk.libraries import Library, libraries_by_abi
from harness.devices.android.apk.maven import Artifact, fetch
from harness.devices.android.apk.signing import signing_key
from harness.devices.android.apk.tools import DEFAULT_RUNTIME_VERSION, published_runtime
from harness.devices.protocol import PROTOCOL
from harness.errors import InputError, Unavailable
from harness.progress import Progress
from harness.spec.paths import shown
from harness.spec.runtime import Runtime, is_coordinates, is_version

__all__ = ["MIN_API_LEVEL", "PACKAGE_PREFIX", "RunnerApk", "runner_apk"]

PACKAGE_PREFIX = "dev.phonerack.runner.h"
_REBUILD = "Make it with this version's `phonerack build-runner -o FILE`."

# So that the tests that follow a failed download do not each wait for it again.
_failures: dict[tuple[str, ...], Unavailable] = {}


@dataclass(frozen=True)
class RunnerApk:
    path: Path
    package: str
    libraries: dict[str, list[Library]]
    """By ABI."""
    is_prebuilt: bool


def runner_apk(runtime: Runtime, progress: Progress) -> RunnerApk:
    if runtime.apk:
        return _read(Path(runtime.apk), is_prebuilt=True)
    names = (runtime.aar or DEFAULT_RUNTIME_VERSION, *runtime.plugins)
    if names in _failures:
        raise Unavailable(str(_failures[names]))
    try:
        return _read(_built(names, progress), is_prebuilt=False)
    except Unavailable as error:
        _failures[names] = error
        raise


def _source(name: str) -> Artifact | Path:
    if is_coordinates(name):
        group, artifact, version = name.split(":")
        return Artifact(group, artifact, version, "aar")
    return published_runtime(name) if is_version(name) else Path(name)


def _built(names: tuple[str, ...], progress: Progress) -> Path:
    sources = list(map(_source, names))
    fetch([source for source in sources if isinstance(source, Artifact)], progress)
    aar, *plugins = (source.path if isinstance(source, Artifact) else source for source in sources)
    check_aar(aar)
    shared_libraries([aar, *plugins])
    key = signing_key()
    # This package's own code stands for the tools' versions and flags.
    code = tree_sha256(sources_dir(), ".java", ".xml"), tree_sha256(Path(__file__).parent, ".py")
    package = PACKAGE_PREFIX + digest(code, *map(file_sha256, [aar, *plugins, key]))[:16]
    build = functools.partial(build_apk, aar, plugins, package, key, progress)
    return made_once(cache_dir("runners") / f"{package}.apk", build, progress)


def _read(path: Path, is_prebuilt: bool) -> RunnerApk:
    with opened(path, "APK", _REBUILD) as apk:
        try:
            label = json.loads(apk.read(LABEL_ENTRY))
            package, protocol = str(label["package"]), label["protocol"]
        except (KeyError, TypeError, ValueError):
            package = protocol = ""
        libraries = libraries_by_abi(apk)
    if not re.fullmatch(re.escape(PACKAGE_PREFIX) + r"[0-9a-f]+", package):
        raise InputError(f"the APK {shown(path)} is not a phonerack runner. {_REBUILD}")
    if protocol != PROTOCOL:
        raise InputError(f"the APK {shown(path)} speaks protocol {protocol}, and this version {PROTOCOL}. {_REBUILD}")
    return RunnerApk(path, package, libraries, is_prebuilt)
