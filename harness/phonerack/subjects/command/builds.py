"""The files that a build has made, for each ABI that it made them for."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from phonerack.devices.base import Device
from phonerack.errors import InputError
from phonerack.history.sides import StoredFiles
from phonerack.spec import abis
from phonerack.spec.slo import Case
from phonerack.support import elf
from phonerack.support.cache import file_sha256
from phonerack.support.files import check_file, files_under, is_lfs_pointer
from phonerack.support.paths import shown

MAX_FILES = 10_000
_ANY = "any"
_MACHINES = {
    "aarch64": ("arm64-v8a", "linux-aarch64"),
    "arm": ("armeabi-v7a", "linux-armv7l", "linux-aarch64"),
    "x86_64": ("x86_64", "linux-x86_64"),
    "i686": ("x86", "linux-x86_64"),
    "riscv64": ("riscv64", "linux-riscv64"),
}
"""For each machine that an ELF file can name, the ABIs that may run it."""

Tree = Mapping[str, Path]
"""Files by their path in the folder that a program sees."""


def abis_of(device: Device) -> tuple[str, ...]:
    """Returns what `$ABI` may stand for on a device, with the best first."""
    if device.kind == "android":
        return device.info.abis or ()
    system = (device.info.os_build or "linux").partition(" ")[0].lower()
    return tuple(f"{system}-{machine}" for machine in device.info.abis or ())


def tree_of(path: Path, where: str, name: str) -> dict[str, Path]:
    """Returns a file or the files of a folder, under `name`. Raises InputError."""
    if not path.exists():
        check_file(path, f"{where}: the file", "")
    found = list(itertools.islice(files_under(path), MAX_FILES + 1))
    if not 0 < len(found) <= MAX_FILES:
        problem = f"over {MAX_FILES} files. Name fewer, or pack them into one" if found else "no files. Build it first"
        raise InputError(f"{where}: the folder {shown(path)} has {problem}.")
    for file in found:
        if not file.is_file() or is_lfs_pointer(file):
            check_file(file, f"{where}: the file", "")
    return {(name / PurePosixPath(file.relative_to(path).as_posix())).as_posix(): file for file in found}


def found_for_abis(case: Case[Any], text: str, where: str) -> dict[str, Path]:
    """Raises InputError if `$ABI` is in the path, and there is no such file for any ABI."""
    if not (paths := abis.paths_by_abi(text, case.path)):
        raise InputError(
            f"{where}: there is no {text} for any ABI. Build it first. $ABI stands for one of"
            f" {', '.join(abis.OF_PHONES + abis.OF_OTHERS)}."
        )
    return paths


@dataclass(frozen=True)
class Builds:
    paths: dict[str, Path]
    """Each file under its ABI and its path in the tree, such as `arm64-v8a/bin/pipeline` or `any/kws.onnx`."""
    is_by_abi: bool

    @classmethod
    def of(cls, trees: Iterable[Mapping[str, Tree]]) -> Builds:
        """Joins parts, each of which has a tree for some ABIs, or one under the empty name for all."""
        parts = list(trees)
        own = [part.keys() for part in parts if "" not in part]
        whole = {abi for abi in abis.OF_PHONES + abis.OF_OTHERS if all(abi in keys for keys in own)} | {""}
        kept = [(abi or _ANY, tree) for part in parts for abi, tree in part.items() if abi in whole]
        return cls({f"{abi}/{name}": path for abi, tree in kept for name, path in tree.items()}, bool(own))

    @classmethod
    def restored(cls, stored: StoredFiles, is_own: Callable[[str], bool] = bool) -> Builds:
        paths = {name: stored.original(name) for name in stored.side.files if is_own(name)}
        return cls(paths, any(not name.startswith(f"{_ANY}/") for name in paths))

    def for_kind(self, device_kind: str) -> dict[str, Path]:
        """Returns those of `paths` that a device of this kind may use."""
        usable = (_ANY, *(abis.OF_PHONES if device_kind == "android" else abis.OF_OTHERS))
        return {name: path for name, path in self.paths.items() if name.partition("/")[0] in usable}

    def tree(self, abi: str) -> dict[str, Path]:
        own = (name for name in self.paths if name.partition("/")[0] in (abi, _ANY))
        return {name.partition("/")[2]: self.paths[name] for name in own}

    @property
    def abis(self) -> list[str]:
        return sorted({name.partition("/")[0] for name in self.paths} - {_ANY})

    def tree_for(self, device: Device, where: str) -> dict[str, Path]:
        """Raises InputError if the files were not built for the device."""
        abi = next((abi for abi in abis_of(device) if abi in self.abis), None)
        if abi is None and self.is_by_abi:
            raise InputError(
                f"{where}: {device.name} needs $ABI to be {' or '.join(abis_of(device))}, and all the files are there"
                f" only for {', '.join(self.abis) or 'different ABIs'}. Build them for it, or narrow 'devices'."
            )
        return self.tree(abi or _ANY)


def require_machine(program: Path, name: str, device: Device, where: str) -> None:
    """Raises InputError if a program was built for a CPU that the device does not have."""
    with program.open("rb") as file:
        start = file.read(20)
    machine = elf.machine_of(start) if start.startswith(elf.MAGIC) else None
    if machine and not set(abis_of(device)) & set(_MACHINES.get(machine, ())):
        raise InputError(
            f"{where}: {name} was built for {machine}, and {device.name} is {', '.join(abis_of(device))}. Build it for"
            " that, and write $ABI in its path."
        )


def changes_text(old: Tree, new: Tree) -> str | None:
    """Names the files in which two trees differ."""
    before, after = ({name: file_sha256(path) for name, path in tree.items()} for tree in (old, new))
    names = [name for name in after | before if before.get(name) != after.get(name)]
    more = f" and {len(names) - 3} more" if names[3:] else ""
    return f"{', '.join(names[:3])}{more} {'have' if names[1:] else 'has'} changed" if names else None
