"""Outputs that no input can change. The runtime copies each on every run that fetches it."""

from __future__ import annotations

import math
import re

from phonerack.model.graph import Graph
from phonerack.protocol.types import ValueType, element_name

_NEVER_CONSTANT = re.compile(
    r"Random.*|Bernoulli|Multinomial|Dropout|If|Loop|Scan|SequenceMap|RANDOM.*|MULTINOMIAL|IF|WHILE"
)


def constant_outputs(graph: Graph) -> list[str]:
    constant = graph.weights - graph.defaults.keys() if graph.ir_version >= 4 else set(graph.weights)
    constant = constant | {""}  # an optional input that is left out
    for node in graph.nodes:
        is_fixed = bool(node.inputs) or node.op == "Constant"
        if is_fixed and constant.issuperset(node.inputs) and not _NEVER_CONSTANT.fullmatch(node.op):
            constant.update(node.outputs)
    return [name for name in graph.outputs if name in constant]


def size_bytes(kind: ValueType) -> int | None:
    sizes = [size for size in kind.shape or () if isinstance(size, int)]
    bits = re.search(r"\d+", element_name(kind.element).replace("bool", "8"))
    is_known = kind.shape is not None and len(sizes) == len(kind.shape)
    return math.ceil(math.prod(sizes) * int(bits[0]) / 8) if is_known and bits else None
