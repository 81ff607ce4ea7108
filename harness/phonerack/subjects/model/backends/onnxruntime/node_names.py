"""From the names in ONNX Runtime's profile, which are those after its fusions, back to the model's own.

The nodes that it makes for a provider have a running number or a hash of the model in their names, such as
`XnnpackExecutionProvider_Conv_3`. Those change with any edit, so they get names by which two versions can be compared.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from phonerack.subjects.model.backends.profile import Inference, NodeRun
from phonerack.subjects.model.files.graph import Graph, Node
from phonerack.subjects.model.protocol.types import ValueType

# What the runtime puts around the name of a node that it fused, or around the name of its output.
_DECORATION = re.compile(r"^fused |(/\w+(Fusion|Transformer)/?|_token_\d+|(_bn|_mul)?_nchwc|_quant|_transformed)+$")
_FUSED_AFTER = 3  # such as a batch normalisation, an Add and an activation
# A node of the model that has no name is `Transpose_7` in a profile, so it does not match.
_INSERTED = re.compile(r"(Transpose|ReorderInput|ReorderOutput)(_token_\d+)?")
_PARTITION = re.compile(r"\w+_\d{6,}_\d+")  # its operator, such as NNAPI_5028285756492839058_0
_FUSED = re.compile(r"XnnpackExecutionProvider_\w+_\d+")
Types = dict[str, ValueType]


class NodeNames:
    def __init__(self, graph: Graph) -> None:
        self._named = {node.name: node for node in graph.nodes if node.name}
        self._writers = {name: node for node in graph.nodes for name in node.outputs}
        self._numbered = [node for node in graph.nodes if node.op != "Constant"]  # constants become weights
        self._given: set[str] = set()

    def in_model(self, name: str, op: str) -> tuple[str, str]:
        """The node's name and operator. It keeps the runtime's name if no node, or one already given, fits."""
        node = self._named.get(name) or self._origin(name, op)
        if node is None or (node.label != name and node.label in self._given):
            return name, op
        self._given.add(node.label)
        return node.label, op or node.op

    def _origin(self, name: str, op: str) -> Node | None:
        if found := re.fullmatch(rf"{re.escape(op)}_(\d+)", name):  # it numbers those without a name
            node = next(iter(self._numbered[int(found[1]) :]), None)
            return node if node and not node.name and op.endswith(node.op) else None
        plain = _DECORATION.sub("", name)
        if "_nchwc" not in name:
            return self._named.get(plain)
        node = last = self._writers.get(plain)
        for _ in range(_FUSED_AFTER):
            if node and node.op != op and node.inputs:
                node = self._writers.get(node.inputs[0])
        return node if node and node.op == op else last


def with_copies_marked(runs: list[NodeRun], graph: Graph) -> list[NodeRun]:
    names = {node.name for node in graph.nodes}
    return [replace(run, is_copy=True) if run.node not in names and _changes_layout(run) else run for run in runs]


def _sizes(shapes: tuple[str, ...]) -> tuple[int, ...]:
    """Returns the sizes of a node's first input or output, such as (1, 8) for `float[1, 8]`."""
    return tuple(map(int, re.findall(r"\d+", shapes[0].partition("[")[2]))) if shapes else ()


def _channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0], shape[-1], *shape[1:-1]) if len(shape) > 2 else shape


def _changes_layout(run: NodeRun) -> bool:
    inserted = _INSERTED.fullmatch(run.node)
    if not inserted or run.op not in (inserted[1], ""):  # QNN's kernels have no operator
        return False
    if run.op != "Transpose":
        return True
    # The runtime gives the same names to the model's own Transposes when it moves them past other nodes.
    before, after = _sizes(run.input_shapes), _sizes(run.output_shapes)
    return len(before) > 2 and (_channels_first(before) == after or _channels_first(after) == before)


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
        before, after = _sizes(run.input_shapes), _sizes(run.output_shapes)
        return any(
            self._may_have(node.inputs, read) and self._may_have(node.outputs, written)
            for read, written in ((_channels_first(before), _channels_first(after)), (before, after))
        )

    def _may_have(self, values: tuple[str, ...], shape: tuple[int, ...]) -> bool:
        stated = self._types[values[0]].shape if values and values[0] in self._types else None
        if stated is None or not shape:
            return True
        return len(stated) == len(shape) and all(
            size == seen for size, seen in zip(stated, shape, strict=True) if isinstance(size, int)
        )
