"""A seeded sample of ONNX's node tests. `make bench ONLY=onnx_nodes` runs them all."""

import sys

import pytest

import phonerack
from tests.rack import assets, onnx_nodes


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    return folder, onnx_nodes.write_cases(folder, sample=40)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["host", "a"], ids=["python", "java"])
def test_a_runner_gives_the_verdict_of_the_runtime_alone(rack, cases, name):
    folder, tolerances = cases
    expected = onnx_nodes.alone(sys.executable if name == "host" else assets.python_with(), folder)
    with phonerack.Rack().open(name) as device:
        got = {case: onnx_nodes.through(device, folder, case, tolerance)[0] for case, tolerance in tolerances.items()}
    carried = {case: verdict for case, verdict in got.items() if verdict != "error/unavailable"}
    assert carried == {case: expected[case] for case in carried}
    assert len(carried) >= (40 if name == "host" else 30)
    assert {"pass", "fail/model"} <= set(carried.values())
