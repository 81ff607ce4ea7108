"""What a test's verdict makes of outputs that are useless, large, or tied."""

import base64
import hashlib
import json

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from phonerack.errors import DeviceFault
from phonerack.subjects.model.backends.models import facts_of
from phonerack.subjects.model.files.arrays import to_array, to_tensor
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.subjects.model.protocol.values import LARGE_BYTES, decode, encode, read_values, write_values
from tests import models
from tests.decoders import decoder, tokens_of
from tests.models import node, value
from tests.project import BRIEF, word

PROMPT = [5, 96, 0, 17, 42]
GENERATE = {"prompt_tokens": 5, "new_tokens": 6}


def with_head(change):
    proto = decoder()
    head = next(tensor for tensor in proto.graph.initializer if tensor.name == "head")
    weights = numpy_helper.to_array(head).copy()
    change(weights)
    head.CopyFrom(numpy_helper.from_array(weights, "head"))
    return proto


@pytest.mark.parametrize("expected", [None, "out.npz"])
@pytest.mark.parametrize(("op", "x", "y"), [("Sqrt", -1, np.nan), ("Exp", 200, np.inf)])
def test_an_output_with_no_finite_value_fails_on_the_users_inputs(lab, project, op, x, y, expected):
    project.write("m.onnx", models.unary(op))
    project.write("in.npz", {"x": np.full(3, x, "f")})
    project.write("out.npz", {"y": np.full(3, y, "f")})
    result = lab.check(inputs="in.npz", expected=expected, **BRIEF)
    assert word(result) == "fail/output"
    assert "output 'y' has no finite value" in result.message
    assert "gives the right outputs" not in result.message


def test_an_output_with_some_nan_warns_without_asking_for_the_inputs_that_it_has(lab, project):
    project.write("m.onnx", models.unary("Sqrt"))
    project.write("in.npz", {"x": np.float32([-1, 1, 4])})
    result = lab.check(inputs="in.npz", **BRIEF)
    assert word(result) == "pass"
    assert result.warnings == [
        "output 'y' has NaN on these inputs, so its check is weak. Check the model, or give other 'inputs'."
    ]


@pytest.mark.parametrize(
    ("op", "other", "said"),
    [("Add", np.float32(np.nan), "has NaN"), ("Add", np.float32(np.inf), "has infinity"), ("Tile", [0], "is empty")],
)
def test_seeded_inputs_that_leave_nothing_to_compare_are_a_doubt(lab, project, op, other, said):
    project.write("m.onnx", models.model([node(op, ["x", "k"], ["y"])], [value("x")], [value("y", None)], {"k": other}))
    result = lab.check(**BRIEF)
    assert word(result) == "error/input"
    assert said in result.message
    assert "nothing was compared. Give real 'inputs'." in result.message
    assert word(lab.check(**BRIEF, allow="made-up-inputs")) == "pass"


@pytest.mark.parametrize("expected", [None, "out.npz"])
def test_a_decoder_whose_logits_are_nan_fails_on_any_prompt(lab, project, expected):
    project.write("m.onnx", with_head(lambda head: head.fill(np.nan)))
    project.write("in.npz", {"input_ids": PROMPT})
    project.write("out.npz", {"tokens": [0] * 6})
    result = lab.check(generate=GENERATE, inputs=expected and "in.npz", expected=expected, **BRIEF)
    assert word(result) == "fail/output"
    assert "output 'logits' is NaN or infinite at token 1" in result.message


@pytest.mark.parametrize(("chosen", "verdict"), [(96, "pass"), (95, "fail/output")])
def test_only_the_runner_up_may_win_a_near_tie(lab, project, chosen, verdict):
    third = tokens_of(project.write("m.onnx", decoder()), PROMPT, 3)[-1]
    project.write("m.onnx", with_head(lambda head: np.copyto(head[:, 96], head[:, third] * 0.9999)))
    project.write("in.npz", {"input_ids": PROMPT})

    def choose(device, transcript):
        if "outputs" in transcript.blobs:
            (outputs,) = decode(transcript.blobs["outputs"])
            assert "runners_up" not in outputs  # as from any APK
            tokens = to_array(outputs["tokens"]).copy()
            tokens[2] = chosen
            transcript.blobs["outputs"] = encode([outputs | {"tokens": to_tensor(tokens)}])

    lab.phone.script = lambda launch: choose
    assert word(lab.check(generate=GENERATE, inputs="in.npz", **BRIEF)) == verdict


def test_the_graph_shows_which_outputs_are_classes_and_which_are_steps(project):
    nodes = [
        node("QuantizeLinear", ["x", "scale"], ["steps"]),
        node("ArgMax", ["x"], ["best"]),
        node("Cast", ["best"], ["class"], to=TensorProto.UINT8),
        node("Cast", ["x"], ["unknown"], to=TensorProto.UINT8),
    ]
    outputs = [value(name, None, TensorProto.UINT8) for name in ("steps", "class", "unknown")]
    path = project.write("m.onnx", models.model(nodes, [value("x")], outputs, {"scale": np.float32(0.1)}))
    assert facts_of(path).meanings == {"steps": "steps", "class": "labels"}


LARGE = {"y": to_tensor(np.arange(LARGE_BYTES // 4 + 1000, dtype="f"))}


def test_large_values_are_views_that_compare_like_any_others(tmp_path):
    write_values(tmp_path / "large.values", [LARGE])
    (read,) = read_values(tmp_path / "large.values")
    assert isinstance(read["y"].data, memoryview)
    assert read == LARGE
    changed = to_array(read["y"]).copy()
    changed[-1] = 0
    assert to_tensor(changed) != read["y"]


def test_large_outputs_arrive_whole_or_not_at_all():
    def received(lost):
        transcript, promised = Transcript("phone"), {}
        for name, blob in {"outputs": encode([LARGE]), "result": b"{}"}.items():
            starts = range(0, len(blob), 48_000)
            promised[name] = {"chunks": len(starts), "sha256": hashlib.sha256(blob).hexdigest()}
            for start in (start for start in starts if start != lost):
                data = base64.b64encode(blob[start : start + 48_000]).decode()
                transcript.feed(json.dumps({"event": "chunk", "blob": name, "data": data}))
        transcript.feed(json.dumps({"event": "end", "blobs": promised}))
        return transcript.outputs()

    assert received(lost=None) == LARGE
    with pytest.raises(DeviceFault, match="arrived damaged"):
        received(lost=48_000)
