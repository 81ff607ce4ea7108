"""Chooses the libraries of `custom_ops` that fit a device, and says what is lacking when a model does not load."""

from __future__ import annotations

import platform

from phonerack.devices.base import Device
from phonerack.errors import InputError
from phonerack.subjects.model.backends.base import RegistersCustomOps
from phonerack.subjects.model.backends.models import backend_of
from phonerack.subjects.model.custom_ops.libraries import CustomOps, built_for
from phonerack.subjects.model.files.source import Model
from phonerack.support.paths import shown


def _system_and_machine(device: Device) -> tuple[str, str]:
    if device.kind == "host":
        return platform.system(), platform.machine()
    return "Android" if device.kind == "android" else "Linux", (device.info.abis or ("",))[0]


def loadable(ops: CustomOps, device: Device) -> CustomOps:
    """Leaves out the shared libraries that the device cannot load, so that they are not pushed."""
    return ops.only_for(*_system_and_machine(device))


def _own_libraries(ops: CustomOps, device: Device) -> list[str]:
    ops = loadable(ops, device)
    if device.kind == "android":
        return [name.replace("\\", "/").rpartition("/")[2] for name in ops.aars]
    return [path.name for path in ops.libraries]


def _none_fits(ops: CustomOps, device: Device) -> str:
    if device.kind == "android":
        return f"{ops.where}: 'custom_ops' has no AAR, which {device.name} needs. Add its path or Maven coordinates."
    name = "this machine" if device.kind == "host" else device.name
    others = "".join(f" {shown(path)} is for {built_for(path)}." for path in ops.libraries)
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
