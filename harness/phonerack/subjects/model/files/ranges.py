"""Which values an input may take, judged by the operators that read it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from phonerack.subjects.model.files.graph import Graph, Node

# These hand on the values of their first input, whatever they do to its shape or type.
_PASS_ON = frozenset(
    {
        "Cast", "CastLike", "DequantizeLinear", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice",
        "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
        "CAST", "DEQUANTIZE", "EXPAND_DIMS", "GATHER", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TILE",
        "TRANSPOSE",
    }
)  # fmt: skip
_GATHERS = ("Gather", "GatherElements", "GatherBlockQuantized", "GATHER")
_EMBEDDINGS = ("EmbedLayerNormalization", "QEmbedLayerNormalization")
_NEEDS_POSITIVE = {("Log", 0), ("Sqrt", 0), ("Pow", 0), ("Reciprocal", 0), ("Div", 1), ("Mod", 1)}
_NEEDS_POSITIVE |= {("LOG", 0), ("SQRT", 0), ("RSQRT", 0), ("POW", 0), ("DIV", 1), ("FLOOR_MOD", 1)}


@dataclass(frozen=True)
class Range:
    below: int | None = None
    """It is an index into tables, the smallest of which has this many rows."""
    positive: bool = False


def input_ranges(graph: Graph) -> dict[str, Range]:
    readers: dict[str, list[tuple[Node, int]]] = defaultdict(list)
    for node in graph.nodes:
        for position, name in enumerate(node.inputs):
            readers[name].append((node, position))
    writers = {name: node for node in graph.nodes for name in node.outputs}
    ranges = {}
    for name in graph.inputs:
        uses = list(_uses(name, readers))
        tables = [rows for node, position in uses if (rows := _table_rows(graph, writers, node, position))]
        positive = any((node.op, position) in _NEEDS_POSITIVE for node, position in uses)
        ranges[name] = Range(min(tables, default=None), positive)
    return ranges


def _uses(start: str, readers: dict[str, list[tuple[Node, int]]]) -> Iterator[tuple[Node, int]]:
    seen, pending = {start}, [start]
    while pending:
        for node, position in readers[pending.pop()]:
            yield node, position
            if node.op in ("Concat", "CONCATENATION") or (position == 0 and node.op in _PASS_ON):
                pending += set(node.outputs) - seen
                seen.update(node.outputs)


def _table_rows(graph: Graph, writers: dict[str, Node], node: Node, position: int) -> int | None:
    if node.op in _GATHERS and position == 1:
        table, axis = node.inputs[0], node.axis
    elif node.op in _EMBEDDINGS and position in (0, 1) and len(node.inputs) > 4:
        table, axis = node.inputs[2 if position == 0 else 4], 0
    elif node.op == "EMBEDDING_LOOKUP" and position == 0:
        table, axis = node.inputs[1], 0
    elif node.op in ("GatherND", "ScatterND", "ScatterElements", "GATHER_ND") and position == 1:
        return 1
    else:
        return None
    for _ in range(4):  # a quantised or half-precision table is converted before it is read
        shape = graph.types[table].shape if table in graph.types else None
        if shape and -len(shape) <= axis < len(shape) and isinstance(size := shape[axis], int):
            return max(size, 1)
        if table not in writers or writers[table].op not in ("Cast", "DequantizeLinear", "Identity", "DEQUANTIZE"):
            break
        table = writers[table].inputs[0]
    return 1  # of a table of unknown size, only row 0 is sure to exist
