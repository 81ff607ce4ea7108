"""That a provider really did the work, and whose fault a wrong output is."""

import pytest

import phonerack
from tests import models
from tests.project import BRIEF, BRIEF_YAML, verdict_of, word
from tests.rack import gpu


@pytest.mark.parametrize("name", ["host", pytest.param("a", marks=pytest.mark.thorough)], ids=["python", "java"])
def test_the_webgpu_plugin_shows_real_partitions(project, phone, name):
    runtime = gpu.host_runtime(project) if name == "host" else gpu.phone_runtime(phone)
    project.write("plain.onnx", models.cnn(["Relu"] * 3))
    project.write("split.onnx", models.cnn(["Selu", "Relu", "Selu"]))
    project.write("selu.onnx", models.unary("Selu"))
    keys = BRIEF | {"provider": "webgpu", "runtime": runtime, "max": {"partitions": 1}}
    with phonerack.Rack().open(name) as device:
        plain = device.check("plain.onnx", **keys)
        split = verdict_of(device.check, "split.onnx", **keys | {"launches": 2})
        untaken = verdict_of(device.check, "selu.onnx", **keys)
    assert (plain.partitions, plain.cpu_fallback_nodes) == (1, 0)
    assert (word(split), split.message) == ("fail/slo", "partitions is 3, limit 1")
    assert {entry["op"] for entry in split.profile if entry["provider"] == "cpu"} == {"Selu"}
    # SwiftShader gives no timestamps.
    assert [entry["time_is"] for entry in split.profile if "Conv" in entry["op"]] == ["submission"] * 4
    assert "its nodes' times are only submission" in split.notes[0]
    assert (split.cpu_fallback_nodes, split.as_dict()["placement"]["cpu_operators"]) == (2, {"Selu": 2})
    assert any("has 3 partitions, and leaves 2 Selu on the CPU. It takes" in text for text in split.warnings)
    assert split.as_dict()["placement"]["ratio_to_cpu"] > 0
    assert (word(untaken), untaken.launches) == ("fail/fallback", [])
    assert "took no node of selu.onnx" in untaken.message


def test_a_provider_that_starts_but_takes_no_node_is_never_measured(project, phone, recording):
    project.write("m.slo.yaml", f"model: m.onnx\n{BRIEF_YAML}cases:\n  any: {{}}\n  named: {{providers: xnnpack}}")
    run = project.pytest("--devices=a", "--slo-quick", f"--slo-runtime=aar={recording['aar']}", "-k", "xnnpack or cpu")
    assert run.verdicts() == {"any[a-cpu]": "pass", "any[a-xnnpack]": "skip", "named[a-xnnpack]": "fail/fallback"}
    assert "skipped (any): xnnpack took no node of m.onnx on a" in run.stdout
    assert [len(record["launches"]) for record in run.records] == [1, 0, 0]


@pytest.mark.parametrize(
    ("fault", "provider", "said"),
    [
        ("wrong", "nnapi", "a's own CPU gives the right outputs, so the fault is nnapi's"),
        ("drift", "nnapi", "a's own CPU agrees with nnapi, and differs from this machine's: that is platform drift"),
        ("drift", "cpu", "a's own CPU differs from this machine's: that is platform drift"),
    ],
)
def test_a_wrong_output_is_compared_with_the_phones_own_cpu(project, phone, check, recording, fault, provider, said):
    phone.rack.adb(
        "-s", phone.serial, "push", project.write("w.onnx", models.layers(seed=1)), "/data/vphone/wrong.onnx"
    )
    phone.set(fault=fault, takes=1)
    result = check(provider=provider, runtime=recording)
    assert word(result) == "fail/output"
    assert "output 'y' is off by" in result.message
    assert said in result.message


def test_nnapi_passes_only_on_a_phone_with_an_accelerator(phone, check, recording):
    phone.set(takes=1)
    result = check(provider="nnapi", runtime=recording)
    assert (word(result), result.as_dict()["placement"]["accelerators"]) == ("pass", ["virtual-npu"])
    phone.set(nnapi_devices="none")
    result = check(provider="nnapi", runtime=recording)
    assert (word(result), result.launches) == ("fail/fallback", [])
    assert "a has no accelerator for nnapi" in result.message


@pytest.mark.thorough
def test_nnapi_is_an_error_on_a_phone_that_drops_verbose_log_lines(phone, check, recording):
    phone.set(takes=1, fault="no-log")
    result = check(provider="nnapi", runtime=recording)
    assert (word(result), "setprop log.tag.onnxruntime V" in result.message) == ("error/unavailable", True)


def test_creating_webgpus_device_is_part_of_the_load(phone, check, recording):
    phone.set(takes=1, fault="slow-device")
    assert check(provider="webgpu", runtime=recording).load_ms >= 700


@pytest.mark.thorough
def test_an_ort_file_with_free_dimensions_is_warned_of(project, phone, check, recording):
    phonerack.model.to_ort(project.write("free.onnx", models.square(("batch", 3))), "free.ort")
    phone.set(takes=1)
    result = check("free.ort", provider="xnnpack", runtime=recording)
    assert word(result) == "pass"
    assert "cannot fix the free dimensions of an .ort file such as free.ort" in "".join(result.warnings)
