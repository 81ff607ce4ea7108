"""Chooses the libraries of `custom_ops` that fit a device, and says what is lacking when a model does not load."""

from __future__ import annotations

import platform
from dataclasses import replace

from phonerack.devices.base import Device
from phonerack.errors import InputError
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.custom_ops import built_for
from phonerack.support.paths import shown


def _system_and_machine(device: Device) -> tuple[str, str]:
    if device.kind == "host":
        return platform.system(), platform.machine()
    return "Android" if device.kind == "android" else "Linux", (device.info.abis or ("",))[0]


def as_staged(workload: Workload, device: Device) -> Workload:
    """Returns the workload without the shared libraries that the device cannot load, so that they are not pushed."""
    return replace(workload, custom_ops=workload.custom_ops.only_for(*_system_and_machine(device)))


def _own_libraries(workload: Workload, device: Device) -> list[str]:
    ops = as_staged(workload, device).custom_ops
    if device.kind == "android":
        return [name.replace("\\", "/").rpartition("/")[2] for name in ops.aars]
    return [path.name for path in ops.libraries]


def _none_fits(workload: Workload, device: Device) -> str:
    ops = workload.custom_ops
    if device.kind == "android":
        return f"{ops.where}: 'custom_ops' has no AAR, which {device.name} needs. Add its path or Maven coordinates."
    name = "this machine" if device.kind == "host" else device.name
    others = "".join(f" {shown(path)} is for {built_for(path)}." for path in ops.libraries)
    return (
        f"{ops.where}: 'custom_ops' has no shared library for {name}, which is"
        f" {' '.join(_system_and_machine(device))}.{others} Add one that was built for it."
    )


def require_library(workload: Workload, device: Device) -> None:
    """Raises InputError if the test names libraries, but none for the device that it tests."""
    if workload.custom_ops and not _own_libraries(workload, device):
        raise InputError(_none_fits(workload, device))


def clashing_libraries(workload: Workload, device: Device, message: str) -> str | None:
    """If `message` refuses the model because two libraries have operators of one domain: what to change."""
    if not workload.custom_ops or "Domain already set" not in message:
        return None
    return (
        f"{workload.custom_ops.where}: two libraries in {' and '.join(_own_libraries(workload, device))} register the"
        f" same domain of operators on {device.name}, which the runtime refuses. Keep only one of them."
    )


def lacking_operator(workload: Workload, device: Device, message: str) -> str | None:
    """If `message` refuses the model for an operator that the device's libraries lack: which, and what to change."""
    model, said = workload.blamed(message)
    if not workload.custom_ops or not (operators := workload.backend.unregistered(model, said)):
        return None
    needs = f"{model.name} needs the operator {', '.join(operators)}"
    if libraries := _own_libraries(workload, device):
        return f"{needs}, which is not in {' or '.join(libraries)}. Give 'custom_ops' a build that has it."
    return f"{needs}.\n{_none_fits(workload, device)}"
