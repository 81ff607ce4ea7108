"""The real runner's samples of a scripted gauge, against the scripted truth."""

import signal
import sys

import pytest

import phonerack
from tests.project import BRIEF, BRIEF_YAML, verdict_of, word
from tests.rack import assets
from tests.rack.virtual import wait_until

LOAD_MW, IDLE_MW, VOLTS, CAPACITY_MAH = 2000, 600, 4.1, 4000
UNPLUGGED = {"usb_powered": "false", "battery_status": 3}


def measured(project, phone, device_keys="", allow=(), **keys):
    project.write("devices.yaml", f"devices:\n  a: {{serial: '{phone.serial}', {device_keys}}}")
    with phonerack.Rack(allow=allow).open("a") as device:
        return verdict_of(device.check, "m.onnx", **BRIEF | {"max": {"power_mw": 3000}} | keys)


def scripted_mj(result):
    monitor = result.launches[-1]["monitor"]
    return LOAD_MW * (monitor["load_end_ns"] - monitor["load_start_ns"]) / 1e9 / monitor["runs"]


def energy_within_5_percent(result, source):
    """Returns the result's record of its energy, once that is known to be right."""
    assert word(result) == "pass", result.message
    true_mj, energy = scripted_mj(result), result.as_dict()["energy"]
    print(f"{source}: {result.power_mw:.1f} mW, off by {result.energy_per_inference_mj / true_mj - 1:+.3%}")
    assert result.power_mw == pytest.approx(LOAD_MW, rel=0.05)
    assert result.energy_per_inference_mj == pytest.approx(true_mj, rel=0.05)
    assert (energy["source"], energy["uncertainty_percent"] > 0) == (source, True)
    return energy


@pytest.mark.parametrize(
    "state",
    [
        {},
        pytest.param({"gauge_per_ma": -1, "cells": 2}, marks=pytest.mark.thorough),
        pytest.param({"gauge_ms": 5000}, marks=pytest.mark.thorough),
    ],
    ids=["microamps", "milliamps-dual-cell", "slowest"],
)
def test_a_gauge_is_within_5_percent_of_the_truth(project, phone, state):
    phone.set(**UNPLUGGED | state)
    cells = state.get("cells", 1)
    result = measured(project, phone, f"battery_cells: {cells}")
    assert energy_within_5_percent(result, "gauge")["window_s"] >= 5 * state.get("gauge_ms", 200) / 1000
    true_drain = 100 * (IDLE_MW + LOAD_MW) / VOLTS / cells / CAPACITY_MAH
    assert result.battery_drain_percent_per_hour == pytest.approx(true_drain, rel=0.05)


def test_the_rails_of_a_charging_pixel_are_within_5_percent_of_the_truth(project, own_rack):
    result = measured(project, own_rack.add(kind="pixel"))
    [launch] = energy_within_5_percent(result, "rails")["launches"]
    assert launch["rails_mw"]["S2M_VDD_CPUCL2"] == pytest.approx(0.75 * LOAD_MW, rel=0.05)
    assert "not discharging" in result.unavailable["battery_drain_percent_per_hour"]


@pytest.mark.thorough
def test_a_oneplus_that_gives_whole_volts_is_within_5_percent_of_the_truth(project, own_rack):
    phone, true_volts = own_rack.add(kind="oneplus"), 4
    phone.set(**UNPLUGGED)
    result = measured(project, phone)
    assert energy_within_5_percent(result, "gauge")["assumed_voltage_v"] == 3.85
    true_drain = 100 * (IDLE_MW + LOAD_MW) / true_volts / CAPACITY_MAH
    assert result.battery_drain_percent_per_hour == pytest.approx(true_drain, rel=0.02)
    assert any("assume 3.85 V" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("state", "said"),
    [
        ({}, "the phone is charging over USB, so its gauge shows the charger's current. Give it 'charging' commands"),
        (UNPLUGGED | {"battery_faked": 1}, "UPDATES STOPPED"),
    ],
    ids=["charging", "faked"],
)
def test_a_gauge_that_cannot_be_trusted_is_unavailable(project, phone, state, said):
    phone.set(**state)
    result = measured(project, phone, allow=["faked-battery"])
    assert (word(result), "power_mw" in result.metrics) == ("error/unavailable", False)
    assert said in result.message


@pytest.fixture
def hub(project, phone):
    """Writes the user's hub script, with what it does for off and for on, and returns the device's keys."""

    def write(off, on):
        adb = f"{assets.adb()} -L tcp:127.0.0.1:{phone.rack.port}"
        power = f'power() {{ {adb} -s "$serial" shell "echo usb_powered=$1 battery_status=$2 >>/data/vphone/state"; }}'
        cases = f"case $1 in off) {off};; on) {on};; esac"
        project.write("hub", f'#!/bin/sh\necho $1 >>hub.log\nserial=$2 adb="{adb}"\n{power}\n{cases}\n').chmod(0o755)
        return 'charging: {stop: [./hub, "off", "{serial}"], resume: [./hub, "on", "{serial}"]}'

    return write


def hub_log(project):
    return (project.dir / "hub.log").read_text().split() if (project.dir / "hub.log").exists() else []


def test_charging_is_stopped_for_the_measurement_and_resumed(project, phone, hub):
    result = measured(project, phone, hub("power false 3", "power true 2"), max={}, energy=True)
    assert result.power_mw == pytest.approx(LOAD_MW, rel=0.05)
    assert hub_log(project) == ["off", "on"]


@pytest.mark.parametrize(
    ("off", "on", "verdict", "said"),
    [
        pytest.param(
            "true",
            "true",
            "error/unavailable",
            "still on usb power after the 'stop' command",
            marks=pytest.mark.thorough,
        ),
        ("echo no such port; exit 3", "true", "error/device", "exit status 3: no such port"),
        ('$adb disconnect "$serial"', '$adb connect "$serial"', "error/unavailable", "the hub cuts data too"),
    ],
    ids=["no-effect", "fails", "cuts-data"],
)
def test_a_stop_that_does_not_work_is_still_resumed(project, phone, hub, off, on, verdict, said):
    result = measured(project, phone, hub(off, on))
    assert (word(result), hub_log(project)) == (verdict, ["off", "on"])
    assert said in result.message


def test_the_next_run_resumes_what_a_killed_one_stopped_before_it_looks_for_phones(project, phone, hub):
    lapse = '$adb -s "$serial" shell rm /data/local/tmp/phonerack.lease'  # saves waiting for that
    keys = hub('$adb disconnect "$serial"', f'$adb connect "$serial"; {lapse}')
    project.write("devices.yaml", f"devices:\n  a: {{serial: '{phone.serial}', {keys}}}")
    project.write(
        "m.slo.yaml",
        f"model: m.onnx\nproviders: cpu\nlaunches: 1\n{BRIEF_YAML}cases: {{plain: {{}}, power: {{energy: true}}}}",
    )
    with project.start_pytest("--devices=a", "-k", "power") as process:
        wait_until(lambda: phone.serial not in phone.rack.adb("devices"), "the stop", timeout_s=90)
        phonerack.Rack()  # another run leaves a live owner's phone alone
        process.send_signal(signal.SIGKILL)
    assert hub_log(project) == ["off"]
    run = project.pytest("--devices=a", "-k", "plain")
    assert (run.record["verdict"], hub_log(project)) == ("pass", ["off", "on"])
    assert "an earlier run died with the charging of a stopped, so it was resumed" in run.stdout


# Runs the real runner with /sys/class replaced, and keeps its files up to date: 5 W, and 15 W more while it computes.
SCRIPTED_LINUX = f"""#!{sys.executable}
import pathlib, random, subprocess, sys, time
root = pathlib.Path(__file__).with_name("class")
argv = ["bwrap", "--dev-bind", "/", "/", "--bind", root, "/sys/class", "--as-pid-1", "--unshare-pid", sys.executable]
child = subprocess.Popen([*argv, *sys.argv[1:]])
def write(name, number):
    if (root / name).parent.exists():
        (root / "new").write_text(str(int(number)))
        (root / "new").replace(root / name)
def is_busy():
    try:
        pid = pathlib.Path(f"/proc/{{child.pid}}/task/{{child.pid}}/children").read_text().split()[0]
        return pathlib.Path(f"/proc/{{pid}}/stat").read_text().split()[2] == "R"
    except (OSError, IndexError):
        return False
joules, last = 0.0, time.monotonic()
while child.poll() is None:
    time.sleep(0.005)
    watts, now = 5 + 15 * is_busy(), time.monotonic()
    joules, last = joules + watts * (now - last), now
    write("powercap/intel-rapl:0/energy_uj", joules * 1e6 % 70e6)
    write("powercap/intel-rapl:0:0/energy_uj", joules * 0.5e6)
    write("power_supply/BAT0/power_now", watts * 1e6 + random.randrange(50000))
"""
RAPL = {
    "powercap/intel-rapl:0": {"name": "package-0", "max_energy_range_uj": 70_000_000},
    "powercap/intel-rapl:0:0": {"name": "core", "max_energy_range_uj": 10**12},
}
LAPTOP = {
    "power_supply/BAT0": {
        "type": "Battery",
        "status": "Discharging",
        "voltage_now": 12_000_000,
        "energy_now": 25_000_000,
        "capacity": 50,
    }
}


@pytest.mark.parametrize(
    ("files", "source"),
    [(RAPL, "rapl"), (LAPTOP, "gauge"), ({"other": {"name": ""}}, None)],
    ids=["rapl", "battery", "neither"],
)
def test_linux_reads_rapl_or_a_battery(project, host, files, source):
    project.write("python", SCRIPTED_LINUX).chmod(0o755)
    for folder, values in files.items():
        for name, value in values.items():
            project.write(f"class/{folder}/{name}", str(value))
    keys = BRIEF | {"energy": True, "runtime": {"python": "./python"}}
    if source:
        result = host.measure("m.onnx", **keys)
        assert (result.as_dict()["energy"]["source"], result.power_mw) == (source, pytest.approx(15_000, rel=0.2))
    else:
        with pytest.raises(phonerack.HarnessError, match="no readable energy counters"):
            host.measure("m.onnx", **keys)


@pytest.mark.thorough
def test_a_detached_job_needs_no_person_with_a_hub_that_cuts_data_and_gets_the_window_that_its_gauge_needs(
    project, phone, hub
):
    phone.set(gauge_ms=1500)
    keys = hub('power false 3; $adb disconnect "$serial"', '$adb connect "$serial"; power true 2')
    result = measured(project, phone, keys, detached=True)
    assert (word(result), hub_log(project)) == ("pass", ["off", "on"] * 2), result.message
    assert result.power_mw == pytest.approx(LOAD_MW, rel=0.05)
