"""Every sample, array and module counts as the user gave it, or an error names it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phonerack.subjects.model.inputs.dataset import Dataset
from phonerack.subjects.model.inputs.shapes import transposition
from phonerack.verdict.accuracy import is_chance
from tests import models, tflite_models
from tests.classifiers import CLASSES, classifier, dataset
from tests.models import node, value
from tests.project import word

X, LABELS = dataset(40).values()


@pytest.fixture(autouse=True)
def _files(lab, project):
    project.write("m.onnx", classifier())
    project.write("eval.npz", dataset(40))


def refusal(result):
    assert word(result) == "error/input"
    return result.message


def test_a_folders_samples_are_read_at_any_depth_and_in_the_order_of_their_numbers(project):
    names = ["easy/2.npz", "easy/10.npz", "frame_9.npz", "frame_10.npz", "hard/more/1.npz"]
    for name in names:
        project.write(f"samples/{name}", {"x": X[0]})
    (project.dir / "samples/hard/circle").symlink_to("..")
    assert [sample.name for sample in Dataset(project.dir / "samples", "here").samples()] == names


def test_a_sample_in_another_format_is_named(lab, project):
    project.write("samples/0.npz", {"x": X[0]})
    np.save(project.dir / "samples/1.npy", X[1])
    assert "has 1.npy, which would not be used" in refusal(lab.check(dataset="samples"))


@pytest.mark.parametrize("name", ["label", "Labels", "y", "targets", "labels.csv"])
def test_labels_under_another_name_are_named(lab, project, name):
    project.write("samples/0.npz", {"x": X[0]} | ({} if "." in name else {name: LABELS[0]}))
    project.write(f"samples/{name if '.' in name else 'README.md'}", "text")
    assert f"has '{name}', which is not read as its labels" in refusal(lab.check(dataset="samples"))


def test_an_array_that_values_would_replace_is_named(lab):
    assert "has 'x', which 'values' or 'state' gives too" in refusal(lab.check(dataset="eval.npz", values={"x": 1}))


def test_an_array_for_an_input_that_has_a_default_is_fed(lab, project):
    proto = classifier()
    proto.graph.input.append(value("gain", ()))
    project.write("m.onnx", proto)
    project.write("eval.npz", {"x": X, "labels": LABELS, "gain": -np.ones(40, "f")})
    assert lab.check(dataset="eval.npz").accuracy_percent == 0


@pytest.mark.parametrize("key", ["dataset", "inputs"])
def test_numbers_on_another_scale_than_a_quantised_input_are_refused_and_outliers_are_not(lab, project, key):
    project.write("int8.tflite", tflite_models.cnn(is_int8=True))
    images = np.random.default_rng(0).uniform(-1, 1, (1, 16, 16, 3)).astype("f")
    images[0, 0, 0, 0] = 99
    for scale, verdict in (1, "pass"), (255, "error/input"):
        project.write("images.npz", {"image": images * scale})
        result = lab.check("int8.tflite", shapes={"image": [1, 16, 16, 3]}, **{key: "images.npz"})
        assert word(result) == verdict, result.message
    assert "so it would be clipped" in result.message


def test_each_scorer_has_its_own_imports(lab, project):
    for folder, score in ("a", 1), ("b", 0):
        project.write(f"{folder}/helpers/early.py", f"SCORE = {score}")
        project.write(f"{folder}/late.py", f"SCORE = {score}")
        text = (
            "from helpers.early import SCORE\n\ndef f(outputs, sample):\n    import late\n    return SCORE * late.SCORE"
        )
        project.write(f"{folder}/score.py", text)
    scores = [lab.check(dataset="eval.npz", scorer=f"{folder}/score.py:f").accuracy_percent for folder in "aba"]
    assert scores == [100, 0, 100]


def with_second_output(op, weights=None):
    proto = classifier()
    proto.graph.node.append(node(op, ["y", *(weights or ())], ["other"]))
    proto.graph.initializer.extend(models.model([], [], [], weights).graph.initializer)
    proto.graph.output.insert(0, value("other", None))
    return proto


def test_several_outputs_that_could_be_the_classes_need_an_order_unless_they_agree(lab, project):
    project.write("m.onnx", with_second_output("MatMul", {"embed": np.ones((CLASSES, 8), "f")}))
    assert "'outputs: [y, other]'" in refusal(lab.check(dataset="eval.npz"))
    assert lab.check(dataset="eval.npz", outputs=["y", "other"]).accuracy_percent == 100
    project.write("m.onnx", with_second_output("Softmax"))
    assert lab.check(dataset="eval.npz").accuracy_percent == 100


def test_a_scorer_of_the_users_leaves_to_the_reference_what_it_does_not_read(lab, project):
    project.write("original.onnx", with_second_output("Relu"))
    project.write("m.onnx", with_second_output("Neg"))
    for read, verdict in ("outputs['y']", "fail/output"), ("outputs['y'] + outputs.get('other') * 0", "pass"):
        project.write("score.py", f"def f(outputs, sample):\n    return float(({read}).argmax() == sample['labels'])")
        assert word(lab.check(dataset="eval.npz", reference="original.onnx", scorer="score.py:f")) == verdict


def test_top5_needs_more_than_five_classes(lab, project):
    project.write("m.onnx", models.unary("Relu", (1, 4)))
    project.write("eval.npz", {"x": X[:4, :4], "labels": LABELS[:4]})
    assert "any answer is among the top5" in refusal(lab.check(dataset="eval.npz", scorer="top5"))


@pytest.mark.parametrize("keys", [{"reference": "m.onnx"}, {"baseline": {"threads": 2}}])
def test_a_drop_is_not_gated_against_a_model_that_only_guesses(lab, project, keys):
    project.write("eval.npz", dataset(40, mislabelled=range(40)))
    assert "no better than chance" in refusal(lab.check(dataset="eval.npz", **keys))


def test_a_pull_request_may_repair_a_model_that_only_guessed(lab, project):
    project.write("old.onnx", classifier(gain=-1))
    assert word(lab.check(dataset="eval.npz", baseline={"model": "old.onnx"})) == "pass"


@given(st.integers(2, 50), st.integers(1, 500), st.integers(0, 2**32 - 1))
def test_guessing_is_chance_and_a_fair_classifier_is_not(classes, samples, seed):
    guesses = np.random.default_rng(seed).random((20, 20 * classes)) < 1 / classes
    assert sum(is_chance(one.tolist(), 1 / classes) for one in guesses) >= 18
    assert not is_chance([1] * 4 * samples + [0] * samples, 1 / classes)


def test_a_model_with_its_channels_last_agrees_with_its_original(lab, project):
    project.write("first.onnx", models.unary("Softmax", (1, 3, 4, 5), opset=11))
    last = models.unary("Softmax", (1, 4, 5, 3), opset=11)
    project.write("m.onnx", last)
    assert word(lab.check(reference="first.onnx")) == "pass"
    project.write("images.npz", {"x": np.random.default_rng(0).random((3, 4, 5, 3))})
    assert lab.check(reference="first.onnx", dataset="images.npz", min={"agreement_percent": 99}).verdict == "pass"
    assert ".transpose(2, 0, 1), because a reshape" in refusal(lab.check("first.onnx", dataset="images.npz"))


@given(st.lists(st.integers(1, 4), min_size=3, max_size=5), st.randoms(use_true_random=False))
def test_a_transposition_fits_and_is_given_only_where_it_is_needed(shape, random):
    declared = tuple(random.sample(shape, len(shape)))
    axes = transposition(tuple(shape), declared)
    assert axes is None or (np.empty(shape).transpose(axes).shape == declared != tuple(shape))
    assert transposition((1, 7, 8, 3), (1, 3, 7, 8)) == (0, 3, 1, 2)


def test_a_converted_models_tensors_are_paired_by_name_before_position(lab, project):
    def subtraction(image, background, order):
        inputs = [value(image), value(background)][::order]
        return models.model([node("Sub", [image, background], ["y"])], inputs, [value("y")])

    project.write("original.onnx", subtraction("image", "background", 1))
    project.write("m.onnx", subtraction("serving_default_image:0", "serving_default_background:0", -1))
    assert word(lab.check(reference="original.onnx")) == "pass"


def test_the_right_rows_in_another_order_are_said_to_be_so(lab, project):
    boxes = np.arange(12, dtype="f").reshape(1, 3, 4)
    project.write("m.onnx", models.unary("Identity", (1, 3, 4)))
    swapped = lab.check(inputs={"x": boxes}, expected={"y": boxes[:, [1, 0, 2]]})
    assert word(swapped) == "fail/output"
    assert "along axis 1, and only their order differs" in swapped.message
    assert "order" not in lab.check(inputs={"x": boxes}, expected={"y": boxes[:, [1, 1, 2]]}).message
