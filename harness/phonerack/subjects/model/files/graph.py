"""A model's graph without its weights, the same for every file format."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from phonerack.subjects.model.protocol.types import ValueType, element_name

IF_DAMAGED = (
    "Compare its checksum with the original's, and copy it again if they differ. If they are equal, it was written"
    " this way, so export the model again."
)
"""The advice for a file that cannot be read. No reader can tell a damaged copy from a sound copy of an odd file."""
_NEVER_CONSTANT = re.compile(
    r"Random.*|Bernoulli|Multinomial|Dropout|If|Loop|Scan|SequenceMap|RANDOM.*|MULTINOMIAL|IF|WHILE"
)


class BrokenModel(Exception):
    """The file is not a model that can be read. The message continues a sentence that begins with its name."""

    def __init__(self, what: str, fix: str) -> None:
        super().__init__(what)
        self.fix = fix


@dataclass(frozen=True)
class Body:
    """A graph that a node runs: a branch, a loop's condition or body, or a function."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    subgraph: int = 0
    """Its number, in a format that numbers its subgraphs."""


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    axis: int = 0
    bodies: tuple[Body, ...] = ()
    subgraph: int = 0
    """The number of the subgraph that it is in, in a format that numbers them."""

    @property
    def qualified_op(self) -> str:
        return self.op if self.domain in ("ai.onnx", "") else f"{self.domain}:{self.op}"

    @property
    def label(self) -> str:
        """Its name, or without one that of its output."""
        return self.name or next(filter(None, self.outputs), self.op)


@dataclass(frozen=True)
class Port:
    """An input or output of a model whose runtime goes by position, and stores a shape even for free dimensions."""

    name: str
    alias: str
    """Its name in the model's signature."""
    type: int
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    signature: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


@dataclass
class Graph:
    ir_version: int
    opsets: dict[str, int]
    inputs: dict[str, ValueType] = field(default_factory=dict)
    """Those that need a value."""
    defaults: dict[str, ValueType] = field(default_factory=dict)
    """Inputs that a weight of the same name fills unless they are given."""
    outputs: dict[str, ValueType] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    """Those of subgraphs too."""
    functions: set[str] = field(default_factory=set)
    computed: list[str] = field(default_factory=list)
    """The values that the nodes of the main graph write."""
    types: dict[str, ValueType] = field(default_factory=dict)
    """Every value whose type the file states, weights included."""
    weights: set[str] = field(default_factory=set)
    element_types: set[int] = field(default_factory=set)
    """Of weights and casts."""
    side_files: dict[str, int] = field(default_factory=dict)
    """External data, with the bytes that each file must have."""
    scales: dict[str, tuple[float, int]] = field(default_factory=dict)
    """The scale and zero point of each tensor that has them as a part of its type."""
    layout: Layout | None = None
    min_runtime_version: str | None = None
    signatures: tuple[str, ...] = ()
    """The keys of all the ways to call the model. The inputs, the outputs and the layout are those of one."""
    main_subgraph: int = 0
    """The number of the subgraph that is called. Its nodes come first."""
    keeps_state: bool = False
    """Whether an inference leaves state behind that only a new load clears."""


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
