""".tflite models. On a virtual phone, the published AARs' own Android libraries run them."""

import json
import zipfile

import numpy as np
import pytest

import phonerack
from phonerack.devices.inventory import Inventory
from phonerack.spec.runtime import Runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.backends.litert.tflite_file import read_tflite
from phonerack.subjects.model.backends.litert.trace import read_atrace
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.subject import ModelSubject
from tests import tflite_models
from tests.project import BRIEF, BRIEF_YAML, verdict_of, word
from tests.rack import assets
from tests.tflite_models import ACTIVATION_SCALE, cnn, embedding, unary

pytestmark = pytest.mark.skipif(assets.ABI != "x86_64", reason="only x86_64 Android libraries run on a virtual phone")
DEVICES = pytest.mark.parametrize("name", ["host", "a"], ids=["host", "phone"])
MOSTLY_PHONE = pytest.mark.parametrize(
    "name", [pytest.param("host", marks=pytest.mark.thorough), "a"], ids=["host", "phone"]
)
RUNTIMES = pytest.mark.parametrize(
    ("name", "runtime"),
    [("host", {}), ("a", {}), pytest.param("a", {"litert": "2.16.1"}, marks=pytest.mark.thorough)],
    ids=["host", "litert", "tflite"],
)


@pytest.fixture(autouse=True)
def _models(project):
    project.write("float.tflite", cnn(channels=(8, 64, 64, 4)))
    project.write("int8.tflite", cnn(is_int8=True))
    project.write("split.tflite", cnn(between="SIGN"))


def test_the_limits_of_the_java_api_and_of_the_runner_are_told_apart(project, check):
    b = tflite_models.Builder()
    x, pairs = b.tensor("x", [-1]), b.tensor("pairs", [2], "INT32", data=[-1, 2])
    project.write("even.tflite", b.finish([x], [b.node("RESHAPE", [x, pairs], b.tensor("y", [-1, 2]))]))
    result = check("even.tflite", shapes={"x": [8]})
    assert word(result) == "error/unavailable"
    assert "'x' is stored as [1] and tested as [8]. Convert the model with the real shape" in result.message

    b = tflite_models.Builder()
    text, picks = b.tensor("text", [3], "STRING"), b.tensor("picks", [1], "INT32", data=[2])
    project.write("text.tflite", b.finish([text], [b.node("GATHER", [text, picks], b.tensor("y", [1], "STRING"))]))
    result = check("text.tflite")
    assert word(result) == "error/unavailable"
    assert "Java API has strings, but this runner lacks them" in result.message


@MOSTLY_PHONE
def test_a_float_and_an_int8_cnn_pass_an_slo_and_fail_a_tight_one(project, rack, name):
    cases = {
        f"{kind}-{how}": {"model": f"{kind}.tflite", "providers": provider, "max": {"latency_p50_ms": limit_ms}}
        for kind, providers in {"float": ("xnnpack", "cpu"), "int8": ("cpu", "xnnpack")}.items()
        for how, provider, limit_ms in zip(("loose", "tight"), providers, (1000, 1e-4), strict=True)
    }
    project.write("m.slo.yaml", f"{BRIEF_YAML}cases: {json.dumps(cases)}")
    # A user of LiteRT needs nothing of ONNX Runtime's.
    run = project.pytest(f"--devices={name}", "--slo-quick", "--slo-runtime=aar=/no/such.aar")
    records = {record["case"]: record for record in run.records}
    assert {case: record["causes"] for case, record in records.items()} == {
        case: ["slo"] * case.endswith("tight") for case in cases
    }, run
    loose, tight = records["float-loose"], records["float-tight"]
    assert (loose["verdict"], loose["runtime"]["name"], loose["placement"]["provider_nodes"]) == ("pass", "litert", 4)
    assert records["int8-loose"]["model"]["precision"] == "quantised"
    if name == "host":
        assert "name a 'benchmark_model'" in tight["warnings"][1]
    else:
        assert (loose["runtime"]["version"], "aligned" in str(loose["warnings"])) == ("2.3.0", False)
        assert "slowest operators: conv2 (CONV_2D on cpu)" in tight["message"]
        assert tight["profile"][0]["output_shapes"] == ["float32[1, 16, 16, 64]"]
        assert [entry["provider"] for entry in records["int8-tight"]["profile"]] == ["xnnpack"]


@RUNTIMES
def test_xnnpack_passes_only_when_it_took_nodes_and_no_absent_accelerator_does(project, rack, name, runtime):
    project.write("sign.tflite", unary("SIGN"))
    keys = BRIEF | {"runtime": runtime}
    with phonerack.Rack().open(name) as device:
        split = device.check("split.tflite", "xnnpack", **keys, shapes={"image": [2, 5, 7, 3]})
        untaken = verdict_of(device.check, "sign.tflite", "xnnpack", **keys)
        absent = [verdict_of(device.check, "float.tflite", provider, **keys) for provider in ("gpu", "nnapi")]
    assert (split.partitions, split.cpu_fallback_nodes) == (2, 1)
    assert split.as_dict()["placement"]["cpu_operators"] == {"SIGN": 1}
    assert [(word(result), result.launches) for result in (untaken, *absent)] == [("fail/fallback", [])] * 3
    assert "xnnpack took no node of sign.tflite" in untaken.message
    if runtime:
        assert "nnapi" in split.as_dict()["runtime"]["providers"]


@RUNTIMES
def test_only_the_subgraph_that_is_called_is_proved_and_counted(project, rack, name, runtime):
    project.write("two.tflite", tflite_models.two_signatures())
    project.write("stream.tflite", tflite_models.streaming())
    keys = BRIEF | {"runtime": runtime, "launches": 1}
    with phonerack.Rack().open(name) as device:
        called = {"signature": "prefill", "shapes": {"x": [3, 4]}, "max": {"cpu_fallback_nodes": 2}}
        prefill = device.check("two.tflite", "xnnpack", **keys, **called)
        stream = device.check("stream.tflite", "xnnpack", **keys, max={"cpu_fallback_nodes": 6})
    assert (prefill.partitions, prefill.as_dict()["placement"]["cpu_operators"]) == (1, {"SIGN": 2})
    assert (stream.partitions, stream.cpu_fallback_nodes + stream.as_dict()["placement"]["provider_nodes"]) == (1, 6)


def test_a_gpu_that_silently_leaves_all_to_the_cpu_is_caught(project, rack):
    aars = [str(assets.jars() / name) for name in ("litert.aar", "litert-api.aar")]  # without the accelerator
    with phonerack.Rack().open("a") as device:
        result = verdict_of(device.check, "float.tflite", "gpu", **BRIEF, runtime={"litert": aars})
        resized = verdict_of(
            device.check, "float.tflite", "gpu", runtime={"litert": aars}, shapes={"image": [1, 8, 8, 3]}
        )
    assert (word(resized), "cannot resize 'image'" in resized.message) == ("error/unavailable", True)
    assert (word(result), "gpu took no node of float.tflite" in result.message) == ("fail/fallback", True), result

    # It is also the one way to run the GPU's API here, so its values are held against the Interpreter's.
    project.write("two.tflite", embedding(signature="serve"))
    project.write("both.tflite", tflite_models.two_signatures())
    cases = {"int8.tflite": {}, "two.tflite": {"shapes": {"ids": [1, 1]}}, "both.tflite": {"signature": "prefill"}}
    (target,) = (inventory := Inventory.open()).select("a")
    with inventory.connect(target, target.units[0]) as device:
        for model, keys in cases.items():
            case = make_case("m", {"model": model} | keys, Origin("test", project.dir))
            staged = StagedModel.on(device, ModelSubject.of(case, "cpu", Runtime(litert=aars)))
            gpu, xnnpack = (staged.untimed(Session(name), captures=1).blobs["outputs"] for name in ("gpu", "xnnpack"))
            assert gpu == xnnpack
            if model == "two.tflite":  # it is called through a signature of its first subgraph
                traced, graph = staged.traced(Session("gpu")), read_tflite(project.dir / model)
                inferences = read_atrace(traced.blobs["profile"].decode(), traced.pid, graph, "gpu")
                assert len(inferences) == 2


def test_default_providers_and_the_proof_on_a_phone_too_old_to_trace(project, phone):
    phone.set(api_level=26)
    project.write("m.slo.yaml", f"model: split.tflite\n{BRIEF_YAML}")
    run = project.pytest("--devices=a", "--slo-quick")
    verdicts = {"m[a-cpu]": "pass", "m[a-xnnpack]": "pass", "m[a-nnapi]": "skip", "m[a-gpu]": "skip"}
    assert run.verdicts() == verdicts
    assert "xnnpack on a has 2 partitions, and leaves 1 of its nodes on the CPU" in run.stdout


@MOSTLY_PHONE
def test_inputs_are_seeded_validly_or_quantised_and_outputs_are_checked(project, rack, name):
    project.write("two.tflite", embedding())
    project.write("in.npz", {"ids": np.array([[4, 0]], "i"), "offset": np.ones((1, 4), "f")})
    project.write("out.npz", {"y": np.array([[[15, 16, 17, 18], [-1, 0, 1, 2]]], "f")})
    image = np.random.RandomState(0).uniform(-1, 1, (1, 16, 16, 3)).astype("f")
    project.write("real.npz", {"image": image})
    right = tflite_models.run(cnn(), image)
    project.write("right.npz", {"conv2": right})
    project.write("wrong.npz", {"conv2": right + 20 * ACTIVATION_SCALE})
    real = BRIEF | {"inputs": "real.npz", "tolerance": {"atol": 3 * ACTIVATION_SCALE}}
    with phonerack.Rack().open(name) as device:
        assert word(device.check("two.tflite", **BRIEF, shapes={"ids": [1, 300]})) == "pass"
        assert word(device.check("two.tflite", **BRIEF, inputs="in.npz", expected="out.npz", outputs="y")) == "pass"
        assert word(device.check(project.write("rnn.tflite", tflite_models.recurrent()), **BRIEF)) == "pass"
        assert word(device.check("int8.tflite", **real, expected="right.npz")) == "pass"
        assert word(verdict_of(device.check, "int8.tflite", **real, expected="wrong.npz")) == "fail/output"


@DEVICES
def test_a_missing_operator_is_named(project, rack, name):
    said = {
        unary("FlexErf"): "need the Flex delegate: FlexErf.",
        unary("MyOp"): "which the runner does not register: MyOp.",
        unary("ABS", version=99): "lacks version 99 of the operator ABS",
    }
    with phonerack.Rack().open(name) as device:
        for content, words in said.items():
            result = verdict_of(device.check, project.write("x.tflite", content), **BRIEF)
            assert (word(result), words in result.message) == ("fail/model", True), result.message


TABLE = """INFO: Inference timings in us: Init: 9000, First inference: 4100, Warmup (avg): 4000, Inference (avg): 3500.5
INFO: Operator-wise Profiling Info for Regular Benchmark Runs:
============================== Run Order ==============================
\t             [node type]\t  [first]\t [avg ms]\t     [%]\t  [cdf%]\t  [mem KB]\t[times called]\t[Name]
\t Convolution (NHWC, F32) IGEMM\t 1.100\t 1.000\t 88.2%\t 88.2%\t 0.000\t 3\tDelegate/Convolution (NHWC, F32) IGEMM:0
\t                    SIGN\t    0.500\t    0.400\t 11.8%\t100.000%\t     0.000\t        1\t[between]:1
"""


@DEVICES
def test_a_benchmark_model_of_the_users_gives_the_kernels(project, rack, name):
    flags = "--enable_op_profiling=true*--use_xnnpack=true"
    script = f'#!/bin/sh\ntest -s "${{1#--graph=}}" && case "$*" in *{flags}) echo "{TABLE}";; esac\n'
    project.write("tool", script.encode()).chmod(0o755)
    with phonerack.Rack().open(name) as device:
        result = device.check("split.tflite", "xnnpack", **BRIEF, profile=True, runtime={"benchmark_model": "tool"})
    assert [(entry["node"], entry["provider"], entry["time_ms"]) for entry in result.profile] == [
        ("Convolution (NHWC, F32) IGEMM:0", "xnnpack", 3),
        ("between", "cpu", 0.4),
    ]


@pytest.mark.thorough
def test_a_history_restores_the_model_and_its_runtime_and_each_key_touches_only_its_own(project, phone):
    assert project.phonerack("build-runner", "--litert", "2.16.1", "-o", "old.apk").status == 0
    assert not [name for name in zipfile.ZipFile("old.apk").namelist() if "onnx" in name]
    cases = "cases: {lite: {model: float.tflite}, onnx: {model: m.onnx}}"
    project.write("m.slo.yaml", f"providers: cpu\n{BRIEF_YAML}launches: 2\nregression: {{runtime_size_mb: 3}}\n{cases}")
    before = project.pytest("--devices=a", "--slo-history=h", "--slo-accept", "--slo-runtime=apk=old.apk")
    assert [record["runtime"]["version"] for record in before.records] == ["2.16.1", "1.29.0"], before
    (project.dir / "old.apk").unlink()
    record = project.pytest("--devices=a", "--slo-history=h", "-k", "lite").record
    assert (record["causes"], record["old_sides"][0]["runtime"]["version"]) == (["regression"], "2.16.1")


def test_inspect(project):
    found = json.loads(project.phonerack("inspect", "--json", "int8.tflite").stdout)
    image = {"name": "image", "type": "int8", "shape": [1, 16, 16, 3], "scale": ACTIVATION_SCALE, "zero_point": 0}
    assert (found["inputs"], found["operators"], found["problems"]) == ([image], {"CONV_2D": 3}, [])
    assert (
        "xnnpack: 3 of 4 nodes in 2 partitions. It lacks 1 SIGN" in project.phonerack("inspect", "split.tflite").stdout
    )
    assert (
        "FlexErf"
        in project.phonerack("inspect", project.write("x.tflite", unary("FlexErf"))).stdout.split("problems")[1]
    )


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"model": "frozen.pb"}, "tflite_convert --enable_v1_converter --graph_def_file=frozen.pb --input_arrays"),
        ({"model": "my model"}, "tflite_convert --saved_model_dir='my model' --output_file"),
        ({"model": "my model/saved_model.pb"}, "is a TensorFlow SavedModel"),
        ({"model": "cut.tflite"}, "cut.tflite is cut short or damaged"),
        ({"provider": "webgpu"}, "LiteRT, which has no provider webgpu"),
        ({"model": "m.onnx", "provider": "gpu"}, "ONNX Runtime, which has no provider gpu"),
        ({"provider": "gpu", "provider_options": {"precison": "fp32"}}, "Did you mean 'precision'?"),
        ({"session_config": {"a": 1}}, "Remove 'session_config'"),
        ({"runtime": {"litert": ["2.3.0", "more.aar"]}}, "one version, one APK, or a list of AARs"),
    ],
)
def test_bad_input(project, host, keys, said):
    project.write("frozen.pb", b"\n\x14\n\x05input\x12\x0bPlaceholder")
    project.write("my model/saved_model.pb", b"\x08\x01\x12\x8a\x01\n\x00")
    project.write("cut.tflite", cnn()[:-600])
    result = verdict_of(host.check, **{"model": "float.tflite"} | keys)
    assert (word(result), said in result.message) == ("error/input", True), result.message


@DEVICES
def test_two_tflite_models_with_a_state_take_turns(rack, project, name):
    project.write("s.tflite", tflite_models.running_sum())
    keys = {"baseline": {"model": "s.tflite"}, "regression": {"latency_p50_ms": 1000}}
    with phonerack.Rack().open(name) as device:
        latency = device.check("s.tflite", **BRIEF, **keys).comparisons[0]
    assert (latency["method"], latency["verdict"], latency["pairs"]) == ("turns", "pass", 4)
