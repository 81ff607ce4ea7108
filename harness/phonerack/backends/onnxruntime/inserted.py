"""Finds the nodes that ONNX Runtime inserts to change a value's layout. They are no part of the model."""

from __future__ import annotations

import re
from dataclasses import replace

from phonerack.backends.profile import NodeRun
from phonerack.model.graph import Graph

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
