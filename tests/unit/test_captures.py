"""The parsers over output of real devices, in the folder that PHONERACK_CAPTURES names.

Its index.tsv has the columns `file` and `expected`, which is JSON with the raw values in that file.
"""

import csv
import json
import os
from dataclasses import asdict
from pathlib import Path

import pytest

from phonerack.devices.android.adb import parse_devices
from phonerack.devices.android.dumps import parse_battery, parse_getprop, parse_thermal
from phonerack.devices.android.install import parse_install
from phonerack.devices.android.instrument import parse_crash_log, parse_exit_info, parse_instrumentation
from phonerack.devices.state import parse_cpuinfo

FOLDER = os.environ.get("PHONERACK_CAPTURES")
LISTED_FEATURES = {"asimd", "asimdhp", "asimddp", "i8mm", "bf16", "sve", "sve2", "sme", "neon"}


def battery(text, raw):
    read = parse_battery(text)
    status = {1: None, 2: "charging", 3: "discharging", 4: "not-charging", 5: "full"}[raw["status"]]
    # A raw zero, or a counter of a few µAh, stands for "unknown".
    assert asdict(read) == {
        "level_percent": raw["level_percent"] if raw["present"] else None,
        "temperature_c": raw["temperature_c"] or None,
        "voltage_v": raw["voltage_v"] or None,
        "plugged": raw["plugged"],
        "status": status,
        "charge_uah": raw["charge_counter_uah"] if (raw["charge_counter_uah"] or 0) > 100 else None,
        "is_faked": raw["updates_stopped"],
    }


def thermal(text, raw):
    read = parse_thermal(text)
    assert read.status == (raw["thermal_status"] if raw["hal_ready"] else None)
    assert [read.skin_c, read.cpu_c, read.battery_c] == [
        raw[f"hal_{kind}_max_c"] for kind in ("skin", "cpu", "battery")
    ]


def cpuinfo(text, raw):
    read = parse_cpuinfo(text)
    assert read.cores == raw["processors"]
    assert read.hardware == raw["hardware"]
    assert LISTED_FEATURES & set(read.features) == set(raw["features"])


def getprop(text, raw):
    read = parse_getprop(text)
    assert {key: read.get(key) for key in raw} == raw


def devices(text, raw):
    keys = ("serial", "state", "transport_id")
    assert [{key: getattr(phone, key) for key in keys} for phone in parse_devices(text)] == raw["devices"]


def instrument(text, raw):
    run = parse_instrumentation(text)
    codes = [code for code, _ in run.statuses]
    assert (run.outcome, codes, run.final_code, run.result.get("shortMsg")) == tuple(raw.values())


def install(text, raw):
    without_code = {"(none)": None, "(none: not enough space)": "INSTALL_FAILED_INSUFFICIENT_STORAGE"}
    assert asdict(parse_install(text)) == {"ok": raw["ok"], "code": without_code.get(raw["code"], raw["code"])}


def crash(text, raw):
    (report,) = parse_crash_log(text)
    assert {key: getattr(report, "signal_name" if key == "name" else key) for key in raw} == raw


def exit_info(text, raw):
    assert [{"pid": record.pid, "reason": record.reason} for record in parse_exit_info(text)] == raw["records"]


CHECKS = {
    "dumpsys-battery": battery,
    "dumpsys-thermalservice": thermal,
    "cpuinfo": cpuinfo,
    "getprop": getprop,
    "adb-devices": devices,
    "am-instrument": instrument,
    "pm-install": install,
    "logcat-crash": crash,
    "exit-info": exit_info,
}


def index():
    if not FOLDER:
        return {}
    with (Path(FOLDER) / "index.tsv").open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return {row["file"]: json.loads(row["expected"]) for row in rows}


pytestmark = pytest.mark.skipif(not FOLDER, reason="PHONERACK_CAPTURES names no folder of captures")


@pytest.mark.parametrize(("name", "raw"), index().items(), ids=lambda item: item if isinstance(item, str) else "")
def test_capture_is_read_as_its_index_says(name, raw):
    CHECKS[name.partition("/")[0]]((Path(FOLDER) / name).read_bytes().decode(errors="replace"), raw)


def test_every_capture_is_in_the_index():
    assert {path.relative_to(FOLDER).as_posix() for path in Path(FOLDER).glob("*/*")} == set(index())
