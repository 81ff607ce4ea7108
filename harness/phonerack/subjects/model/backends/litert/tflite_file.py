"""Reads the graph of a .tflite file, with the schema classes that ship in LiteRT's wheel."""

from __future__ import annotations

import mmap
import struct
from pathlib import Path
from typing import Any

from phonerack.subjects.model.backends.flat_tables import items, text, unreadable_tables
from phonerack.subjects.model.files.graph import Body, BrokenModel, Graph, Layout, Node, Port
from phonerack.subjects.model.protocol.types import ELEMENT_NAMES, ValueType

CUSTOM = "custom"
_OTHER = ValueType("other")
# The options of each operator that runs other subgraphs, and the fields that have their numbers.
_CALLS = {
    "IF": ("IfOptions", "ThenSubgraphIndex", "ElseSubgraphIndex"),
    "WHILE": ("WhileOptions", "CondSubgraphIndex", "BodySubgraphIndex"),
    "STABLEHLO_WHILE": ("StablehloWhileOptions", "CondSubgraphIndex", "BodySubgraphIndex"),
    "STABLEHLO_COMPOSITE": ("StableHLOCompositeOptions", "DecompositionSubgraphIndex"),
}


def read_tflite(path: Path, signature: str | None = None) -> Graph:
    """Without a signature, the model is called through its first subgraph."""
    try:
        from ai_edge_litert import schema_py_generated as schema
    except ImportError:
        fix = 'Install that with: pip install "pytest-phonerack[litert]"'
        raise BrokenModel("is a TensorFlow Lite model, which needs the extra [litert]", fix) from None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            return _Reader(schema, data, signature).graph
        except (struct.error, AttributeError, IndexError, KeyError, TypeError, ValueError, OverflowError) as error:
            raise unreadable_tables(error) from None


def _names_by_number(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


class _Reader:
    def __init__(self, schema: Any, data: mmap.mmap, key: str | None) -> None:
        self._schema, self._model = schema, schema.Model.GetRootAs(data, 0)
        self._elements = {number: name.lower() for number, name in _names_by_number(schema.TensorType).items()}
        self._operators = _names_by_number(schema.BuiltinOperator)
        self.graph = graph = Graph(self._model.Version(), {})
        self._buffers = items(self._model, "Buffers")
        for buffer in self._buffers:
            if buffer.DataLength():
                buffer.Data(buffer.DataLength() - 1)
            if buffer.Offset() + buffer.Size() > len(data):  # a large model's weights follow its tables
                raise ValueError("its weights end after the file does")
        self._subgraphs = items(self._model, "Subgraphs")
        signatures = {text(one.SignatureKey()): one for one in items(self._model, "SignatureDefs")}
        first = next((one for one in signatures.values() if one.SubgraphIndex() == 0), None)
        signature = first if key is None else signatures[key]
        graph.signatures, graph.main_subgraph = tuple(signatures), signature.SubgraphIndex() if signature else 0
        order = sorted(range(len(self._subgraphs)), key=lambda number: number != graph.main_subgraph)
        self._names = {number: self._add_tensors(number) for number in order}
        for number in order:
            graph.nodes += [self._node(operator, number) for operator in items(self._subgraphs[number], "Operators")]
        graph.keeps_state |= any(node.op == "ASSIGN_VARIABLE" for node in graph.nodes)
        main, names = self._subgraphs[graph.main_subgraph], self._names[graph.main_subgraph]
        inputs, outputs = (self._ports(main, names, signature, side) for side in ("Inputs", "Outputs"))
        graph.layout = Layout(text(signature.SignatureKey()) if signature else "", inputs, outputs)
        graph.inputs, graph.outputs = ({p.name: graph.types[p.name] for p in side} for side in (inputs, outputs))
        for entry in items(self._model, "Metadata"):
            if entry.Name() == b"min_runtime_version":
                graph.min_runtime_version = text(bytes(items(self._buffers[entry.Buffer()], "Data"))).strip("\0")

    def _add_tensors(self, number: int) -> list[str]:
        """Returns its tensors' names. The format lets them be empty or repeat, and ours do neither."""
        graph, names = self.graph, []
        for index, tensor in enumerate(items(self._subgraphs[number], "Tensors")):
            name = text(tensor.Name())
            while not name or name in graph.types:
                name += f"#{index}"
            names.append(name)
            element = self._elements.get(tensor.Type(), "")
            shape = tuple(None if n < 0 else n for n in items(tensor, "ShapeSignature") or items(tensor, "Shape"))
            is_known = element in ELEMENT_NAMES
            graph.types[name] = ValueType("tensor", ELEMENT_NAMES.index(element), shape) if is_known else _OTHER
            if (buffer := self._buffers[tensor.Buffer()]).DataLength() or buffer.Size():
                graph.weights.add(name)
            if (scaling := tensor.Quantization()) and scaling.ScaleLength() and "int" in element:
                graph.scales[name] = scaling.Scale(0), scaling.ZeroPoint(0) if scaling.ZeroPointLength() else 0
            if tensor.IsVariable() and number > 0:  # the runtime can reset only those of the first subgraph
                graph.keeps_state = True
        return names

    def _node(self, operator: Any, subgraph: int) -> Node:
        names = self._names[subgraph]
        code = self._model.OperatorCodes(operator.OpcodeIndex())
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())  # the older field stops at 127
        op, domain, axis = self._operators.get(number, f"builtin {number}"), "", 0
        if op == "CUSTOM":
            op, domain = text(code.CustomCode()), CUSTOM
        if op == "GATHER" and (table := operator.BuiltinOptions()):
            options = self._schema.GatherOptions()
            options.Init(table.Bytes, table.Pos)
            axis = options.Axis()
        inputs, outputs = (tuple(names[i] if i >= 0 else "" for i in items(operator, s)) for s in ("Inputs", "Outputs"))
        return Node("", op, domain, inputs, outputs, axis, self._bodies(op, operator), subgraph)

    def _bodies(self, op: str, operator: Any) -> tuple[Body, ...]:
        if op not in _CALLS or not (table := operator.BuiltinOptions() or operator.BuiltinOptions2()):
            return ()
        kind, *fields = _CALLS[op]
        options = getattr(self._schema, kind)()
        options.Init(table.Bytes, table.Pos)
        bodies = []
        for number in (getattr(options, field)() for field in fields):
            names, subgraph = self._names[number], self._subgraphs[number]
            inputs, outputs = (tuple(names[i] for i in items(subgraph, side)) for side in ("Inputs", "Outputs"))
            bodies.append(Body(inputs, outputs, number))
        return tuple(bodies)

    def _ports(self, subgraph: Any, names: list[str], signature: Any, side: str) -> tuple[Port, ...]:
        aliases = {entry.TensorIndex(): text(entry.Name()) for entry in items(signature, side)} if signature else {}
        tensors = ((index, subgraph.Tensors(index), names[index]) for index in items(subgraph, side))
        return tuple(
            Port(name, aliases.get(i, text(one.Name())), self.graph.types[name].element, tuple(items(one, "Shape")))
            for i, one, name in tensors
        )
