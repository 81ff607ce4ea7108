"""A model that is sound, but beyond what a runtime's Java API can do, is never blamed."""

import numpy as np
import pytest

from phonerack.spec.runtime import Runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.subject import ModelSubject
from tests import models, tflite_models
from tests.models import node, value
from tests.project import word
from tests.scripted import faults


@pytest.mark.parametrize("given", [["x"], ["x", "gain"]])
def test_an_input_that_has_an_initializer_cannot_be_given_on_a_phone(project, given):
    graph = [node("Mul", ["x", "gain"], ["y"])], [value("x"), value("gain")], [value("y")]
    project.write("m.onnx", models.model(*graph, {"gain": np.ones(3, "f")}))
    project.write("in.npz", dict.fromkeys(given, np.ones(3, "f")))
    case = make_case("m", {"model": "m.onnx", "inputs": "in.npz"}, Origin("test", project.dir))
    workload = ModelSubject.of(case, "cpu", Runtime()).workload
    problem = workload.backend.uncarried(workload.model.facts, workload.inputs, workload.outputs) or ""
    assert ("input 'gain' also has an initializer" in problem) == ("gain" in given)


@pytest.mark.parametrize(("shapes", "verdict"), [({"image": [1, 8, 8, 3]}, "error/unavailable"), ({}, "fail/model")])
def test_a_model_that_javas_interpreter_cannot_allocate_before_it_is_resized(lab, project, shapes, verdict):
    project.write("m.tflite", tflite_models.cnn())
    said = "Internal error: Unexpected failure when preparing tensor allocations: reshape.cc"
    lab.phone.script = lambda launch: faults.refusal("load", said)
    assert word(lab.check("m.tflite", shapes=shapes)) == verdict


@pytest.mark.parametrize(("providers", "verdict"), [("providers: gpu", "error/unavailable"), ("", "skip")])
def test_a_provider_whose_api_cannot_take_the_model_is_unavailable_and_skipped_unless_named(
    lab, project, providers, verdict
):
    project.write("m.tflite", tflite_models.cnn())
    lab.phone.providers["gpu"] = ()
    refusal = faults.refusal("api", "its API cannot resize 'image'", stage="start")
    lab.phone.script = lambda launch: refusal if launch.request["provider"] == "gpu" else None
    assert word(lab.run_file(f"model: m.tflite\n{providers}")["m-gpu"]) == verdict
