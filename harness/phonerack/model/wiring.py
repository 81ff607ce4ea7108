"""Which nodes of a graph feed which."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from phonerack.model.graph import Node


class Wiring:
    """Nodes are known by their index. Each stands after the nodes that feed it."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        """A node's `inputs` must include every value that the body of a loop or a branch reads."""
        self.nodes = nodes
        self.writers = {name: index for index, node in enumerate(nodes) for name in node.outputs if name}

    def needed_for(self, names: Iterable[str]) -> set[int]:
        found: set[int] = set()
        pending = list(names)
        while pending:
            index = self.writers.get(pending.pop())
            if index is not None and index not in found:
                found.add(index)
                pending += self.nodes[index].inputs
        return found
