"""Finds the libraries that a phone's runner registers for `custom_ops`, and holds its APK to them."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from phonerack.errors import InputError
from phonerack.spec.declaration import is_coordinates
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.apk.libraries import libraries_by_abi
from phonerack.subjects.model.apk.maven import fetch
from phonerack.subjects.model.apk.runner_apk import RunnerApk
from phonerack.subjects.model.backends.base import RunsOnPhones
from phonerack.subjects.model.backends.recipe import Artifact, Publisher
from phonerack.subjects.model.custom_ops.libraries import ENTRY_POINT, CustomOps
from phonerack.support import elf
from phonerack.support.files import opened_zip
from phonerack.support.paths import shown
from phonerack.support.progress import Progress

_FIX = "Copy or build it again."


@dataclass(frozen=True)
class OperatorLibrary:
    abi: str
    name: str
    crc: int
    aar: str
    """The AAR that it comes from, in words."""


def operator_libraries(
    ops: CustomOps, backend: RunsOnPhones, runtime: Runtime, phone_abis: Sequence[str], progress: Progress
) -> list[OperatorLibrary]:
    """Raises InputError for an AAR that lacks the ABI which the runtime has on this phone.

    An APK has only the ABIs that all its AARs share. So a 32-bit AAR would otherwise have a 64-bit phone measure the
    32-bit runtime without a word.
    """
    if not ops.aars:
        return []
    main = Path(runtime.prebuilt_apk) if runtime.prebuilt_apk else backend.recipe(runtime).aars[0]
    parts = [main, *map(Publisher({}).aar, ops.aars)]
    fetch([part for part in parts if isinstance(part, Artifact)], progress)
    main_path, *paths = (part.path if isinstance(part, Artifact) else part for part in parts)
    with opened_zip(main_path, "runtime", _FIX) as archive:
        of_runtime = libraries_by_abi(archive)
    abi = next((abi for abi in phone_abis if abi in of_runtime), None)
    if abi is None:  # the runtime itself is refused next
        return []
    found = []
    for name, path in zip(ops.aars, paths, strict=True):
        with opened_zip(path, "AAR", _FIX) as aar:
            found += _in_aar(aar, name if is_coordinates(name) else shown(path), abi, ops.where)
    return found


def _in_aar(aar: zipfile.ZipFile, title: str, abi: str, where: str) -> list[OperatorLibrary]:
    by_abi = libraries_by_abi(aar)
    entries = [aar.getinfo(name) for one in by_abi.get(abi, ()) if (name := f"jni/{abi}/{one.name}") in aar.namelist()]
    if not entries:
        has = f"libraries only for {', '.join(by_abi)}" if by_abi and abi not in by_abi else "no jni/ABI/NAME.so"
        raise InputError(f"{where}: the phone runs {abi}, but the AAR {title} has {has}. Build it for {abi}.")
    # The others are what these depend on.
    registering = [entry for entry in entries if elf.exports(aar.read(entry), ENTRY_POINT)]
    if not registering:
        raise InputError(
            f"{where}: no library for {abi} in the AAR {title} exports {ENTRY_POINT}. Name the AAR that has the"
            " operators."
        )
    # A Java binding can be linked with the same operators, as onnxruntime-extensions' is. Registering both would fail.
    registering = [entry for entry in registering if not entry.filename.endswith("_jni.so")] or registering
    return [OperatorLibrary(abi, entry.filename.rpartition("/")[2], entry.CRC, title) for entry in registering]


def require_in_apk(libraries: Sequence[OperatorLibrary], apk: RunnerApk, where: str) -> None:
    """Raises InputError unless the APK has these very builds. With another, a changed library would go untested."""
    if not libraries:
        return
    with opened_zip(apk.path, "APK", _FIX) as archive:
        crcs = {entry.filename: entry.CRC for entry in archive.infolist()}
    for library in libraries:
        crc = crcs.get(f"lib/{library.abi}/{library.name}")
        if crc == library.crc:
            continue
        what = f"{'lacks' if crc is None else 'has another build of'} {library.name} for {library.abi}"
        if apk.is_prebuilt:
            fix = f"Make it again with `phonerack build-runner --plugin {library.aar} -o FILE`."
            raise InputError(f"{where}: the APK {shown(apk.path)} {what}. {fix}")
        fix = f"Give every AAR that ABI, and let only {library.aar} have a library of that name."
        raise InputError(f"{where}: the runner {what}, because of another AAR that goes into it. {fix}")
