"""`phonerack tune` and `phonerack bench` on two phones, with real inference."""

import json

import numpy as np
import pytest

from tests import models
from tests.models import node
from tests.project import BRIEF_YAML

pytestmark = pytest.mark.thorough


def repeating(times, last="Identity"):
    """Multiplies by the identity matrix so many times, which changes the cost and not the answer."""
    nodes = [node("MatMul", [f"h{i}" if i else "x", "w"], [f"h{i + 1}"]) for i in range(times)]
    sides = ([models.value(name, (64, 256))] for name in "xy")
    return models.model([*nodes, node(last, [f"h{times}"], ["y"])], *sides, {"w": np.eye(256, dtype="f")})


def test_tune_rejects_a_faster_wrong_model_and_picks_the_fastest_right_one(project, rack):
    project.write("slow.onnx", repeating(400))
    project.write("middle.onnx", repeating(100))
    project.write("fast.onnx", repeating(8))
    project.write("wrong.onnx", repeating(1, last="Neg"))
    project.write("m.slo.yaml", f"model: slow.onnx\n{BRIEF_YAML}")
    project.write("tuned.json", json.dumps({"format": 1, "devices": {}, "everywhere": None}, indent=2))  # an older one
    run = project.phonerack("tune", "m.slo.yaml", "--try", "model=wrong.onnx,middle.onnx,fast.onnx", "-o", "tuned.json")
    assert run.status == 0, run
    print(run.stdout)
    tuned = json.loads((project.dir / "tuned.json").read_text())
    assert (list(tuned["devices"]), tuned["everywhere"]) == (["a", "b"], {"model": "fast.onnx"})
    for device in tuned["devices"].values():
        assert (device["best"], device["ties"]) == ({"model": "fast.onnx"}, [])
        assert [(one["setting"], one["causes"]) for one in device["rejected"]] == [
            ({"model": "wrong.onnx"}, ["output"])
        ]
    assert run.stdout.count("The winner is confirmed.") == 2


def test_bench_gives_json_for_every_phone(project, rack):
    run = project.phonerack("bench", "m.onnx", "--threads", "1", "--json")
    assert run.status == 0, run
    measured = [result for result in json.loads(run.stdout) if result["provider"] == "cpu"]
    assert [(one["device"], one["metrics"]["latency_p50_ms"] > 0) for one in measured] == [("a", True), ("b", True)]
