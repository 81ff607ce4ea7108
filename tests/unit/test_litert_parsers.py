"""What LiteRT prints on real phones and GPUs, which no virtual phone does, and damaged .tflite files."""

import contextlib
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phonerack.subjects.model.backends.litert.delegation import delegation
from phonerack.subjects.model.backends.litert.trace import read_atrace, read_benchmark
from phonerack.subjects.model.backends.models import read_graph
from phonerack.subjects.model.files.graph import BrokenModel
from phonerack.subjects.model.profile.operators import summarise
from phonerack.subjects.model.protocol.transcript import Transcript
from tests.tflite_models import cnn, streaming

MODEL = cnn(between="SIGN")
TAKEN = "I tflite  : Replacing {} out of 4 node(s) with delegate ({}) node, yielding {} partitions for subgraph 0.\n"


def graph_of(content):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "m").write_bytes(content)
        return read_graph(Path(folder, "m"))


GRAPH = graph_of(MODEL)


def trace(*marks, line="  Instr: dev.p-{tid} ( 7000) [004] ...1 12.{us:06}: tracing_mark_write: {mark}\n"):
    return "".join(line.format(tid=tid, us=us, mark=mark) for tid, us, mark in marks)


@pytest.mark.parametrize("end", ["E", "E|7000"])
def test_a_trace_gives_the_runners_own_sections(end):
    text = trace(
        (7001, 0, "B|7000|invoke@-1/0"),
        (7001, 5, "B|7000|Invoke@0/0"),
        (7001, 10, "B|7000|TfLiteNnapiDelegate@4/0"),
        (9, 20, "B|9|CONV_2D@0/0"),
        (7002, 25, "B|7000|Choreographer#doFrame"),
        (9, 30, "E|9"),
        (7001, 510, end),
        (7001, 520, "B|7000|SIGN@1/0"),
        *((7001, us, end) for us in (620, 630, 640)),
    )
    found = summarise(read_atrace(text, 7000, GRAPH, "nnapi"))
    assert [(one.node, one.provider, one.time_ms) for one in found.operators] == [
        ("node 4", "nnapi", 0.5),
        ("between", "cpu", 0.1),
    ]


@pytest.mark.parametrize("outer", [[], ["invoke@-1/0"]], ids=["CompiledModel", "Interpreter"])
def test_an_inference_counts_once_with_or_without_the_interpreters_section(outer):
    sections = [*outer, "Invoke@-1/0", "LITERT_CL@4/0"]
    marks = [*(f"B|7000|{section}" for section in sections), *["E"] * len(sections)] * 3
    inferences = read_atrace(trace(*((7001, us, mark) for us, mark in enumerate(marks))), 7000, GRAPH, "gpu")
    assert [[run.provider for run in inference.nodes] for inference in inferences] == [["gpu"]] * 3


def placed(log, provider):
    found = delegation(Transcript("a", result={}, blobs={"log": log.encode()}), GRAPH, provider)
    return found.provider_nodes, found.cpu_nodes, found.partitions


def test_only_the_providers_own_delegate_counts_and_only_if_it_stayed():
    gpu, rest = TAKEN.format(3, "LITERT_CL", 2), TAKEN.format(1, "TfLiteXNNPackDelegate", 2)
    assert placed(gpu + rest, "gpu") == (3, 1, 1)
    assert placed(rest, "gpu") == (0, 4, 0)
    assert placed(f"{gpu}E tflite  : Restored original execution plan after ...\n{rest}", "gpu") == (0, 4, 0)
    with pytest.raises(ValueError, match="logcat turned off"):
        placed("", "gpu")


@pytest.mark.parametrize("ends", [("subgraph 0", "subgraph 1"), ("the whole graph",) * 2], ids=["litert", "tflite"])
def test_a_subgraph_that_only_initialises_is_not_counted(ends):
    line = "tflite : Replacing {} out of {} node(s) with delegate (XNNPack) node, yielding {} partitions for {}.\n"
    log = line.format(5, 6, 2, ends[0]) + line.format(2, 2, 1, ends[1])
    transcript = Transcript("a", result={"plan_nodes": 2}, blobs={"log": log.encode()})
    found = delegation(transcript, graph_of(streaming()), "xnnpack")
    assert (found.provider_nodes, found.cpu_nodes, found.partitions) == (5, 1, 1)


def test_a_gpu_has_one_partition_however_many_the_cpu_has():
    assert placed(TAKEN.format(2, "LITERT_CL", 3), "gpu") == (2, 2, 1)


def test_a_gpus_kernels_are_taken_out_of_their_partition_in_an_older_table():
    text = """Profiling Info for Benchmark Initialization:
==== Run Order ====
  AllocateTensors  0.000  1.356  1.356  100.000%  100.000%  0.000  1  AllocateTensors/0
Operator-wise Profiling Info for Regular Benchmark Runs:
==== Run Order ====
          [node type]  [start]  [first]  [avg ms]  [%]  [cdf%]  [mem KB]  [times called]  [Name]
  TfLiteGpuDelegateV2  0.010  5.100  5.000  100.000%  100.000%  0.000  1  [conv2]:4
==== Top by Computation Time ====
  TfLiteGpuDelegateV2  0.010  5.100  5.000  100.000%  100.000%  0.000  1  [conv2]:4
Delegate internal:
==== Run Order ====
     DelegateOpInvoke  0.000  3.300  3.000  100.000%  100.000%  0.000  1  Delegate/convolution_2d 0 -> relu 1:0
"""
    found = summarise(read_benchmark(text, GRAPH, "gpu"))
    assert [(one.node, one.provider, one.time_ms, one.time_is) for one in found.operators] == [
        ("convolution_2d 0 -> relu 1:0", "gpu", 3, "kernel"),
        ("[conv2]:4", "gpu", 2, "wall"),
    ]


def test_any_trace_gives_inferences_that_hold_their_nodes_or_is_refused():
    nodes = []
    whole = ["B|1|invoke@-1/0", "B|1|SIGN@1/0", "E", "E"]

    @given(st.lists(st.sampled_from([whole, *([mark] for mark in (*whole, "B|1|X@9/2", "B|1|", "B|2|invoke@-1/0"))])))
    def read(pieces):
        marks = [mark for piece in pieces for mark in piece]
        with contextlib.suppress(ValueError):
            for one in read_atrace(trace(*((1, us, mark) for us, mark in enumerate(marks))), 1, GRAPH, "xnnpack"):
                assert all(0 <= run.start_ms <= run.start_ms + run.time_ms <= one.time_ms + 1e-6 for run in one.nodes)
                nodes.extend(one.nodes)

    read()
    assert len(nodes) > 10


def test_a_damaged_file_is_read_or_refused():
    outcomes = Counter()

    @given(st.integers(8, len(MODEL) - 1), st.binary(min_size=1, max_size=4))
    def read(at, junk):
        for content in MODEL[:at], MODEL[:at] + junk + MODEL[at + len(junk) :]:
            try:
                graph = graph_of(content)
            except BrokenModel:
                outcomes["refused"] += 1
            else:
                outcomes["read"] += 1
                assert {*graph.inputs, *graph.outputs} <= graph.types.keys()

    read()
    assert min(outcomes["read"], outcomes["refused"]) > 10
