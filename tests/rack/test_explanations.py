"""Which operator is slow and which layer is wrong, on this machine and on a virtual phone."""

import json

import numpy as np
import pytest

import phonerack
from tests import models
from tests.project import BRIEF, BRIEF_YAML, verdict_of, word
from tests.rack import assets

DEVICES = pytest.mark.parametrize("name", ["host", "a"], ids=["host", "phone"])


@DEVICES
def test_a_planted_heavy_node_comes_first(project, rack, name):
    project.write("m.onnx", models.heavy_in_the_middle())
    project.write("m.slo.yaml", f"model: m.onnx\nproviders: cpu\n{BRIEF_YAML}max: {{latency_p50_ms: 0.001}}")
    record = project.pytest(f"--devices={name}", "--slo-quick").record
    first, totals = record["profile"][0], record["profile_totals"]["inference"]
    assert (first["node"], first["op"], first["provider"], first["time_is"]) == ("planted", "MatMul", "cpu", "wall")
    assert first["output_shapes"] == ["float[32, 1024]"]
    assert "slowest operators: planted (MatMul on cpu)" in record["message"]
    assert next(iter(totals["by_op_ms"])) == "MatMul"
    assert 0 < totals["unattributed_ms"] < totals["by_provider_ms"]["cpu"]
    assert [len(launch["latencies_ns"]) for launch in record["launches"]] == [5]  # the profiled one is not among them
    (trace,) = (project.dir / "out/traces").iterdir()
    slices = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    assert {event["name"] for event in slices} == {entry["node"] for entry in record["profile"]}


def test_a_passing_test_has_a_profile_only_if_it_asks(host):
    assert host.check("m.onnx", **BRIEF).profile == []
    profile = host.check("m.onnx", **BRIEF, profile=True).profile
    assert {entry["node"] for entry in profile} >= {"dense0", "dense3", "h1", "y"}  # unnamed ones go by their output


@pytest.mark.parametrize("name", [pytest.param("host", marks=pytest.mark.thorough), "a"], ids=["host", "phone"])
def test_a_regression_names_the_planted_node(project, rack, name):
    project.write("new.onnx", models.heavy_in_the_middle())
    project.write("old.onnx", models.heavy_in_the_middle(width=64))
    with phonerack.Rack().open(name) as device:
        result = verdict_of(device.check, "new.onnx", **BRIEF | {"launches": 2}, baseline={"model": "old.onnx"})
    assert word(result) == "fail/regression"
    assert "against its baseline, operators: planted (MatMul) grew from" in result.message


def fifty_layers(tanh_at=None):
    proto = models.layers(50, 16, activation="Asinh")
    for index, one in enumerate(proto.graph.node[1::2]):
        one.name, one.op_type = f"activation{index}", "Tanh" if index == tanh_at else one.op_type
    return proto


@pytest.mark.parametrize("layer", [pytest.param(0, marks=pytest.mark.thorough), 31])
def test_a_providers_fault_in_one_of_fifty_layers_is_named(project, phone, check, recording, layer):
    project.write("m.onnx", fifty_layers(tanh_at=layer))
    phone.set(fault="kernel", takes=1)
    result = check(provider="xnnpack", runtime=recording)
    assert word(result) == "fail/output"
    assert f"first wrong layer: activation{layer} (Tanh)" in result.message
    loads = phone.shell("cat /data/vphone/calls").count("ort load with")
    assert loads - len(result.launches) - 1 <= 8  # one proved the provider


@pytest.mark.parametrize("layer", [pytest.param(7, marks=pytest.mark.thorough), 49])
def test_a_models_own_fault_is_found_against_its_baseline_or_given_tensors(project, host, layer):
    import onnxruntime

    project.write("right.onnx", fifty_layers())
    project.write("m.onnx", fifty_layers(tanh_at=layer))
    feeds = {"x": np.linspace(-3, 3, 16, dtype="f")[None]}
    names = [f"{kind}{index}" for kind in "hm" for index in range(kind == "h", 50)]
    session = onnxruntime.InferenceSession(phonerack.model.promote("right.onnx", "all.onnx", names))
    tensors = dict(zip(["y", *names], session.run(None, feeds), strict=True))
    for file, arrays in {"x": feeds, "y": {"y": tensors["y"]}, "all": tensors}.items():
        project.write(f"{file}.npz", arrays)

    def message(**keys):
        result = verdict_of(host.check, "m.onnx", **BRIEF, inputs="x.npz", tolerance={"rtol": 1e-5}, **keys)
        assert word(result) == "fail/output"
        return result.message

    named = f"first wrong layer: activation{layer} (Tanh)"
    assert named in message(expected="y.npz", baseline={"model": "right.onnx"})
    assert named in message(expected="all.npz")
    assert "give a right model as 'baseline'" in message(expected="y.npz")


@DEVICES
def test_outputs_may_name_an_intermediate(project, rack, name):
    project.write("x.npz", {"x": np.zeros((1, 64), "f")})
    project.write("h.npz", {"h2": np.ones((1, 64), "f")})
    with phonerack.Rack().open(name) as device:
        assert word(device.check("m.onnx", **BRIEF, outputs=["h2"])) == "pass"
        wrong = verdict_of(device.check, "m.onnx", **BRIEF, outputs=["h2"], inputs="x.npz", expected="h.npz")
        unknown = verdict_of(device.check, "m.onnx", **BRIEF, outputs=["h22"])
    assert (word(wrong), word(unknown)) == ("fail/output", "error/input")
    assert "Did you mean 'h2'?" in unknown.message


def test_the_published_tensorflow_lite_libraries_are_checked_for_alignment(project):
    new, old = (project.phonerack("inspect", "--json", assets.jars() / name) for name in ("litert.aar", "tflite.aar"))
    new, old = json.loads(new.stdout), json.loads(old.stdout)
    assert new["problems"] == []
    assert {library["alignment_bytes"] for library in new["abis"]["arm64-v8a"]["libraries"]} == {16384}
    assert "for arm64-v8a, libtensorflowlite_jni.so is aligned to 4 KB" in old["problems"][0]
    assert len(old["problems"]) == 2  # 32-bit phones have no large pages
    assert "4 KB" in project.phonerack("inspect", assets.jars() / "tflite.aar").stdout


def test_small_pages_are_refused_by_a_phone_with_larger_ones_and_else_warned_of(project, phone):
    phone.set(page_bytes=16384)
    project.write("m.slo.yaml", f"model: m.onnx\nproviders: cpu\n{BRIEF_YAML}")
    large, small = sorted(project.pytest("--devices=a,b", "--slo-quick", "-n0").records, key=lambda r: r["device"])
    assert (large["verdict"], large["causes"], small["verdict"]) == ("error", ["device"], "pass")
    assert "has 16 KB pages, and the runtime's" in large["message"]
    assert "aligned to 4 KB, so a phone with 16 KB pages cannot load" in small["warnings"][0]
