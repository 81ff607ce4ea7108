"""What a test's APKs are: the apps that they make up, and the one instrumentation among them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pyaxmlparser.axmlprinter import AXMLPrinter

from phonerack.errors import InputError
from phonerack.support.files import opened_zip

_ANDROID = "{http://schemas.android.com/apk/res/android}"
_NAME = re.compile(r"[A-Za-z]\w*(\.[\w$]+)+", re.ASCII)
_MACROBENCHMARK = b"Landroidx/benchmark/macro/junit4/MacrobenchmarkRule;"
_FIX = "Build it again."


@dataclass(frozen=True)
class Apk:
    package: str
    is_split: bool
    instrumentations: tuple[tuple[str, str], ...]
    """The class of each, and the package that it runs in."""


@dataclass(frozen=True)
class Apps:
    apks: dict[str, list[str]]
    """For each package, the names of its APKs. The base comes first."""
    test_package: str
    runner: str
    target_package: str

    @classmethod
    def of(cls, tree: Mapping[str, Path], where: str) -> Apps:
        """Raises InputError unless the APKs have one instrumentation, and all that it is known to touch."""
        read = {name: _read(path, name, where) for name, path in tree.items()}
        apks: dict[str, list[str]] = {}
        for name in sorted(read, key=lambda name: read[name].is_split):
            apks.setdefault(read[name].package, []).append(name)
        for package, names in apks.items():
            if sum(not read[name].is_split for name in names) != 1:
                raise InputError(f"{where}: {package} needs one base APK, and any number of splits. Check 'apks'.")
        found = [(name, *one) for name, apk in read.items() for one in apk.instrumentations]
        if len(found) != 1:
            raise InputError(
                f"{where}: these APKs declare {len(found)} instrumentations, and a test runs one. Name the APK that"
                " Gradle builds for the benchmark, and the app's."
            )
        name, runner, target = found[0]
        if target not in apks or (len(apks) == 1 and _is_macrobenchmark(tree[name])):
            app = f"the app {target}" if target not in apks else "another app"
            raise InputError(f"{where}: the benchmark runs {app}, and may wipe its data. Add that app's APK to 'apks'.")
        return cls(apks, read[name].package, runner, target)


def _read(path: Path, name: str, where: str) -> Apk:
    with opened_zip(path, f"APK of {where},", _FIX) as archive:
        content = archive.read("AndroidManifest.xml") if "AndroidManifest.xml" in archive.namelist() else b""
    try:
        manifest = AXMLPrinter(content).get_xml_obj()
        package = manifest.get("package")
        named = [
            (one.get(f"{_ANDROID}name"), one.get(f"{_ANDROID}targetPackage"))
            for one in manifest.iter("instrumentation")
        ]
        found = tuple((package + runner if runner.startswith(".") else runner, target) for runner, target in named)
        is_sound = all(map(_NAME.fullmatch, [package, *(word for pair in found for word in pair)]))
    except Exception:  # the parser raises errors of many kinds
        is_sound = False
    if not is_sound:
        raise InputError(f"{where}: {name} has no manifest that can be read, so it is no APK. {_FIX}")
    return Apk(package, bool(manifest.get("split")), found)


def _is_macrobenchmark(path: Path) -> bool:
    with opened_zip(path, "APK", _FIX) as archive:
        return any(_MACROBENCHMARK in archive.read(name) for name in archive.namelist() if name.endswith(".dex"))
