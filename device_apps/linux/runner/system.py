"""What the operating system tells of this process, the CPU's clocks, energy counters and the battery."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from pathlib import Path

from .protocol import Json


def process_facts() -> Json:
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 10)()  # PROCESS_MEMORY_COUNTERS: two 32-bit fields, then the peak
        read = ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return {"peak_rss_bytes": counters[8 // ctypes.sizeof(ctypes.c_size_t)]} if read else {}
    if sys.platform != "linux":
        import resource

        return {"peak_rss_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}
    # Not getrusage: on Linux it starts at the parent's peak.
    status = _status()
    facts: Json = {}
    if "VmHWM" in status:
        facts["peak_rss_bytes"] = int(status["VmHWM"].split()[0]) * 1024
    if "Cpus_allowed_list" in status:
        facts["cpus_allowed"] = status["Cpus_allowed_list"].strip()
    return facts


def present_memory() -> Json:
    """The memory that is in RAM now, and the memory that is swapped out. It is empty elsewhere than on Linux."""
    status, keys = _status(), {"rss_bytes": "VmRSS", "swap_bytes": "VmSwap"}
    return {name: int(status[key].split()[0]) * 1024 for name, key in keys.items() if key in status}


def _status() -> dict[str, str]:
    return dict(line.split(":", 1) for line in system_text(Path("/proc/self/status")).splitlines())


def system_text(path: Path) -> str:
    with contextlib.suppress(OSError):  # absent, or for root only
        return path.read_text().strip()
    return ""


def system_numbers(folder: Path, *names: str) -> dict[str, int]:
    texts = {name: system_text(folder / name) for name in names}
    return {name: int(text) for name, text in texts.items() if text.lstrip("-").isdecimal()}


def clocks() -> Json:
    cores = {}
    for folder in sorted(Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cpufreq")):
        if len(khz := system_numbers(folder, "scaling_cur_freq", "scaling_max_freq")) == 2:
            cores[folder.parent.name] = {"now_khz": khz["scaling_cur_freq"], "limit_khz": khz["scaling_max_freq"]}
    return cores


def energy_counters() -> str:
    """RAPL's zones, a line each: name, µJ so far, and the value at which that wraps."""
    lines = []
    for zone in sorted(Path("/sys/class/powercap").glob("intel-rapl:*")):
        if len(uj := system_numbers(zone, "energy_uj", "max_energy_range_uj")) == 2:
            lines.append(f"rapl {zone.name}/{system_text(zone / 'name')} {uj['energy_uj']} {uj['max_energy_range_uj']}")
    return "\n".join(lines)


def battery_sample() -> Json:
    supplies = sorted(Path("/sys/class/power_supply").glob("*"))
    for folder in supplies:
        names = ("voltage_now", "current_now", "power_now", "charge_now", "energy_now", "capacity", "temp")
        read = system_numbers(folder, *names)
        is_ours = system_text(folder / "type") == "Battery" and system_text(folder / "scope") != "Device"
        if is_ours and (volts := read.get("voltage_now", 0) / 1e6):
            return {  # a battery counts either in amperes or in watts
                "current": read.get("current_now") or read.get("power_now", 0) / volts,
                "charge": read.get("charge_now") or read.get("energy_now", 0) / volts,
                "level_percent": read.get("capacity"),
                "voltage_mv": volts * 1000,
                "temperature_c": read.get("temp", 0) / 10,
                "plugged": system_text(folder / "status") != "Discharging",
            }
    return {}
