"""Where LiteRT ran a model's nodes. Asking for a delegate proves nothing: it may be left out without a word."""

from __future__ import annotations

import contextlib
import math
import re
from collections import Counter
from typing import NamedTuple

from phonerack.subjects.model.backends.litert.trace import provider_of, read_atrace
from phonerack.subjects.model.backends.profile import Placement, placement
from phonerack.subjects.model.files.graph import Graph
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.support.json_type import Json

_REPLACED = re.compile(
    r"tflite\s*: Replacing (\d+) out of (\d+) node\(s\) with delegate \((.*?)\) node, yielding (\d+) partitions(.*)"
)
_UNDONE = "Restored original execution plan"


class _Count(NamedTuple):
    partitions: int = 0
    taken: int = 0
    nodes: int = 0


def delegation(profiled: Transcript, graph: Graph, provider: str) -> Placement:
    """Raises ValueError if nothing tells."""
    result = profiled.result or {}
    if told := result.get("delegation"):
        left = Counter(told["cpu_operators"])
        return Placement(told["nodes"], left.total(), told["partitions"], dict(left.most_common()), None)
    if "fully_delegated" in result:
        if not result["fully_delegated"]:
            raise ValueError("LiteRT's Python API says that some nodes are left on the CPU, but not how many")
        return Placement(sum(node.subgraph == graph.main_subgraph for node in graph.nodes), 0, 1, {}, None)
    log = profiled.blobs.get("log", b"").decode(errors="replace")
    if "Initialized TensorFlow Lite runtime" not in log and not _REPLACED.search(log):
        raise ValueError("its log, which says what a delegate took, is empty. Some phones have logcat turned off")
    by_subgraph = _logged(log, graph, provider, result)
    partitions, taken, nodes = _in_one_inference(graph, graph.main_subgraph, by_subgraph, ())
    with contextlib.suppress(ValueError):
        trace = profiled.blobs.get("profile", b"").decode(errors="replace")
        traced = placement(read_atrace(trace, profiled.pid, graph, provider)[-1].nodes, provider)
        if traced.cpu_nodes >= nodes and not traced.partitions:
            taken = partitions = 0
        if traced.cpu_nodes >= nodes - taken:  # XNNPACK hides what a GPU leaves to it
            if graph.main_subgraph and taken == by_subgraph[graph.main_subgraph].taken:
                partitions = min(partitions, traced.partitions or partitions)
            return Placement(taken, nodes - taken, partitions, traced.cpu_operators, traced.cpu_time_percent)
    return Placement(taken, nodes - taken, partitions, {}, None)


def _logged(log: str, graph: Graph, provider: str, result: Json) -> dict[int, _Count]:
    """Every subgraph is delegated, also one that never runs. A resize does that again, so the last line counts."""
    sizes = Counter(node.subgraph for node in graph.nodes)
    counts = {subgraph: _Count(nodes=size) for subgraph, size in sizes.items()}
    subgraph = -1
    for line in _REPLACED.finditer(log.rpartition(_UNDONE)[2]):
        if provider_of(line[3]) != provider:
            continue
        taken, nodes = int(line[1]), int(line[2])
        numbered = re.search(r"subgraph (\d+)", line[5])
        subgraph = int(numbered[1]) if numbered else _next_of_size(sizes, nodes, subgraph, graph.main_subgraph)
        if provider == "gpu":  # its delegate takes only its largest partition
            partitions = 1
        elif subgraph == 0 and "plan_nodes" in result:
            partitions = max(result["plan_nodes"] - (nodes - taken), 1)
        else:  # the log counts the CPU's partitions too. They alternate, so this is right or one too many
            partitions = math.ceil(int(line[4]) / 2)
        counts[subgraph] = _Count(partitions, taken, nodes)
    return counts


def _next_of_size(sizes: Counter[int], nodes: int, after: int, default: int) -> int:
    """Older releases do not say which subgraph a line is about, but they go through them in order."""
    fitting = sorted(subgraph for subgraph, size in sizes.items() if size == nodes)
    return next((subgraph for subgraph in fitting if subgraph > after), fitting[0] if fitting else default)


def _in_one_inference(graph: Graph, subgraph: int, counts: dict[int, _Count], callers: tuple[int, ...]) -> _Count:
    """Adds a loop's subgraphs once, and of two branches the one with more partitions."""
    if subgraph in callers:
        return _Count()
    parts = [counts.get(subgraph, _Count())]
    for node in graph.nodes:
        if node.subgraph == subgraph and node.bodies and node.op != "STABLEHLO_COMPOSITE":
            inner = [_in_one_inference(graph, body.subgraph, counts, (*callers, subgraph)) for body in node.bodies]
            parts += [max(inner)] if node.op == "IF" else inner
    return _Count(*map(sum, zip(*parts, strict=True)))
