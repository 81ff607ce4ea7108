"""The runner APK for a runtime: prebuilt, cached, or built now."""

from __future__ import annotations

import functools
import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness.cache import cache_dir, digest, file_sha256, made_once, tree_sha256
from harness.devices.android.apk.aar import check_aar, opened
from harness.devices.android.apk.build import LABEL_ENTRY, MIN_API_LEVEL, build_apk, sources_dir
from harness.devices.android.apk.maven import fetch
from harness.devices.android.apk.signing import signing_key
from harness.devices.android.apk.tools import DEFAULT_RUNTIME_VERSION, published_runtime
from harness.devices.protocol import PROTOCOL
from harness.errors import InputError, Unavailable
from harness.progress import Progress
from harness.spec.paths import shown
from harness.spec.runtime import Runtime, is_version

__all__ = ["MIN_API_LEVEL", "PACKAGE_PREFIX", "RunnerApk", "runner_apk"]

PACKAGE_PREFIX = "dev.phonerack.runner.h"
_REBUILD = "Make it with this version's `phonerack build-runner -o FILE`."

# So that the tests that follow a failed download do not each wait for it again.
_failures: dict[str, Unavailable] = {}


@dataclass(frozen=True)
class RunnerApk:
    path: Path
    package: str
    library_bytes: dict[str, int]
    """By ABI, uncompressed."""
    is_prebuilt: bool


def runner_apk(runtime: Runtime, progress: Progress) -> RunnerApk:
    if runtime.apk:
        return _read(Path(runtime.apk), is_prebuilt=True)
    aar = runtime.aar or DEFAULT_RUNTIME_VERSION
    if aar in _failures:
        raise Unavailable(str(_failures[aar]))
    try:
        return _read(_built(aar, progress), is_prebuilt=False)
    except Unavailable as error:
        _failures[aar] = error
        raise


def _built(version_or_path: str, progress: Progress) -> Path:
    aar = Path(version_or_path)
    if is_version(version_or_path):
        artifact = published_runtime(version_or_path)
        fetch([artifact], progress)
        aar = artifact.path
    check_aar(aar)
    key = signing_key()
    # This package's own code stands for the tools' versions and flags.
    code = tree_sha256(sources_dir(), ".java", ".xml"), tree_sha256(Path(__file__).parent, ".py")
    package = PACKAGE_PREFIX + digest(code, file_sha256(aar), file_sha256(key))[:16]
    build = functools.partial(build_apk, aar, package, key, progress)
    return made_once(cache_dir("runners") / f"{package}.apk", build, progress)


def _read(path: Path, is_prebuilt: bool) -> RunnerApk:
    with opened(path, "APK", _REBUILD) as apk:
        try:
            label = json.loads(apk.read(LABEL_ENTRY))
            package, protocol = str(label["package"]), label["protocol"]
        except (KeyError, TypeError, ValueError):
            package = protocol = ""
        sizes: Counter[str] = Counter()
        for entry in apk.infolist():
            if found := re.fullmatch(r"lib/([^/]+)/[^/]+\.so", entry.filename):
                sizes[found[1]] += entry.file_size
    if not re.fullmatch(re.escape(PACKAGE_PREFIX) + r"[0-9a-f]+", package):
        raise InputError(f"the APK {shown(path)} is not a phonerack runner. {_REBUILD}")
    if protocol != PROTOCOL:
        raise InputError(f"the APK {shown(path)} speaks protocol {protocol}, and this version {PROTOCOL}. {_REBUILD}")
    return RunnerApk(path, package, dict(sizes), is_prebuilt)
