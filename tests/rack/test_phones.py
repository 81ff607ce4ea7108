"""The product against virtual phones, with real inference."""

import json
import subprocess
import threading

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests import models
from tests.models import node, value
from tests.project import BRIEF, BRIEF_YAML, PYTEST, junit_outcome, word
from tests.rack import assets
from tests.rack.virtual import VirtualPhone, free_port, wait_until


def test_the_main_job_on_three_new_phones(project, tmp_path_factory):
    models.save_external(models.layers(), project.dir / "l'été $(x).onnx", "poids/é;1.bin")
    project.write("kws.slo.yaml", f"model: l'été $(x).onnx\n{BRIEF_YAML}max: {{latency_p50_ms: 500}}")
    project.write("tight.slo.yaml", f"model: m.onnx\nproviders: cpu\nlaunches: 2\n{BRIEF_YAML}max: {{load_ms: 0.001}}")
    project.write(
        "conftest.py",
        "import os\ndef pytest_runtest_call(item):\n  print(os.getpid(), item.name, file=open('pids', 'a'))",
    )
    again = "--slo-quick -k 'kws and cpu' --slo-results=again"
    script = f'"$@" --slo-results=out; echo "status $?"; "$@" {again}'
    run = project.run(assets.HERE / "run", "--phones", 3, "--", "sh", "-c", script, "sh", *PYTEST, "--devices", "all")

    assert "status 1" in run.stdout, run
    assert "3 failed, 3 passed, 9 skipped" in run.stdout
    assert "xnnpack is not available on" in run.stdout
    assert run.stderr.count("installing the runner") == 3
    first = [record for record in project.records() if record["provider"] == "cpu"]
    for record in first:
        assert record["pushed_bytes"] > 65536
        assert record["launches"][0]["before"]["battery"] | {"charge_uah": 0} == {
            **{"level_percent": 80, "temperature_c": 28, "voltage_v": 4.1, "plugged": "usb", "status": "charging"},
            **{"charge_uah": 0, "is_faked": False},
        }
        assert (record["runtime"]["version"], record["device_info"]["soc"]) == ("1.29.0", "Virtual SoC")
        if record["case"] == "tight":
            assert f"load_ms is {record['metrics']['load_ms']:.3g}, limit 0.001 (2 of 2 launches over)" in run.stdout
    assert sum(record["installed"] for record in first) == 3
    assert [(r["verdict"], r["pushed_bytes"], r["installed"]) for r in project.records("again")] == [
        ("pass", 0, False)
    ] * 3
    first_run = (project.dir / "pids").read_text().splitlines()[:15]
    workers = {(line.split()[0], line.partition("[")[2].rpartition("-")[0]) for line in first_run}
    assert len(workers) == len({pid for pid, _ in workers}) == 3


def test_the_runner_is_in_front_and_awake_and_its_conditions_are_recorded(phone, check):
    phone.set(on_exit="change battery_decidegrees=315")
    result = check()
    assert (word(result), result.battery_temperature_c, result.launches[0]["in_front"]) == ("pass", 31.5, True)
    assert 20 < result.runtime_size_mb < 30  # one ABI's libraries
    steps = [call for call in phone.calls() if call.startswith(("setenv ORT", "wake lock", "activity"))]
    assert steps == ["setenv ORT_DISABLE_TELEMETRY=1", "wake lock acquired", "activity resumed", "wake lock released"]
    assert phone.shell("find /data/local/tmp/phonerack -name 'request*' -o -path '*/partial/*'") == ""


def test_a_model_larger_than_the_java_heap_runs(project, check):
    table = {"table": np.ones((140_000, 256), np.float32)}
    project.write(
        "big.onnx",
        models.model(
            [node("Gather", ["table", "x"], ["y"])], [value("x", (2,), models.INT64)], [value("y", (2, 256))], table
        ),
    )
    result = check("big.onnx")
    assert word(result) == "pass"
    assert result.peak_memory_mb > result.model_size_mb > 140


def test_a_file_that_was_cut_short_on_the_phone_is_pushed_again(project, phone, check):
    project.write("own.onnx", models.layers(seed=7))
    folder = check("own.onnx").as_dict()["model"]["sha256"]
    phone.shell(f"truncate -s 100 /data/local/tmp/phonerack/files/{folder}/*")
    result = check("own.onnx")
    assert (word(result), result.as_dict()["pushed_bytes"]) == ("pass", (project.dir / "own.onnx").stat().st_size)


def test_bad_input_touches_no_phone_and_is_said_once(project, rack):
    project.write("m.slo.yaml", "model: absent.onnx")
    run = project.pytest("--devices=all", "-rN")
    assert set(run.verdicts().values()) == {"error/input"}
    assert (len(run.records), run.stdout.count("does not exist")) == (8, 2)  # pytest's error, and the summary
    assert [phone.calls() for phone in rack.phones] == [[], []]


@pytest.mark.parametrize(
    ("versions", "said"),
    [
        ({"ir_version": 14}, "it has IR version 14, and ONNX Runtime 1.29.0 loads up to 13"),
        ({"opset": 28}, "it has ai.onnx opset 28, and ONNX Runtime 1.29.0 loads up to 2"),
    ],
)
def test_a_model_that_is_too_new_for_the_phone_names_both_versions(project, host, check, versions, said):
    project.write("new.onnx", models.unary("Relu", **versions))
    assert host.check("new.onnx", **BRIEF).verdict == "pass"
    result = check("new.onnx")
    assert word(result) == "fail/model"
    assert said in result.message


def test_what_java_cannot_carry_is_unavailable_on_phones_only(project, host, check):
    project.write("u32.onnx", models.unary("Identity", element=TensorProto.UINT32))
    sequence = helper.make_tensor_sequence_value_info("x", models.FLOAT, (2,))
    project.write(
        "seq.onnx", models.model([node("SequenceLength", ["x"], ["y"])], [sequence], [value("y", (), models.INT64)])
    )
    project.write(
        "i4.onnx",
        models.model(
            [node("Cast", ["x"], ["y"], to=TensorProto.INT4)],
            [value("x")],
            [value("y", element=TensorProto.INT4)],
            opset=21,
            ir_version=10,
        ),
    )
    for name, said in {
        "u32": "input 'x' is uint32",
        "seq": "input 'x' is sequence(",
        "i4": "output 'y' is int4",
    }.items():
        assert host.check(f"{name}.onnx", **BRIEF).verdict == "pass"
        result = check(f"{name}.onnx")
        assert word(result) == "error/unavailable"
        assert said in result.message


def test_any_character_but_nul_reaches_the_model_and_comes_back(project, check):
    name, text = "x\U0001f642", TensorProto.STRING
    table = {"keys_strings": ["\u00e9", "\U0001f600"], "values_strings": ["\U00020000", "\u4e2d"]}
    proto = models.model(
        [node("LabelEncoder", [name], ["y"], domain="ai.onnx.ml", **table)],
        [value(name, (2,), text)],
        [value("y", (2,), text)],
    )
    proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    project.write("text.onnx", proto)
    project.write("wide.npz", {name: np.array(table["keys_strings"])})
    project.write("nul.npz", {name: np.array(["a", "b\0c"])})
    assert word(check("text.onnx", inputs="wide.npz")) == "pass"
    refused = check("text.onnx", inputs="nul.npz")
    assert word(refused) == "error/unavailable"
    assert "The Java API's string encoding" in refused.message


def test_a_file_that_the_app_may_not_read_is_explained(phone, check):
    phone.set(deny_tmp=1)
    result = check()
    assert word(result) == "error/device"
    assert "the runner may not read it" in result.message


@pytest.mark.parametrize(
    ("state", "said"), [({"abis": "armeabi-v7a"}, "has libraries only for"), ({"api_level": 23}, "needs 24")]
)
def test_a_phone_that_cannot_run_the_runner_is_told_before_an_install(phone, check, state, said):
    phone.set(**state)
    result = check()
    assert (word(result), phone.calls()) == ("error/device", [])
    assert said in result.message


def runtime_calls(phone):
    return [call.removeprefix("ort ") for call in phone.calls() if call.startswith(("ort ", "setenv ORT"))]


@pytest.mark.parametrize(
    ("keys", "calls"),
    [
        ({"provider": "cpu", "threads": 2, "session_config": {"a.b": True}}, ["threads 2", "a.b=1", "load with cpu"]),
        (
            {"provider": "xnnpack", "threads": 3},
            [
                "threads 1",
                "session.intra_op.allow_spinning=0",
                "batch=1",
                "add xnnpack {intra_op_num_threads=3}",
                "load with xnnpack",
            ],
        ),
        ({"provider": "nnapi"}, ["threads 1", "batch=1", "add nnapi [CPU_DISABLED]", "load with nnapi"]),
        (
            {"provider": "nnapi", "provider_options": {"USE_FP16": True, "use_nchw": False}},
            ["threads 1", "batch=1", "add nnapi [USE_FP16, CPU_DISABLED]", "load with nnapi"],
        ),
        (
            {"provider": "webgpu", "provider_options": {"preferredLayout": "NHWC"}},
            ["threads 1", "batch=1", "add webgpu {preferredLayout=NHWC}", "load with webgpu"],
        ),
    ],
    ids=["cpu", "xnnpack", "nnapi", "nnapi-flags", "webgpu"],
)
def test_how_each_provider_is_set_up(project, phone, check, recording, keys, calls):
    project.write("free.onnx", models.square(("batch", 3)))
    check("free.onnx", runtime=recording, **keys)
    assert runtime_calls(phone)[: 2 + len(calls)] == ["setenv ORT_DISABLE_TELEMETRY=1", "start", *calls]


@pytest.mark.parametrize(
    ("fault", "said"),
    [("refuse", "ANEURALNETWORKS_BAD_DATA"), pytest.param("no-start", "adapter", marks=pytest.mark.thorough)],
)
def test_a_provider_that_refuses_is_skipped_by_default_and_fails_when_named(project, phone, recording, fault, said):
    phone.set(fault=fault)
    project.write("m.slo.yaml", f"model: m.onnx\n{BRIEF_YAML}cases:\n  any: {{}}\n  named: {{providers: nnapi}}")
    run = project.pytest("--devices=a", "--slo-quick", f"--slo-runtime=aar={recording['aar']}")
    skipped = {f"any[a-{name}]": "skip" for name in ("xnnpack", "nnapi", "webgpu")}
    assert run.verdicts() == {"any[a-cpu]": "pass", **skipped, "named[a-nnapi]": "fail/fallback"}
    assert all(said in record["message"] and not record["launches"] for record in run.records[1:])
    assert ("npu driver: unsupported operand" in run.records[-1]["message"]) == (fault == "refuse")
    assert {call for call in runtime_calls(phone) if "add nnapi" in call} == {"add nnapi [CPU_DISABLED]"}


def test_nnapi_is_refused_where_its_cpu_device_cannot_be_turned_off(phone, check, recording):
    phone.set(api_level=28)
    result = check(provider="nnapi", runtime=recording)
    assert word(result) == "fail/fallback"
    assert "only from API level 29" in result.message


@pytest.mark.parametrize(
    ("fault", "verdict", "kind", "said"),
    [
        ("sigill", "fail/crash", "native", "SIGILL in libonnxruntime.so"),
        ("exception", "fail/crash", "java", "IllegalStateException: thrown by the test runtime"),
        ("uncaught", "fail/crash", "java", "NullPointerException: in a thread of the test runtime"),
        ("heap", "fail/crash", "heap", "the Java heap of"),
        ("hang", "error/timeout", "hang", "passed its deadline"),
    ],
)
def test_a_crash_says_what_kind_it_was_and_the_run_goes_on(phone, check, recording, fault, verdict, kind, said):
    phone.set(fault=fault)
    result = check(runtime=recording, timeout_s=4)
    assert (word(result), result.as_dict()["crash"]["kind"]) == (verdict, kind)
    for text in said, "in the first inference", "SoC Virtual SoC, ONNX Runtime 1.29.0":
        assert text in result.message
    phone.set(fault="")
    assert word(check(runtime=recording)) == "pass"


def during_inference(phone, action):
    """Runs `action` once the recording runtime, which is told to hang, has loaded its model."""
    phone.set(fault="hang")

    def act():
        wait_until(lambda: "ort load with cpu" in phone.calls(), "the load", timeout_s=90)
        action()

    thread = threading.Thread(target=act)
    thread.start()
    return thread


@pytest.mark.parametrize(
    ("name", "verdict", "said"),
    [
        ("KILL", "fail/crash", "killed for lack of memory"),
        ("ABRT", "fail/crash", "SIGABRT"),
        ("STOP", "error/timeout", "stopped answering"),
    ],
)
def test_a_real_signal(phone, check, recording, name, verdict, said):
    thread = during_inference(phone, lambda: phone.shell(f"kill -{name} $(cat /data/data/*/pid)"))
    result = check(runtime=recording, timeout_s=3)
    thread.join()
    assert word(result) == verdict
    assert said in result.message
    assert phone.shell("pidof java", check=False) == ""


@pytest.fixture
def unauthorized(rack):
    locked = VirtualPhone(rack, "locked")
    locked.lock_out()
    yield
    rack.adb("disconnect", locked.serial, check=False)


@pytest.mark.usefixtures("unauthorized")
def test_missing_and_unauthorized_phones_are_errors_and_the_others_run(project, phone):
    project.write(
        "devices.yaml", f"discover: true\ndevices:\n  a: {{serial: '{phone.serial}'}}\n  gone: {{serial: 0123456}}"
    )
    project.write("m.slo.yaml", f"model: m.onnx\nproviders: cpu\n{BRIEF_YAML}")
    project.write(
        "test_it.py",
        "import pytest\n@pytest.mark.xfail\n@pytest.mark.slo(devices='gone')\ndef test_idle(on_device): ...",
    )
    run = project.pytest("--devices=a,gone,localfilesystem:locked", "--slo-quick")
    assert (run.status, run.verdicts()) == (
        1,
        {
            "m[a-cpu]": "pass",
            "m[gone-cpu]": "error/device",
            "m[localfilesystem_locked-cpu]": "error/device",
            "test_idle[gone]": "error/device",
        },
    )
    assert sorted(map(junit_outcome, project.junit().values())) == ["error", "error", "error", "passed"]
    assert "gone (serial 0123456): it is not attached" in run.stdout
    assert "accept 'Allow USB debugging?'" in run.stdout

    listing = {device["name"]: device for device in json.loads(project.phonerack("devices", "--json").stdout)}
    assert {name: device["problems"] for name, device in listing.items() if device["problems"]} == {
        "gone": ["missing"],
        "localfilesystem_locked": ["unauthorized"],
    }
    assert [listing["a"][key] for key in ("state", "model", "soc", "api_level", "abis")] == [
        *("device", "Virtual Phone", "Virtual SoC", 34, [assets.ABI])
    ]
    assert listing["a"]["battery"] == {"level_percent": 80, "temperature_c": 28, "voltage_v": 4.1, "plugged": "usb"}
    assert listing["a"]["thermal"] == {"status": 0, "skin_c": 29.5, "cpu_c": 35}


def test_bench_ranks_what_runs_and_says_why_the_rest_does_not(project, rack):
    run = project.phonerack("bench", "m.onnx", "--devices", "a", "--threads", "1")
    assert run.status == 0, run
    assert "best   cpu" in run.stdout
    assert "options.setIntraOpNumThreads(1);" in run.stdout
    assert "nnapi: skip: nnapi is not available on a" in run.stdout


def test_a_server_is_started_on_the_port_that_adbs_variables_name_and_left_running(project, monkeypatch):
    port = free_port()
    monkeypatch.delenv("ADB_SERVER_SOCKET")
    env = {"ANDROID_ADB_SERVER_PORT": str(port), "ADBUTILS_ADB_PATH": str(assets.adb()), "HOME": str(project.dir)}
    adb = [assets.adb(), "-L", f"tcp:127.0.0.1:{port}"]
    try:
        assert project.phonerack("devices", env=env).status == 0
        assert "List of devices" in subprocess.run([*adb, "devices"], capture_output=True, text=True, check=True).stdout
    finally:
        subprocess.run([*adb, "kill-server"], capture_output=True, check=False)
