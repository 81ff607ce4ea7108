"""LiteRT's operator times: from its trace events as atrace prints them, or from benchmark_model's table."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from phonerack.backends.profile import Inference, NodeRun
from phonerack.model.graph import Graph, Node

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
