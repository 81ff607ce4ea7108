"""Fetches the intermediate tensors of an .onnx file, by making them outputs of a copy."""

from __future__ import annotations

import functools
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from phonerack.subjects.model.backends.base import FetchesIntermediates
from phonerack.subjects.model.backends.models import facts_of, read_graph
from phonerack.subjects.model.backends.onnxruntime.onnx_skim import without_weights
from phonerack.subjects.model.files.graph import Node, Wiring
from phonerack.subjects.model.files.source import Model
from phonerack.support.cache import made_once
from phonerack.support.files import link_or_copy


class PromotedOutputs(FetchesIntermediates):
    def has_intermediates(self, model: Model) -> bool:
        return model.facts.format == "onnx"

    def intermediate_names(self, model: Model) -> list[str]:
        """Only those of the main graph can be promoted."""
        return [name for name in read_graph(model.path).computed if name not in model.facts.outputs]

    def with_outputs(self, model: Model, names: Sequence[str], folder: Path) -> Model:
        def write(target: Path) -> None:
            import onnx

            # Protobuf merges a message into the one before it, so the weights need not be parsed.
            more = onnx.ModelProto(graph=onnx.GraphProto(output=[onnx.ValueInfoProto(name=name) for name in names]))
            shutil.copyfile(model.path, target)
            with target.open("ab") as file:
                file.write(more.SerializeToString())

        for location, path in model.side_files.items():
            made_once(folder / location, functools.partial(link_or_copy, path))
        path = made_once(folder / model.path.name, write)
        return replace(model, path=path, facts=facts_of(path), original_sha256=model.original_sha256 or model.sha256)

    def wiring(self, model: Model) -> Wiring:
        import onnx

        return wiring_of(onnx.ModelProto.FromString(without_weights(model.path)).graph)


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
