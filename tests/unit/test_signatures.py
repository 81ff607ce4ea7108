"""The key `signature`, a signature's names, and .tflite models that keep state."""

import numpy as np
import pytest

from phonerack.cli import main
from phonerack.kinds import load_cases
from tests import tflite_models
from tests.project import word

ROWS = np.array([[-3, 0, 2, 5]], "f")


@pytest.fixture(autouse=True)
def _model(project):
    project.write("two.tflite", tflite_models.two_signatures())


@pytest.mark.parametrize("names", [("x", "y"), ("prefill_x:0", "prefill_y:0")], ids=["signature", "tensors"])
def test_a_signature_is_run_and_both_kinds_of_name_work(lab, project, names):
    x, y = names
    project.write("in.npz", {x: ROWS})
    project.write("out.npz", {y: np.sign(ROWS)})
    given = lab.check("two.tflite", signature="prefill", inputs="in.npz", expected="out.npz", outputs=y)
    assert (word(given), given.warnings) == ("pass", [])
    assert lab.phone.launches[-1].request["signature"] == "prefill"
    seeded = lab.check("two.tflite", signature="prefill", shapes={x: [7, 4]}, values={x: 2})
    assert seeded.as_dict()["inputs"]["shapes"] == {"prefill_x:0": (7, 4)}


def test_the_signatures_that_are_not_measured_are_named_until_one_is_chosen(lab):
    (warning,) = lab.check("two.tflite").warnings
    assert "only its signature 'decode' is measured, and not 'prefill'" in warning
    assert lab.check("two.tflite", signature="decode").warnings == []


def test_a_history_runs_the_signature_that_it_stored(lab):
    lab.new_run(history="h", accept=True)
    lab.check("two.tflite", signature="prefill")
    lab.new_run(history="h")
    lab.phone.launches.clear()
    assert lab.check("two.tflite", signature="prefill", threads=1).verdict == "fail"
    assert {(one.request["signature"], one.request["threads"]) for one in lab.phone.launches} == {
        ("prefill", 0),
        ("prefill", 1),
    }


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"signature": "prefil"}, "no signature 'prefil'. Did you mean 'prefill'?"),
        ({"model": "m.onnx", "signature": "a"}, "m.onnx has no signatures"),
        ({"shapes": {"x": [1, 4], "decode_x:0": [1, 4]}}, "two names of one tensor"),
        ({"values": {"xx": 1}}, "Did you mean 'x'?"),
    ],
)
def test_bad_input(lab, keys, said):
    result = lab.check(**{"model": "two.tflite"} | keys)
    assert (word(result), said in result.message) == ("error/input", True), result.message


def test_init_writes_the_signature_and_its_names(project):
    assert main(["init", "two.tflite", "--signature", "prefill"]) == 0
    (case,) = load_cases(project.dir / "two.slo.yaml")
    assert case.keys.signature == "prefill"
    assert "# input x: float32[?, 4]" in (project.dir / "two.slo.yaml").read_text()


def test_a_model_with_state_is_checked_after_a_new_load(lab, project):
    project.write("stream.tflite", tflite_models.streaming())
    assert word(lab.check("stream.tflite")) == "pass"
    assert lab.phone.launches[-1].request["reload"]


def test_an_empty_output_is_a_doubt(lab, project):
    result = lab.check(project.write("none.tflite", tflite_models.positives()), values={"x": [0, -1]})
    assert word(result) == "error/input"
    assert "output 'y' is empty" in result.message


def test_samples_and_their_outputs_go_by_the_signatures_names(lab):
    with lab.open() as device:
        keys = {"signature": "prefill", "reference": "two.tflite", "min": {"agreement_percent": 99}}
        (outputs,) = device.run("two.tflite", [{"x": ROWS}], **keys)
    assert (list(outputs), outputs["prefill_y:0"].tolist()) == (["y"], np.sign(ROWS).tolist())
    assert lab.results[0].agreement_percent == 100
