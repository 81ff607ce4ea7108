"""No default tolerance passes a corrupted output, and each passes the rounding of its own precision."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper

from phonerack.subjects.model.files.arrays import BLOCK_ELEMENTS, to_tensor
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.tolerance.compare import differences, distances

PRECISIONS = ("full", "half", "quantised")
NOISE = {"full": 1e-5, "half": 0.005, "quantised": 0.22}
SHAPE = (1, 24, 6, 6)
BFLOAT16, FLOAT8, INT4 = map(
    helper.tensor_dtype_to_np_dtype, (TensorProto.BFLOAT16, TensorProto.FLOAT8E4M3FN, TensorProto.INT4)
)
FLOAT_SCALES = {
    np.dtype("float16"): (1e-5, 1, 1e3),
    np.dtype("float32"): (1e-30, 1e-8, 1e-5, 1, 1e30),
    np.dtype("float64"): (1e-200, 1, 1e200),
    np.dtype("complex64"): (1e-9, 1),
    BFLOAT16: (1e-9, 1, 1e9),
    FLOAT8: (1, 32),
}
INTEGERS = [*(np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)), INT4]


def problem(actual, expected, precision, meaning=None, **tolerance):
    sides = ({"y": to_tensor(np.asarray(side))} for side in (actual, expected))
    return differences(*sides, Tolerance(**tolerance), precision, meaning and {"y": meaning}).get("y")


def softmax(logits, axis=1):
    return np.exp(logits) / np.exp(logits).sum(axis, keepdims=True)


def with_channel(values, channel):
    changed = values.copy()
    changed[:, 5] = channel
    return changed


def numbers(random):
    normal = random.normal(size=SHAPE)
    return {"logits": normal, "relu": np.maximum(normal, 0), "scores": softmax(normal), "offset": 5 + normal / 3}


def corrupted_numbers(right):
    return {
        "zeroed": right * 0,
        "constant": right * 0 + right.mean(),
        "negated": -right,
        "inverted": 2 * right.mean() - right,
        "shifted by a class": np.roll(right, 1, axis=1),
        "a channel lost": with_channel(right, 0),
        "halved": right / 2,
        "scaled": right * 1.25,
    }


def class_map(radius=4):
    """Three classes: a background, a wide band and a small disc."""
    rows, columns = np.mgrid[:64, :64]
    return np.where(np.hypot(rows - 40, columns - 30) < radius, 2, rows < 16)[None]


def flickering(labels, random):
    """A third of the places on a border take a neighbour's class."""
    neighbours = np.roll(labels, 1, axis=-2)
    return np.where(random.rand(*labels.shape) < 0.3, neighbours, labels)


@pytest.mark.parametrize("dtype", FLOAT_SCALES, ids=str)
def test_corrupted_floats_fail_at_every_scale(dtype):
    passed = [
        (kind, name, scale, precision)
        for kind, right in numbers(np.random.RandomState(0)).items()
        for name, wrong in corrupted_numbers(right).items()
        for scale, precision in itertools.product(FLOAT_SCALES[dtype], PRECISIONS)
        if not problem((wrong * scale).astype(dtype), (right * scale).astype(dtype), precision)
    ]
    assert passed == []


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_rounded_floats_pass_at_every_scale(dtype):
    random, failed = np.random.RandomState(0), []
    precisions = PRECISIONS[1:] if dtype == "float16" else PRECISIONS
    for scale, precision in itertools.product(FLOAT_SCALES[np.dtype(dtype)], precisions):
        for kind, right in numbers(random).items():
            noisy = right + random.normal(size=SHAPE) * right.std() * NOISE[precision]
            if found := problem((noisy * scale).astype(dtype), (right * scale).astype(dtype), precision):
                failed.append((kind, scale, precision, found))
    assert failed == []


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", 0), ("uint8", 128), ("int16", 0)])
def test_corrupted_steps_fail_and_rounded_ones_pass(dtype, zero_point, precision):
    random = np.random.RandomState(0)
    right = random.normal(0, 20, SHAPE)

    def found(actual, meaning):
        return problem(*((side.round() + zero_point).astype(dtype) for side in (actual, right)), precision, meaning)

    for meaning in "steps", None:
        assert [name for name, wrong in corrupted_numbers(right).items() if not found(wrong, meaning)] == []
        if precision == "quantised":
            assert found(right + random.normal(0, 20 * NOISE[precision], SHAPE), meaning) is None


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("dtype", [*INTEGERS, np.dtype("U1")], ids=str)
def test_corrupted_labels_fail_and_flickering_borders_pass(dtype, precision):
    classes = class_map()
    mask = (classes == 2).astype(int)
    masks = np.stack([np.roll(mask, 9 * channel, axis=2) for channel in range(7)], axis=1)
    cases = {
        "blank": (mask * 0, mask),
        "inverted": (1 - mask, mask),
        "moved": (np.roll(mask, 20), mask),
        "shifted by a class": (classes + 1, classes),
        "a class lost": (classes % 2, classes),
        "a channel lost": (with_channel(masks, 0), masks),
        "another class": (np.array([3]), np.array([4])),
    }
    assert [name for name, pair in cases.items() if not problem(*(s.astype(dtype) for s in pair), precision)] == []
    if precision != "full":
        for right in classes, mask, masks:
            noisy = flickering(right, np.random.RandomState(0))
            assert problem(noisy.astype(dtype), right.astype(dtype), precision) is None


@pytest.mark.parametrize("precision", PRECISIONS[1:])
@pytest.mark.parametrize("on", [np.True_, np.uint8(255)], ids=["bool", "255"])
def test_a_mask_may_lose_the_row_at_its_edge_but_not_its_object(on, precision):
    right = (class_map(radius=6) == 2) * on
    eroded = right.copy()
    eroded[0, 35] = 0
    assert (eroded != right).any()
    assert problem(eroded, right, precision) is None
    assert problem(np.zeros_like(right), right, precision)
    assert problem(~right, right, precision)


def test_the_graph_says_whether_a_byte_is_a_class_or_a_step():
    got, wanted = np.uint8([201]), np.uint8([200])
    assert problem(got, wanted, "quantised", "steps") is None
    assert problem(got, wanted, "quantised", "labels")
    assert problem(got, wanted, "quantised")
    assert problem(np.uint8([0] * 10), np.uint8([1] + [0] * 9), "quantised", "steps") is None
    assert problem(np.uint8([0] * 100), np.uint8([0, 1] * 50), "quantised", "steps")
    classes = (class_map() * 50).astype("uint8")
    assert problem(classes + 1, classes, "quantised")


@pytest.mark.parametrize("precision", PRECISIONS)
def test_small_scores_beside_large_coordinates_are_checked(precision):
    random = np.random.RandomState(0)
    right = np.concatenate([random.rand(1, 5, 100) * 640, random.rand(1, 1, 100) * 0.9], axis=1)
    for scores in 0, 0.5, 0.9 - right[:, 5]:
        assert "has lost channel 5 of axis 1" in problem(with_channel(right, scores), right, precision)


def test_a_few_scores_among_zeros_are_checked_at_full_precision():
    right = with_channel(np.random.RandomState(0).rand(1, 6, 100) * 640, np.eye(100)[7] * 0.9)
    assert "has lost channel 5" in problem(with_channel(right, 0), right, "full")


def test_the_best_of_many_classes_may_not_vanish():
    right = np.random.RandomState(0).normal(size=(1, 1000))
    assert "has lost channel" in problem(np.where(right == right.max(), 0, right), right, "quantised")


@pytest.mark.parametrize("rows", [1, 32])
def test_unlikely_classes_may_round_to_zero(rows):
    logits = np.random.RandomState(0).normal(size=(rows, 40)) - np.arange(40)
    right = softmax(logits).astype("f")
    assert problem(right.astype("float16"), right, "half") is None
    assert problem((right * 255).round() / 255, right, "quantised") is None


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_relu_channel_that_barely_fires_may_stay_shut(precision):
    right = with_channel(numbers(np.random.RandomState(0))["relu"], 0)
    shut = right.copy()
    right[0, 5, 2, :3] = NOISE[precision]
    assert problem(shut, right, precision) is None


@pytest.mark.parametrize("precision", PRECISIONS)
def test_rounding_noise_around_zero_passes(precision):
    a, b, c = np.random.RandomState(0).uniform(0.1, 0.3, (3, 200)).astype("f")
    one, other = (a + b + c) - (c + b + a), (a + c + b) - (a + b + c)
    assert problem(one, other, precision) is None
    assert problem(one * 0, other, precision) is None
    assert problem(one, other * 0, precision) is None
    assert problem(1 + one * 4, 1 + other * 4, precision) is None


def test_a_lone_faint_score_is_judged_by_its_logit():
    assert problem([1.2e-6], [1e-6], "half") is None
    assert problem([0.0], [1e-6], "half")
    assert problem([5e-5], [1e-6], "quantised")


def test_an_explicit_tolerance_replaces_every_default_rule():
    mask = (class_map() == 2).astype("uint8")
    assert problem(1 - mask, mask, "half", atol=1) is None
    assert problem(mask * 0.0, mask * 1e-9, "full", atol=1e-8) is None


def test_an_output_of_several_blocks_is_judged_as_one():
    right = np.random.RandomState(0).normal(size=(3, BLOCK_ELEMENTS + 5)).astype("f")
    wrong = right.copy()
    wrong[2, -1] += 8
    assert f"worst error 8 at [2, {BLOCK_ELEMENTS + 4}]" in problem(wrong, right, "full")
    assert "in 1 of" in problem(wrong, right, "full", atol=1)
    moved = distances({"y": to_tensor(wrong)}, {"y": to_tensor(right)})["y"]
    a, b = wrong.astype("d").ravel(), right.astype("d").ravel()
    cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    assert moved == {"identical": False, "max_difference": pytest.approx(8), "cosine": pytest.approx(cosine)}
