"""Accuracy with real inference, on this machine and on a virtual phone."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from sklearn.metrics import accuracy_score

import phonerack
from phonerack.model import quantise
from tests import models, tflite_models
from tests.classifiers import classifier, dataset
from tests.git import commit
from tests.project import BRIEF, verdict_of, word
from tests.slo.make_models import write_digits_network

KEYS = "dataset: digits-eval.npz\nproviders: cpu\nthreads: 1\nwarmup: 1\nruns: 5\n"
KEYS += "session_config: {session.x64quantprecision: 1}\n"
NAMES = ("good", "uncalibrated", "rare")


@pytest.fixture(scope="module")
def _digits(tmp_path_factory):
    """Three successors of net.onnx: calibrated well, calibrated on dim images, and wrong on 5 % of the samples."""
    folder = tmp_path_factory.mktemp("digits")
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        write_digits_network(folder)
        np.savez(folder / "dim.npz", pixels=np.load(folder / "digits-calibration.npz")["pixels"] / 8)
        quantise(folder / "net.onnx", folder / "uncalibrated.onnx", [folder / "dim.npz"])
    shutil.copy(folder / "net.int8.onnx", folder / "good.onnx")
    onnx.save(_wrong_on_a_twentieth(folder), folder / "rare.onnx")
    return folder


def _wrong_on_a_twentieth(folder):
    """It lowers the score of one class, until half of that class's samples are lost."""
    proto, pixels = onnx.load(folder / "net.onnx"), np.load(folder / "digits-eval.npz")["pixels"]
    w1, w2, b1, b2 = (numpy_helper.to_array(one).copy() for one in proto.graph.initializer)
    logits = np.maximum(pixels @ w1 + b1, 0) @ w2 + b2
    margins = logits[:, 7] - np.delete(logits, 7, axis=1).max(axis=1)
    b2[7] -= np.sort(margins[margins > 0])[len(pixels) // 20]
    proto.graph.initializer[3].CopyFrom(numpy_helper.from_array(b2, "b2"))
    return proto


@pytest.fixture
def digits(_digits, project):
    shutil.copytree(_digits, project.dir, dirs_exist_ok=True)


def on_each(devices, **verdicts):
    return {f"{name}[{device}-cpu]": verdict for name, verdict in verdicts.items() for device in devices.split(",")}


def cases(**files):
    return "cases:\n" + "".join(f"  {name}: {{model: {model}.onnx}}\n" for name, model in files.items())


@pytest.mark.parametrize(
    ("device", "worse"),
    [
        ("a", "rare"),
        pytest.param("a", "uncalibrated", marks=pytest.mark.thorough),
        pytest.param("host", "rare", marks=pytest.mark.thorough),
        pytest.param("host", "uncalibrated", marks=pytest.mark.thorough),
    ],
)
def test_a_worse_model_fails_against_its_reference(rack, project, digits, device, worse):
    limits = "launches: 1\nreference: net.onnx\nmax: {accuracy_drop_points: 1}\n"
    project.write("m.slo.yaml", KEYS + limits + cases(good="good", worse=worse))
    run = project.pytest("--devices", device)
    assert run.verdicts() == on_each(device, good="pass", worse="fail/slo"), run
    if worse == "rare":
        assert "first_wrong_layer" in run.records[1]
    assert "accuracy_percent" in run.stdout


@pytest.mark.thorough
@pytest.mark.parametrize("flag", ["--slo-against=main", "--slo-history=h"])
def test_a_worse_model_fails_against_the_old_side(rack, project, digits, flag):
    keys = KEYS + "launches: 2\nregression: {latency_p50_ms: off}\n"
    project.write("m.slo.yaml", keys + cases(**dict.fromkeys(NAMES, "net")))
    commit(project)
    if "history" in flag:
        assert project.pytest("--devices", "a,host", flag, "--slo-accept").status == 0
    project.write("m.slo.yaml", keys + cases(**{name: name for name in NAMES}))
    run = project.pytest("--devices", "a,host", flag)
    assert run.verdicts() == on_each("a,host", good="pass", uncalibrated="fail/regression", rare="fail/regression"), run


def test_accuracy_is_scikit_learns_own_figure_for_the_same_outputs(on_phone, digits):
    data = dict(np.load("digits-eval.npz"))
    outputs = on_phone.run("rare.onnx", ({"pixels": row} for row in data["pixels"]), **BRIEF)
    figure = accuracy_score(data["labels"], [one["logits"].argmax() for one in outputs])
    result = on_phone.measure("rare.onnx", dataset="digits-eval.npz", **BRIEF)
    assert result.accuracy_percent == pytest.approx(100 * figure, abs=1e-9)


def test_an_int8_tflite_model_is_scored_from_floats(check, project):
    original = project.write("float.tflite", tflite_models.cnn(size_px=1, channels=[4])).read_bytes()
    project.write("int8.tflite", tflite_models.cnn(is_int8=True, size_px=1, channels=[4]))
    images = np.random.default_rng(0).uniform(-4, 4, (50, 1, 1, 3))
    labels = [np.argmax(tflite_models.run(original, image[np.newaxis].astype("f4"))) for image in images]
    project.write("eval.npz", {"image": images, "labels": labels})
    limits = {"accuracy_percent": 85, "agreement_percent": 90}
    result = check("int8.tflite", dataset="eval.npz", reference="float.tflite", min=limits)
    assert word(result) == "pass", result.message


def test_samples_are_pushed_once_and_again_if_they_are_damaged(check, phone, project):
    project.write("m.onnx", classifier())
    project.write("eval.npz", dataset(300))
    keys = {"dataset": "eval.npz", "min": {"accuracy_percent": 100}}
    first, second = (check(**keys).as_dict()["pushed_bytes"] for _ in range(2))
    assert (first > 300 * 80, second) == (True, 0)
    chunks = phone.shell("find /data/local/tmp/phonerack/files -maxdepth 1 -type f -size +9k -size -20k").split()
    for chunk in chunks:
        phone.shell(f"size=$(stat -c %s {chunk}); head -c $size /dev/zero >{chunk}")
    result = check(**keys)
    assert (word(result), "a part of the dataset" in result.as_dict()["retries"][0]["message"]) == ("pass", True)


def test_a_dataset_that_is_larger_than_the_storage_cap_stays_within_it(rack, phone, project):
    project.write("devices.yaml", f"max_stored_mb: 20\ndevices: {{a: {{serial: '{phone.serial}'}}}}")
    project.write("m.onnx", models.unary("GlobalMaxPool", (1, 4, 250_000)))
    x = np.zeros((12, 4, 250_000), "f4")
    x[np.arange(12), np.arange(12) % 4, np.arange(12)] = 1
    np.savez_compressed("eval.npz", x=x, labels=np.arange(12) % 4)
    with phonerack.Rack().open("a") as device:
        result = verdict_of(device.check, "m.onnx", dataset="eval.npz", min={"accuracy_percent": 100}, **BRIEF)
    assert word(result) == "pass", result.message
    assert int(phone.shell("du -sk /data/local/tmp/phonerack/files").split()[0]) < 20_000
