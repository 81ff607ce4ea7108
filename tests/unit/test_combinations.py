"""Most false greens lie where two features meet. So seeded mixes of features each get one planted fault, or none."""

import random

import numpy as np
import pytest
import yaml

from tests import models
from tests.classifiers import CLASSES, dataset
from tests.models import node, value
from tests.project import word
from tests.scripted import faults

FEATURES = ("dataset", "reference", "state", "pace", "alongside", "cache", "pool", "detached")
SOURCES = ("limits", "baseline", "against", "history", "against and history", "untracked")
FAULTS = ("slower", "wrong", "larger", "gone")
MIXES = 60


def model(has_state, shift=0, padding_bytes=0, version=1):
    """A classifier. On a scripted device its time follows the size of its file, which the padding adds to."""
    nodes, inputs, outputs = [node("MatMul", ["x", "w"], ["y"])], [value("x", (1, CLASSES))], [value("y", (1, CLASSES))]
    if has_state:
        nodes.append(node("Add", ["sum", "x"], ["next"]))
        inputs.append(value("sum", (1, CLASSES)))
        outputs.append(value("next", (1, CLASSES)))
    proto = models.model(nodes, inputs, outputs, {"w": np.roll(np.eye(CLASSES, dtype="f"), shift, axis=1)})
    proto.model_version, proto.doc_string = version, "-" * padding_bytes
    return proto


class Mix:
    """One test, as it was accepted and merged. Each source of an old side comes up with each fault."""

    def __init__(self, lab, project, seed):
        self.lab, self.project, self.random = lab, project, random.Random(seed)
        self.source = SOURCES[seed % len(SOURCES)]
        self.features = {feature for feature in FEATURES if self.random.random() < 0.5}
        self.name = "ignored.onnx" if self.source == "untracked" else "m.onnx"
        self.device = "pool" if "pool" in self.features else "phone"
        self.phones = lab.pool if "pool" in self.features else [lab.phone]
        for name in self.name, "original.onnx":
            project.write(name, model("state" in self.features))
        project.write("beside.onnx", models.layers(1, 16))
        project.write("eval.npz", dataset(40))
        self.keys = self._keys()
        project.write("m.slo.yaml", yaml.safe_dump(self.keys))
        self.flags = {}
        if self.source in ("history", "against and history", "untracked"):
            lab.new_run(history="h", accept=True)
            assert word(self._result()) == "pass"
            self.flags["history"] = "h"
        if self.source in ("against", "against and history", "untracked"):
            self.flags["against"] = lab.commit()

    def __repr__(self):
        return f"{self.source}: {self.keys}"

    def _keys(self):
        by_feature = {
            "dataset": {"dataset": "eval.npz"},
            "reference": {"reference": "original.onnx"},
            "state": {"state": {"sum": "next"}},
            "pace": {"period_ms": 50},
            "alongside": {"alongside": [{"model": "beside.onnx", "period_ms": 100}]},
            "cache": {"cache": True},
            "detached": {"detached": True},
        }
        by_source = {
            "limits": {"max": {"latency_p50_ms": 2.5, "model_size_mb": 1}},
            "baseline": {"baseline": {"model": "original.onnx"}, "regression": {"model_size_mb": 10}},
        }
        keys = {"model": self.name, "providers": "cpu"} | by_source.get(self.source, {})
        for feature in sorted(self.features & by_feature.keys()):
            keys |= by_feature[feature]
        if self.source == "limits" and "dataset" in self.features:
            keys["min"] = {"accuracy_percent": 90}
        return keys

    def change(self, **how):
        self.project.write(self.name, model("state" in self.features, version=2, **how))

    def plant(self, fault):
        """Returns the causes for which the test may be red."""
        if fault == "slower":
            self.change(padding_bytes=1000)
            return {"slo", "regression"}
        if fault == "larger":  # and no slower
            self.change(padding_bytes=2_000_000)
            for phone in self.phones:
                phone.time_follows_size = False
            return {"slo", "regression"}
        return self._wrong() if fault == "wrong" else self._gone()

    def _wrong(self):
        has_no_judge = self.source in ("limits", "baseline") and not {"dataset", "reference"} & self.features
        if has_no_judge or self.random.random() < 0.3:  # the device is what gets it wrong
            for phone in self.phones:
                phone.script = lambda launch: faults.wrong_outputs
            return {"output", "slo"}
        self.change(shift=1)
        return {"output", "slo", "regression", "unavailable"}

    def _gone(self):
        files = {"dataset": "eval.npz", "reference": "original.onnx", "alongside": "beside.onnx"}
        gone = self.random.choice(["phone", self.name, *(files[one] for one in sorted(self.features & files.keys()))])
        if gone != "phone":
            (self.project.dir / gone).unlink()
            return {"input"}
        for phone in self.phones:
            phone.absent_until_s = 1e9
        return {"device"}

    def runs(self):
        """Two in a row, because a history may remember the first."""
        for _ in range(2):
            self.lab.new_run(**self.flags)
            yield self._result()

    def _result(self):
        (result,) = self.lab.run_file(device=self.device).values()
        return result


@pytest.mark.parametrize("seed", range(MIXES))
def test_a_planted_fault_never_exits_0(lab, project, seed):
    mix = Mix(lab, project, seed)
    fault = FAULTS[seed // len(SOURCES) % len(FAULTS)]
    causes = mix.plant(fault)
    for result in mix.runs():
        assert result.decision.blocks, f"{fault} passed with {mix}"
        assert set(result.causes) <= causes, f"{fault} with {mix}: {result.message}"


@pytest.mark.parametrize("seed", range(MIXES // 2))
def test_a_sound_change_passes(lab, project, seed):
    mix = Mix(lab, project, seed)
    mix.change()
    for result in mix.runs():
        assert word(result) == "pass", f"{mix}: {result.message}"
        assert result.waived == []
