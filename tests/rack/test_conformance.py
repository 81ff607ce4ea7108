"""device_apps/PROTOCOL.md, held against both runners."""

import hashlib
import os
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.numpy_helper import from_array

from phonerack.devices.inventory import Inventory
from phonerack.spec.runtime import default_runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.backends.onnxruntime.trace import read_trace
from phonerack.subjects.model.files.arrays import dtype_of, to_array, to_tensor
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.protocol.request import Phase, RunPlan, Session
from phonerack.subjects.model.protocol.values import Map, decode, encode
from phonerack.subjects.model.subject import ModelSubject
from tests import models, tflite_models
from tests.decoders import VOCABULARY, decoder
from tests.models import node, value
from tests.rack import assets

X = np.array([1, 2, 3], np.float32)
LITERT = pytest.mark.skipif(assets.ABI != "x86_64", reason="only x86_64 Android libraries run on a virtual phone")


@pytest.fixture(params=["host", "a"], ids=["python", "java"])
def launch(request, rack, project):
    """Launches a model with a plain request, whose fields can be replaced, and returns the transcript."""
    inventory = Inventory.open()
    with ExitStack() as stack:
        (target,) = inventory.select(request.param)
        device = stack.enter_context(inventory.connect(target, target.units[0]))

        def run(graph=None, feeds=None, keys=None, sample_files=(), **fields):
            """`graph` may be the bytes of a .tflite file. Each of `sample_files` is a list of dicts of arrays."""
            name = "m.tflite" if isinstance(graph, bytes) else "m.onnx"
            project.write(name, graph or models.square())
            project.write("in.npz", {"x": X} if feeds is None else feeds)
            case = make_case("m", {"model": name, "inputs": "in.npz"} | (keys or {}), Origin("test", project.dir))
            staged = StagedModel.on(device, ModelSubject.of(case, "cpu", default_runtime()))
            plain = staged.request(Session(threads=1), RunPlan(Phase(2, 2), Phase(7, 7), 60), captures=1)
            for index, samples in enumerate(sample_files):
                sets = [{name: to_tensor(array) for name, array in sample.items()} for sample in samples]
                path = project.write(f"samples{index}", encode(sets))
                plain.setdefault("samples", []).append(
                    staged.with_files_of(replace(staged.workload, inputs=path)).paths.inputs
                )
            changed = {key: field(plain) if callable(field) else field for key, field in fields.items()}
            return staged.runner.launch({k: v for k, v in (plain | changed).items() if v is not None})

        yield run


def outputs(transcript):
    assert "error" not in transcript.result, transcript.result
    return decode(transcript.blobs["outputs"])[0]


def lists(transcript):
    """The only output of each set, as nested lists."""
    assert "error" not in transcript.result, transcript.result
    return [to_array(*values.values()).tolist() for values in decode(transcript.blobs["outputs"])]


def error(transcript):
    return transcript.result["error"]["kind"]


def test_a_launch_reports_its_samples_and_outputs(launch):
    transcript = launch(a_field_that_no_runner_knows=1)
    result = transcript.result
    assert (result["warmup_runs"], len(result["latencies_ns"])) == (2, 7)
    assert min(*result["latencies_ns"], result["load_ns"], result["first_inference_ns"]) > 0
    assert 10e6 < result["peak_rss_bytes"] < 300e6
    assert [reading.keys() for reading in result["memory"]] == [{"rss_bytes", "swap_bytes"}] * 5
    assert result["cpus_allowed"]
    assert transcript.pid > 0
    assert (transcript.runtime["name"], transcript.runtime["providers"]) == ("onnxruntime", ["cpu"])
    assert transcript.blobs["outputs"] == encode([{"y": to_tensor(X * X)}])
    assert result["outputs_sha256"] == hashlib.sha256(transcript.blobs["outputs"]).hexdigest()


def test_phases_keep_to_their_bounds(launch):
    warmup, timed = {"min_runs": 4, "max_runs": 9, "budget_ms": 0}, {"min_runs": 1, "max_runs": 11, "budget_ms": 60000}
    result = launch(warmup=warmup, timed=timed).result
    assert (result["warmup_runs"], len(result["latencies_ns"])) == (4, 11)
    spent = launch(timed={"min_runs": 1, "max_runs": 1_000_000, "budget_ms": 50}).result["latencies_ns"]
    assert len(spent) > 1
    assert sum(spent[:-1]) <= 50e6


def test_the_timed_phase_ends_once_it_is_steady_and_never_before_its_least_runs(launch):
    timed, steady = {"min_runs": 150, "max_runs": 20_000, "budget_ms": 60_000}, {"every_ms": 0, "percentiles": [50, 90]}
    easy = launch(timed=timed, steady=steady | {"within_percent": 10**6}).result
    assert (easy["was_steady"], len(easy["latencies_ns"])) == (True, 150)
    never = launch(timed=timed, steady=steady | {"within_percent": -1, "every_ms": 20}).result
    assert (never["was_steady"], len(never["latencies_ns"])) == (False, 20_000)


def test_outputs_are_sent_only_when_asked_for_and_new(launch):
    twice = launch(captures=2)
    assert len(decode(twice.blobs["outputs"])) == 2
    known = launch(captures=2, known_outputs=[twice.result["outputs_sha256"]])
    assert (known.blobs, known.result["outputs_sha256"]) == ({}, twice.result["outputs_sha256"])
    assert launch(captures=0).blobs == {}


def test_outputs_larger_than_a_binder_buffer_arrive_whole(launch):
    data = np.random.RandomState(0).rand(800_000).astype("f")
    assert outputs(launch(models.square(data.shape), {"x": data})) == {"y": to_tensor(data * data)}


def test_every_common_type_and_odd_shape_comes_back_as_it_went_in(launch):
    numeric = ("FLOAT", "DOUBLE", "FLOAT16", "INT8", "INT16", "INT32", "INT64", "UINT8", "BOOL")
    feeds = {name: np.array([[0, 1, 100]]).astype(dtype_of(getattr(TensorProto, name))) for name in numeric}
    feeds |= {"text": np.array([["a b", ""], ["été\n", "日本"]]), "word": np.array("w"), "scalar": np.float32(7)}
    feeds |= {"empty": np.zeros((0, 2), "f"), "no words": np.zeros((0,), "U1")}
    tensors = {name: to_tensor(np.asarray(array)) for name, array in feeds.items()}
    sides = ([value(name + end, one.shape, one.element) for name, one in tensors.items()] for end in ("", "'"))
    model = models.model([node("Identity", [name], [name + "'"]) for name in feeds], *sides)
    assert outputs(launch(model, feeds)) == {name + "'": tensor for name, tensor in tensors.items()}


def test_unsigned_and_bfloat16_outputs_keep_their_type(launch):
    types = {name: getattr(TensorProto, name) for name in ("UINT16", "UINT32", "UINT64", "BFLOAT16")}
    nodes = [node("Cast", ["x"], [name], to=number) for name, number in types.items()]
    got = outputs(launch(models.model(nodes, [value("x")], [value(n, element=t) for n, t in types.items()])))
    assert {name: (t.element, to_array(t).tolist()) for name, t in got.items()} == {
        n: (t, [1, 2, 3]) for n, t in types.items()
    }


@pytest.mark.parametrize("labels", [("z", "a", "é"), (30, -1, 2)], ids=["text", "numbers"])
def test_a_sequence_of_maps(launch, labels):
    order = np.argsort(labels)
    one = Map(to_tensor(np.array(labels)[order]), to_tensor(X[order]))
    assert outputs(launch(models.zipmap(labels), {"x": np.array([X, X])})) == {"y": [one, one]}


def test_a_sequence_of_tensors(launch):
    items = helper.make_tensor_sequence_value_info("y", models.FLOAT, None)
    model = models.model([node("SplitToSequence", ["x"], ["y"])], [value("x")], [items])
    assert outputs(launch(model)) == {"y": [to_tensor(X[i : i + 1]) for i in range(3)]}


def test_only_the_named_outputs_are_fetched(launch):
    model = models.model([node("Neg", ["x"], ["a"]), node("Abs", ["x"], ["b"])], [value("x")], [value("a"), value("b")])
    assert list(outputs(launch(model, outputs=["b"]))) == ["b"]


@pytest.mark.parametrize(
    ("fields", "kind", "said"),
    [
        ({"protocol": 1}, "request", "protocol 1, this runner 3"),
        ({"backend": None}, "request", "backend"),
        ({"timed": None}, "request", "malformed"),
        ({"inputs": lambda request: request["model"]}, "request", "not a values file"),
        ({"side_files": ["/no/weights.bin"]}, "unreadable", "/no/weights.bin"),
        ({"provider": "xnnpack"}, "provider", "only [cpu]"),
        ({"model": lambda request: request["inputs"]}, "load", "rotobuf"),
        ({"outputs": ["absent"]}, "run", "absent"),
        ({"session_config": {"session.load_model_format": "ORT"}}, "load", "ORT"),
    ],
    ids=["protocol", "backend", "malformed", "values", "unreadable", "provider", "load", "run", "config"],
)
def test_errors_have_their_kind(launch, fields, kind, said):
    transcript = launch(**fields)
    assert error(transcript) == kind
    assert said in transcript.result["error"]["message"]


@pytest.mark.parametrize("backend", ["onnxruntime", pytest.param("litert", marks=LITERT)])
def test_samples_of_differing_shapes_follow_the_captures(launch, backend):
    nodes = [node("Relu", ["x"], ["above"]), node("NonZero", ["above"], ["at"]), node("Transpose", ["at"], ["y"])]
    graph = models.model(nodes, [value("x", (None,))], [value("y", (None, 1), models.INT64)])
    files = [[{"x": np.array(row, "f")} for row in rows] for rows in ([[0, 5], [1, 1]], [[0, 0, 0, 0], [0, 0, 0, 7]])]
    transcript = launch(graph if backend == "onnxruntime" else tflite_models.positives(), sample_files=files)
    assert lists(transcript) == [[[0], [1], [2]], [[1]], [[0], [1]], [], [[3]]]


def test_a_sample_that_fails_is_named(launch):
    transcript = launch(sample_files=[[{"x": X}], [{"x": X[:2]}]], captures=0)
    assert (error(transcript), transcript.result["error"]["message"][:10]) == ("run", "sample 1: ")


@LITERT
def test_a_signature_is_resized_and_run(launch):
    rows = np.array([[-3, 0, 2, 5]] * 2, "f")
    samples = [[{"prefill_x:0": -rows[:1]}]]
    transcript = launch(tflite_models.two_signatures(), {"x": rows}, {"signature": "prefill"}, samples)
    assert lists(transcript) == [[[-1, 0, 1, 1]] * 2, [[1, 0, -1, -1]]]


@LITERT
def test_a_model_with_state_is_loaded_again_for_each_set_of_outputs(launch):
    frame = np.ones((1, 4), "f")
    fields = {"sample_files": [[{"frame": 3 * frame}]], "captures": 2, "last_outputs": True}
    transcript = launch(tflite_models.streaming(), {"frame": frame}, **fields)
    assert lists(transcript) == [[[1] * 4], [[1] * 4], [[3] * 4]]
    assert to_array(decode(transcript.blobs["last-timed"])[0]["y"]).tolist() == [[1 + 2 + 7 + 1] * 4]


def test_a_profile_has_the_nodes_of_the_last_inference(launch):
    runs = read_trace(launch(profile=True).blobs["profile"])[-1].nodes
    assert [(run.op, run.provider) for run in runs] == [("Mul", "cpu")]


def test_the_monitor_rests_then_runs_and_samples_throughout(launch):
    monitor = launch(monitor={"idle_ms": 300, "load_ms": 300, "sample_ms": 20, "counters": True}).result["monitor"]
    start_ns, end_ns = monitor["load_start_ns"], monitor["load_end_ns"]
    assert min(start_ns, end_ns - start_ns) >= 300e6
    if "origin_boottime_ns" in monitor:  # on Android the host reads the counters
        assert monitor["origin_boottime_ns"] > 0
        assert monitor["marks"] == []
    else:
        rest, middle, end = (mark["t_ns"] for mark in monitor["marks"])
        assert 100e6 <= rest < middle <= start_ns < end_ns <= end
    runs = [sample["runs"] for sample in monitor["samples"]]
    assert runs == sorted(runs)
    assert 0 == runs[0] < runs[-1] <= monitor["runs"]
    assert (monitor["overruns"], monitor["dropped"]) == (0, 0)


def test_each_phase_of_a_stream_sends_its_last_outputs_and_counts_its_late_calls(launch):
    plan = {"inputs": {"past": "present"}, "checked_steps": 2, "restart_after": 9}
    monitor = {"idle_ms": 0, "load_ms": 200, "sample_ms": 50, "counters": False, "memory_steps": 2}
    fields = {"state": plan, "last_outputs": True, "monitor": monitor, "period_ns": 100}
    transcript = launch(models.growing(), {"x": X[None]}, {"state": plan["inputs"]}, **fields)
    last = [to_array(decode(transcript.blobs[blob])[0]["y"]).tolist() for blob in ("last-timed", "last-monitor")]
    assert last == [(8 * X).tolist(), (9 * X).tolist()]
    result = transcript.result
    assert (result["was_reset"], result["clocks"].keys()) == (True, {"start", "before", "after", "end"})
    assert result["monitor"]["runs"] == result["monitor"]["overruns"] < result["monitor"]["dropped"]


def test_dimensions_are_fixed_before_the_load(launch):
    assert error(launch(models.square(("n",)), dimensions={"n": 4})) == "run"


def test_a_runner_keeps_its_own_deadline(launch):
    slow = models.layers(8, 256, rows=256)
    forever = {"min_runs": 1_000_000, "max_runs": 1_000_000, "budget_ms": 0}
    assert error(launch(slow, {"x": np.ones((256, 256), "f")}, timed=forever, deadline_ms=1000)) == "timeout"


def test_a_profiled_launch_that_fails_leaves_no_files(request, launch, project, phone, monkeypatch):
    temporary = project.dir / "temporary"
    (abandoned := temporary / "phonerack-profile-abandoned").mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    monkeypatch.setenv("TMPDIR", str(temporary))
    past_the_end = models.model(
        [node("Gather", ["x", "i"], ["y"])], [value("x"), value("i", (), models.INT64)], [value("y", ())]
    )
    assert error(launch(past_the_end, {"x": X, "i": np.int64(9)}, profile=True)) == "run"
    if request.node.callspec.id == "python":
        assert list(temporary.glob("phonerack-*")) == []
    else:
        assert phone.shell("find /data/data -name 'profile*'").strip() == ""


@pytest.mark.parametrize("odd", [np.inf, np.nan])
def test_half_precision_logits_keep_their_infinities_and_nans(launch, odd):
    row = np.zeros(VOCABULARY, "f")
    row[:7] = -np.inf, 65504, 2**-24, -1.5, odd, 3, odd
    proto = decoder(logits=TensorProto.FLOAT16)
    proto.graph.initializer.extend([from_array(np.float32(0), "zero"), from_array(row, "row")])
    proto.graph.node[-1].input[0] = "planted"
    proto.graph.node.insert(-1, node("Mul", ["scores", "zero"], ["zeros"]))
    proto.graph.node.insert(-1, node("Add", ["zeros", "row"], ["planted"]))
    keys = {"generate": {"prompt_tokens": 2, "new_tokens": 2}}
    captured = outputs(launch(proto, {"input_ids": np.array([[1, 2]])}, keys))
    np.testing.assert_array_equal(to_array(captured["logits"]), [row, row])
    assert to_array(captured["tokens"]).tolist() == [4, 4]
    assert np.isnan(to_array(captured["margins"])).all()


def turns_with(**second):
    """Two turns of three calls for each side."""
    phase = {"min_runs": 3, "max_runs": 3, "budget_ms": 0}
    return lambda plain: {"second": plain | second, "turn": phase, "total": phase, "max_untimed": 2}


def test_a_second_model_takes_turns_after_the_first_has_run_alone(launch):
    transcript = launch(turns=turns_with(last_outputs=True))
    turns = transcript.result["turns"]
    assert [[len(turn["latencies_ns"]) for turn in side] for side in turns["turns"]] == [[3, 3]] * 2
    assert (len(transcript.result["latencies_ns"]), transcript.side, "never_slept" in turns) == (7, 0, False)
    assert {transcript.blobs[name] for name in ("outputs", "outputs-second", "last-timed-second")} == {
        encode([{"y": to_tensor(X * X)}])
    }
    assert turns["second"]["outputs_sha256"] == transcript.result["outputs_sha256"]
    failed = launch(turns=turns_with(outputs=["absent"]))
    assert (error(failed), failed.side, failed.stage) == ("run", 1, "first-inference")
