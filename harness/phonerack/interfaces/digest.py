"""The digest that the key `accept` takes. It is the same on every machine, device and provider."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from phonerack.spec.declaration import Names, given_values
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case, NamedFile
from phonerack.support.cache import digest, file_sha256
from phonerack.support.paths import stable_name

_SHOWN_CHARACTERS = len("sha256:") + 12


def case_digest(case: Case, named_runtime: Runtime, sha256_of: Callable[[NamedFile, Case], str]) -> str:
    """Covers the content of the case's files, the settings that decide what runs, and the run's own runtime.

    Users keep these digests in their files, so a key that has its default must never count. `sha256_of` reads a
    file that names a model. Raises InputError.
    """
    settings = [
        (place, value)
        for place, key, value in given_values(case.keys)
        if place[0] in case.keys.subject_keys() and place[0] != "providers" and not key.names
    ]
    files = [
        (file.place, sha256_of(file, case) if file.names is Names.MODEL else _content(file))
        for file in case.files()
        if file.names is not Names.TOOL
    ]
    runtime = asdict(named_runtime.with_files(lambda name: _sha256(Path(name)) or ""))
    runtime |= {"python": named_runtime.python and _program(named_runtime.python), "benchmark_model": None}
    named = {key: value for key, value in runtime.items() if value}
    return f"sha256:{digest(sorted(settings + files, key=lambda entry: str(entry[0])), named)}"


def shortened(whole: str) -> str:
    return whole[:_SHOWN_CHARACTERS]


def _content(file: NamedFile) -> str | None:
    if file.path is None or file.names is Names.PROGRAM:  # each machine has an interpreter of its own
        return file.text
    function = file.text.rpartition(":")[2] if file.names is Names.SCORER else ""
    return f"{_sha256(file.path)}{function}"


def _program(name: str) -> str:
    return stable_name(Path(name)) if Names.PROGRAM.path_in(name) else name


def _sha256(path: Path) -> str | None:
    """A machine that has no phones may lack the AARs."""
    if path.is_dir():
        return digest({inner.name: _sha256(inner) for inner in path.iterdir() if not inner.name.startswith(".")})
    return file_sha256(path) if path.is_file() else None
