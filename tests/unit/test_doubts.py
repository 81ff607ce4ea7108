"""A doubt that could change the verdict is an error, which prints the line that settles or waives it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phonerack.cli import main
from phonerack.subjects.model.backends.onnxruntime.sessions import KNOWN_KEYS
from phonerack.verdict.regression import RegressionJudgement, leans_to_fail
from tests import models, tflite_models
from tests.classifiers import classifier, dataset
from tests.models import INT64, node, value
from tests.project import word

HEAD = "model: m.onnx\nproviders: cpu\n"
TIME_LIMIT = {"max": {"latency_p50_ms": 1000}}


def run(lab, text=HEAD, device="phone"):
    (result,) = lab.run_file(text, device).values()
    return result


def two_heads(gain):
    """The classes, and an output that top1 does not read."""
    proto = classifier()
    proto.graph.node.append(node("Mul", ["square", "extra_gain"], ["boxes"]))
    weights = {"square": np.ones((2, 2), "f"), "extra_gain": np.float32(gain)}
    proto.graph.initializer.extend(models.model([], [], [], weights).graph.initializer)
    proto.graph.output.append(value("boxes", (2, 2)))
    return proto


@pytest.fixture(params=["against", "history"])
def change(request, lab, project):
    """Runs a file with the first model accepted or merged, and with the second in its place."""

    def compare(old, new, text=HEAD):
        project.write("original.onnx", old)
        project.write("eval.npz", dataset(40))
        project.write("m.onnx", old)
        lab.new_run(history="h", accept=True)
        assert word(run(lab, text)) == "pass"
        lab.new_run(**{"against": lab.commit()} if request.param == "against" else {"history": "h"})
        project.write("m.onnx", new)
        return run(lab, text)

    return compare


@pytest.mark.parametrize(
    ("keys", "verdict"),
    [
        ("", "error/unavailable"),
        ("reference: m.onnx", "error/unavailable"),
        ("dataset: eval.npz\nregression: {accuracy_percent: off}", "error/unavailable"),
        ("dataset: eval.npz", "pass"),
        ("reference: original.onnx\ntolerance: {min_cosine: 0.99}", "pass"),
        ("check_outputs: false", "pass"),
        ("allow: new-outputs", "pass"),
    ],
)
def test_new_outputs_are_a_doubt_unless_something_judged_them(change, keys, verdict):
    result = change(classifier(), classifier(gain=2), HEAD + keys)
    assert word(result) == verdict, result.message
    assert result.waived == (["new-outputs"] if "allow" in keys else [])


def test_the_message_offers_accept_before_allow(change):
    result = change(classifier(), classifier(gain=2), HEAD + "allow: no-energy")
    accept, allow = result.as_dict()["lines_to_add"]
    assert allow == "allow: [no-energy, new-outputs]"
    assert 0 < result.message.index(accept) < result.message.index(allow)


@pytest.mark.parametrize("new", [classifier(names=("x", "z"), gain=2), models.square((1, 3)), two_heads(1)])
def test_outputs_that_are_renamed_added_or_cannot_be_compared_are_new_too(change, new):
    assert word(change(classifier(), new, HEAD + "regression: {latency_p50_ms: off}")) == "error/unavailable"


def test_a_dataset_judges_only_the_outputs_that_its_scorer_reads(change, lab):
    result = change(two_heads(1), two_heads(0), HEAD + "dataset: eval.npz")
    assert word(result) == "error/unavailable"
    assert "output 'boxes'" in result.message
    assert word(run(lab, HEAD + "dataset: eval.npz\nreference: original.onnx")) == "fail/output"


@pytest.mark.parametrize("where", ["main", "alongside"])
def test_a_guessed_length_is_a_doubt_only_where_a_time_is_judged(lab, project, where):
    project.write("wave.onnx", models.unary("Sin", (None,)))

    def check(own=None, **keys):
        work = {"model": "wave.onnx"} | (own or {})
        return lab.check(**work, **keys) if where == "main" else lab.check(alongside=[work], **keys)

    assert "taken for a batch of 1" in check(max={"model_size_mb": 1}).warnings[0]
    for keys in TIME_LIMIT, {"baseline": {"threads": 2}}:
        result = check(**keys)
        assert word(result) == "error/input"
        assert "shapes: {x: [SIZE]}" in result.message
    assert word(check({"shapes": {"x": [1]}}, **TIME_LIMIT)) == "pass"
    lab.new_run(allow=["made-up-inputs"])
    assert check(**TIME_LIMIT).waived == ["made-up-inputs"]


def test_a_waived_doubt_does_not_keep_a_night_out_of_the_history(lab, project, capsys):
    project.write("m.onnx", models.unary("Sin", (None,)))
    lab.new_run(history="h", accept=True)
    result = lab.check(**TIME_LIMIT, allow="made-up-inputs")
    assert "it is new to the history, and was accepted" in result.notes
    assert main(["history", "accept", "h", "test"]) == 0


def test_a_plain_image_classifier_needs_no_waiver(change):
    def image_classifier(name):
        pooled = [node("GlobalAveragePool", ["x"], ["p"]), node("Flatten", ["p"], ["y"], name)]
        return models.model(pooled, [value("x", ("N", 3, 8, 8))], [value("y", ("N", 3))])

    result = change(image_classifier("a"), image_classifier("b"), HEAD + "max: {latency_p90_ms: 30}")
    assert (word(result), result.waived, result.warnings) == ("pass", [], [])


@pytest.mark.parametrize(
    ("shape", "first", "verdict"),
    [
        (("n_dynamic_axes_1",), [1], "pass"),
        ((2, "batch", 4), [2, 1, 4], "pass"),
        (("batch", "past_length", 4), [1, 0, 4], "error/input"),  # it never grows
        (("batch", "window", 4), [1, 1, 4], "error/input"),
        ((None, None, 4), [1, 1, 4], "error/input"),
    ],
)
def test_a_states_first_size_is_a_batch_or_a_doubt(lab, project, shape, first, verdict):
    shape = tuple(size.replace("n_", "cache_len_") if isinstance(size, str) else size for size in shape)
    nodes = [node("Identity", ["x"], ["y"]), node("Identity", ["cache_len"], ["next"])]
    ports = [value("x"), value("cache_len", shape, INT64)], [value("y"), value("next", shape, INT64)]
    project.write("m.onnx", models.model(nodes, *ports))
    result = lab.check(state={"cache_len": "next"}, **TIME_LIMIT)
    assert word(result) == verdict, result.message
    assert list(result.as_dict()["inputs"]["shapes"]["cache_len"]) == first


def test_a_time_is_not_judged_on_a_signature_that_nobody_chose(lab, project):
    project.write("two.tflite", tflite_models.two_signatures())
    result = lab.check("two.tflite", **TIME_LIMIT)
    assert word(result) == "error/input"
    assert "'signature: " in result.message
    assert word(lab.check("two.tflite", signature="decode", **TIME_LIMIT)) == "pass"


@pytest.mark.parametrize(("rank", "least"), [(50, 2), (90, 10), (99, 100)])
def test_runs_are_too_few_only_if_no_call_can_lie_beyond_the_percentile(lab, rank, least):
    limit = {f"latency_p{rank}_ms": 1000}
    assert word(lab.check(runs=least - 1, max=limit)) == "error/input"
    enough = lab.check(runs=least, max=limit)
    assert word(enough) == "pass"
    assert "to be steady" in enough.warnings[0]


def test_energy_that_was_asked_for_must_be_measured(lab):
    assert word(lab.check(energy=True)) == "pass"
    lab.phone.gauge.is_plugged = True
    result = lab.check(energy=True)
    assert word(result) == "error/unavailable"
    assert 'allow="no-energy"' in result.message
    assert word(lab.check(energy=True, allow="no-energy")) == "pass"
    assert word(lab.check(energy=True, allow="no-energy", max={"power_mw": 9000})) == "error/unavailable"


@pytest.mark.parametrize(("keys", "verdict"), [({}, "error/unavailable"), ({"allow": "no-energy"}, "pass")])
def test_a_charger_that_comes_back_is_the_same_doubt(lab, keys, verdict):
    lab.phone.script = lambda launch: lambda device, _: setattr(device.gauge, "is_plugged", launch.number > 1)
    result = lab.check(energy=True, launches=4, **keys)
    assert word(result) == verdict
    assert "power_mw" not in result.metrics
    assert ("no-energy" in result.message) == (not keys)


@pytest.mark.parametrize(
    "key", ["session.disable_prepaking", "Session.Disable-Prepacking", "disable_prepacking", "ep.disable_prepacking"]
)
def test_a_near_miss_of_a_session_key_is_an_error_wherever_it_stands(lab, key):
    config = {"session_config": {key: 1}}
    for keys in config, {"baseline": config}, {"alongside": [{"model": "m.onnx"} | config]}:
        result = lab.check(**keys)
        assert word(result) == "error/input"
        assert "Did you mean 'session.disable_prepacking'?" in result.message
    assert lab.phone.launches == []


def test_a_key_of_a_newer_runtime_is_no_near_miss(lab):
    result = lab.check(session_config=dict.fromkeys([*KNOWN_KEYS, "session.dump_model_format"], 0))
    assert word(result) == "pass"
    assert len(result.warnings) == 1


def test_a_pull_request_that_mends_a_session_key_is_still_compared(lab, project):
    project.write("m.slo.yaml", HEAD + "session_config: {session.disable_prepaking: 1}")
    lab.new_run(against=lab.commit())
    assert word(run(lab, HEAD + "threads: 1")) == "fail/regression"


def test_a_named_provider_must_do_most_of_the_work_unless_a_limit_says_otherwise(lab, project):
    project.write("m.onnx", models.cnn(["Relu"] * 2))
    lab.phone.providers["xnnpack"] = ("Conv",)
    result = lab.check(provider="xnnpack")
    assert word(result) == "fail/fallback"
    assert "'max: {cpu_fallback_nodes: 3}'" in result.message
    assert word(lab.check(alongside=[{"model": "m.onnx", "provider": "xnnpack"}])) == "fail/fallback"
    assert word(lab.check(provider="xnnpack", max={"cpu_fallback_nodes": 3})) == "pass"
    assert word(lab.run_file("model: m.onnx")["m-xnnpack"]) == "pass"
    lab.phone.providers["xnnpack"] = ("Relu",)
    assert word(lab.check(provider="xnnpack")) == "pass"


def test_a_model_alongside_that_is_late_is_named(lab):
    result = lab.check(alongside=[{"model": "m.onnx", "period_ms": 1}])
    assert word(result) == "pass"
    assert "which runs alongside: 100 % of its calls were late" in result.warnings[0]


def slow_in(every, of):
    def slow(device, transcript):
        transcript.result["latencies_ns"] = [10 * one for one in transcript.result["latencies_ns"]]

    return lambda launch: slow if (launch.number - 1) % of < every else None


@pytest.mark.parametrize(("slow_of_three", "blocks"), [(1, False), (2, True)])
def test_an_undecided_limit_blocks_if_its_estimate_is_beyond_it(lab, slow_of_three, blocks):
    lab.phone.script = slow_in(slow_of_three, 3)
    result = lab.check(max={"latency_p50_ms": 5})
    assert (word(result), result.decision.blocks) == ("inconclusive/noise", blocks)
    waived = lab.check(max={"latency_p50_ms": 5}, allow="inconclusive")
    assert (word(waived), waived.decision.blocks) == ("inconclusive/noise", False)
    assert waived.waived == (["inconclusive"] if blocks else [])


@given(st.floats(0.01, 200), st.floats(0.1, 50), st.sampled_from([0, 48]), st.booleans())
def test_an_undecided_comparison_blocks_from_twice_its_threshold(worse_percent, threshold, pairs, higher_is_better):
    change = 100 / (1 + worse_percent / 100) - 100 if higher_is_better else worse_percent
    least = 2 * threshold if pairs else max(2 * threshold, 25)
    blocks = leans_to_fail(RegressionJudgement("inconclusive", change, None, pairs), threshold, higher_is_better)
    assert blocks == (worse_percent > least) or worse_percent == pytest.approx(least)


@pytest.mark.parametrize(("layers", "blocks"), [(11, False), (14, True)])
def test_a_quick_run_blocks_from_a_quarter_slower(lab, project, layers, blocks):
    project.write("old.onnx", models.layers(10, 16))
    project.write("m.onnx", models.layers(layers, 16))
    lab.new_run(quick=True)
    result = lab.check(baseline={"model": "old.onnx"})
    assert (word(result), result.decision.blocks) == ("inconclusive/noise", blocks)


def test_launches_never_shortens_a_comparison(change):
    result = change(models.layers(2, 16), models.layers(4, 16), HEAD + "launches: 1")
    assert word(result) == "fail/regression"
    assert result.comparisons[0]["pairs"] == 4


def test_a_pool_fails_if_each_phone_breaks_a_limit_of_its_own(lab):
    lab.pool[0].slowdown, lab.pool[1].slowdown = 4, 0.25
    result = lab.check(device="pool", max={"latency_p50_ms": 3}, min={"latency_p50_ms": 1.5})
    assert word(result) == "fail/slo"
    assert "on FIRST: latency_p50_ms is " in result.message
    assert "on SECOND, a second phone of the pool: latency_p50_ms is 0.5" in result.message


@pytest.mark.parametrize(("slow_of_three", "blocks"), [(0, False), (1, False), (2, True)])
def test_a_pools_second_phone_decides_by_its_estimate(lab, slow_of_three, blocks):
    lab.pool[0].slowdown, lab.pool[1].script = 10, slow_in(slow_of_three, 3)
    result = lab.check(device="pool", max={"latency_p50_ms": 5})
    assert (word(result), result.decision.blocks) == ("inconclusive/noise", blocks)
    assert result.as_dict()["limits"][0]["verdict"] == "fail"
