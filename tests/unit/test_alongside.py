"""`alongside`: other models that run in the main one's launches."""

import pytest

from phonerack.errors import InputError
from phonerack.subjects.model.files.arrays import to_array, to_tensor
from phonerack.subjects.model.protocol.values import decode, encode
from tests import models, tflite_models
from tests.project import word
from tests.scripted import faults

CAMERA = models.layers(2, 16, seed=1)
BESIDE = {"alongside": [{"model": "camera.onnx", "period_ms": 33.3}], "launches": 1}


@pytest.fixture(autouse=True)
def _camera(project):
    project.write("camera.onnx", CAMERA)


def when_beside(fault):
    return lambda launch: fault if launch.request.get("alongside") else None


def test_each_has_its_own_latency_and_lateness_in_the_record_and_inherits_nothing(lab):
    others = [{"model": "camera.onnx", "period_ms": 33.3}, {"model": "camera.onnx", "period_ms": 1, "threads": 2}]
    result = lab.check(alongside=others, threads=1, launches=1)
    records = result.as_dict()["alongside"]
    assert (word(result), [one["metrics"]["late_percent"] for one in records]) == ("pass", [0, 100])
    assert records[0]["metrics"]["latency_p50_ms"] == pytest.approx(CAMERA.ByteSize() / 1000, rel=0.05)
    assert [one["threads"] for one in lab.phone.launches[-1].request["alongside"]] == [0, 2]
    assert "late_percent" in result.unavailable


def test_a_wrong_output_of_one_fails_the_test(lab):
    def negate(device, transcript):
        (values,) = decode(transcript.blobs["outputs-0"])
        transcript.blobs["outputs-0"] = encode([{"y": to_tensor(-to_array(values["y"]))}])
        transcript.result["alongside"][0]["outputs_sha256"] = "negated"

    lab.phone.script = when_beside(negate)
    result = lab.check(**BESIDE)
    assert word(result) == "fail/output"
    assert "camera.onnx, which runs alongside: output 'y'" in result.message


@pytest.mark.parametrize("lose", [lambda t: t.blobs.pop("outputs-0"), lambda t: t.result.pop("alongside")])
def test_a_launch_that_says_nothing_of_one_is_never_a_pass(lab, lose):
    lab.phone.script = when_beside(lambda device, transcript: lose(transcript))
    assert lab.check(**BESIDE).verdict == "error"


def test_one_that_crashes_alone_is_named(lab):
    lab.phone.script = faults.on_model(CAMERA, faults.crash)
    result = lab.check(**BESIDE)
    assert (word(result), result.message.startswith("camera.onnx, which runs alongside")) == ("fail/crash", True)


def test_one_that_fails_only_in_company_is_named(lab):
    lab.phone.script = when_beside(faults.refusal("alongside", "0: out of memory"))
    result = lab.check(**BESIDE)
    assert word(result) == "fail/model"
    assert "camera.onnx runs alone, but failed alongside m.onnx: out of memory" in result.message


@pytest.mark.parametrize(("left_on_cpu", "verdict"), [((), "pass"), (("MatMul", "Tanh"), "fail/fallback")])
def test_the_provider_of_each_is_proved(lab, left_on_cpu, verdict):
    lab.phone.providers["xnnpack"] = left_on_cpu
    assert word(lab.check(alongside=[{"model": "camera.onnx", "provider": "xnnpack"}], launches=1)) == verdict


@pytest.mark.parametrize("source", ["against", "history"])
def test_a_change_to_one_is_compared_with_the_old_one_beside_the_old_side(lab, project, source):
    keys = {"alongside": BESIDE["alongside"]}
    if source == "history":
        lab.new_run(history="h", accept=True)
        lab.check(**keys)
    lab.new_run(**{"history": "h"} if source == "history" else {"against": lab.commit()})
    bigger = project.write("camera.onnx", models.layers(4, 16))
    lab.phone.launches.clear()

    def slow_beside_the_bigger(device, transcript):
        transcript.result["latencies_ns"] = [2 * one for one in transcript.result["latencies_ns"]]

    lab.phone.script = lambda launch: (
        slow_beside_the_bigger if str(bigger) in launch.request["side_files"] and launch.is_timed else None
    )
    assert word(lab.check(**keys)) == "fail/regression"


def test_a_detached_job_runs_them_too(lab):
    result = lab.check(**BESIDE, detached=True)
    assert (word(result), result.as_dict()["alongside"][0]["metrics"]["late_percent"]) == ("pass", 0)


def test_models_of_two_backends_are_bad_input_with_the_line(lab, project):
    project.write("camera.tflite", tflite_models.running_sum())
    text = "model: m.onnx\nproviders: cpu\nalongside:\n  - model: camera.onnx\n  - model: camera.tflite\n"
    (result,) = lab.run_file(text).values()
    assert (word(result), result.message[:14]) == ("error/input", "m.slo.yaml:5: ")
    assert "A runner has one runtime" in result.message


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{period_ms: 5}", "m.slo.yaml:3: no model is named"),
        ("{model: camera.onnx, period_ms: 0}", "m.slo.yaml:3: .*0 is not from"),
        ("{model: camera.onnx, max: {load_ms: 1}}", "m.slo.yaml:3: .*unknown key 'max'"),
    ],
)
def test_a_bad_entry_names_its_line(lab, entry, message):
    with pytest.raises(InputError, match=message):
        lab.run_file(f"model: m.onnx\nalongside:\n  - {entry}\n")
