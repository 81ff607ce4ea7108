"""The doctor's own models, which are made in code so that it needs no file and no download."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from phonerack.spec.runtime import Runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.protocol.values import Tensor, ValueSet
from phonerack.subjects.model.subject import ModelSubject
from phonerack.support.cache import cache_dir, file_sha256, made_once

if TYPE_CHECKING:
    from onnx import GraphProto

BULK_BYTES = 5_000_000
_LAYERS, _CHANNELS, _SIDE = 6, 32, 48


def small_cnn(runtime: Runtime) -> ModelSubject:
    """Takes a few milliseconds on one core of a phone, and has only operators that every provider takes."""
    return _subject("doctor-cnn", _cnn_graph, runtime)


def bulk_negation(runtime: Runtime) -> ModelSubject:
    """Negates BULK_BYTES of numbers, so that every byte which comes back can be checked."""
    return _subject("doctor-bulk", _negation_graph, runtime)


def is_negation(sent: ValueSet, returned: ValueSet) -> bool:
    import numpy as np

    from phonerack.subjects.model.files.arrays import to_array

    x, y = sent["x"], returned.get("y")
    return isinstance(x, Tensor) and isinstance(y, Tensor) and np.array_equal(to_array(y), -to_array(x))


def _subject(name: str, graph: Callable[[], GraphProto], runtime: Runtime) -> ModelSubject:
    folder = cache_dir("work") / f"doctor-{file_sha256(Path(__file__))[:16]}"
    path = made_once(folder / f"{name}.onnx", functools.partial(_write, graph))
    case = make_case(name, {"model": str(path), "providers": ["cpu"], "threads": 1}, Origin("doctor", folder))
    return ModelSubject.of(case, "cpu", runtime)


def _write(graph: Callable[[], GraphProto], target: Path) -> None:
    from onnx import helper

    # Old versions, so that any runtime which a user may choose can load it.
    model = helper.make_model(graph(), ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    target.write_bytes(model.SerializeToString())


def _cnn_graph() -> GraphProto:
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    random, nodes, weights = np.random.RandomState(0), [], []
    for layer in range(_LAYERS):
        # This scale keeps the values from shrinking into subnormal numbers, which are slow on some CPUs.
        kernel = random.normal(0, (2 / (9 * _CHANNELS)) ** 0.5, (_CHANNELS, _CHANNELS, 3, 3))
        weights.append(numpy_helper.from_array(kernel.astype(np.float32), f"w{layer}"))
        nodes += [
            helper.make_node("Conv", [f"x{layer}", f"w{layer}"], [f"c{layer}"], kernel_shape=[3, 3], pads=[1] * 4),
            helper.make_node("Relu", [f"c{layer}"], [f"x{layer + 1}"]),
        ]
    shape = (1, _CHANNELS, _SIDE, _SIDE)
    first, last = (helper.make_tensor_value_info(f"x{layer}", TensorProto.FLOAT, shape) for layer in (0, _LAYERS))
    return helper.make_graph(nodes, "cnn", [first], [last], weights)


def _negation_graph() -> GraphProto:
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, (BULK_BYTES // 4,)) for name in ("x", "y"))
    return helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "negation", [x], [y])
