"""Turns the runtime's words for a model that it refused into what to change."""

from __future__ import annotations

import contextlib
import re

from harness.model.facts import read_graph
from harness.model.source import Model
from harness.model.types import ValueType, element_name


def brief(message: str) -> str:
    """The runtime's message without the C++ file, line and signature in front of it."""
    text = re.sub(r"^(\[ONNXRuntimeError\] : \d+ : \w+ : |Error code - \w+ - message: )", "", message.strip())
    text = re.sub(r"\S+\.(?:cc|h|cpp):\d+ .*?\)(?: const)?(?: \[with .*?\])? (?=[A-Z\w]+ )", "", text)
    return " ".join(text.split())[:1500]


def explain_load(model: Model, message: str, runtime_version: str) -> str:
    runtime = f"ONNX Runtime {runtime_version}"
    fix = "or test with a newer runtime (the 'runtime' key)"
    if found := re.search(r"model IR version: (\d+), max supported IR version: (\d+)", message):
        return (
            f"{model.name} is too new: it has IR version {found[1]}, and {runtime} loads up to {found[2]}."
            f" Export it with ir_version={found[2]}, {fix}."
        )
    if found := re.search(r"Opset (\d+) is under dev.*domain (\S+) is till opset (\d+)", message, re.DOTALL):
        return (
            f"{model.name} is too new: it has {found[2]} opset {found[1]}, and {runtime} loads up to {found[3]}."
            f" Export it at opset {found[3]}, {fix}."
        )
    if found := re.search(r"ORT format model version \[(\w+)\] is not supported", message):
        return (
            f"{model.name} has ORT format version {found[1]}, which {runtime} does not load."
            f" Convert it with onnxruntime {runtime_version}, {fix}."
        )
    if found := re.search(r"Could not find an implementation for (\w+)\((\d+)\) node with name '(.*?)'", message):
        op, name = found[1], found[3]
        opset, types = _opset_and_types(model, op, name)
        return (
            f"{runtime} has no kernel for {op} at opset {opset or found[2]} on {types}"
            f"{f' (node {name!r})' if name else ''}. Cast to another type around it, or export at another opset."
        )
    return f"{runtime} cannot load {model.name}: {brief(message)}"


def _opset_and_types(model: Model, op: str, name: str) -> tuple[int | None, str]:
    graph = read_graph(model.path)
    nodes = [node for node in graph.nodes if node.op == op]
    nodes = [node for node in nodes if node.name == name] or nodes
    if not nodes:  # the runtime made the node itself, from a function or a fusion
        return None, "its input types"
    inputs = [value for node in nodes for value in node.inputs if value]
    types = graph.types if set(inputs) <= set(graph.types) else _inferred_types(model) | graph.types
    names = dict.fromkeys(element_name(types[value].leaf.element) for value in inputs if value in types)
    return graph.opsets.get(nodes[0].domain), ", ".join(names) or "its input types"


def _inferred_types(model: Model) -> dict[str, ValueType]:
    import onnx

    from harness.model.onnx_file import value_type
    from harness.model.onnx_skim import without_weights

    with contextlib.suppress(Exception):  # the message stands without the types
        inferred = onnx.shape_inference.infer_shapes(without_weights(model.path))
        return {value.name: value_type(value.type) for value in inferred.graph.value_info}
    return {}
