import math

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phonerack.subjects.model.backends.onnxruntime.onnx_file import read_onnx, without_weights
from phonerack.subjects.model.files.arrays import to_tensor
from phonerack.subjects.model.files.graph import BrokenModel
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.protocol.types import ELEMENT_NAMES, STRING
from phonerack.subjects.model.protocol.values import Map, Tensor, decode, encode
from phonerack.subjects.model.tolerance.compare import differences
from tests import models


@st.composite
def tensors(draw):
    shape = tuple(draw(st.lists(st.integers(0, 3), max_size=3)))
    count = math.prod(shape)
    if draw(st.booleans()):
        return Tensor(STRING, shape, tuple(draw(st.lists(st.text(max_size=4), min_size=count, max_size=count))))
    return Tensor(2, shape, draw(st.binary(min_size=count, max_size=count)))


VALUES = st.recursive(st.none() | tensors() | st.builds(Map, tensors(), tensors()), st.lists, max_leaves=4)
SETS = st.dictionaries(st.text(max_size=4), VALUES, max_size=3)


@given(st.lists(SETS, max_size=2))
def test_values_survive_their_file(sets):
    assert decode(encode(sets)) == sets


@given(SETS, st.data())
def test_a_cut_values_file_is_refused(values, data):
    whole = encode([values])
    with pytest.raises(ValueError, match="cut short"):
        decode(whole[: data.draw(st.integers(5, len(whole) - 1))])


def test_element_names_follow_onnxs_numbers():
    ours = [name.upper() for name in ELEMENT_NAMES]
    theirs = [onnx.TensorProto.DataType.Name(number) for number in range(len(ours))]
    assert ours == [{"FLOAT": "FLOAT32", "DOUBLE": "FLOAT64"}.get(name, name) for name in theirs]


def test_skimming_drops_large_weights_and_nothing_else(tmp_path):
    model = models.layers(width=128)
    onnx.save(model, tmp_path / "m.onnx")
    for tensor in model.graph.initializer:
        tensor.ClearField("raw_data")
    assert onnx.load_from_string(without_weights(tmp_path / "m.onnx")) == model


@given(st.data())
def test_a_cut_model_is_refused_wherever_the_cut_is(tmp_path_factory, data):
    model = models.layers(2, width=48)
    del model.opset_import[1:]
    whole, path = model.SerializeToString(), tmp_path_factory.mktemp("cut") / "m.onnx"
    path.write_bytes(whole[: data.draw(st.integers(1, len(whole) - 1))])
    with pytest.raises(BrokenModel):
        read_onnx(path)


LOGITS = np.random.RandomState(0).normal(0, 3, (1, 1000)).astype(np.float32)


def problem(actual, expected=LOGITS, precision="full", **tolerance):
    sides = ({"y": to_tensor(np.asarray(side))} for side in (actual, expected))
    return differences(*sides, Tolerance(**tolerance), precision).get("y")


def one_changed(change):
    changed = LOGITS.copy()
    changed[0, 7] += change
    return changed


@pytest.mark.parametrize("precision", ["full", "half", "quantised"])
@pytest.mark.parametrize(
    "wrong",
    [
        LOGITS * 0,
        LOGITS * 1.2,
        -LOGITS,
        LOGITS + 1.5,
        np.roll(LOGITS, 1),
        np.maximum(LOGITS, 0),
        LOGITS.T,
        one_changed(25),
        one_changed(np.nan),
    ],
    ids=["zeros", "scaled", "negated", "shifted", "rolled", "clipped", "transposed", "one-element", "nan"],
)
def test_no_default_tolerance_lets_a_wrong_output_pass(wrong, precision):
    assert problem(wrong, precision=precision)


@given(st.integers(-20, 20), st.integers(0, 2**32 - 1))
def test_default_tolerances_follow_the_outputs_scale(exponent, seed):
    expected = np.random.RandomState(seed).normal(0, 2.0 ** (exponent / 2), 200)
    assert problem(expected.astype(np.float32), expected) is None
    assert problem(expected * 1.02, expected)


def test_the_message_names_the_worst_element():
    assert "worst error 0.5 at [0, 7]" in problem(one_changed(0.5))


def test_explicit_tolerances_replace_the_default():
    assert problem(one_changed(0.5), atol=0.6) is None
    assert problem(one_changed(0.001), rtol=1e-6)
    assert problem(LOGITS * 2, min_cosine=0.999) is None
    assert "cosine" in problem(LOGITS * 0, min_cosine=0.5)


def test_matching_nan_and_infinity_are_right():
    odd = np.array([np.nan, np.inf, -np.inf, 1.0])
    assert problem(odd.astype(np.float32), odd) is None
    assert problem(-odd, odd)


def test_labels_are_exact_and_quantised_bytes_are_numbers():
    assert "'dog' where 'cat'" in problem(["dog"], ["cat"])
    assert problem([2**62 + 1], [2**62], rtol=0)
    assert problem([3], [4], precision="quantised")
    scores = np.arange(100, 160, dtype=np.uint8)
    assert problem(scores + 1, scores, precision="quantised") is None
    assert problem(scores[::-1], scores, precision="quantised")
