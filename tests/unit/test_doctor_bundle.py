"""The doctor's file for a bug report names no phone and no person. The dumps here are synthetic."""

import json
import zipfile

import pytest

from phonerack.devices.targets import Target, Unit
from phonerack.doctor.bundle import Redactor, write_bundle
from phonerack.doctor.diagnosis import DeviceReport, Diagnosis
from phonerack.spec.devices import DevicesFile

GETPROP = """[ro.product.model]: [Pixel 8]
[ro.serialno]: [3A171FDJH00123]
[ro.ril.miui.imei0]: [861234050000017]
[persist.sys.device_name]: [Maria's phone]
[vendor.acme.unit]: [Z9Y8X7]"""


def saved(tmp_path, reports):
    write_bundle(tmp_path / "doctor.zip", reports, DevicesFile())
    with zipfile.ZipFile(tmp_path / "doctor.zip") as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("UserInfo{0:Maria Silva:c13} running", "UserInfo{0:<removed>:c13} running"),
        ("Account {name=maria, type=com.google}", "Account {name=<removed>, type=com.google}"),
        ("sync for maria.silva@example.com failed", "sync for <removed> failed"),
        ("/home/maria/.cache/x", "/home/<removed>/.cache/x"),
        ("Serial      : 00000000a1b2c3d4", "Serial      : <removed>"),
        ("wlan0 3c:28:6d:01:02:03 up", "wlan0 <removed> up"),
    ],
)
def test_what_is_removed_by_its_form(text, left):
    assert Redactor([]).text(text) == left


def test_what_names_nobody_stays():
    text = "dev.phonerack.runner: user 150 at android.hardware.thermal@2.0-service, and a planned run"
    assert Redactor(["runner", "user", "ann", "a"]).text(text) == text


def test_a_phones_identifiers_are_removed_wherever_they_turn_up(tmp_path):
    target = Target("192.0.2.7_5555", "android", (Unit("192.0.2.7:5555"),))
    checks = {"log": Diagnosis("fail", "192.0.2.7_5555 (serial 192.0.2.7:5555) was lost.")}
    answers = {
        "shell": [{"command": "getprop", "stdout": GETPROP}],
        "log": [{"stdout": "I adbd: 3a171fdjh00123 has 861234050000017, level 80"}],
    }
    files = saved(tmp_path, [DeviceReport(target, target.units[0], checks, answers)])
    everything = json.dumps(files).lower()
    assert [word for word in ("192.0.2.7", "3a171", "86123", "maria", "z9y8x7") if word in everything] == []
    assert "[ro.product.model]: [Pixel 8]" in files["device-1/shell.json"]
    assert "level 80" in files["device-1/log.json"]
    summary = json.loads(files["doctor.json"])
    assert summary["format"] == 1
    assert summary["devices"][0]["checks"][0]["status"] == "fail"


def test_a_boards_account_and_address_are_removed(tmp_path):
    target = Target("pi", "linux", (Unit(ssh="maria@lab-pi"),))
    checks = {"connection": Diagnosis("fail", "lab-pi refused the key of maria.")}
    files = saved(tmp_path, [DeviceReport(target, target.units[0], checks)])
    assert "<removed> refused the key of <removed>." in files["doctor.json"]
