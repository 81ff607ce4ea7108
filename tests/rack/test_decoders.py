"""`generate`, in both runners."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import phonerack
from tests.decoders import decoder, tokens_of
from tests.project import BRIEF, verdict_of, word

PROMPT = [5, 96, 0, 17, 42]
GENERATE = {"prompt_tokens": 5, "new_tokens": 12}
KEYS = BRIEF | {"generate": GENERATE, "inputs": "prompt.npz"}


@pytest.fixture(autouse=True)
def _decoder(project):
    project.write("d.onnx", decoder())
    project.write("prompt.npz", {"input_ids": np.array([PROMPT])})


@pytest.mark.parametrize("name", ["host", "a"], ids=["python", "java"])
def test_the_tokens_are_those_of_a_plain_loop(project, rack, name):
    project.write("odd.onnx", decoder(ids=TensorProto.INT32, logits=TensorProto.FLOAT16, has_branch=True))
    with phonerack.Rack().open(name) as device:
        results = {file: device.check(file, **KEYS) for file in ("d.onnx", "odd.onnx")}
        slow = verdict_of(device.check, "d.onnx", **KEYS | {"inputs": None}, min={"tokens_per_s": 1e9})
    for file, result in results.items():
        assert result.as_dict()["generate"]["tokens"] == tokens_of(file, PROMPT, 12)
        assert len(set(result.as_dict()["generate"]["tokens"])) > 6
        assert result.first_token_ms + 11 * 1000 / result.tokens_per_s == pytest.approx(result.latency_p50_ms, rel=0.9)
        assert 0 < result.first_token_ms < result.latency_p50_ms
        assert result.peak_memory_mb > 10
    assert word(slow) == "fail/slo"
    assert "slowest operators in prefill: " in slow.message
    assert "slowest operators in decode: " in slow.message
    head = {entry["phase"]: entry["input_shapes"][0] for entry in slow.profile if entry["node"] == "head"}
    assert head == {"prefill": "float[1, 5, 16]", "decode": "float[1, 1, 16]"}


def test_wrong_tokens_fail(project, host):
    right = tokens_of("d.onnx", PROMPT, 12)
    project.write("right.npz", {"tokens": right})
    project.write("wrong.npz", {"tokens": [*right[:-1], right[-1] + 1]})
    assert word(host.check("d.onnx", **KEYS, expected="right.npz")) == "pass"
    wrong = verdict_of(host.check, "d.onnx", **KEYS, expected="wrong.npz")
    assert (word(wrong), "output 'tokens' first differs at token 12 of 12" in wrong.message) == ("fail/output", True)


def test_a_near_tie_may_fall_the_other_way_and_nothing_else(project, phone, check, recording):
    def with_twin(gain):
        """Token 96's logit is that of the third token, times `gain`."""
        proto = decoder()
        head = next(tensor for tensor in proto.graph.initializer if tensor.name == "head")
        weights = numpy_helper.to_array(head).copy()
        weights[:, 96] = weights[:, third] * gain
        head.CopyFrom(numpy_helper.from_array(weights, "head"))
        return proto

    def on_a_phone_that_runs(proto):
        phone.rack.adb("-s", phone.serial, "push", project.write("w.onnx", proto), "/data/vphone/wrong.onnx")
        return check("d.onnx", **KEYS, runtime=recording)

    third = tokens_of("d.onnx", PROMPT, 3)[-1]
    project.write("d.onnx", with_twin(0.9999))
    phone.set(fault="drift")
    tie = on_a_phone_that_runs(with_twin(1.0001))
    assert (word(tie), "was a near tie" in tie.warnings[-1]) == ("pass", True), tie
    assert word(on_a_phone_that_runs(with_twin(1.2))) == "fail/output"


def test_both_token_metrics_are_gated_and_a_history_restores_the_old_decoder(project):
    slo = "model: d.onnx\nthreads: 1\nwarmup: 1\nruns: 5\nlaunches: 2\ngenerate: {prompt_tokens: 5, new_tokens: 4}"
    project.write("d.slo.yaml", slo)
    first = project.pytest("--devices=host", "--slo-history=h", "--slo-accept")
    assert all(f"  {metric}  " in first.stdout for metric in ("first_token_ms", "tokens_per_s"))
    project.write("d.onnx", decoder(layers=40))
    record = project.pytest("--devices=host", "--slo-history=h").record
    gated = {one["metric"]: one["verdict"] for one in record["comparisons"] if one["verdict"]}
    assert (gated["first_token_ms"], gated["tokens_per_s"], "latency_p50_ms" in gated) == ("fail", "fail", False)
    assert "against the accepted side, operators in " in record["message"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"model": "m.onnx"}, "m.onnx lacks the input input_ids, the output logits, past_key_values inputs. Export it"),
        ({"generate": {"prompt_tokens": 4, "new_tokens": 2}}, "is int64[1, 5], and 'generate' asks for 4 tokens"),
        ({"generate": {"prompt_tokens": 5, "new_tokens": 1}}, "must be greater than or equal to 2"),
        ({"generate": {"prompt_tokens": 60, "new_tokens": 9}, "inputs": None}, "rejects the seeded inputs"),
        ({"inputs": "large.npz"}, "has a token outside 0 to 96"),
        ({"outputs": ["logits"]}, "Remove 'outputs'"),
    ],
)
def test_bad_input(project, host, keys, said):
    project.write("large.npz", {"input_ids": [1, 2, 3, 4, 97]})
    result = verdict_of(host.check, **{"model": "d.onnx"} | KEYS | keys)
    assert (word(result), said in result.message) == ("error/input", True), result.message


def test_init_writes_a_starter_for_a_decoder(project):
    assert project.phonerack("init", "d.onnx").status == 0
    record = project.pytest("--devices=host", "--slo-quick").record
    assert (record["verdict"], len(record["generate"]["tokens"])) == ("pass", 16)


@pytest.mark.parametrize("device", ["host", "a"])
def test_token_loops_take_turns(rack, project, device):
    project.write("d.onnx", decoder())
    keys = {"generate": {"prompt_tokens": 3, "new_tokens": 4}, "baseline": {"model": "d.onnx"}, "threads": 2}
    loose = dict.fromkeys(("first_token_ms", "tokens_per_s"), 1000)
    with phonerack.Rack().open(device) as on_device:
        result = on_device.check("d.onnx", regression=loose, launches=1, runs=5, **keys)
    assert [(one["method"], one["verdict"]) for one in result.comparisons if one["verdict"]] == [("turns", "pass")] * 2
