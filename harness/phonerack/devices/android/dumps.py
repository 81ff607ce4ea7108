"""Reads getprop, dumpsys and sysfs. A value that a phone prints in place of "unknown" becomes None."""

from __future__ import annotations

import re
from collections import defaultdict

from phonerack.devices.state import Battery, Thermal

_BATTERY_STATUS = {2: "charging", 3: "discharging", 4: "not-charging", 5: "full"}
_MIN_CHARGE_UAH = 1000  # gauges without a counter print 0, 4 or 10
_SENSOR = re.compile(r"Temperature\{mValue=(-?[\d.]+), mType=(-?\d+), mName=(.*?), mStatus")
_SENSOR_TYPES = {0: "CPU", 2: "BATTERY", 3: "SKIN"}
CLOCK_FILES = {"scaling_max_freq": "limit_khz", "cpuinfo_max_freq": "max_khz"}


def parse_getprop(text: str) -> dict[str, str]:
    # A value can span lines. One whose bracket never closes ends at the next key.
    parts = re.split(r"^\[([^\[\]\s]+)\]: \[", text.replace("\r", ""), flags=re.MULTILINE)
    values = (re.split(r"\][ \t]*(?:\n|\Z)", value, maxsplit=1)[0] for value in parts[2::2])
    return dict(zip(parts[1::2], values, strict=True))


def parse_battery(text: str) -> Battery:
    # Vendors add blocks before and after the standard one, with keys that look alike.
    standard = text.partition("Current Battery Service state:")[2]
    fields: dict[str, str] = {}
    for line in standard.splitlines():
        key, _, value = line.strip().partition(":")
        fields.setdefault(key, value.strip())

    def number(key: str) -> int:
        return int(fields[key]) if re.fullmatch(r"-?\d{1,18}", fields.get(key, "")) else 0

    sources = (name for name in ("AC", "USB", "Wireless", "Dock") if fields.get(f"{name} powered") == "true")
    plugged = next(sources, "").lower() or None
    is_faked = "UPDATES STOPPED" in standard
    if fields.get("present") == "false" or not fields.get("level", "").isdecimal():
        return Battery(plugged=plugged, is_faked=is_faked)
    voltage_v = number("voltage") / (1_000_000 if number("voltage") > 100_000 else 1000)
    return Battery(
        level_percent=100 * number("level") / (number("scale") or 100),
        temperature_c=number("temperature") / 10 or None,
        voltage_v=voltage_v if voltage_v > 1 else None,
        plugged=plugged,
        status=_BATTERY_STATUS.get(number("status")),
        charge_uah=number("Charge counter") if number("Charge counter") >= _MIN_CHARGE_UAH else None,
        is_faked=is_faked,
    )


def parse_thermal(text: str) -> Thermal:
    if re.search(r"HAL Ready: false", text):  # the status is then 0, however hot the phone is
        return Thermal()
    status = re.search(r"Thermal Status: (\d)", text)
    # The cached list that comes first can be tens of degrees off.
    live = text.partition("Current temperatures from HAL:")[2].partition("Current cooling devices")[0]
    hottest: dict[str | None, float] = {}
    for value, number, name in _SENSOR.findall(live):
        # Samsung's numbers are one too high, but its names are right.
        kind = name.removeprefix("TYPE_") if name.startswith("TYPE_") else _SENSOR_TYPES.get(int(number))
        celsius = float(value) if re.fullmatch(r"-?\d+(\.\d+)?", value) else 0.0
        if celsius != 0 and -50 < celsius < 200:
            hottest[kind] = max(celsius, hottest.get(kind, celsius))
    return Thermal(int(status[1]) if status else None, *(hottest.get(kind) for kind in ("SKIN", "CPU", "BATTERY")))


def cpufreq_command(*files: str) -> str:
    """Returns a command that prints a line of `PATH:KHZ` for each of these files of each core."""
    return f"grep -sH . /sys/devices/system/cpu/cpu[0-9]*/cpufreq/{{{','.join(files)}}}"


def parse_cpufreq(text: str) -> defaultdict[str, dict[str, int]]:
    """Reads what `cpufreq_command` prints. Returns for each file the kHz by core."""
    files: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for core, file, khz in re.findall(r"/(cpu\d+)/cpufreq/(\w+):([1-9]\d{0,9})\b", text):
        files[file][core] = int(khz)
    return files


def parse_clocks(text: str) -> dict[str, dict[str, int]]:
    """Returns the clocks of a device's state. A core whose limit is hidden is left out."""
    files = parse_cpufreq(text)
    return {
        core: {key: files[file][core] for file, key in CLOCK_FILES.items() if core in files[file]}
        for core in files["scaling_max_freq"]
    }
