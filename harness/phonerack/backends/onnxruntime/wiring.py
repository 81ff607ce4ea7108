"""Which nodes of an ONNX graph feed which."""

from __future__ import annotations

from collections.abc import Iterator

import onnx

from phonerack.model.graph import Node
from phonerack.model.wiring import Wiring


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """Yields a node's inputs, and every value that its bodies read, which may come from the graph around them."""
    yield from node.input
    for attribute in node.attribute:
        for body in (attribute.g, *attribute.graphs):
            yield from (value.name for value in body.output)
            for inner in body.node:
                yield from names_read(inner)


def wiring_of(graph: onnx.GraphProto) -> Wiring:
    return Wiring(
        [Node(node.name, node.op_type, node.domain, tuple(names_read(node)), tuple(node.output)) for node in graph.node]
    )
