"""ONNX Runtime ignores the sizes that a session gives to the free dimensions of an .ort file."""

import onnxruntime
import pytest

from phonerack.api import script_origin
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.subject import ModelSubject
from tests import models


def to_ort(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path.with_suffix(".ort"))
    onnxruntime.InferenceSession(path, options)


@pytest.fixture(autouse=True)
def _models(project):
    for name, shape in {"free": ("batch", 3), "fixed": (1, 3)}.items():
        to_ort(project.write(f"{name}.onnx", models.square(shape)))


@pytest.mark.parametrize(("file", "size"), [("free.onnx", 2), ("free.ort", "batch")])
def test_the_runtime_fixes_only_an_onnx_files_dimensions(project, file, size):
    options = onnxruntime.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    assert onnxruntime.InferenceSession(project.dir / file, options).get_inputs()[0].shape == [size, 3]


@pytest.mark.parametrize(
    ("file", "provider", "is_warned"),
    [
        ("free.ort", "xnnpack", True),
        ("free.ort", "cpu", False),
        ("fixed.ort", "xnnpack", False),
        ("free.onnx", "xnnpack", False),
    ],
)
def test_only_a_session_that_needs_them_fixed_is_warned_of(lab, file, provider, is_warned):
    subject = ModelSubject.of(make_case("m", {"model": file}, script_origin()), provider, Runtime())
    workload = subject.workload
    warnings = workload.backend.session_warnings(workload.model, StagedModel.on(lab.phone, subject).session)
    assert ["fix-dimensions MODEL.onnx batch=1" in warning for warning in warnings] == [True] * is_warned
