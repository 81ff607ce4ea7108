"""QNN's own plugin, on its HTP simulator, from both runners."""

import json

import pytest

import phonerack
from tests import models
from tests.project import BRIEF, BRIEF_YAML, verdict_of, word
from tests.rack import qnn

pytestmark = pytest.mark.thorough
RUNNERS = pytest.mark.parametrize("name", ["host", "a"], ids=["python", "java"])


@pytest.fixture
def runtime(request, project, name):
    if name == "host":
        return qnn.host_runtime(project)
    request.getfixturevalue("rack")
    return qnn.phone_runtime()


@RUNNERS
def test_qnn_passes_with_a_real_profile_and_is_labelled_as_a_simulator(project, runtime, name):
    proto = models.cnn(["Relu"] * 2)
    for index, node in enumerate(proto.graph.node):
        node.name = f"{node.op_type.lower()}{index}"
    project.write("m.onnx", proto)
    keys = f"model: m.onnx\nproviders: qnn\nlaunches: 1\nprofile: true\nruntime: {json.dumps(runtime)}\n"
    project.write("m.slo.yaml", f"{keys}{BRIEF_YAML}max: {{partitions: 1, cpu_fallback_nodes: 0}}")
    run = project.pytest(f"--devices={name}")
    record = run.record
    assert (run.status, record["verdict"], len(record["launches"])) == (0, "pass", 1), run
    assert (record["placement"]["provider_nodes"], record["placement"]["cpu_nodes"]) == (1, 0)
    kernels = [entry for entry in record["profile"] if entry["time_is"] == "kernel"]
    assert {entry["provider"] for entry in kernels} == {"qnn"}
    assert {"conv0", "conv2", "conv4"} <= {entry["node"].partition("_")[0] for entry in kernels}

    assert record["session"]["hardware"] == "simulator"
    assert '"npu"' not in json.dumps(record)
    said = "HTP simulator, not on an NPU"
    assert f"qnn on {name} ran on QNN's {said}" in run.stdout
    assert said in " ".join((project.dir / "out/summary.md").read_text().split())


@RUNNERS
def test_a_backend_that_cannot_start_is_never_measured(project, runtime, name):
    """The plugin takes the session all the same, and would leave every node to the CPU."""
    with phonerack.Rack().open(name) as device:
        keys = BRIEF | {"runtime": runtime, "provider_options": {"backend_type": "gpu"}}
        result = verdict_of(device.check, "m.onnx", "qnn", **keys)
    assert (word(result), result.launches) == ("fail/fallback", [])
    assert "qnn took no node of m.onnx" in result.message


@RUNNERS
def test_a_precompiled_model_runs_from_its_context_file(project, runtime, name):
    project.write("cnn.onnx", models.cnn(["Relu"] * 2))
    project.write("other.onnx", models.cnn(["Sigmoid"] * 2))
    files = qnn.precompile(project, "cnn.onnx", "compiled.onnx")
    assert sorted(path.suffix for path in files) == [".bin", ".onnx"]
    with phonerack.Rack().open(name) as device:
        right = device.check("compiled.onnx", "qnn", **BRIEF, runtime=runtime, reference="cnn.onnx")
        wrong = verdict_of(device.check, "compiled.onnx", "qnn", **BRIEF, runtime=runtime, reference="other.onnx")
    assert (right.partitions, right.cpu_fallback_nodes) == (1, 0)
    assert right.model_size_mb == pytest.approx(sum(path.stat().st_size for path in files) / 1e6)
    assert word(wrong) == "fail/output"


@RUNNERS
def test_a_cached_load_comes_from_an_ep_context_that_stays_on_qnn(project, runtime, name):
    project.write("cnn.onnx", models.cnn(["Relu"] * 2))
    with phonerack.Rack().open(name) as device:
        result = device.check("cnn.onnx", "qnn", **BRIEF | {"launches": 3}, runtime=runtime, cache=True)
    cache = result.as_dict()["cache"]
    assert (cache["kind"], cache["placement"]["provider_nodes"], cache["placement"]["cpu_nodes"]) == (
        "EP context",
        1,
        0,
    )
    assert all(set(launch["cached"]["cache"]["files"]) == {"model.onnx", "model_qnn.bin"} for launch in result.launches)
