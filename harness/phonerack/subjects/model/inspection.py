"""What is in a model, what will go wrong with it on a phone, and what to try. docs/tools.md lists the fields."""

from __future__ import annotations

import functools
from collections import Counter
from pathlib import Path

from phonerack.devices.host import Host
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.spec.runtime import Runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.backends.base import Inspects
from phonerack.subjects.model.backends.models import backend_of, model_warnings, read_graph
from phonerack.subjects.model.files.graph import Graph, constant_outputs, size_bytes
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.lengths import doubtful_batches
from phonerack.subjects.model.inputs.shapes import assumed_batches, free_dimensions
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.subjects.model.protocol.types import ValueType, element_name
from phonerack.subjects.model.subject import ModelSubject
from phonerack.subjects.model.workloads.generate.decoder import ENCODED, is_decoder, why_unsupported
from phonerack.support.json_type import Json

_MANY_PARTITIONS = 3
_COSTLY_CONSTANT_BYTES = 100_000


def inspect_model(model: Model, phones_runtime: Runtime, ops_config: Path | None) -> tuple[Json, str]:
    """Returns the fields, and the version of the model's file format in words."""
    graph = read_graph(model.path, model.signature)
    backend = Inspects.of(backend_of(model))
    backends_part = backend.inspect(model, phones_runtime, ops_config, functools.partial(_try_here, model))
    found = {
        "name": model.name,
        "format": model.facts.format,
        "sha256": model.sha256,
        "size_bytes": model.size_bytes,
        "precision": model.facts.precision,
        "ir_version": graph.ir_version,
        "opsets": graph.opsets,
        "signatures": list(graph.signatures),
        "signature": (graph.layout and graph.layout.signature) or None,
        "inputs": [_value(name, kind, graph, model.facts.input_aliases) for name, kind in graph.inputs.items()],
        "outputs": [_value(name, kind, graph, model.facts.output_aliases) for name, kind in graph.outputs.items()],
        "operators": dict(Counter(node.qualified_op for node in graph.nodes).most_common()),
        "external_data": {name: path.stat().st_size for name, path in model.side_files.items()},
        "constant_outputs": {name: size_bytes(graph.types[name]) for name in constant_outputs(graph)},
        **backends_part.fields,
    }
    return found | {"advice": _advice(model, found, backends_part.provider_advice)}, backends_part.version_text


def _try_here(model: Model, provider: str) -> Transcript:
    """Launches the model on this machine, with the shapes that its file stores."""
    layout = model.facts.layout
    shapes = {port.name: list(port.shape) for port in layout.inputs} if layout else {}
    keys = {"model": model.name, "signature": model.signature, "shapes": shapes}
    case = make_case("inspect", keys, Origin("inspect", Path.cwd()))
    staged = StagedModel.on(Host(), ModelSubject.of(case, provider, Runtime()))
    return staged.traced(staged.session)


def _value(name: str, kind: ValueType, graph: Graph, aliases: dict[str, str]) -> Json:
    value = {
        "name": name,
        "type": element_name(kind.element) if kind.kind == "tensor" else str(kind),
        "shape": kind.shape,
    }
    for alias, tensor in aliases.items():
        if tensor == name:
            value["signature_name"] = alias
    return value | dict(zip(("scale", "zero_point"), graph.scales.get(name, ()), strict=False))


def _advice(model: Model, found: Json, provider_advice: str) -> list[str]:
    facts = model.facts
    warnings = model_warnings(model)
    advice = [warning[0].upper() + warning[1:] for warning in warnings if warning not in found["problems"]]
    if unsupported := why_unsupported(model):
        advice.append(unsupported)
    if is_decoder(model) and ENCODED in facts.inputs:
        advice.append("It is the decoder of an encoder-decoder model, so time both with 'generate' and its 'encoder'.")
    elif is_decoder(model):
        advice.append("It is a decoder with a cache, so time its token loop with 'generate'.")
    elif needed := free_dimensions(model.facts):
        advice.append(
            f"Give {', '.join(needed)} under 'shapes': speed depends on it. Accelerators leave nodes with free"
            " dimensions to the CPU, so fix them in your app too."
        )
    if not is_decoder(model):
        advice += doubtful_batches(facts, assumed_batches(facts))
        advice += [
            f"Give '{facts.input_label(name)}' under 'values', or give real 'inputs': its value decides {what}."
            for name, what in facts.deciders.items()
        ]
    for name, size in found["constant_outputs"].items():
        if size is None or size >= _COSTLY_CONSTANT_BYTES:
            amount = "all of it" if size is None else f"{size / BYTES_PER_MB:.1f} MB"
            advice.append(
                f"Fetch '{name}' once, and leave it out of 'outputs': each run that fetches it copies {amount}."
            )
    advice.append(provider_advice)
    # XNNPACK shares the CPU's memory, so its partitions need no copies.
    counts = {name: one["partitions"] or 0 for name, one in found["providers"].items() if name != "xnnpack"}
    if many := [f"{name} would have {count}" for name, count in counts.items() if count >= _MANY_PARTITIONS]:
        advice.append(
            f"Beware of many partitions: {', and '.join(many)}. The copies between them"
            " often cost more than the accelerator saves."
        )
    else:
        advice.append("Set a limit on 'partitions' for an accelerator: with many, it is often slower than the CPU.")
    return advice
