"""The libraries that a test names, which of them fit a device, and what is lacking when a model does not load."""

from __future__ import annotations

import platform
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from phonerack.devices.base import Device
from phonerack.errors import InputError
from phonerack.spec.declaration import is_coordinates
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.backends.base import RegistersCustomOps
from phonerack.subjects.model.backends.models import backend_of
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.support import elf
from phonerack.support.files import check_file, opened_zip
from phonerack.support.json_type import Json
from phonerack.support.paths import shown

KEY = "custom_ops"
ENTRY_POINT = "RegisterCustomOps"
_OTHER_SYSTEMS = {b"MZ": "Windows", b"\xcf\xfa\xed\xfe": "Darwin", b"\xca\xfe\xba\xbe": "Darwin"}
_REBUILD = "Copy or build it again."


@dataclass(frozen=True)
class CustomOps:
    """The libraries of a test's `custom_ops`. The object is false if there are none."""

    libraries: tuple[Path, ...] = ()
    """Shared libraries, for this machine and for boards."""
    aars: tuple[str, ...] = ()
    """For phones, as absolute paths or Maven coordinates."""
    where: str = field(default="", compare=False)
    """The file and line of the key, for messages."""

    def __bool__(self) -> bool:
        return bool(self.libraries or self.aars)

    @classmethod
    def of(cls, case: ModelCase) -> CustomOps:
        """Raises InputError for a file that no device could use."""
        libraries, aars = [], []
        for index, name in enumerate(case.keys.custom_ops):
            where = case.origin.where(KEY, index)
            if is_coordinates(name):
                aars.append(name)
            elif name.lower().endswith(".aar"):
                aars.append(str(_checked_aar(case.path(name), where)))
            else:
                libraries.append(_checked_library(case.path(name), where))
        return cls(tuple(dict.fromkeys(libraries)), tuple(dict.fromkeys(aars)), case.origin.where(KEY))

    def attachments(self) -> dict[str, Path]:
        """Gives each library a group of its own, because builds of one library for two CPUs have the same name."""
        return {f"{KEY}-{index}/{path.name}": path for index, path in enumerate(self.libraries)}

    def added_to(self, runtime: Runtime) -> Runtime:
        """The AARs go into the runner as plugins do. A prebuilt runner must have them already."""
        if runtime.prebuilt_apk:
            return runtime
        return replace(runtime, plugins=(*runtime.plugins, *(aar for aar in self.aars if aar not in runtime.plugins)))

    def describe(self, device_kind: str, keep: Callable[[str, str], str]) -> Json:
        """A phone's description has the shared libraries too, because they make its reference."""
        aars = self.aars if device_kind == "android" else ()
        return {
            "libraries": list(self.attachments()),
            "aars": [keep(name, f"{KEY}-{index}.aar") for index, name in enumerate(aars)],
        }

    @classmethod
    def restore(cls, described: Json | None, files: dict[str, Path]) -> CustomOps:
        """`files` are a history's copies, by their names in `describe`."""
        if not described:
            return cls()
        libraries = tuple(files[name] for name in described["libraries"])
        return cls(libraries, tuple(str(files.get(name, name)) for name in described["aars"]), "the history")


def libraries_among(attachments: dict[str, str]) -> list[str]:
    """Returns the paths of the shared libraries, among those of all the attachments on a device."""
    return [path for name, path in attachments.items() if name.startswith(f"{KEY}-")]


def _built_for(library: Path) -> str | None:
    """Returns words such as `Linux aarch64` or `Windows`, or None if the file is no shared library."""
    with library.open("rb") as file:
        start = file.read(20)
    if start.startswith(elf.MAGIC):
        return f"Linux {elf.machine_of(start)}"
    return next((system for magic, system in _OTHER_SYSTEMS.items() if start.startswith(magic)), None)


def _checked_aar(path: Path, where: str) -> Path:
    try:
        with opened_zip(path, "AAR", _REBUILD):
            return path
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _checked_library(path: Path, where: str) -> Path:
    try:
        check_file(path, f"{where}: the library", _REBUILD)
        target, content = _built_for(path), path.read_bytes()
    except OSError as error:
        raise InputError(f"{where}: cannot read {shown(path)}: {error.strerror}.") from None
    if target is None:
        raise InputError(
            f"{where}: {shown(path)} is not a shared library. Name a .so, .dylib or .dll file for this machine or a"
            " board, and an .aar file or its Maven coordinates for phones."
        )
    if content.startswith(elf.MAGIC) and not elf.exports(content, ENTRY_POINT):
        raise InputError(
            f"{where}: {shown(path)} does not export {ENTRY_POINT}, so it is cut short or has no operators to"
            " register. Name the library that your app registers."
        )
    return path


def _system_and_machine(device: Device) -> tuple[str, str]:
    """Both words are as `uname` gives them."""
    if device.kind == "host":
        return platform.system(), platform.machine()
    return "Android" if device.kind == "android" else "Linux", (device.info.abis or ("",))[0]


def loadable(ops: CustomOps, device: Device) -> CustomOps:
    """Leaves out the shared libraries that the device cannot load, so that they are not pushed."""
    system, machine = _system_and_machine(device)
    wanted = f"Linux {re.sub(r'^armv.*', 'arm', machine)}" if system == "Linux" else system
    return replace(ops, libraries=tuple(path for path in ops.libraries if _built_for(path) == wanted))


def _own_libraries(ops: CustomOps, device: Device) -> list[str]:
    ops = loadable(ops, device)
    if device.kind == "android":
        return [name.replace("\\", "/").rpartition("/")[2] for name in ops.aars]
    return [path.name for path in ops.libraries]


def _none_fits(ops: CustomOps, device: Device) -> str:
    if device.kind == "android":
        return f"{ops.where}: 'custom_ops' has no AAR, which {device.name} needs. Add its path or Maven coordinates."
    name = "this machine" if device.kind == "host" else device.name
    others = "".join(f" {shown(path)} is for {_built_for(path)}." for path in ops.libraries)
    return (
        f"{ops.where}: 'custom_ops' has no shared library for {name}, which is"
        f" {' '.join(_system_and_machine(device))}.{others} Add one that was built for it."
    )


def require_library(ops: CustomOps, device: Device) -> None:
    """Raises InputError if the test names libraries, but none for the device that it tests."""
    if ops and not _own_libraries(ops, device):
        raise InputError(_none_fits(ops, device))


def clashing_libraries(ops: CustomOps, device: Device, message: str) -> str | None:
    """If `message` refuses the model because two libraries have operators of one domain: what to change."""
    if not ops or "Domain already set" not in message:
        return None
    return (
        f"{ops.where}: two libraries in {' and '.join(_own_libraries(ops, device))} register the"
        f" same domain of operators on {device.name}, which the runtime refuses. Keep only one of them."
    )


def lacking_operator(ops: CustomOps, device: Device, model: Model, said: str) -> str | None:
    """If `said` refuses the model for an operator that the device's libraries lack: which, and what to change."""
    backend = backend_of(model)
    if not (ops and isinstance(backend, RegistersCustomOps) and (operators := backend.unregistered(model, said))):
        return None
    needs = f"{model.name} needs the operator {', '.join(operators)}"
    if libraries := _own_libraries(ops, device):
        return f"{needs}, which is not in {' or '.join(libraries)}. Give 'custom_ops' a build that has it."
    return f"{needs}.\n{_none_fits(ops, device)}"
