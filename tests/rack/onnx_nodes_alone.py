"""Judges a folder of node tests with onnxruntime, onnx and numpy alone. Any interpreter that has them can run it."""

import ctypes
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper


def read(path, info):
    kind, data = info.type.WhichOneof("value"), path.read_bytes()
    if kind == "sequence_type":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if kind == "optional_type":
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def is_foreign(value):
    """Of a type that numpy has only through ml_dtypes."""
    return isinstance(value, np.ndarray) and value.dtype.type.__module__ != "numpy"


def to_ort(array):
    if not is_foreign(array):
        return ort.OrtValue.ortvalue_from_numpy(array)
    proto = numpy_helper.from_array(array)
    value = ort.OrtValue.ortvalue_from_shape_and_type(list(array.shape), proto.data_type)
    ctypes.memmove(value.data_ptr(), proto.raw_data, len(proto.raw_data))
    return value


def from_ort(value):
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return numpy_helper.to_array(onnx.TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data))


def same(actual, expected, tolerance):
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            same(*pair, tolerance) for pair in zip(actual, expected, strict=True)
        )
    if expected is None or actual is None:
        return actual is expected
    if actual.shape != expected.shape:
        return False
    if expected.dtype == object:
        return actual.tolist() == expected.tolist()
    return np.allclose(actual.astype(np.float64), expected.astype(np.float64), equal_nan=True, **tolerance)


def judge(folder, tolerance):
    graph = onnx.load(folder / "model.onnx").graph
    feeds = {info.name: read(folder / f"input_{i}.pb", info) for i, info in enumerate(graph.input)}
    expected = [read(folder / f"output_{i}.pb", info) for i, info in enumerate(graph.output)]
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = ort.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
        if any(map(is_foreign, [*feeds.values(), *expected])):
            values = session.run_with_ort_values(None, {name: to_ort(array) for name, array in feeds.items()})
            actual = list(map(from_ort, values))
        else:
            actual = session.run(None, feeds)
    except Exception:
        return "fail/model"
    return "pass" if same(actual, expected, tolerance) else "fail/output"


if __name__ == "__main__":
    root = Path(sys.argv[1])
    tolerances = json.loads((root / "tolerances.json").read_text())
    (root / "alone.json").write_text(
        json.dumps({name: judge(root / name, given) for name, given in tolerances.items()})
    )
