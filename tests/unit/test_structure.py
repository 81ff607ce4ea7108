"""Rules of the design that import-linter cannot hold."""

import ast
import re

import numpy as np
import pytest

from phonerack.api import script_origin
from phonerack.spec.backends import BACKENDS
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.keys.work import SubjectKeys
from phonerack.subjects.model.subject import ModelSubject
from phonerack.support.cache import PACKAGE_DIR
from tests import models
from tests.decoders import decoder
from tests.tflite_models import two_signatures

# For each key of a subject, two tests that differ only in that key.
TWO_SUBJECTS = {
    "model": ({}, {"model": "other.onnx"}),
    "shapes": ({"model": "free.onnx", "shapes": {"seq": 3}}, {"model": "free.onnx", "shapes": {"seq": 4}}),
    "inputs": ({}, {"inputs": "in.npz"}),
    "values": ({"values": {"x": 1}}, {"values": {"x": 2}}),
    "signature": ({"model": "two.tflite"}, {"model": "two.tflite", "signature": "decode"}),
    "outputs": ({}, {"outputs": ["h1"]}),
    "generate": tuple({"model": "decoder.onnx", "generate": {"prompt_tokens": 2, "new_tokens": n}} for n in (2, 3)),
    "period_ms": ({"period_ms": 10}, {"period_ms": 20}),
    "state": ({"values": {"x": 0}}, {"state": {"x": "y"}}),
    "alongside": tuple({"alongside": [{"model": name}]} for name in ("m.onnx", "other.onnx")),
    "providers": ({"providers": ["cpu"]}, {"providers": ["xnnpack"]}),
    "threads": ({}, {"threads": 2}),
    "session_config": ({}, {"session_config": {"session.disable_prepacking": 1}}),
    "provider_options": ({"providers": ["cpu"]}, {"providers": ["cpu"], "provider_options": {"a": 1}}),
    "custom_ops": ({}, {"custom_ops": ["org.example:operators:1.0"]}),
    "runtime": ({}, {"runtime": {"aar": "1.20.0"}}),
}


def subject_of(keys):
    case = make_case("m", {"model": "m.onnx"} | keys, script_origin())
    return ModelSubject.of(case, case.providers("android")[0], Runtime())


@pytest.mark.parametrize("key", SubjectKeys.model_fields)
def test_every_key_of_the_subject_changes_the_fingerprint(lab, project, key):
    project.write("other.onnx", models.layers(2, 16, seed=1))
    project.write("free.onnx", models.square((2, "seq")))
    project.write("two.tflite", two_signatures())
    project.write("decoder.onnx", decoder())
    project.write("in.npz", {"x": np.ones((1, 16), "f")})
    one, other = map(subject_of, TWO_SUBJECTS[key])
    assert one.fingerprint("android") != other.fingerprint("android")


def test_effort_and_policy_leave_the_fingerprint_alone(lab):
    keys = {"runs": 7, "launches": 3, "energy": True, "max": {"load_ms": 1}, "tolerance": {"atol": 1}}
    assert subject_of(keys).fingerprint("android") == subject_of({}).fingerprint("android")


def test_no_code_outside_a_backends_folder_names_a_backend_or_its_formats():
    """`litert` is also a key under `runtime`, and a flag of build-runner, so the two modules that read those may."""
    names = {name for row in BACKENDS for name in (row.name, row.title, row.distribution, *row.formats)}
    allowed = re.compile(r"subjects/model/backends/\w+/|spec/backends.py")
    found = {
        (path.relative_to(PACKAGE_DIR).as_posix(), node.value)
        for path in PACKAGE_DIR.rglob("*.py")
        if not allowed.match(path.relative_to(PACKAGE_DIR).as_posix())
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and node.value in names
    }
    assert found == {("spec/runtime.py", "litert"), ("cli/build_runner.py", "litert")}


@pytest.mark.parametrize("folder", ["gate", "compare", "history", "measure", "devices"])
def test_the_gate_names_no_feature_of_a_model(folder):
    words = re.compile(r"dataset|encoder|alongside|custom.op", re.IGNORECASE)
    paths = list((PACKAGE_DIR / folder).rglob("*.py"))
    assert paths
    assert [path.name for path in paths if words.search(path.read_text(encoding="utf-8"))] == []
