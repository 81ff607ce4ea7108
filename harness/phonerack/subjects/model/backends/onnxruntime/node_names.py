"""From the names in ONNX Runtime's profile, which are those after its fusions, back to the model's own."""

from __future__ import annotations

import re
from dataclasses import replace

from phonerack.subjects.model.backends.profile import NodeRun
from phonerack.subjects.model.files.graph import Graph, Node

# What the runtime puts around the name of a node that it fused, or around the name of its output.
_DECORATION = re.compile(r"^fused |(/\w+(Fusion|Transformer)/?|_token_\d+|(_bn|_mul)?_nchwc|_quant|_transformed)+$")
_FUSED_AFTER = 3  # such as a batch normalisation, an Add and an activation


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


# A node of the model that has no name is `Transpose_7` in a profile, so it does not match.
_INSERTED = re.compile(r"(Transpose|ReorderInput|ReorderOutput)(_token_\d+)?")


def with_copies_marked(runs: list[NodeRun], graph: Graph) -> list[NodeRun]:
    names = {node.name for node in graph.nodes}
    return [replace(run, is_copy=True) if run.node not in names and _changes_layout(run) else run for run in runs]


def sizes(shapes: tuple[str, ...]) -> tuple[int, ...]:
    """Returns the sizes of a node's first input or output, such as (1, 8) for `float[1, 8]`."""
    return tuple(map(int, re.findall(r"\d+", shapes[0].partition("[")[2]))) if shapes else ()


def channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0], shape[-1], *shape[1:-1]) if len(shape) > 2 else shape


def _changes_layout(run: NodeRun) -> bool:
    inserted = _INSERTED.fullmatch(run.node)
    if not inserted or run.op not in (inserted[1], ""):  # QNN's kernels have no operator
        return False
    if run.op != "Transpose":
        return True
    # The runtime gives the same names to the model's own Transposes when it moves them past other nodes.
    before, after = sizes(run.input_shapes), sizes(run.output_shapes)
    return len(before) > 2 and (channels_first(before) == after or channels_first(after) == before)
