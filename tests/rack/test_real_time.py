"""A pace, a state and other models, in both runners and with both backends."""

import subprocess
import sys
import zipfile

import numpy as np
import pytest

import phonerack
from tests import models, tflite_models
from tests.project import verdict_of, word
from tests.rack import assets
from tests.slo.make_models import mobilenet

X = np.array([1, 2, 3], np.float32)
LITERT = pytest.mark.skipif(assets.ABI != "x86_64", reason="only x86_64 Android libraries run on a virtual phone")


@pytest.fixture(params=["host", "a"], ids=["python", "java"])
def device(request, rack):
    with phonerack.Rack().open(request.param) as opened:
        yield opened


@pytest.mark.parametrize("suffix", ["onnx", pytest.param("tflite", marks=LITERT)])
def test_a_model_keeps_its_pace_and_its_state_beside_another(project, device, suffix):
    name = project.write(f"sum.{suffix}", (models if suffix == "onnx" else tflite_models).running_sum()).name
    stream = {"state": {"sum": "next"}, "period_ms": 20, "threads": 1}
    other = {"model": name, **stream, "period_ms": 7}
    result = device.check(name, **stream, alongside=[other], warmup=1, runs=10, launches=1, max={"real_time_factor": 1})
    (launch,) = result.launches
    assert len(launch["lags_ns"]) == len(launch["latencies_ns"]) == 10
    assert min(launch["lags_ns"]) >= 0
    assert len(launch["alongside"][0]["lags_ns"]) > 5
    samples = [{"x": X * step} for step in range(5)]
    ys = [outputs["y"] for outputs in device.run(name, samples, state=stream["state"])]
    np.testing.assert_array_equal(ys, np.cumsum([sample["x"] for sample in samples], axis=0))


def test_a_growing_state_that_is_slower_than_its_period_is_always_late(project, device):
    project.write("m.onnx", models.growing())
    keys = {"state": {"past": "present"}, "period_ms": 0.001, "warmup": 150, "runs": 150, "launches": 1}
    result = verdict_of(device.check, "m.onnx", **keys, max={"late_percent": 50})
    assert (word(result), result.late_percent) == ("fail/slo", 100)


@pytest.mark.thorough
def test_a_sustained_run_and_a_detached_job_follow_the_pace(project, check):
    other = {"model": "m.onnx", "period_ms": 10}
    result = check(period_ms=50, sustain_s=2, alongside=[other], detached=True)
    assert word(result) == "pass", result.message
    assert 20 <= result.launches[-1]["monitor"]["runs"] <= 41
    assert max(point["latency_ms"] for point in result.as_dict()["sustained"][1:]) < 40


@pytest.fixture(scope="module")
def silero(tmp_path_factory):
    folder = tmp_path_factory.mktemp("silero")
    subprocess.run(
        [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "silero-vad==6.2.0"], cwd=folder, check=True
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return wheel.read("silero_vad/data/silero_vad.onnx")


@pytest.mark.thorough
def test_silero_vad_beside_a_camera_gives_a_plain_loops_outputs(project, device, silero):
    import onnxruntime

    project.write("vad.onnx", silero)
    project.write("camera.onnx", mobilenet())
    frames = (np.random.RandomState(0).normal(0, 0.1, (200, 1, 576)) * np.sin(np.arange(576) / 9)).astype("f")
    project.write("frame.npz", {"input": frames[0]})
    keys = {"values": {"sr": 16000}, "state": {"state": "stateN"}, "threads": 1}
    camera = {"model": "camera.onnx", "period_ms": 33.3, "threads": 1}
    result = device.check(
        "vad.onnx", inputs="frame.npz", period_ms=32, alongside=[camera], **keys, launches=1, max={"late_percent": 20}
    )
    assert result.as_dict()["alongside"][0]["metrics"]["late_percent"] < 50
    print(result.metrics, result.notes, result.as_dict()["alongside"])

    session, state, plain = onnxruntime.InferenceSession(silero), np.zeros((2, 1, 128), "f"), []
    for frame in frames:
        speech, state = session.run(["output", "stateN"], {"input": frame, "state": state, "sr": np.array(16000)})
        plain.append(speech)
    ours = [outputs["output"] for outputs in device.run("vad.onnx", [{"input": frame} for frame in frames], **keys)]
    np.testing.assert_array_equal(ours, plain)
