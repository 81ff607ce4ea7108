"""Names for the nodes that ONNX Runtime makes for a provider.

Its own names have a running number or a hash of the model, such as `XnnpackExecutionProvider_Conv_3`. They change with
any edit, so two versions of a model cannot be compared by them.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from phonerack.subjects.model.backends.onnxruntime.node_names import (
    NodeNames,
    channels_first,
    sizes,
    with_copies_marked,
)
from phonerack.subjects.model.backends.profile import Inference, NodeRun
from phonerack.subjects.model.files.graph import Graph, Node
from phonerack.subjects.model.protocol.types import ValueType

_PARTITION = re.compile(r"\w+_\d{6,}_\d+")  # its operator, such as NNAPI_5028285756492839058_0
_FUSED = re.compile(r"XnnpackExecutionProvider_\w+_\d+")

Types = dict[str, ValueType]


def with_steady_names(inferences: list[Inference], graph: Graph, inferred: Callable[[], Types]) -> list[Inference]:
    """`inferred` gives the types that the file does not state. It is slow, so it is called only if there is need."""
    first_runs: dict[str, NodeRun] = {}
    for inference in inferences:
        for run in (*inference.nodes, *inference.kernels):
            first_runs.setdefault(run.node, run)
    runs = with_copies_marked(list(first_runs.values()), graph)
    names = _numbered(runs) | _matched(runs, graph, inferred)

    def renamed(own: list[NodeRun]) -> list[NodeRun]:
        return [
            replace(run, node=names[run.node][0], op=names[run.node][1]) if run.node in names else run for run in own
        ]

    return [Inference(one.time_ms, renamed(one.nodes), renamed(one.kernels)) for one in inferences]


def _numbered(runs: list[NodeRun]) -> dict[str, tuple[str, str]]:
    """Partitions and copies stand for no one node of the model, so they are numbered in the order in which they ran."""
    counts: Counter[str] = Counter()
    names = {}
    for run in runs:
        if run.is_copy:
            op = run.node.partition("_")[0]
            kind = f"inserted {op}"
        elif run.provider != "cpu" and _PARTITION.fullmatch(run.op):
            kind, op = f"{run.provider} partition", "Partition"
        else:
            continue
        counts[kind] += 1
        names[run.node] = f"{kind} {counts[kind]}", op
    return names


def _matched(runs: list[NodeRun], graph: Graph, inferred: Callable[[], Types]) -> dict[str, tuple[str, str]]:
    """Matches each node that has lost its name to one of the model's, by operator, order and shape."""
    own_names, in_model = {node.name for node in graph.nodes}, NodeNames(graph).in_model
    nameless: dict[str, list[NodeRun]] = defaultdict(list)
    shown = set()
    for run in runs:
        if run.node not in own_names and _has_lost_its_name(run):
            nameless[_plain_op(run.op)].append(run)
        else:
            shown.add(in_model(run.node, run.op)[0])
    if not nameless:
        return {}
    matcher = _Matcher(graph, inferred() | graph.types)
    names: dict[str, tuple[str, str]] = {}
    for op, of_op in nameless.items():
        candidates = [node for node in graph.nodes if _plain_op(node.op) == op and node.label not in shown]
        names |= matcher.names(of_op, candidates)
    return names


def _has_lost_its_name(run: NodeRun) -> bool:
    """A node without a name that is given another layout is called by its operator, such as `Conv_token_3`."""
    is_by_operator = run.op != "Transpose" and re.fullmatch(rf"{re.escape(run.op)}(_token_\d+)?", run.node)
    return run.provider != "cpu" and bool(is_by_operator or _FUSED.fullmatch(run.node))


def _plain_op(op: str) -> str:
    """A node is fused with the quantisation around it as QLinearConv, and so on."""
    return op.removeprefix("QLinear")


class _Matcher:
    def __init__(self, graph: Graph, types: Types) -> None:
        self._types = types | graph.inputs | graph.outputs
        self._bits = {node: 1 << index for index, node in enumerate(graph.nodes)}
        self._upstream: dict[str, int] = {}
        """For each value, the bits of all the nodes that it is computed from."""
        for node in graph.nodes:
            bits = self._bits[node]
            for name in filter(None, node.inputs):
                bits |= self._upstream.get(name, 0)
            self._upstream |= dict.fromkeys(node.outputs, bits)

    def names(self, runs: list[NodeRun], candidates: list[Node]) -> dict[str, tuple[str, str]]:
        """A run that could be either of two nodes is named after both. One that fits none keeps its name."""
        names, taken = {}, set()
        for run in runs:
            fitting = [node for node in candidates if self._fits(node, run)]
            chosen = next((node for node in fitting if node not in taken), None)
            if chosen is None:
                continue
            taken.add(chosen)
            rivals = [node for node in fitting if node is not chosen]
            if len(runs) == len(candidates):  # all of them ran, so order tells apart those that depend on each other
                rivals = [node for node in rivals if not (self._feeds(node, chosen) or self._feeds(chosen, node))]
            others = rivals[0].label if len(rivals) == 1 else f"one of {len(rivals)} like it"
            names[run.node] = f"{chosen.label} or {others}" if rivals else chosen.label, run.op
        return names

    def _feeds(self, earlier: Node, later: Node) -> bool:
        return any(self._upstream[name] & self._bits[earlier] for name in later.outputs)

    def _fits(self, node: Node, run: NodeRun) -> bool:
        """The provider may have its values with the channels last."""
        before, after = sizes(run.input_shapes), sizes(run.output_shapes)
        return any(
            self._may_have(node.inputs, read) and self._may_have(node.outputs, written)
            for read, written in ((channels_first(before), channels_first(after)), (before, after))
        )

    def _may_have(self, values: tuple[str, ...], shape: tuple[int, ...]) -> bool:
        stated = self._types[values[0]].shape if values and values[0] in self._types else None
        if stated is None or not shape:
            return True
        return len(stated) == len(shape) and all(
            size == seen for size, seen in zip(stated, shape, strict=True) if isinstance(size, int)
        )
