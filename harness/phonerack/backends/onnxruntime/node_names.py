"""From the names in ONNX Runtime's profile, which are those after its fusions, back to the model's own."""

from __future__ import annotations

import re

from phonerack.model.graph import Graph, Node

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
