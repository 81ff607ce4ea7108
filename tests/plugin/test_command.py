"""The `phonerack` command, without phones."""

import json

from tests import models


def test_init_writes_a_file_that_passes_and_never_overwrites_one(project):
    project.write("mes modèles/bert #1.onnx", models.embedding())
    assert project.phonerack("init", "mes modèles/bert #1.onnx").status == 0
    path = project.dir / "bert #1.slo.yaml"
    assert "sequence_length: 128" in path.read_text()
    assert project.pytest("--devices=host", "--slo-quick").record["verdict"] == "pass"
    path.write_text("mine")
    again = project.phonerack("init", "mes modèles/bert #1.onnx")
    assert again.status == 2
    assert path.read_text() == "mine"


def test_bench_needs_no_files(project):
    project.write("m.onnx", models.embedding())
    refused = project.phonerack("bench", "m.onnx")
    assert refused.status == 2
    assert "--shape NAME=SIZE" in refused.stderr
    run = project.phonerack("bench", "m.onnx", "--shape", "input_ids=2x8")
    assert run.status == 0, run
    assert run.stdout.splitlines()[3].split()[:2] == ["best", "cpu"]
    assert [path.name for path in project.dir.iterdir()] == ["m.onnx"]


def test_devices_lists_this_machine_with_null_for_what_is_unknown(project):
    run = project.phonerack("devices", "--json")
    (host,) = json.loads(run.stdout)
    assert host["name"] == "host"
    assert host["state"] == "device"
    assert host["api_level"] is None
    assert host["problems"] == []
    assert host["battery"] == dict.fromkeys(["level_percent", "temperature_c", "voltage_v", "plugged"])
    assert "Install it" in run.stderr


def test_clean_fails_if_a_device_was_not_cleaned(project):
    project.write("devices.yaml", "devices: {p8: {serial: ABSENT}}")
    run = project.phonerack("devices", "--clean")
    assert run.status == 1, run
    assert "phonerack: p8 was not cleaned" in run.stderr, run


def test_errors_have_no_traceback(project):
    run = project.phonerack("init", "absent.onnx")
    assert run.status == 2
    assert run.stderr.startswith("phonerack: init: the model absent.onnx does not exist.")
