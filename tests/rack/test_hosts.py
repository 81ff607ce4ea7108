"""Several adb servers, wireless phones, remote workers and Linux boards, all on loopback."""

import json
import sys

import pytest

import phonerack
from tests import models
from tests.project import BRIEF, BRIEF_YAML, verdict_of, word
from tests.rack.virtual import VirtualRack, free_port

SLO = f"model: m.onnx\nproviders: cpu\nlaunches: 1\n{BRIEF_YAML}"
BOARD = f"{{kind: linux, ssh: board, python: {sys.executable}}}"


def test_one_run_spans_two_adb_servers_a_tx_worker_and_an_sshd(project, phone, board):
    models.save_external(models.layers(), project.dir / "m.onnx", "l'été/w.bin")
    project.write("m.slo.yaml", SLO + "cases: {good: {}, slow: {max: {load_ms: 0}}}")
    with VirtualRack(prefix="far") as far:
        own_adbd = far.add(binds=[sys.prefix, sys.base_prefix])
        servers = f"servers: {{near: '127.0.0.1:{phone.rack.port}', far: '127.0.0.1:{far.port}'}}"
        devices = f"a: {{serial: '{phone.serial}'}}, over-ssh: {BOARD}"
        devices += f", over-adb: {{kind: linux, serial: '{own_adbd.serial}', python: {sys.executable}}}"
        project.write("devices.yaml", f"{servers}\ndevices: {{{devices}}}")
        run = project.pytest("--devices=all", "--tx", f"2*popen//python={sys.executable}")
    assert run.verdicts() == {
        f"{case}[{device}-cpu]": verdict
        for case, verdict in {"good": "pass", "slow": "fail/slo"}.items()
        for device in ("a", "over-ssh", "over-adb")
    }, run
    assert "2 workers" in run.stdout
    assert [record["pushed_bytes"] > 0 for record in run.records if record["device"] == "over-ssh"] == [True, False]


def test_a_board_reports_its_faults_and_can_be_cleaned(project, board):
    project.write("devices.yaml", f"devices: {{rk: {BOARD}}}")
    project.write("dies", "#!/bin/sh\nkill -ILL $$\n").chmod(0o755)
    with phonerack.Rack().open("rk") as device:
        crashed, lacking = (
            verdict_of(device.check, "m.onnx", **BRIEF, runtime={"python": p}) for p in ("./dies", "./absent")
        )
    assert (word(crashed), word(lacking)) == ("error/device", "error/input")
    assert "SIGILL" in crashed.message
    listing = json.loads(project.phonerack("devices", "--json", "--clean").stdout)
    assert (listing[0]["kind"], listing[0]["problems"], list((board / ".cache").iterdir())) == ("linux", [], [])


def test_a_wireless_phone_is_connected_and_reconnected(project, own_rack):
    phone = own_rack.add(wireless=True)
    project.write("devices.yaml", f"devices: {{wifi: {{serial: '{phone.serial}'}}}}")
    with phonerack.Rack().open("wifi") as device:
        assert device.check("m.onnx", **BRIEF).as_dict()["retries"] == []
        own_rack.kill_server()
        own_rack.start_server()  # which knows of no phone
        assert len(device.check("m.onnx", **BRIEF).as_dict()["retries"]) == 1


def test_a_phone_with_two_addresses_is_one_phone_and_an_unlisted_one_is_shown(project, own_rack):
    twice, other = own_rack.add(wireless=True), own_rack.add()
    second_address = twice.serial.replace("127.0.0.1", "localhost")
    for address in twice.serial, second_address:
        own_rack.adb("connect", address)
    assert own_rack.adb("devices").count("\tdevice") == 3
    assert len(phonerack.Rack().select("all")) == 2
    project.write("devices.yaml", f"devices: {{wifi: {{serial: '{second_address}'}}}}")
    other.shell("mkdir /data/local/tmp/phonerack")
    listing = json.loads(project.phonerack("devices", "--json", "--clean").stdout)
    phones = {one["serial"]: one["problems"] for one in listing if one["serial"]}
    assert phones == {second_address: [], other.serial: ["not-listed"]}
    assert "phonerack" in other.shell("ls /data/local/tmp")


def test_phones_of_a_server_that_is_down_do_not_quietly_vanish(project, rack):
    with VirtualRack(phones=1) as twin:  # its phone has the serial of our first
        ports = {"near": rack.port, "twin": twin.port, "down": free_port()}
        project.write(
            "devices.yaml", "servers:\n" + "".join(f"  {name}: 127.0.0.1:{port}\n" for name, port in ports.items())
        )
        names = phonerack.Rack().select("all")
        project.write("m.slo.yaml", SLO)
        record = project.pytest("--devices=down").record
    assert names == ["down", "localfilesystem_phone-0-near", "localfilesystem_phone-0-twin", "localfilesystem_phone-1"]
    assert record["causes"] == ["device"]
    assert f"cannot reach the adb server at 127.0.0.1:{ports['down']}" in record["message"]


@pytest.mark.parametrize("restarts", [[], ["--max-worker-restart=0"]], ids=["restarted", "not-restarted"])
def test_a_test_that_keeps_killing_its_worker_ends_as_an_error(project, restarts):
    project.write("test_it.py", "import os\ndef test_dies(on_device): os._exit(1)")
    run = project.pytest("--devices=host", "-n1", *restarts)
    assert (run.status, run.verdicts()) == (1, {"test_dies[host]": "error/device"}), run
    assert "worker died" in run.record["message"]
