"""ONNX's own backend node tests, through a runner and through the same ONNX Runtime alone."""

import json
import random
import subprocess
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.project import verdict_of, word

ALONE = Path(__file__).with_name("onnx_nodes_alone.py")


def write_cases(folder, sample=None):
    """Lays the cases out as ONNX's own data folders are, and returns their names with their tolerances."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = sorted(load_model_tests(kind="node"), key=lambda case: case.name)
    for case in (cases := random.Random(0).sample(cases, sample) if sample else cases):
        (folder / case.name).mkdir()
        onnx.save(case.model, folder / case.name / "model.onnx")
        graph = case.model.graph
        for role, values, infos in zip(
            ("input", "output"), case.data_sets[0], (graph.input, graph.output), strict=True
        ):
            for index, (value, info) in enumerate(zip(values, infos, strict=False)):
                (folder / case.name / f"{role}_{index}.pb").write_bytes(_proto(value, info).SerializeToString())
    tolerances = {case.name: {"rtol": case.rtol, "atol": case.atol} for case in cases}
    (folder / "tolerances.json").write_text(json.dumps(tolerances))
    return tolerances


def _proto(value, info):
    if isinstance(value, onnx.TensorProto):
        return value
    if info.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, info.name)
    if info.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, info.name)
    return numpy_helper.from_array(np.asarray(value), info.name)


def alone(python, folder):
    """`pass`, `fail/model` or `fail/output` by case, from code that shares nothing with the product."""
    subprocess.run([python, ALONE, folder], check=True, capture_output=True)
    return json.loads((folder / "alone.json").read_text())


def through(device, folder, name, tolerance):
    case = folder / name
    keys = {"inputs": case, "expected": case, "tolerance": tolerance, "warmup": 0, "runs": 1, "launches": 1}
    result = verdict_of(device.check, case / "model.onnx", threads=1, **keys)
    return word(result), result.message
