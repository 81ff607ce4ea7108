"""LiteRT's operator times, from its trace events or from the user's benchmark_model."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from phonerack.subjects.model.backends.litert.tflite_file import read_tflite
from phonerack.subjects.model.backends.profile import Inference, NodeRun, Profiled, ProfileSource
from phonerack.subjects.model.files.graph import Graph, Node
from phonerack.subjects.model.protocol.request import Session
from phonerack.support.files import check_file

_DELEGATES = {"xnnpack": "xnnpack", "nnapi": "nnapi", "gpu": "gpudelegate|^litert_(cl|opengl|webgpu|vulkan|gpu)"}
_MARK = re.compile(r"-(\d+) .*? (\d+\.\d+): tracing_mark_write: (?:B\|(\d+)\|(.*?)|E(?:\|\d+.*?)?)\s*$")
_SECTION = re.compile(r"(.+)@(-?\d+)/(\d+)")
_NOT_OPERATORS = ("Invoke", "AllocateTensors", "ModifyGraphWithDelegate")
_ROW = re.compile(r"\s*(\S.*?)(?:\s+-?\d+\.\d+){1,2}\s+(\d+\.\d+)\s+\S+%\s+\S+%\s+\S+\s+(\d+)\s+(\S.*?)\s*")


def provider_of(delegate: str) -> str | None:
    return next((name for name, pattern in _DELEGATES.items() if re.search(pattern, delegate, re.IGNORECASE)), None)


def read_atrace(text: str, pid: int | None, graph: Graph, provider: str) -> list[Inference]:
    """Raises ValueError if it has no whole inference. A section ends after those inside it."""
    inferences, inside = [], list[tuple[int, NodeRun]]()
    main = [node for node in graph.nodes if node.subgraph == graph.main_subgraph]
    sections = list(_sections(text, pid))
    # A call through a signature has only its subgraph's "Invoke", without the interpreter's "invoke" around it.
    has_outer = any(section[0] == "invoke" for section in sections)
    for name, index, subgraph, start_ms, time_ms in sections:
        if name == "invoke" or (not has_outer and name == "Invoke" and subgraph == graph.main_subgraph):
            runs = [
                (at, replace(run, start_ms=run.start_ms - start_ms)) for at, run in inside if run.start_ms >= start_ms
            ]
            runs.sort(key=lambda pair: pair[1].start_ms)
            inferences.append(Inference(time_ms, _with_delegated(runs, time_ms, len(main), provider)))
            inside = []
        elif name not in _NOT_OPERATORS:
            is_main = subgraph == graph.main_subgraph
            node = next(iter(main[index : index + 1]), None) if is_main else None
            label = f"node {index}" + ("" if is_main else f" of subgraph {subgraph}")
            run = NodeRun(label, name, provider_of(name) or "cpu", time_ms, start_ms)
            inside.append((index if is_main else -1, _as(run, node, graph) if node and node.op == name else run))
    if not inferences:
        raise ValueError("the system's trace has none of the runtime's events, which an app may write from Android 10")
    return inferences


def _sections(text: str, pid: int | None) -> Iterator[tuple[str, int, int, float, float]]:
    open_by_thread: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for mark in filter(None, map(_MARK.search, text.splitlines())):
        stack, at_ms = open_by_thread[mark[1]], float(mark[2]) * 1000
        if mark[3]:
            stack.append((mark[4] if int(mark[3]) == pid else "", at_ms))
        elif stack:
            section, start_ms = stack.pop()
            if found := _SECTION.fullmatch(section):
                yield found[1], int(found[2]), int(found[3]), start_ms, at_ms - start_ms


def _with_delegated(runs: list[tuple[int, NodeRun]], time_ms: float, count: int, provider: str) -> list[NodeRun]:
    """XNNPACK writes no event for its partitions. They are the gaps in which the nodes' numbers skip."""
    nodes = [run for _, run in runs]
    if provider == "cpu" or any(run.provider == provider for run in nodes):
        return nodes
    last, end_ms = -1, 0.0
    for index, run in [*(pair for pair in runs if pair[0] >= 0), (count, NodeRun("", "", "", 0, time_ms))]:
        if index != last + 1:
            nodes.append(NodeRun("delegated nodes", "DELEGATE", provider, max(run.start_ms - end_ms, 0), end_ms))
        last, end_ms = index, run.start_ms + run.time_ms
    return sorted(nodes, key=lambda run: run.start_ms)


def _as(run: NodeRun, node: Node, graph: Graph) -> NodeRun:
    inputs, outputs = (tuple(str(graph.types[name]) for name in side if name) for side in (node.inputs, node.outputs))
    return replace(run, node=node.label, input_shapes=inputs, output_shapes=outputs)


def read_benchmark(text: str, graph: Graph, provider: str) -> list[Inference]:
    """One inference of average times, laid end to end. Raises ValueError if there is no table."""
    tables = re.findall(r"= Run Order =+(.*?)(?:= Top by|\Z)", text.partition("Regular Benchmark Runs")[2], re.DOTALL)
    rows = {row[4]: row for table in tables for row in filter(None, map(_ROW.fullmatch, table.splitlines()))}
    if not rows:
        raise ValueError(f"it printed no operator times: {' '.join(text.split())[-300:]}")
    by_label = {node.label: node for node in graph.nodes}
    has_partitions = any(provider_of(row[1]) for row in rows.values())
    nodes, kernels, at_ms = [], [], 0.0
    for name, row in rows.items():
        is_inner = name.startswith("Delegate/")
        run = NodeRun(name.removeprefix("Delegate/"), row[1], provider_of(row[1]) or "cpu", float(row[2]) * int(row[3]))
        if is_inner and has_partitions:  # its time is in its partition's too
            kernels.append(replace(run, provider=provider, time_is="kernel"))
            continue
        if is_inner:
            run = replace(run, provider=provider, time_is="kernel" if provider == "gpu" else "wall")
        elif (node := by_label.get(re.sub(r"^\[|(, .*)?\]:\d+$", "", name))) and run.provider == "cpu":
            run = _as(run, node, graph)
        nodes.append(replace(run, start_ms=at_ms))
        at_ms += run.time_ms
    whole = re.search(r"Inference \(avg\): (\d[\d.]*(?:e[+-]?\d+)?)", text)
    return [Inference(max(float(whole[1]) / 1000 if whole else 0, at_ms), nodes, kernels)]


_NAME_ONE = "name a 'benchmark_model' under 'runtime'"
# The tool's flag for each value of the gpu's options. It needs none to make its own choice.
_GPU_FLAGS: dict[tuple[str, str], dict[str, str]] = {
    ("precision", "default"): {},
    ("precision", "fp16"): {"gpu_precision_loss_allowed": "true"},
    ("precision", "fp32"): {"gpu_precision_loss_allowed": "false"},
    ("backend", "automatic"): {},
    ("backend", "opencl"): {"gpu_backend": "cl"},
    ("backend", "opengl"): {"gpu_backend": "gl"},
}


def take_profile(source: ProfileSource) -> Profiled:
    graph, provider = read_tflite(source.model.path, source.model.signature), source.session.provider
    if source.runtime.benchmark_model:
        program = Path(source.runtime.benchmark_model)
        check_file(program, "the benchmark_model", "Download it again.")
        printed = source.run_tool(program, _flags(source))
        if f"though {provider} delegate is explicitly applied" in printed.lower():
            raise ValueError(f"benchmark_model says that its {provider} delegate took no node, so it timed the CPU")
        return Profiled(read_benchmark(printed, graph, provider), runs=1)
    if not source.is_android:
        raise ValueError(f"LiteRT writes trace events only on Android. For this device, {_NAME_ONE}")
    transcript = source.launch(source.session)
    inferences = read_atrace(transcript.blobs["profile"].decode(), transcript.pid, graph, provider)
    notes = []
    if provider != "cpu":
        notes.append(f"LiteRT's trace shows nothing inside {provider}'s partitions. For their kernels, {_NAME_ONE}")
    return Profiled(inferences, len(transcript.samples().latencies_ns), notes=notes)


def _flags(source: ProfileSource) -> list[str]:
    session = source.session
    flags: dict[str, object] = {
        "graph": source.model_path_on_device,
        "enable_op_profiling": "true",
        "num_runs": 15,
        "min_secs": 0,
        "warmup_runs": 3,
        "warmup_min_secs": 0,
        "num_threads": session.threads or -1,
        **_delegate_flags(session),
    }
    layout, shapes = source.model.facts.layout, source.input_shapes
    if source.model.signature:
        flags["signature_to_run_for"] = source.model.signature
    if layout and any(shapes.get(port.name, port.shape) != port.shape for port in layout.inputs):
        flags["input_layer"] = ",".join(port.name for port in layout.inputs)
        flags["input_layer_shape"] = ":".join(",".join(map(str, shapes[port.name])) for port in layout.inputs)
    return [f"--{name}={value}" for name, value in flags.items()]


def _delegate_flags(session: Session) -> dict[str, str]:
    """The tool applies delegates in the order of their flags, so the provider's own comes before XNNPACK's."""
    options = session.provider_options
    if session.provider == "gpu":
        flags = {"use_gpu": "true"}
        for option, value in options.items():
            if (option, value.lower()) not in _GPU_FLAGS:
                raise ValueError(f"benchmark_model has no flag for the gpu's {option} '{value}'")
            flags |= _GPU_FLAGS[option, value.lower()]
        return flags | {"use_xnnpack": "true"}  # the runner, too, leaves to XNNPACK what a GPU refuses
    if session.provider == "nnapi":
        fp16 = str(options.get("use_fp16") == "1").lower()
        return {"use_nnapi": "true", "disable_nnapi_cpu": "true", "nnapi_allow_fp16": fp16, "use_xnnpack": "false"}
    return {"use_xnnpack": str(session.provider == "xnnpack").lower()}
