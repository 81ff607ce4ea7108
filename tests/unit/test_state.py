"""`state`: outputs that are fed back, and their check along a sequence."""

import numpy as np
import pytest

from phonerack.subjects.model.files.arrays import to_array, to_tensor
from phonerack.subjects.model.protocol.values import by_step, decode, encode
from phonerack.subjects.model.tolerance.content import newly_non_finite
from tests import models, tflite_models
from tests.project import word

X = np.array([1, 2, 3], np.float32)
NAN, INF = np.nan, np.inf
STATE = {"state": {"sum": "next"}, "launches": 1}


@pytest.fixture(params=["m.onnx", "m.tflite"])
def model(request, project):
    project.write("in.npz", {"x": X})
    project.write(request.param, models.running_sum() if request.param == "m.onnx" else tflite_models.running_sum())
    return request.param


def captured_ys(lab, **keys):
    seen = []
    lab.phone.script = lambda launch: lambda device, transcript: seen.append(transcript.blobs.get("outputs"))
    result = lab.check(**keys)
    assert word(result) == "pass", result.message
    steps = by_step(decode(next(filter(None, seen)))[0])
    return [to_array(outputs["y"]).tolist() for outputs in steps.values()]


def test_the_state_starts_as_zeros_and_16_steps_are_checked(lab, model):
    assert captured_ys(lab, model=model, inputs="in.npz", **STATE) == [(step * X).tolist() for step in range(1, 17)]


def test_inputs_can_give_the_first_state(lab, project, model):
    project.write("in.npz", {"x": X, "sum": 10 * X})
    assert captured_ys(lab, model=model, inputs="in.npz", **STATE)[0] == (11 * X).tolist()


def test_a_free_dimension_of_the_state_starts_empty_and_grows(lab, project):
    project.write("m.onnx", models.growing())
    ys = captured_ys(lab, values={"x": 1}, state={"past": "present"}, launches=1)
    assert ys == [[step] * 3 for step in range(1, 17)]
    assert lab.phone.launches[0].request["dimensions"] == {}


def test_the_first_wrong_step_is_named(lab, model):
    def wrong_from_step_5(device, transcript):
        (values,) = decode(transcript.blobs["outputs"])
        values |= {f"y at step {step}": to_tensor(-X) for step in range(5, 17)}
        transcript.blobs["outputs"], transcript.result["outputs_sha256"] = encode([values]), "wrong"

    lab.phone.script = lambda launch: wrong_from_step_5
    result = lab.check(model, inputs="in.npz", **STATE)
    assert word(result) == "fail/output"
    assert "first wrong at step 5 of 16" in result.message


@pytest.mark.parametrize(
    ("keys", "where"),
    [
        ({"runs": 200}, "its timed calls"),
        ({"runs": 200, "detached": True}, "its timed calls"),
        ({"runs": 20, "sustain_s": 1}, "its long run of calls"),
        ({"runs": 20}, None),
        ({"runs": 200, "check_outputs": False}, None),
    ],
    ids=str,
)
def test_a_state_that_blows_up_after_the_checked_steps_fails(lab, project, keys, where):
    project.write("m.onnx", models.multiplying(2))
    result = lab.check(values={"x": 1}, **STATE, **keys)
    assert word(result) == ("fail/output" if where else "pass")
    assert (f"output 'y' of m.onnx has infinity at the end of {where}" in result.message) == bool(where)


def test_a_state_that_blows_up_alongside_fails(lab, project):
    project.write("other.onnx", models.multiplying(2))
    result = lab.check(runs=200, launches=1, alongside=[{"model": "other.onnx", "state": STATE["state"]}])
    assert (word(result), "of other.onnx has" in result.message) == ("fail/output", True)


@pytest.mark.parametrize(("factor", "verdict"), [(0.5, "pass"), (2, "fail/output")])
def test_an_infinity_that_the_checked_steps_have_too_is_no_fault_and_hides_none(lab, project, factor, verdict):
    project.write("m.onnx", models.multiplying(factor, mask=[-np.inf, np.nan, 0]))
    assert word(lab.check(values={"x": -1}, outputs="y", runs=200, **STATE)) == verdict


@pytest.mark.parametrize(
    ("earlier", "last", "kind"),
    [
        ([[1, 2], [1, 2]], [1, NAN], "NaN"),
        ([[NAN, 2], [NAN, 3]], [NAN, 4], None),
        ([[NAN, 2], [NAN, 3]], [4, NAN], "NaN"),
        ([[-INF, 2], [2, -INF]], [-INF, 4], None),
        ([[-INF, 2], [2, -INF]], [INF, 4], "infinity"),
        ([[-INF, 2], [2, -INF]], [-INF, -INF], "negative infinity"),
        ([[1], [-INF, 1]], [-INF, -INF, 1], None),
        ([[1], [1, 1]], [1, 1, NAN], "NaN"),
    ],
)
def test_only_a_new_nan_or_infinity_is_named(earlier, last, kind):
    last, *earlier = (to_tensor(np.array(row, np.float16)) for row in (last, *earlier))
    assert newly_non_finite(last, earlier) == kind


def test_a_job_that_was_stored_without_the_newer_fields_is_still_collected(lab, project):
    def as_stored(device, transcript):
        transcript.blobs = {"outputs": transcript.blobs["outputs"]}
        del transcript.result["was_reset"]
        for name in "overruns", "dropped":
            transcript.result.get("monitor", {}).pop(name, None)

    project.write("m.onnx", models.running_sum())
    lab.phone.script = lambda launch: as_stored if "ready" in launch.request else None
    limits = {"late_percent": 5, "memory_growth_mb": 1, "model_memory_mb": 100}
    assert word(lab.check(detached=True, period_ms=50, sustain_s=10, max=limits, **STATE)) == "pass"


@pytest.mark.parametrize("is_alongside", [False, True])
def test_memory_growth_is_not_judged_across_a_reset_of_the_state(lab, project, is_alongside):
    growing = {"model": project.write("growing.onnx", models.growing()).name, "state": {"past": "present"}}
    keys = {"alongside": [growing]} if is_alongside else growing
    keys = keys | {"period_ms": 50, "sustain_s": 10, "launches": 1, "max": {"memory_growth_mb": 20}}
    result = lab.check(**keys)
    assert word(result) == "error/unavailable"
    assert "the state of growing.onnx ('past') kept growing" in result.message
    assert word(lab.check(**keys, runs=300)) == "pass"


def test_expected_stands_for_the_first_step(lab, project, model):
    project.write("right.npz", {"y": X, "next": X})
    project.write("wrong.npz", {"y": 2 * X, "next": X})
    results = [lab.check(model, inputs="in.npz", expected=name, **STATE) for name in ("right.npz", "wrong.npz")]
    assert list(map(word, results)) == ["pass", "fail/output"]


def test_samples_are_one_stream_however_many_launches_they_take(lab, model):
    samples = [{"x": X * (index % 7)} for index in range(300)]
    with lab.open() as device:
        ys = [outputs["y"] for outputs in device.run(model, samples, state={"sum": "next"})]
    np.testing.assert_array_equal(ys, np.cumsum([sample["x"] for sample in samples], axis=0))


def test_a_dataset_is_scored_as_one_stream(lab, project, model):
    rows = np.eye(3, dtype="f")[[0, 1, 1, 2, 2, 2]] * np.array([3, 2, 1.5], "f")
    project.write("eval.npz", {"x": rows, "labels": np.cumsum(rows, axis=0).argmax(axis=1)})
    result = lab.check(model, dataset="eval.npz", outputs="y", min={"accuracy_percent": 100}, **STATE)
    assert (word(result), result.agreement_percent) == ("pass", 100)


def test_a_reference_carries_its_own_state(lab, project):
    project.write("m.onnx", models.running_sum(gain=2))
    project.write("right.onnx", models.running_sum())
    result = lab.check(values={"x": 1}, reference="right.onnx", **STATE)
    assert (word(result), "first wrong at step 1 of 16" in result.message) == ("fail/output", True)


def test_a_history_keeps_the_state_of_its_accepted_side(lab, project):
    keys = {"state": {"sum": "next"}, "regression": {"latency_p50_ms": 3}}
    project.write("m.onnx", models.running_sum())
    lab.new_run(history="h", accept=True)
    lab.check(**keys)
    lab.new_run(history="h")
    slower = models.running_sum()
    slower.doc_string = "x" * 500
    project.write("m.onnx", slower)
    lab.phone.launches.clear()
    assert word(lab.check(**keys)) == "fail/regression"
    assert all(launch.request["state"]["inputs"] == {"sum": "next"} for launch in lab.phone.launches)


@pytest.mark.parametrize(
    ("graph", "pair", "message"),
    [
        ({}, "total: next", "the model has no input 'total'"),
        ({}, "sum: nxt", "the model has no output 'nxt'. Did you mean 'next'?"),
        ({}, "next: sum", "The input comes first: {sum: next}."),
        ({"element": models.INT64}, "sum: next", "so their types differ"),
        ({"state_shape": (4,)}, "sum: next", "so their shapes differ"),
    ],
)
def test_a_pair_that_does_not_fit_is_bad_input_with_its_line(lab, project, graph, pair, message):
    project.write("m.onnx", models.running_sum(**graph))
    (result,) = lab.run_file(f"model: m.onnx\nproviders: cpu\nstate:\n  {pair}\n").values()
    assert (word(result), lab.phone.launches) == ("error/input", [])
    assert result.message.startswith("m.slo.yaml:4: ")
    assert message in result.message
