"""Datasets and scorers as users write them, and `run`. The devices are scripted."""

import numpy as np
import pytest

import phonerack
from phonerack.subjects.model.dataset.scoring import BadSample, TopK
from phonerack.subjects.model.inputs.dataset import Sample
from tests import models
from tests.classifiers import CLASSES, classifier, dataset
from tests.project import word

X, LABELS = dataset(40, mislabelled=[5, 6]).values()


@pytest.fixture(autouse=True)
def _model(lab, project):
    project.write("m.onnx", classifier())
    project.write("eval.npz", {"x": X, "labels": LABELS})


def as_folder(project, samples):
    for index, sample in enumerate(samples):
        project.write(f"samples/{index:02}.npz", sample)
    return "samples"


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": X.astype("f8"), "labels": LABELS},
        {"x": X.astype(">f4"), "labels": LABELS.astype("u1")},
        {"x": np.asfortranarray(X), "labels": LABELS.astype("f4")},
        {"x": X[:, np.newaxis], "labels": LABELS[:, np.newaxis]},
        {"x": X, "labels": np.eye(CLASSES)[LABELS]},
        {"x": X, "labels": LABELS, "file_names": np.array(["é.png"] * 40)},
    ],
    ids=["float64", "big-endian", "fortran", "batched", "one-hot", "extra"],
)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_ordinary_data_just_works(lab, arrays, save):
    save("eval.npz", **arrays)
    assert lab.check(dataset="eval.npz").accuracy_percent == 95


def test_a_folder_may_hold_stray_files(lab, project):
    as_folder(project, ({"x": x, "labels": label} for x, label in zip(X, LABELS, strict=True)))
    for stray in ".DS_Store", "._00.npz", "README.md", "notes/old.txt", ".checkpoints/0.npz", "__MACOSX/0.npz":
        project.write(f"samples/{stray}", "junk")
    result = lab.check(dataset="samples")
    assert (result.accuracy_percent, result.as_dict()["inputs"]["seeded"]) == (95, False)


def test_top5_forgives_a_near_miss(lab, project):
    x = np.tile(np.arange(CLASSES, dtype="f4"), (4, 1))
    project.write("eval.npz", {"x": x, "labels": [19, 15, 14, 0]})
    assert [lab.check(dataset="eval.npz", scorer=name).accuracy_percent for name in ("top1", "top5")] == [25, 50]


def test_a_scorer_gets_outputs_and_samples_whose_shapes_differ(lab, project):
    project.write("m.onnx", models.unary("Neg", ("batch", "length")))
    as_folder(project, ({"x": np.ones(length), "wanted": -4} for length in (1, 2, 3, 4)))
    project.write("score.py", "def share(outputs, sample):\n    return outputs['y'].sum() / sample['wanted']\n")
    result = lab.check(dataset="samples", scorer="score.py:share")
    assert (result.accuracy_percent, result.agreement_percent) == (62.5, 100)


BAD_DATA = {
    "unequal": ({"x": X, "labels": LABELS[:30]}, "sample 30 has no 'labels'"),
    "missing": ({"image": X, "labels": LABELS}, "sample 0 lacks the input 'x'"),
    "empty": ({"x": X[:0], "labels": LABELS[:0]}, "the dataset is empty"),
    "label": ({"x": X, "labels": np.where(np.arange(40) == 7, 20, LABELS)}, "sample 7 has the label 20"),
    "negative": ({"x": X, "labels": np.where(np.arange(40) == 9, -1, LABELS)}, "sample 9 has the label -1"),
    "shape": ({"x": X[:, :5], "labels": LABELS}, "sample 0: 'x' has shape [5]"),
    "pickled": ({"x": np.array([{}] * 40), "labels": LABELS}, "pickled objects"),
    "not-an-archive": (b"x,label\n", "cannot be read as an .npz file"),
}


@pytest.mark.parametrize(("content", "said"), BAD_DATA.values(), ids=BAD_DATA)
def test_a_bad_dataset_is_refused_before_a_phone_is_used(lab, project, content, said):
    project.write("eval.npz", content)
    result = lab.check(dataset="eval.npz")
    assert (word(result), lab.phone.launches) == ("error/input", [])
    assert ("eval.npz" in result.message, said in result.message) == (True, True), result.message


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (None, "score.py"),
        ("def other(outputs, sample): ...", "score.py has no function 'f'"),
        ("import no_such_module", "score.py cannot be imported: ModuleNotFoundError at score.py:1"),
        ("def f(o, s):\n    return 1 / int(s['labels'] != 3)", "sample 3 made the scorer score.py:f raise Zero"),
        ("def f(o, s):\n    return float('nan')", "sample 0 made the scorer score.py:f return nan"),
        ("def f(o, s):\n    return 95", "a number from 0 to 1"),
        ("def f(o, s):\n    pass", "return None"),
    ],
)
def test_a_bad_scorer_is_refused_before_a_phone_is_used(lab, project, source, said):
    if source:
        project.write("score.py", source)
    result = lab.check(dataset="eval.npz", scorer="score.py:f")
    assert (word(result), said in result.message, lab.phone.launches) == ("error/input", True, []), result.message


def test_a_sample_that_the_model_rejects_is_named(lab, project):
    nodes = [models.node("Gather", ["table", "x"], ["y"])]
    sides = [models.value("x", (1,), models.INT64)], [models.value("y", (1, 2))]
    project.write("m.onnx", models.model(nodes, *sides, {"table": np.eye(2, dtype="f4")}))
    project.write("eval.npz", {"x": [0, 1] * 70 + [9]})
    result = lab.check(dataset="eval.npz")
    assert (word(result), "m.onnx rejects sample 140" in result.message) == ("error/input", True)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"scorer": "top1"}, "needs samples"),
        ({"dataset": "eval.npz", "scorer": "top3"}, "top1, top5 or FILE.py:FUNCTION"),
        ({"min": {"accuracy_percent": 9}}, "measured on a dataset"),
        ({"reference": "m.onnx", "inputs": "a.npz", "expected": "b.npz"}, "Keep one"),
        ({"reference": "m.onnx", "check_outputs": False}, "nothing would use it"),
        ({"reference": "gone.onnx"}, "gone.onnx"),
        ({"dataset": "gone.npz"}, "gone.npz"),
        ({"inputs": {"x": [[1], [2, 3]]}}, "'x' is not an array"),
        ({"inputs": {"z": X}}, "the dict of inputs has 'z'"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(lab, keys, said):
    result = lab.check(**keys)
    assert (word(result), said in result.message) == ("error/input", True), result.message


def test_a_call_takes_inputs_and_expected_as_dicts(lab):
    verdicts = [word(lab.check(inputs={"x": X}, expected={"y": y})) for y in (X, 2 * X)]
    assert verdicts == ["pass", "fail/output"]


def test_run_yields_each_samples_outputs_and_leaves_one_record(lab):
    x = dataset(300)["x"]
    with lab.open() as device:
        outputs = device.run("m.onnx", ({"x": row, "labels": [[1.5, 2]]} for row in x), threads=2)
    assert np.array_equal(np.concatenate([one["y"] for one in outputs]), x)
    assert [(word(result), result.latency_p50_ms > 0) for result in lab.results] == [("pass", True)]


@pytest.mark.parametrize(
    ("samples", "said"),
    [
        ([], "there are no samples"),
        ({"x": X}, "Give a list of dicts"),
        ([X[0]], "sample 0 is a ndarray"),
        ([{"x": X[0]}, {"z": X[1]}], "sample 1 lacks the input 'x'"),
        ((1 / 0 for _ in "x"), "raised ZeroDivisionError"),
    ],
)
def test_run_refuses_bad_samples_and_leaves_a_record(lab, samples, said):
    with lab.open() as device, pytest.raises(phonerack.HarnessError, match=said):
        device.run("m.onnx", samples)
    assert list(map(word, lab.results)) == ["error/input"]


@pytest.mark.parametrize(
    ("outputs", "label", "score"),
    [
        ({"logits": np.array([[0.1, 0.9]]), "count": np.array([7])}, 1, 1),
        ({"label": np.array([5]), "scores": np.array([[0.1, 0.9]])}, 5, 1),
        ({"label": np.array(["cat"], object), "scores": [{"cat": 0.9, "dog": 0.1}]}, "dog", 0),
        ({"logits": np.array([[np.nan, 0.9]])}, 0, 0),
    ],
)
def test_top1_finds_the_class_among_the_outputs(outputs, label, score):
    assert TopK("top1", (), False).score(outputs, Sample(0, "sample 0", {"labels": np.array(label)})) == score


def test_a_label_that_a_scikit_learn_model_lacks_is_refused():
    outputs = {"label": np.array([1]), "scores": [{0: 0.1, 1: 0.9}]}
    with pytest.raises(BadSample, match="has the label 2"):
        TopK("top1", (), False).score(outputs, Sample(0, "sample 0", {"labels": np.array(2)}))
