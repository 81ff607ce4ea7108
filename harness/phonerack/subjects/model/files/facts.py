"""What a test needs to know of a model: its inputs, its outputs and its precision."""

from __future__ import annotations

import re
from typing import Literal, get_args

from pydantic import BaseModel

from phonerack.subjects.model.files.graph import Graph, Layout, Port
from phonerack.subjects.model.files.input_roles import Range, deciding_inputs, input_ranges
from phonerack.subjects.model.protocol.types import ValueType, element_name

Precision = Literal["full", "half", "quantised"]
FINEST_FIRST: tuple[Precision, ...] = get_args(Precision)
Meaning = Literal["steps", "labels"]
"""What an output's integers stand for: the steps of a quantised number, or classes, which have no order."""

_LABELLING_OP = re.compile(r"Arg_?(Max|Min)|Greater.*|Less.*|Equal|Not|And|Or|Xor|NonZero", re.IGNORECASE)
_REARRANGING_OP = re.compile(r"Cast|Identity|Reshape|Flatten|(Un)?squeeze|Expand_dims|Transpose", re.IGNORECASE)
_QUANTISED_OP = re.compile(r"Quantize|Integer|^QLinear|^Q[A-Z]|NBits|Bnb4")


class Facts(BaseModel, frozen=True, defer_build=True):
    format: str
    inputs: dict[str, ValueType]
    defaults: dict[str, ValueType]
    outputs: dict[str, ValueType]
    ranges: dict[str, Range]
    side_files: dict[str, int]
    precision: Precision
    scales: dict[str, tuple[float, int]]
    meanings: dict[str, Meaning]
    """It has only the outputs for which the graph shows this."""
    layout: Layout | None
    deciders: dict[str, str]
    """The inputs whose values decide how much work is done, each with what it decides."""
    domains: tuple[str, ...]
    """The domains of the operators that it really has. Its file may list more."""
    signatures: tuple[str, ...]
    main_subgraph: int
    keeps_state: bool
    nodes: int
    """How many its main subgraph has."""

    @property
    def input_aliases(self) -> dict[str, str]:
        """The name of each input's tensor, by its name in the signature."""
        return _aliases(self.layout.inputs) if self.layout else {}

    @property
    def output_aliases(self) -> dict[str, str]:
        return _aliases(self.layout.outputs) if self.layout else {}

    def input_label(self, name: str) -> str:
        """Returns the name to suggest for an input: the signature's, which stays the same between conversions."""
        return next((alias for alias, tensor in self.input_aliases.items() if tensor == name), name)

    @classmethod
    def of(cls, graph: Graph, model_format: str) -> Facts:
        return cls(
            format=model_format,
            inputs=graph.inputs,
            defaults=graph.defaults,
            outputs=graph.outputs,
            ranges=input_ranges(graph),
            side_files=graph.side_files,
            precision=_precision(graph),
            scales={name: graph.scales[name] for name in graph.scales.keys() & {*graph.inputs, *graph.outputs}},
            meanings=_meanings(graph),
            layout=graph.layout,
            deciders=deciding_inputs(graph),
            domains=tuple(sorted({node.domain for node in graph.nodes})),
            signatures=graph.signatures,
            main_subgraph=graph.main_subgraph,
            keeps_state=graph.keeps_state,
            nodes=sum(node.subgraph == graph.main_subgraph for node in graph.nodes),
        )


def _aliases(ports: tuple[Port, ...]) -> dict[str, str]:
    """A word that is a tensor's own name always means that tensor."""
    names = {port.name for port in ports}
    return {port.alias: port.name for port in ports if port.alias and port.alias not in names}


def _meanings(graph: Graph) -> dict[str, Meaning]:
    found: dict[str, Meaning] = dict.fromkeys(graph.scales, "steps")
    for node in graph.nodes:
        if not (node.inputs and node.outputs):
            continue
        if _LABELLING_OP.fullmatch(node.op):
            found[node.outputs[0]] = "labels"
        elif re.match(r"(Dynamic)?QuantizeLinear|QLinear|QGemm", node.op):
            found[node.outputs[0]] = "steps"
        elif _REARRANGING_OP.fullmatch(node.op) and node.inputs[0] in found:
            found[node.outputs[0]] = found[node.inputs[0]]
    return {name: found[name] for name in graph.outputs if name in found}


def _precision(graph: Graph) -> Precision:
    numbers = graph.element_types | {value.leaf.element for value in graph.types.values()}
    names = {element_name(number) for number in numbers}
    if graph.scales or any(_QUANTISED_OP.search(node.op) for node in graph.nodes):
        return "quantised"
    return "half" if names & {"float16", "bfloat16"} else "full"
