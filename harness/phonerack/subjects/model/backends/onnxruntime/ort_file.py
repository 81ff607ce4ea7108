"""Reads the graph of an .ort file, with the schema classes that ship in ONNX Runtime's wheel."""

from __future__ import annotations

import importlib
import importlib.util
import mmap
import struct
import sys
from pathlib import Path
from typing import Any

from phonerack.subjects.model.backends.flat_tables import items, text, unreadable_tables
from phonerack.subjects.model.backends.onnxruntime.ep_context import EP_CONTEXT, add_context_file
from phonerack.subjects.model.files.graph import Body, Graph, Node
from phonerack.subjects.model.protocol.types import Dimension, ValueType

_TENSOR, _SEQUENCE, _MAP = 1, 2, 3  # TypeInfoValue
_SIZE, _NAME = 1, 2  # DimensionValueType


def read_ort(path: Path) -> Graph:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            session = _schema("InferenceSession").GetRootAs(data, 0)
            model = session.Model()
            opsets = {text(entry.Domain()) or "ai.onnx": entry.Version() for entry in items(model, "OpsetImport")}
            graph = Graph(model.IrVersion(), opsets)
            top = model.Graph()
            _add_graph(graph, top, len(data))
            for name in map(text, items(top, "Inputs")):
                (graph.defaults if name in graph.weights else graph.inputs)[name] = graph.types[name]
            graph.outputs = {name: graph.types[name] for name in map(text, items(top, "Outputs"))}
            if not session.OrtVersion():  # written first, so it stands at the very end
                raise ValueError("it names no version")
        except (struct.error, AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise unreadable_tables(error) from None
    return graph


def _schema(name: str) -> Any:
    # The classes import each other by this top-level name. That also leaves `onnxruntime` itself unloaded.
    package = importlib.util.find_spec("onnxruntime")
    assert package is not None
    folder = str(Path(str(package.origin)).parent / "tools" / "ort_format_model")
    if folder not in sys.path:
        sys.path.append(folder)
    return getattr(importlib.import_module(f"ort_flatbuffers_py.fbs.{name}"), name)


def _add_graph(graph: Graph, table: Any, file_bytes: int) -> None:
    for value in items(table, "NodeArgs"):
        graph.types[text(value.Name())] = _value_type(value.Type())
    for tensor in items(table, "Initializers"):
        if tensor.RawDataLength() > file_bytes:
            raise ValueError("a weight is larger than the file")
        if tensor.RawDataLength():
            tensor.RawData(tensor.RawDataLength() - 1)
        graph.weights.add(text(tensor.Name()))
        graph.types[text(tensor.Name())] = ValueType("tensor", tensor.DataType(), tuple(items(tensor, "Dims")))
        graph.element_types.add(tensor.DataType())
    for node in items(table, "Nodes"):
        numbers, bodies = {}, []
        for attribute in items(node, "Attributes"):
            numbers[text(attribute.Name())] = attribute.I()
            if attribute.G() is not None:
                _add_graph(graph, attribute.G(), file_bytes)
                bodies.append(Body(*_ends(attribute.G())))
        graph.element_types.add(numbers.get("to", 0))
        inputs, outputs = _ends(node)
        name, op, domain = text(node.Name()), text(node.OpType()), text(node.Domain()) or "ai.onnx"
        if (domain, op) == EP_CONTEXT:
            contexts = (one.S() for one in items(node, "Attributes") if one.Name() == b"ep_cache_context")
            add_context_file(graph, numbers, next(contexts, None) or b"")
        graph.nodes.append(Node(name, op, domain, inputs, outputs, numbers.get("axis", 0), tuple(bodies)))


def _ends(table: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of a node's or a graph's inputs, and of its outputs."""
    return tuple(map(text, items(table, "Inputs"))), tuple(map(text, items(table, "Outputs")))


def _value_type(info: Any) -> ValueType:
    kind = info.ValueType() if info is not None else 0
    if kind not in (_TENSOR, _SEQUENCE, _MAP):
        return ValueType("other")
    table = _schema({_TENSOR: "TensorTypeAndShape", _SEQUENCE: "SequenceType", _MAP: "MapType"}[kind])()
    table.Init(info.Value().Bytes, info.Value().Pos)
    if kind == _SEQUENCE:
        return ValueType("sequence", item=_value_type(table.ElemType()))
    if kind == _MAP:
        return ValueType("map", table.KeyType(), item=_value_type(table.ValueType()))
    shape = None if table.Shape() is None else tuple(map(_dimension, items(table.Shape(), "Dim")))
    return ValueType("tensor", table.ElemType(), shape)


def _dimension(table: Any) -> Dimension:
    value = table.Value()
    if value is not None and value.DimType() == _SIZE and value.DimValue() >= 0:
        return int(value.DimValue())
    return text(value.DimParam()) or None if value is not None and value.DimType() == _NAME else None
