"""Which hardware QNN uses. The type of the device that its plugin lists does not say: only its backend does."""

from __future__ import annotations

from pathlib import PureWindowsPath

from phonerack.backends.stand_in import StandIn
from phonerack.protocol.request import Session

_HARDWARE_BY_BACKEND = {"htp": "npu", "dsp": "npu", "gpu": "gpu", "cpu": "cpu"}


def wanted_hardware(options: dict[str, str]) -> str:
    """Is empty for a backend that is not known to be any hardware, such as `saver`."""
    backend = _backend(options).lower()
    return next((hardware for word, hardware in _HARDWARE_BY_BACKEND.items() if word in backend), "")


def stand_in(session: Session, device: str, abi: str) -> StandIn | None:
    """QNN's library for the NPU is a simulator in every build but those for Arm, which have no simulator."""
    if session.provider != "qnn" or session.hardware == "gpu":
        return None
    if session.hardware == "npu":
        if abi.lower().startswith(("arm", "aarch64")):
            return None
        hardware, what = "simulator", "QNN's HTP simulator"
    elif session.hardware == "cpu":
        hardware, what = "cpu", "QNN's CPU backend"
    else:
        hardware, what = "unknown", f"QNN's backend '{_backend(session.provider_options)}'"
    return StandIn(
        hardware,
        f"qnn on {device} ran on {what}, not on an NPU. Its times, memory and energy say nothing about an NPU's.",
    )


def _backend(options: dict[str, str]) -> str:
    return options.get("backend_type") or PureWindowsPath(options.get("backend_path", "")).name  # either separator
