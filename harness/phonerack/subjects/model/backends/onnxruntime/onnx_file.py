"""Reads the graph of an .onnx file. This imports onnx, which is slow to load."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import onnx
from google.protobuf.message import DecodeError

from phonerack.subjects.model.backends.onnxruntime.ep_context import EP_CONTEXT, add_context_file
from phonerack.subjects.model.files.graph import IF_DAMAGED, Body, BrokenModel, Graph, Node, Wiring
from phonerack.subjects.model.protocol.types import Dimension, ValueType, element_name


def read_onnx(path: Path) -> Graph:
    try:
        model = onnx.ModelProto.FromString(without_weights(path))
    except (DecodeError, RecursionError, UnicodeDecodeError) as error:
        nesting = "Protobuf also refuses branches and loops that are nested over 31 deep."
        raise BrokenModel(f"is not an ONNX model that can be parsed ({error})", f"{IF_DAMAGED} {nesting}") from None
    # Opsets are stored after the graph, so a file that was cut between two fields lacks them.
    if not model.graph.output or not model.opset_import:
        raise BrokenModel("is cut short, or not an ONNX model: it has no outputs or no opset", IF_DAMAGED)
    graph = Graph(model.ir_version, {entry.domain or "ai.onnx": entry.version for entry in model.opset_import})
    weights = {tensor.name for tensor in model.graph.initializer}
    weights |= {tensor.values.name for tensor in model.graph.sparse_initializer}
    for value in model.graph.input:
        (graph.defaults if value.name in weights else graph.inputs)[value.name] = _value_type(value.type)
    graph.outputs = {value.name: _value_type(value.type) for value in model.graph.output}
    graph.computed = [name for node in model.graph.node for name in node.output if name]
    _add_graph(graph, model.graph)
    for function in model.functions:
        graph.functions.add(f"{function.domain}:{function.name}")
        _add_nodes(graph, function.node)
    called = {(one.domain or "ai.onnx", one.name): Body(tuple(one.input), tuple(one.output)) for one in model.functions}
    for index, node in enumerate(graph.nodes):
        if (node.domain, node.op) in called:
            graph.nodes[index] = replace(node, bodies=(called[node.domain, node.op],))
    if raw := [name for name in _names(graph) if isinstance(name, bytes)]:  # protobuf's form of text that is not UTF-8
        raise BrokenModel(f"is damaged or badly exported: the name {raw[0][:80]!r} is not text in UTF-8", IF_DAMAGED)
    return graph


def _names(graph: Graph) -> Iterator[object]:
    yield from (*graph.types, *graph.side_files, *graph.opsets)
    for node in graph.nodes:
        yield from (node.name, node.op, node.domain, *node.inputs, *node.outputs)
    for kind in (*graph.inputs.values(), *graph.defaults.values(), *graph.outputs.values(), *graph.types.values()):
        yield from kind.leaf.shape or ()


def _value_type(proto: onnx.TypeProto) -> ValueType:
    match proto.WhichOneof("value"):
        case "tensor_type":
            tensor = proto.tensor_type
            shape = tuple(map(_dimension, tensor.shape.dim)) if tensor.HasField("shape") else None
            return ValueType("tensor", tensor.elem_type, shape)
        case "sequence_type":
            return ValueType("sequence", item=_value_type(proto.sequence_type.elem_type))
        case "optional_type":
            return ValueType("optional", item=_value_type(proto.optional_type.elem_type))
        case "map_type":
            return ValueType("map", proto.map_type.key_type, item=_value_type(proto.map_type.value_type))
    return ValueType("other")


def _dimension(proto: onnx.TensorShapeProto.Dimension) -> Dimension:
    if proto.HasField("dim_value") and proto.dim_value >= 0:
        return proto.dim_value
    return None if proto.dim_param in ("", "?", "None") else proto.dim_param


def _add_graph(graph: Graph, proto: onnx.GraphProto) -> None:
    for value in (*proto.input, *proto.value_info, *proto.output):
        graph.types[value.name] = _value_type(value.type)
    for tensor in proto.initializer:
        _add_weight(graph, tensor.name, tensor)
    for sparse in proto.sparse_initializer:
        _add_side_file(graph, sparse.values)
        _add_side_file(graph, sparse.indices)
    _add_nodes(graph, proto.node)


def _add_nodes(graph: Graph, nodes: Iterable[onnx.NodeProto]) -> None:
    for node in nodes:
        axis, bodies = 0, []
        for attribute in node.attribute:
            if attribute.name == "axis":
                axis = attribute.i
            elif attribute.name == "to":
                graph.element_types.add(attribute.i)
            elif attribute.HasField("t") and node.op_type == "Constant" and node.output:
                _add_weight(graph, node.output[0], attribute.t)
            for tensor in (attribute.t, attribute.sparse_tensor.values, *attribute.tensors):
                _add_side_file(graph, tensor)
            for subgraph in (attribute.g, *attribute.graphs):
                _add_graph(graph, subgraph)
                if subgraph.output:
                    bodies.append(Body(_names_of(subgraph.input), _names_of(subgraph.output)))
        domain = node.domain or "ai.onnx"
        if (domain, node.op_type) == EP_CONTEXT:
            context = next((one.s for one in node.attribute if one.name == "ep_cache_context"), b"")
            add_context_file(graph, {one.name: one.i for one in node.attribute}, context)
        inputs, outputs = tuple(node.input), tuple(node.output)
        graph.nodes.append(Node(node.name, node.op_type, domain, inputs, outputs, axis, tuple(bodies)))


def _names_of(values: Iterable[onnx.ValueInfoProto]) -> tuple[str, ...]:
    return tuple(value.name for value in values)


def _add_weight(graph: Graph, name: str, tensor: onnx.TensorProto) -> None:
    graph.types[name] = ValueType("tensor", tensor.data_type, tuple(tensor.dims))
    graph.weights.add(name)
    graph.element_types.add(tensor.data_type)
    _add_side_file(graph, tensor)


def _add_side_file(graph: Graph, tensor: onnx.TensorProto) -> None:
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        return
    entries = {entry.key: entry.value for entry in tensor.external_data}
    bits = re.search(r"\d+", element_name(tensor.data_type))
    size_bytes = math.ceil(math.prod(tensor.dims) * (int(bits[0]) if bits else 8) / 8)
    try:
        end = int(entries.get("offset", 0)) + int(entries.get("length", size_bytes))
        graph.side_files[entries["location"]] = max(end, graph.side_files.get(entries["location"], 0))
    except (KeyError, ValueError):
        raise BrokenModel(f"does not say where the external data of '{tensor.name}' is", IF_DAMAGED) from None


LARGE_BYTES = 4096
_OTHER_FORMATS = "Only .onnx, .ort and .tflite files can be tested."
_DROP: Mapping[int, Any] = {}
# Field numbers from onnx.proto, leading to the fields that hold a tensor's numbers.
_TENSOR = dict.fromkeys((4, 5, 7, 9, 10, 11), _DROP)
_GRAPH: dict[int, Any] = {5: _TENSOR}
# A node's attribute: its string, which in a precompiled model may hold all the weights, its tensor or its subgraph.
_GRAPH[1] = {5: {4: _DROP, 5: _TENSOR, 6: _GRAPH}}
_MODEL = {7: _GRAPH}
_FIXED_BYTES = {1: 8, 5: 4}


def without_weights(path: Path) -> bytes:
    """Copies the file's protobuf without its large weights, so that a 2 GB model is read in a few MB."""
    with path.open("rb") as file:
        return _message(file, path.stat().st_size, _MODEL)


def _message(file: BinaryIO, end: int, nested: Mapping[int, Any]) -> bytes:
    kept = bytearray()
    while file.tell() < end:
        key = _varint(file)
        field, wire_type = key >> 3, key & 7
        if field == 0 or wire_type not in (0, 1, 2, 5):
            raise _unreadable(f"byte {file.tell():,} starts no field")
        if wire_type == 0:
            kept += _encoded(key) + _encoded(_varint(file))
            continue
        size = _FIXED_BYTES.get(wire_type) or _varint(file)
        if file.tell() + size > end:
            raise _unreadable(f"a part ends at byte {file.tell() + size:,}")
        inner = nested.get(field) if size > LARGE_BYTES else None
        if inner is _DROP:
            file.seek(size, 1)
            continue
        data = file.read(size) if inner is None else _message(file, file.tell() + size, inner)
        kept += _encoded(key) + (_encoded(len(data)) if wire_type == 2 else b"") + data
    return bytes(kept)


def _unreadable(reason: str) -> BrokenModel:
    return BrokenModel(f"is cut short, or not an ONNX model: {reason}", f"{IF_DAMAGED} {_OTHER_FORMATS}")


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            raise _unreadable("it ends within a field")
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise _unreadable(f"the number at byte {file.tell():,} is too long")


def _encoded(value: int) -> bytes:
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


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


def infer_types(path: Path) -> dict[str, ValueType]:
    inferred = onnx.shape_inference.infer_shapes(without_weights(path))
    return {value.name: _value_type(value.type) for value in inferred.graph.value_info}


def read_wiring(path: Path) -> Wiring:
    return wiring_of(onnx.ModelProto.FromString(without_weights(path)).graph)
