"""What a device is, and how it is doing. Whatever is unknown is None."""

from __future__ import annotations

from dataclasses import dataclass, field

AUTO_BLOCKER = "On a Samsung, turn off Auto Blocker, under 'Security and privacy'."


@dataclass(frozen=True)
class Info:
    model: str | None = None
    manufacturer: str | None = None
    soc: str | None = None
    os_build: str | None = None
    api_level: int | None = None
    abis: tuple[str, ...] | None = None
    cpu_features: tuple[str, ...] | None = None
    cores: int | None = None
    page_bytes: int | None = None

    @property
    def is_arm(self) -> bool:
        return (self.abis or ("",))[0].startswith(("arm", "aarch64"))


@dataclass(frozen=True)
class Battery:
    level_percent: float | None = None
    temperature_c: float | None = None
    voltage_v: float | None = None
    plugged: str | None = None
    status: str | None = None
    charge_uah: int | None = None
    is_faked: bool = False
    """`dumpsys battery set` or `unplug` froze these values."""


@dataclass(frozen=True)
class Thermal:
    status: int | None = None
    skin_c: float | None = None
    cpu_c: float | None = None
    battery_c: float | None = None


@dataclass(frozen=True)
class State:
    battery: Battery = field(default_factory=Battery)
    thermal: Thermal = field(default_factory=Thermal)
    battery_saver: bool | None = None
    free_mb: float | None = None
    clocks: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each core of a phone that shows them, its present `limit_khz` and its hardware's `max_khz`."""


@dataclass(frozen=True)
class ReadinessProblem:
    """Something that keeps a device from being measured. Its id is stable."""

    id: str
    what: str
    fix: str

    def __str__(self) -> str:
        return f"{self.what} [{self.id}]. {self.fix}"


def state_problem(state: str) -> ReadinessProblem | None:
    """Returns why a phone cannot be used, if it cannot. `state` is adb's word for it, or `missing`."""
    match state:
        case "device":
            return None
        case "missing":
            return ReadinessProblem(
                "missing", "it is not attached", f"Check its cable and that USB debugging is on. {AUTO_BLOCKER}"
            )
        case "unauthorized" | "authorizing":
            fix = "Unlock it, and accept 'Allow USB debugging?' with 'Always allow'."
            return ReadinessProblem("unauthorized", "it is unauthorized", fix)
        case "no permissions":
            fix = "Install udev rules for Android phones, join the plugdev group, and plug it in again."
            return ReadinessProblem("no-permissions", "this user may not open its USB port", fix)
        case "offline" | "connecting" | "unknown" | "detached":
            return ReadinessProblem("offline", f"it is {state}", "Plug it in again, or run `adb reconnect offline`.")
    return ReadinessProblem("not-booted", f"it is in {state} mode", "Restart it into Android.")


@dataclass(frozen=True)
class CpuInfo:
    cores: int
    hardware: str | None
    model_name: str | None
    features: tuple[str, ...]
    """Those that every core has."""


def parse_cpuinfo(text: str) -> CpuInfo:
    fields: dict[str, list[str]] = {}
    for line in text.splitlines():
        key, colon, value = line.partition(":")
        if colon:  # keys keep their case: old kernels print a "Processor" line that is not a core
            fields.setdefault(key.strip(), []).append(value.strip())
    lists = [line.split() for line in fields.get("Features") or fields.get("flags") or [""]]
    return CpuInfo(
        cores=len(fields.get("processor", [])),
        hardware=fields.get("Hardware", [""])[0] or None,
        model_name=fields.get("model name", [""])[0] or None,
        features=tuple(name for name in lists[0] if all(name in other for other in lists)),
    )
