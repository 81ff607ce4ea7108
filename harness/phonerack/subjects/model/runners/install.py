"""Chooses the runner for a kind of device, and puts it there."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, cast

from phonerack.devices.base import Device
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.runners.python import BoardRunner, HostRunner
from phonerack.subjects.model.runners.runner import Runner
from phonerack.subjects.model.workloads.base import Workload

if TYPE_CHECKING:
    from phonerack.devices.android.phone import Phone
    from phonerack.devices.remote.board import Board


@functools.singledispatch
def install_runner(device: Device, runtime: Runtime, workload: Workload) -> Runner:
    """A class of device that brings a runner of its own registers it here."""
    if device.kind == "host":
        return HostRunner(device, runtime)
    if device.kind == "linux":
        return BoardRunner(cast("Board", device), runtime)
    from phonerack.subjects.model.runners.phone import (
        PhoneRunner,  # here, because a run without phones needs none of it
    )

    return PhoneRunner(cast("Phone", device), runtime, workload)
