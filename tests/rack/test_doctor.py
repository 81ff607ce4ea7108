"""`phonerack doctor` on virtual phones. tests/unit/test_doctor.py has each diagnosis by itself."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from phonerack.devices.inventory import Inventory
from phonerack.doctor.examine import PROBES, examine
from phonerack.doctor.probed_device import Durations
from phonerack.spec.runtime import Runtime, default_runtime
from tests.rack import sshd
from tests.rack.recording_aar import recording_aar

SHORT = Durations(boost_s=6, heat_s=6, noise_launches=2, noise_timed_s=0.1, screen_off_s=0)
UNPLUGGED = {"usb_powered": "false", "battery_status": 3}
PLAY_PROTECT = "com.android.vending/com.google.android.finsky.protectdialogs.activity.Dialogs"


def checks_on(phone, durations=SHORT, runtime=None):
    inventory = Inventory.open()
    (report,) = examine(inventory, inventory.select(phone.serial), runtime or default_runtime(), durations)
    return report.checks


def to_fix(checks):
    return {name: check.status for name, check in checks.items() if check.status in ("warn", "fail")}


def test_the_command_names_three_quirks_and_saves_them_without_the_serial(project, phone):
    phone.set(deny_tmp=1, logcat_off=1, other_user=150)
    with zipfile.ZipFile(project.dir / "doctor.zip", "w") as earlier:  # a doctor's file may be replaced
        earlier.writestr("doctor.json", "{}")
    run = project.phonerack("doctor", "--devices=a", "--json", "-o", "doctor.zip")
    (device,) = json.loads(run.stdout)
    checks = {check["id"]: f"{check['status']}: {check['message']}" for check in device["checks"]}
    assert run.status == 1
    assert device["device"] == "a"
    assert list(checks) == ["connection", *(probe.id for probe in PROBES)]
    assert checks["shell"].startswith("warn: user 150 is closed to the shell")
    assert checks["files"].startswith("fail: apps may not read /data/local/tmp")
    assert checks["log"].startswith("warn: logcat is turned off")
    assert checks["noise"] == "skip: it needs the check 'files', which failed."
    assert [checks[name][:3] for name in ("install", "compiled", "trace", "crashes")] == ["ok:"] * 4, run
    with zipfile.ZipFile(project.dir / "doctor.zip") as archive:
        saved = {name: archive.read(name).decode() for name in archive.namelist()}
    assert "permission to access user 150" in saved["device-1/shell.json"]
    assert "UserInfo{150:<removed>" in saved["device-1/shell.json"]
    assert not [name for name, text in saved.items() if phone.name in text]


def test_a_phone_that_is_not_attached_is_a_fail(project, rack):
    project.write("devices.yaml", "devices: {gone: {serial: R5CT1234ABC}}")
    run = project.phonerack("doctor")
    assert run.status == 1
    assert "fail  connection  gone (serial R5CT1234ABC)" in run.stdout
    assert f"0 ok, 0 warn, 1 fail, {len(PROBES)} skip.\n" in run.stdout


@pytest.mark.thorough
def test_a_healthy_phone_has_nothing_to_fix_and_is_left_as_it_was(project, own_rack):
    phone = own_rack.add()
    phone.set(**UNPLUGGED, top_khz=2914000)
    project.write("devices.yaml", "readiness: {settle_s: 3}")
    run = project.phonerack("doctor")
    assert run.status == 0, run
    assert f"{len(PROBES) + 1} ok, 0 warn, 0 fail, 0 skip. There is nothing to fix." in run.stdout
    assert phone.shell("find /data/local/tmp /data/media -name '*.onnx' -o -name '*.values' -o -name '*.json'") == ""
    project.write("devices.yaml", run.stdout.partition("Add these lines to devices.yaml:")[2])
    assert phone.serial in project.phonerack("devices").stdout


@pytest.mark.thorough
def test_a_warm_pixel_gets_its_own_wait_and_temperature_limit(project, own_rack):
    own_rack.add(kind="pixel").set(boost_ms=6000, skin_c=37.2)
    run = project.phonerack("doctor")
    assert run.status == 0, run
    assert "warn  boost       the launch boost ends at" in run.stdout
    assert "clocks are capped to 53 % of their top at 37.2 C" in run.stdout
    assert "ok    energy      its 3 power rails show" in run.stdout
    advice = yaml.safe_load(run.stdout.partition("Add these lines to devices.yaml:")[2])
    (keys,) = advice["devices"].values()
    assert keys["settle_s"] >= 6
    assert advice["readiness"] == {"max_temperature_c": 36}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("kind", "state", "name", "status", "words"),
    [
        ("samsung", UNPLUGGED, "shell", "warn", "user 150 is closed to the shell"),
        ("oneplus", UNPLUGGED, "energy", "warn", "whole volts"),
        ("xiaomi", {}, "front", "warn", "MIUI denied the activity"),
        ("xiaomi", {"miui_blocks_am_start": 1}, "front", "fail", "Display pop-up windows"),
        ("", {"install_waits_on": PLAY_PROTECT}, "install", "fail", "Play Protect"),
        ("", {"install_failure": "Failure [INSTALL_FAILED_USER_RESTRICTED]"}, "install", "fail", "Install via USB"),
    ],
    ids=["samsung", "oneplus", "xiaomi", "strict-xiaomi", "play-protect", "refused-install"],
)
def test_a_quirk_is_named_and_is_all_that_there_is_to_fix(project, own_rack, kind, state, name, status, words):
    phone = own_rack.add(kind=kind)
    phone.set(**state)
    checks = checks_on(phone)
    assert to_fix(checks) == {name: status}, checks
    assert words in checks[name].message


@pytest.mark.thorough
def test_android_7_skips_what_it_lacks(own_rack):
    phone = own_rack.add(kind="android7")
    phone.set(top_khz=2000000)
    checks = checks_on(phone)
    assert to_fix(checks) == {}, checks
    assert checks["trace"].status == "skip"
    assert "2 of 3. Before Android 11" in checks["crashes"].message


@pytest.mark.thorough
def test_nnapi_without_an_accelerator_is_named(own_rack):
    phone = own_rack.add()
    phone.set(nnapi_devices="none", takes=1)
    checks = checks_on(phone, runtime=Runtime(aar=str(recording_aar())))
    assert checks["providers"].status == "warn", checks
    assert "NNAPI has no accelerator" in checks["providers"].message


@pytest.mark.thorough
def test_a_board_skips_what_only_phones_have(project, monkeypatch):
    project.write("devices.yaml", f"devices: {{pi: {{kind: linux, ssh: board, python: {sys.executable}}}}}")
    with sshd.serving(project.dir / ".ssh") as folder:
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        run = project.phonerack("doctor")
    assert run.status == 0, run
    assert "ok    shell       every command that tests need is there, and flock holds." in run.stdout
    assert "ok    transfer" in run.stdout
    assert "skip  crashes     it does not apply to a board." in run.stdout


@pytest.mark.thorough
def test_ctrl_c_during_a_load_stops_the_runner_and_frees_the_phone(project, phone, check):
    argv = [Path(sys.executable).with_name("phonerack"), "doctor", "--devices=a"]
    with subprocess.Popen(argv, cwd=project.dir, stderr=subprocess.PIPE, text=True) as doctor:
        assert any("checking boost" in line for line in doctor.stderr)
        doctor.send_signal(signal.SIGINT)
        assert doctor.wait(60) == 130
    assert phone.shell("for pid in $(cat /data/data/*/pid 2>/dev/null); do ls -d /proc/$pid; done 2>&-; true") == ""
    assert check().verdict == "pass"
