"""The verdict on accuracy: limits, comparisons, `reference`, and changed outputs. The devices are scripted."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from phonerack.report import markdown, terminal
from phonerack.verdict.accuracy import mean_percent, paired_points
from tests import models, tflite_models
from tests.classifiers import classifier, dataset
from tests.project import word
from tests.scripted import faults

BY_SIZE = {"regression": {"model_size_mb": 50}}
SLO = "model: m.onnx\nproviders: cpu\nregression: {model_size_mb: 50}\n"


@pytest.fixture(autouse=True)
def _files(lab, project):
    project.write("m.onnx", classifier())
    project.write("right.onnx", classifier())
    project.write("blind.onnx", classifier(blind_to=[3]))
    project.write("eval.npz", dataset(mislabelled=[0, 1, 2, 4]))


def only(results):
    (result,) = results.values()
    return result


def sample_launches(device):
    return [launch for launch in device.launches if launch.request.get("samples")]


@pytest.mark.parametrize("device", ["phone", "board", "host"])
def test_the_three_metrics_are_exact(lab, device):
    result = lab.check(
        "blind.onnx", device, dataset="eval.npz", reference="right.onnx", max={"accuracy_drop_points": 6}
    )
    assert (result.accuracy_percent, result.accuracy_drop_points, result.agreement_percent) == (93, 5, 95)
    assert (word(result), result.as_dict()["changed_samples"]["count"]) == ("pass", 10)


def test_a_failed_limit_names_the_samples_and_the_first_wrong_layer(lab):
    result = lab.check("blind.onnx", dataset="eval.npz", reference="right.onnx", max={"accuracy_drop_points": 1})
    assert word(result) == "fail/slo"
    assert "10 of 200 samples differ from right.onnx: sample 3 (class 3 to " in result.message
    assert "the 95 % interval of accuracy_drop_points is 1.81 to 8.10" in result.message
    layer = result.as_dict()["first_wrong_layer"]
    assert (layer["node"], layer["sample"]) == ("look", 3)


def test_samples_run_with_the_tests_provider_and_are_not_timed(lab):
    lab.phone.providers["xnnpack"] = ()
    lab.check(provider="xnnpack", dataset="eval.npz")
    assert {(one.request["provider"], one.is_timed) for one in sample_launches(lab.phone)} == {("xnnpack", False)}


def test_the_reference_runs_its_samples_only_once(lab, project):
    project.write("eval.npz", dataset(300 + random.randrange(1000)))  # the cache outlives a run of the tests
    project.write("right.onnx", classifier(gain=random.uniform(1, 2)))
    reference = lab.inventory.this_machine()
    lab.check(dataset="eval.npz", reference="right.onnx")
    launches = len(sample_launches(reference))
    lab.check("blind.onnx", dataset="eval.npz", reference="right.onnx")
    assert 0 < launches == len(sample_launches(reference))


def test_a_limit_that_the_dataset_is_too_small_for_is_warned_of(lab):
    near, far = (lab.check(dataset="eval.npz", min={"accuracy_percent": limit}) for limit in (97, 80))
    assert (word(near), word(far), far.warnings) == ("pass", "pass", [])
    assert "too small to tell the limit of 97 from chance" in near.warnings[0]


@pytest.mark.parametrize("keys", [{}, {"min": {"accuracy_percent": 50}}], ids=["no limit", "a limit that ignores it"])
def test_a_reference_always_gates(lab, keys):
    keys = {"dataset": "eval.npz", "reference": "right.onnx"} | keys
    result = lab.check("blind.onnx", **keys)
    assert word(result) == "fail/slo"
    assert "accuracy_drop_points is 5, limit 1" in result.message
    assert word(lab.check("right.onnx", **keys)) == "pass"


@pytest.mark.parametrize(
    "gate",
    [
        {"max": {"accuracy_drop_points": 10}},
        {"min": {"agreement_percent": 9}},
        {"regression": {"agreement_percent": 1}},
    ],
)
def test_a_model_is_compared_with_itself_only_if_that_is_asked_for(lab, gate):
    result = lab.check("blind.onnx", dataset="eval.npz", **gate)
    assert word(result) == "error/input"
    assert "'reference: blind.onnx'" in result.message
    assert lab.phone.launches == []
    assert word(lab.check("blind.onnx", dataset="eval.npz", reference="blind.onnx", **gate)) == "pass"


def test_without_labels_there_is_agreement_and_no_accuracy(lab, project):
    project.write("eval.npz", {"x": dataset()["x"]})
    keys = {"dataset": "eval.npz", "reference": "right.onnx"}
    asked = lab.check("blind.onnx", **keys)
    assert word(asked) == "error/input"
    assert "'min: {agreement_percent: 99}'" in asked.message
    keys["min"] = {"agreement_percent": 99}
    assert lab.check("blind.onnx", **keys).agreement_percent == 0  # no sample's outputs are within the tolerance
    assert lab.check("blind.onnx", scorer="top1", **keys).agreement_percent == 95
    assert "accuracy is not measured" in lab.check(dataset="eval.npz").warnings[0]
    result = lab.check(dataset="eval.npz", min={"accuracy_percent": 1})
    assert (word(result), "needs 'labels'" in result.message) == ("error/unavailable", True)


def test_a_reference_may_have_other_names(lab, project):
    project.write("right.onnx", classifier(names=("image", "logits")))
    assert lab.check("blind.onnx", dataset="eval.npz", reference="right.onnx").agreement_percent == 95
    assert word(lab.check(reference="right.onnx")) == "pass"


def test_without_a_dataset_the_reference_gives_the_right_outputs(lab):
    inputs = {"x": dataset()["x"][:8]}
    assert word(lab.check(reference="right.onnx", inputs=inputs)) == "pass"
    result = lab.check("blind.onnx", reference="right.onnx", inputs=inputs)
    assert (word(result), "(against right.onnx)" in result.message) == ("fail/output", True)
    assert result.as_dict()["first_wrong_layer"]["node"] == "look"


def test_an_int8_tflite_model_is_scored_from_floats_against_its_original(lab, project):
    original = project.write("float.tflite", tflite_models.cnn(size_px=1, channels=[4])).read_bytes()
    project.write("int8.tflite", tflite_models.cnn(is_int8=True, size_px=1, channels=[4]))
    images = np.random.default_rng(0).uniform(-4, 4, (50, 1, 1, 3))
    labels = [np.argmax(tflite_models.run(original, image[np.newaxis].astype("f4"))) for image in images]
    project.write("eval.npz", {"image": images, "labels": labels})
    result = lab.check("int8.tflite", dataset="eval.npz", reference="float.tflite", max={"accuracy_drop_points": 20})
    assert (word(result), result.accuracy_percent + result.accuracy_drop_points) == ("pass", 100)
    assert result.accuracy_percent == result.agreement_percent > 80


@pytest.mark.parametrize(
    ("abi", "config", "wanted"),
    [("arm64-v8a", {}, "1"), ("x86_64", {}, None), ("x86_64", {"session.x64quantprecision": 1}, "1")],
)
def test_an_int8_reference_saturates_only_for_a_device_that_may_too(lab, project, abi, config, wanted):
    lab.phone.info = replace(lab.phone.info, abis=(abi,))
    nodes = [
        models.node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        models.node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    weights = {"scale": np.float32(random.uniform(0.01, 0.1)), "zero": np.int8(0)}  # so that nothing is cached
    project.write("q.onnx", models.model(nodes, [models.value("x")], [models.value("y")], weights))
    assert word(lab.check("q.onnx", session_config=config)) == "pass"
    (launch,) = lab.inventory.this_machine().launches
    assert launch.request["session_config"].get("session.x64quantprecision") == wanted


@pytest.mark.parametrize("quick", [False, True])
def test_a_loss_of_accuracy_fails_against_a_baseline_without_being_named(lab, quick):
    lab.new_run(quick=quick)
    result = lab.check("blind.onnx", dataset="eval.npz", baseline={"model": "right.onnx"}, **BY_SIZE)
    assert word(result) == "fail/regression"
    assert "accuracy_percent is -5.00 points (-8.1 to -1.8) against its baseline: 98 to 93" in result.message
    assert "10 of 200 samples differ from its baseline" in result.message


@pytest.mark.parametrize(("points", "verdict"), [(4.9, "fail/regression"), (5, "pass"), (100, "pass")])
def test_regression_names_another_threshold_in_points(lab, points, verdict):
    keys = {"dataset": "eval.npz", "baseline": {"model": "right.onnx"}, "regression": {"accuracy_percent": points}}
    assert word(lab.check("blind.onnx", **keys)) == verdict


def test_the_merge_base_runs_todays_dataset_even_if_it_had_none(lab, project):
    project.write("m.slo.yaml", SLO)
    lab.new_run(against=lab.commit())
    project.write("m.onnx", classifier(blind_to=[3]))
    result = only(lab.run_file(SLO + "dataset: eval.npz"))
    assert (word(result), "against the merge base: 98 to 93" in result.message) == ("fail/regression", True)


def test_a_harder_dataset_is_no_loss_of_accuracy(lab, project):
    project.write("m.slo.yaml", SLO + "dataset: eval.npz")
    lab.new_run(history="h", accept=True)
    lab.run_file()
    base = lab.commit()
    project.write("eval.npz", dataset(mislabelled=range(50)))
    for flags in {"history": "h"}, {"against": base}:
        lab.new_run(**flags)
        result = only(lab.run_file())
        assert (word(result), result.accuracy_percent) == ("pass", 75)
        assert result.warnings == (["eval.npz, the file of 'dataset', has changed"] if "against" in flags else [])


def test_a_loss_of_accuracy_fails_every_night_until_it_is_accepted(lab, project):
    def night(**flags):
        lab.new_run(history="h", **flags)
        return lab.check(dataset="eval.npz", **BY_SIZE)

    night(accept=True)
    project.write("m.onnx", classifier(blind_to=[3]))
    for result in night(), night():
        assert (word(result), "samples differ from the accepted side" in result.message) == ("fail/regression", True)
    assert [word(night(accept=True)), word(night())] == ["pass", "pass"]


def test_an_old_side_that_cannot_take_the_dataset_is_an_error_with_a_way_out(lab, project):
    project.write("old.onnx", models.unary("Relu", (1, 7)))
    keys = {"dataset": "eval.npz", "baseline": {"model": "old.onnx", "dataset": None}}
    result = lab.check(**keys, regression={"latency_p50_ms": "off"})
    assert word(result) == "error/input"
    assert "'regression: {accuracy_percent: off}'" in result.message
    for off in "off", 100:
        assert word(lab.check(**keys, regression={"latency_p50_ms": "off", "accuracy_percent": off})) == "pass"


@pytest.mark.parametrize("number", range(1, 9))
def test_no_one_killed_launch_lets_a_less_accurate_model_pass(lab, number):
    lab.phone.script = lambda launch: faults.low_memory_kill if launch.number == number else None
    result = lab.check("blind.onnx", dataset="eval.npz", baseline={"model": "right.onnx"}, **BY_SIZE)
    assert result.verdict == "fail"


def test_changed_outputs_are_at_the_top_of_every_report_and_do_not_fail_against_a_baseline(lab):
    result = lab.check("blind.onnx", inputs={"x": dataset()["x"][:8]}, baseline={"model": "right.onnx"}, **BY_SIZE)
    (changed,) = result.warnings
    assert (word(result), changed.startswith("against its baseline, output 'y' ")) == ("pass", True)
    assert markdown.summary([result.as_dict()]).split("\n\n")[3].startswith("- changed outputs")  # under the gains
    assert sum(changed in line for line in terminal.summary([result.as_dict()], colour=False)) == 1


def test_changed_outputs_are_said_on_each_night_that_an_ab_is_remembered(lab, project):
    lab.new_run(history="h", accept=True)
    lab.check(**BY_SIZE)
    project.write("m.onnx", classifier(gain=2))
    lab.new_run(history="h")
    first, second = lab.check(**BY_SIZE), lab.check(**BY_SIZE)
    assert (len(first.warnings), second.warnings, second.as_dict()["old_sides"]) == (1, first.warnings, [])
    assert word(first) == word(second) == "error/unavailable"


def test_outputs_that_did_not_change_or_that_were_checked_get_no_advice(lab, project):
    assert lab.check(baseline={"threads": 1}, **BY_SIZE).warnings == []
    project.write("louder.onnx", classifier(gain=2))
    project.write("eval.npz", dataset(400))
    (changed,) = lab.check("louder.onnx", dataset="eval.npz", baseline={"model": "m.onnx"}, **BY_SIZE).warnings
    assert "output 'y'" in changed


@pytest.mark.parametrize(("count", "accuracy", "flips"), [(100, 0.9, 0.05), (1000, 0.98, 0.01), (300, 0.6, 0.2)])
def test_the_intervals_cover_the_truth_about_95_times_in_100(count, accuracy, flips):
    rng, covered = np.random.default_rng(0), np.zeros(2)
    for _ in range(200):
        old = rng.random(count) < accuracy
        new = old & (rng.random(count) >= flips)
        level, drop = mean_percent(list(map(float, old))), paired_points(list(map(float, old)), list(map(float, new)))
        covered += level.covers(100 * accuracy), drop.covers(100 * accuracy * flips)
    assert all(180 <= times <= 199 for times in covered), covered


def test_both_sides_time_todays_first_sample(lab, project):
    project.write("m.slo.yaml", SLO + "dataset: eval.npz")
    lab.new_run(against=lab.commit())
    project.write("eval.npz", {name: array[7:] for name, array in dataset().items()})
    assert word(only(lab.run_file())) == "pass"
    assert len({Path(one.request["inputs"]).read_bytes() for one in lab.phone.launches if one.is_timed}) == 1
