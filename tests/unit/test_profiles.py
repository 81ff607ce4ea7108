"""Profiles in the forms that only an accelerator writes, and what holds for every profile."""

import itertools
import json
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phonerack.report.export import trace
from phonerack.subjects.model.backends.onnxruntime.trace import read_trace
from phonerack.subjects.model.backends.profile import Inference, NodeRun
from phonerack.subjects.model.profile.check import changes_text, slowest_text
from phonerack.subjects.model.profile.operators import operator_changes, summarise
from tests.unit.test_provider_profiles import QNN


def node(name, start_us, time_us, provider="CPU", op="Conv"):
    args = {"op_name": op, "provider": f"{provider}ExecutionProvider"}
    return {"cat": "Node", "name": f"{name}_kernel_time", "ts": start_us, "dur": time_us, "args": args}


def profile(time_us, *events, qnn_csv=""):
    run = {"cat": "Session", "name": "model_run", "ts": 0, "dur": time_us}
    return summarise(read_trace(json.dumps([*events, run]).encode(), qnn_csv.encode()))


def times(found):
    return [(one.node, pytest.approx(one.time_ms), one.time_is) for one in found.operators]


def test_without_timestamps_a_gpu_nodes_time_is_called_submission():
    found = profile(5000, node("a", 10, 20, "WebGpu"))
    assert (times(found), found.unattributed_ms) == ([("a", 0.02, "submission")], 4.98)
    assert "its nodes' times are only submission" in slowest_text({"inference": found})


def test_a_gpus_kernels_take_the_place_of_their_submission():
    kernels = [{"cat": "Api", "name": f"a&b&Conv&{name}", "ts": 9e6, "dur": 1500} for name in ("Transpose", "MatMul")]
    found = profile(5000, node("a&b", 10, 20, "WebGpu"), *kernels)
    assert times(found) == [("a&b", 3, "kernel")]
    assert "submission" not in slowest_text({"inference": found})


def test_qnns_cycles_become_time_inside_its_partition():
    text = """Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier
UNKNOWN,BACKEND,4000,CYCLES,BACKEND,ROOT,Accelerator (execute) time (cycles)
UNKNOWN,NODE,3000,CYCLES,BACKEND,SUB-EVENT,conv1:OpId_17 (cycles)
UNKNOWN,NODE,1000,CYCLES,BACKEND,SUB-EVENT,relu:OpId_24 (cycles)
UNKNOWN,BACKEND,2000,US,BACKEND,ROOT,Accelerator (execute) time
"""
    found = profile(2400, node("QNN_0", 0, 2300, "QNN", "QNN_0"), qnn_csv=text)
    assert times(found) == [("conv1", 1.5, "kernel"), ("relu", 0.5, "kernel"), ("QNN_0", 0.3, "wall")]


def test_a_loops_time_is_without_its_body():
    found = profile(1000, node("loop", 0, 900, op="Loop"), node("body", 100, 300), node("body", 500, 300))
    assert (times(found), found.operators[0].calls) == ([("body", 0.6, "wall"), ("loop", 0.3, "wall")], 2)


def test_a_node_that_left_its_provider_is_said_to_have_moved():
    old = profile(100, node("partition", 0, 90, "Nnapi"))
    new = profile(300, node("partition", 0, 90, "Nnapi"), node("selu", 100, 150), node("extra", 260, 10))
    changes = operator_changes(old, new, 0.1, 0.3, hidden={"selu"})
    assert [(one.node, one.change) for one in changes] == [("extra", "appeared"), ("selu", "moved")]


def inferences(*times_ms):
    """Each argument is one inference, as the time of each of its nodes."""
    runs = [[NodeRun(name, "Conv", "cpu", time_ms) for name, time_ms in one.items()] for one in times_ms]
    return summarise([Inference(sum(run.time_ms for run in nodes), nodes, []) for nodes in runs])


def told(changes):
    return changes_text([asdict(one) | {"phase": "inference"} for one in changes])


def test_added_and_removed_nodes_are_named_first_and_an_unchanged_one_never_grew():
    shared = {"conv1": 5, "conv2": 1, "conv3": 1}
    old = inferences(shared | {"gone": 0.1, "fused": 0.1})
    new = inferences(shared | {f"added{index}": 0.02 for index in range(28)})
    changes = operator_changes(old, new, old.time_ms, 1.5 * new.time_ms, kept={"fused"})
    assert told(changes) == (
        "operators: 28 nodes appeared, at 0.84 ms in all, led by added0 (Conv), added1 (Conv), added2 (Conv);"
        " gone (Conv) disappeared, saving 0.1 ms"
    )


@pytest.mark.parametrize(
    ("times_ms", "has_grown"), [((8, 8.1, 7.9), True), ((5.5, 5.5, 5.5), False), ((8, 5, 11), False)]
)
def test_a_node_grew_only_if_that_is_beyond_the_noise_of_launches_and_of_inferences(times_ms, has_grown):
    old = inferences({"conv1": 5, "conv2": 1})
    new = inferences(*({"conv1": time_ms, "conv2": 1} for time_ms in times_ms))
    text = told(operator_changes(old, new, old.time_ms, new.time_ms))
    assert ("conv1 (Conv) grew from 5 to 8 ms" if has_grown else "no one operator stands out") in text


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 50), st.integers(1, 999)), min_size=1))
def test_the_nodes_and_the_time_in_none_add_up_to_the_inference(steps):
    events, at_us = [], 0
    for name, gap_us, time_us in steps:
        events.append(node(name, at_us + gap_us, time_us))
        at_us += gap_us + time_us
    found = profile(at_us, *events)
    each_ms = [one.time_ms for one in found.operators]
    assert sum(each_ms) + found.unattributed_ms == pytest.approx(at_us / 1000)
    assert each_ms == sorted(each_ms, reverse=True)
    assert operator_changes(found, found, 1, 1) == []


@given(
    st.binary(max_size=40)
    | st.recursive(st.none() | st.text(max_size=3), st.lists).map(lambda v: json.dumps(v).encode())
)
def test_anything_else_is_refused_as_no_profile(data):
    with pytest.raises(ValueError, match=r"."):
        read_trace(data)


def test_each_inference_on_qnn_is_scaled_by_its_own_cycles():
    inferences = read_trace(QNN["profile"], QNN["kernels"])
    totals_ms = [sum(kernel.time_ms for kernel in inference.kernels) for inference in inferences]
    assert totals_ms == pytest.approx([79.967, 155.605, 90.651])


def gpu_kernel(name, op, time_us):
    return {"cat": "Api", "name": f"{name}&{op}&Program", "ts": 9e6, "dur": time_us}


@pytest.mark.parametrize(
    ("kernels", "expected_ms"),
    [
        ([("Conv", 3000), ("Relu", 500), ("Conv", 1000)], {"Conv_0": 3, "Relu_1": 0.5, "Conv_2": 1}),
        ([("Conv", 3000), ("Conv", 200), ("Relu", 500), ("Conv", 1000)], {"Conv_0": 3.2, "Relu_1": 0.5, "Conv_2": 1}),
    ],
    ids=["one-each", "two-for-the-first"],
)
def test_the_gpu_kernels_of_nodes_without_names_are_kept_apart(kernels, expected_ms):
    nodes = [node(name, 30 * index, 20, "WebGpu", name[:4]) for index, name in enumerate(expected_ms)]
    found = profile(9000, *nodes, *(gpu_kernel("", op, time_us) for op, time_us in kernels))
    assert {one.node: one.time_ms for one in found.operators} == pytest.approx(expected_ms)


def test_kernels_that_cannot_be_told_apart_are_said_to_be_of_every_such_node():
    nodes = [node(f"Conv_{index}", 30 * index, 20, "WebGpu") for index in range(2)]
    found = profile(9000, *nodes, *[gpu_kernel("", "Conv", 1000)] * 3)
    assert times(found)[0] == ("every Conv without a name", 3, "kernel")


@given(st.lists(st.floats(0.0001, 5), min_size=2, max_size=30))
def test_kernels_never_overlap_in_a_trace(times_ms):
    kernels = [NodeRun(f"k{index}", "", "qnn", time_ms, time_is="kernel") for index, time_ms in enumerate(times_ms)]
    entries = summarise([Inference(200, [], kernels)]).entries("inference")
    slices = [event for event in trace({"id": "t", "profile": entries})["traceEvents"] if event["ph"] == "X"]
    for one, following in itertools.pairwise(slices):
        assert round(one["ts"] + one["dur"], 3) <= following["ts"]
