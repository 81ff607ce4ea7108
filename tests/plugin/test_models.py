"""Real models and bad input, through the library on `host`."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import phonerack
from tests import models
from tests.models import node, value
from tests.project import BRIEF, verdict_of, word

X = np.array([1, 2, 3], np.float32)
MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture
def check(project, host):
    def run(model, **keys):
        if not isinstance(model, str):
            model = project.write("m.onnx", model).name
        return verdict_of(host.check, model, **BRIEF | keys)

    return run


def test_a_script_gets_metrics_and_reasons(project, host):
    project.write("modèles/a b.onnx", models.layers())
    result = host.measure("modèles/a b.onnx", provider="CPUExecutionProvider")
    assert 0 < result.latency_p50_ms <= result.latency_p90_ms <= result.latency_p95_ms <= result.latency_p99_ms
    assert result.model_size_mb == (project.dir / "modèles/a b.onnx").stat().st_size / 1e6
    assert 10 < result.peak_memory_mb < 150
    assert min(result.load_ms, result.first_inference_ms, result.runtime_size_mb) > 0
    counted = [launch for launch in result.launches if not launch["left_out"]]
    assert len(counted) == 3
    assert result.latency_p50_ms == pytest.approx(np.median([np.median(one["latencies_ns"]) for one in counted]) / 1e6)
    with pytest.raises(phonerack.MetricUnavailable, match="no battery temperature"):
        _ = result.battery_temperature_c
    with pytest.raises(AttributeError, match="Did you mean 'latency_p90_ms'"):
        _ = result.latency_p90


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "m.onnx is empty"),
        (models.layers().SerializeToString()[:30000], "is cut short"),
        (LFS_POINTER, "Git LFS pointer, not the file itself. Run `git lfs pull`"),
        (b"<html>404</html>", "not an ONNX model"),
        (b"\x80\x04\x95pickled", "is a pickle"),
        (b"\x10\0\0\0ORTM\xff\xff", "cut short or damaged"),
        (b"\x1c\0\0\0TFL3", "cut short or damaged"),
    ],
    ids=["empty", "cut", "lfs", "html", "pickle", "ort", "tflite"],
)
def test_a_broken_model_file_is_an_input_error(check, content, message):
    result = check(content)
    assert (word(result), result.launches) == ("error/input", [])
    assert message in result.message


def test_a_missing_model_names_its_neighbour(project, check):
    project.write("kws.onnx", models.square())
    assert "kw.onnx does not exist. Did you mean 'kws.onnx'?" in check("kw.onnx").message


def test_external_data_is_found_counted_and_checked(project, check):
    models.save_external(models.layers(), project.dir / "m.onnx", "data/weights.bin")
    weights = project.dir / "data/weights.bin"
    result = check("m.onnx")
    assert word(result) == "pass"
    assert result.model_size_mb > weights.stat().st_size / 1e6
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "weights.bin, is cut short: 65,535 of 65,536 bytes" in check("m.onnx").message
    weights.unlink()
    assert "weights.bin, is missing" in check("m.onnx").message


@pytest.mark.parametrize("location", ["../secret.bin", "ABSOLUTE", "..\\secret.bin", "link.bin"])
def test_external_data_may_not_leave_the_models_folder(project, check, location):
    secret = project.write("secret.bin", bytes(70000))
    models.save_external(models.layers(), project.dir / "in/m.onnx")
    (project.dir / "in/link.bin").symlink_to(secret)
    model = onnx.load(project.dir / "in/m.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.replace("ABSOLUTE", str(secret))
    project.write("in/m.onnx", model)
    result = check("in/m.onnx")
    assert word(result) == "error/input"
    assert "outside the model's folder" in result.message


def test_an_ort_file_gets_valid_inputs_and_is_refused_when_cut(project, check):
    project.write("m.onnx", models.embedding())
    convert = [sys.executable, "-m", "onnxruntime.tools.convert_onnx_models_to_ort", "m.onnx"]
    subprocess.run([*convert, "--optimization_style", "Fixed"], check=True, capture_output=True)
    assert word(check("m.ort", shapes={"sequence_length": 64})) == "pass"
    whole = (project.dir / "m.ort").read_bytes()
    for kept in 0.2, 0.6, 0.9:
        project.write("m.ort", whole[: int(len(whole) * kept)])
        assert word(check("m.ort", shapes={"sequence_length": 64})) == "error/input"


def test_a_free_batch_is_one_and_any_other_dimension_must_be_given(check):
    refused = check(models.embedding())
    assert word(refused) == "error/input"
    assert "shapes: {sequence_length: N}" in refused.message
    result = check(models.embedding(), shapes={"sequence_length": 200})
    assert word(result) == "pass"  # so every seeded index was inside its table
    inputs = result.as_dict()["inputs"]
    assert (inputs["shapes"]["input_ids"], inputs["assumed"]) == ((1, 200), {"batch_size": 1})


@pytest.mark.parametrize(
    ("declared", "shapes", "said"),
    [
        ((None, 3, None), {}, "shapes: {x: [1, 3, N]}"),
        (("sequence", 3), {}, "shapes: {sequence: N}"),
        (("n", "n"), {}, "shapes: {n: N}"),
        (("n", 3), {"x": [2, 4]}, "input 'x' is [n, 3], so it cannot be [2, 4]"),
        (("batch", 3), {"bach": 2}, "Did you mean 'batch'?"),
        (("n", 3), {"n": 10**10}, "Choose smaller 'shapes'"),
    ],
)
def test_shapes_that_cannot_work_are_refused(check, declared, shapes, said):
    assert said in check(models.square(declared), shapes=shapes).message


def test_seeded_inputs_suit_their_operators(check):
    assert check(models.unary("Log", (500,))).warnings == []
    assert "has NaN on these inputs" in check(models.unary("Acosh", (500,))).message


def test_seeded_inputs_that_the_model_rejects_are_not_its_fault(check):
    reshape = models.model(
        [node("Reshape", ["x", "to"], ["y"])], [value("x", (6,)), value("to", (2,), models.INT64)], [value("y", None)]
    )
    result = check(reshape)
    assert word(result) == "error/input"
    assert "give real 'inputs'" in result.message


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"X": X}, "has 'X', which is not an input of the model. Did you mean 'x'?"),
        ({}, "lacks the input 'x', float32[3]"),
        ({"x": X[:2]}, "has shape [2], but the model's is float32[3]"),
        ({"x": X.astype("d")}, "is float64, but the model's is float32"),
        ({"x": np.array([{}, {}, {}])}, "holds pickled objects, which are never loaded"),
        (b"PK\x03\x04 cut", "is not an .npz file, or is cut short"),
        (LFS_POINTER, "Git LFS pointer"),
    ],
)
def test_wrong_inputs_are_refused(project, check, arrays, said):
    project.write("in.npz", arrays)
    result = check(models.square(), inputs="in.npz")
    assert word(result) == "error/input"
    assert said in result.message


def test_fast_but_wrong_fails_and_every_broken_limit_is_listed(project, check):
    project.write("data/input_0.pb", numpy_helper.from_array(X).SerializeToString())
    project.write("data/output_0.pb", numpy_helper.from_array(X * X).SerializeToString())
    project.write("wrong.npz", {"y": np.array([1, 4, 10.0])})
    assert word(check(models.square(), inputs="data", expected="data")) == "pass"
    keys = {"inputs": "data", "expected": "wrong.npz"}
    result = check(models.square(), **keys, max={"load_ms": 1e-6}, min={"model_size_mb": 1})
    assert word(result) == "fail/output/slo"
    assert "output 'y'" in result.message
    assert "worst error 1 at [2]: 9 where 10 was expected" in result.message
    _, blame, _, *limits = result.message.splitlines()
    assert blame.endswith("the model itself does not give 'expected'.")
    assert [line.split()[0] for line in limits] == ["load_ms", "model_size_mb"]
    assert word(check(models.square(), **keys, tolerance={"atol": 1})) == "pass"
    assert word(check(models.square(), **keys, check_outputs=False)) == "pass"


def test_maps_in_a_sequence_are_compared(project, check):
    project.write("in.npz", {"x": np.array([X, X])})
    for last, verdict in (3, "pass"), (4, "fail/output"):
        maps = [{"cat": np.float32(1), "dog": np.float32(2), "émeu": np.float32(score)} for score in (3, last)]
        protos = [
            helper.make_map(
                "",
                TensorProto.STRING,
                [key.encode() for key in one],
                numpy_helper.from_list([np.array(v) for v in one.values()]),
            )
            for one in maps
        ]
        project.write("y/output_0.pb", helper.make_sequence("y", onnx.SequenceProto.MAP, protos).SerializeToString())
        assert word(check(models.zipmap(), inputs="in.npz", expected="y")) == verdict


def test_a_model_that_is_not_deterministic_says_so(check):
    nodes = [node("RandomNormalLike", ["x"], ["noise"]), node("Relu", ["x"], ["y"])]
    model = models.model(nodes, [value("x")], [value("noise"), value("y")])
    result = check(model)
    assert word(result) == "error/input"
    assert "not deterministic: 'noise' changed" in result.message
    assert word(check(model, outputs="y")) == "pass"


def test_a_missing_kernel_names_the_operator_opset_and_type(check):
    nodes = [node("Cast", ["x"], ["small"], to=TensorProto.INT16), node("Relu", ["small"], ["y"], "act")]
    result = check(models.model(nodes, [value("x")], [value("y", element=TensorProto.INT16)], opset=15))
    assert word(result) == "fail/model"
    assert "no kernel for Relu at opset 15 on int16 (node 'act')" in result.message


def test_a_named_provider_that_is_lacking_never_passes_on_the_cpu(check):
    result = check(models.square(), provider="xnnpack")
    assert (word(result), result.launches) == ("fail/fallback", [])


def test_a_limit_on_what_cannot_be_measured_is_an_error(check):
    result = check(models.square(), max={"battery_temperature_c": 40, "latency_p50_ms": 1000})
    assert word(result) == "error/unavailable"
    assert "battery_temperature_c" not in result.metrics


def test_a_launch_that_passes_its_deadline_is_a_timeout(check):
    result = check(models.layers(8, 256, rows=256), runs=1_000_000, timeout_s=1)
    assert word(result) == "error/timeout"
    assert "raise 'timeout_s'" in result.message


@pytest.mark.parametrize(
    ("script", "verdict", "said"),
    [
        ("kill -ILL $$", "error/device", "crashed in native code as it started: SIGILL"),
        ("kill -KILL $$", "error/device", "killed before it saw the model"),
        ("exit 0", "error/device", "died as it started"),
        (f'exec {sys.executable} -S "$@"', "error/input", "cannot import onnxruntime"),
    ],
    ids=["signal", "killed", "silent", "no-runtime"],
)
def test_a_runner_that_dies_takes_nothing_with_it(project, check, script, verdict, said):
    project.write("python", f"#!/bin/sh\n{script}\n").chmod(0o755)
    result = check(models.square(), runtime={"python": "./python"})
    assert word(result) == verdict
    assert said in result.message


def run_alone(path, feeds):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))


def test_a_half_precision_cnn_passes_against_its_fp32_outputs(project, check):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    from tests.slo.make_models import mobilenet

    image = {"image": np.random.RandomState(0).rand(1, 3, 160, 160).astype("f")}
    project.write("in.npz", image)
    project.write("fp32.npz", run_alone(mobilenet().SerializeToString(), image))
    project.write("other.npz", run_alone(mobilenet().SerializeToString(), {"image": image["image"] * 0.9}))
    half = convert_float_to_float16(mobilenet(), keep_io_types=True)
    assert word(check(half, inputs="in.npz", expected="fp32.npz")) == "pass"
    assert word(check(half, inputs="in.npz", expected="other.npz")) == "fail/output"


def test_quantised_minilm_passes_against_fp32_but_not_against_another_sentence(project, check):
    from huggingface_hub import hf_hub_download

    fp32 = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.RandomState(0).randint(0, 30522, (1, 128))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    project.write("in.npz", feeds)
    project.write("fp32.npz", run_alone(fp32, feeds))
    project.write("other.npz", run_alone(fp32, feeds | {"input_ids": np.roll(ids, 1)}))
    model = MINILM + "model_quantized.onnx"
    assert word(check(model, inputs="in.npz", expected="fp32.npz")) == "pass"
    assert word(check(model, inputs="in.npz", expected="other.npz")) == "fail/output"


def test_a_hub_model_that_cannot_be_had_is_an_input_error(project):
    project.write("m.slo.yaml", "model: hf://Xenova/all-MiniLM-L6-v2/absent.onnx")
    record = project.pytest("--devices=host", env={"HF_HUB_OFFLINE": "1"}).record
    assert record["causes"] == ["input"]
    assert record["message"].startswith("m.slo.yaml:1: cannot download absent.onnx")
