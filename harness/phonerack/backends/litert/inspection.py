"""LiteRT's part of `phonerack inspect`. Only LiteRT itself knows what XNNPACK takes, so the model is tried here."""

from __future__ import annotations

from collections.abc import Callable

from phonerack.backends.base import Inspection, support_by_name
from phonerack.backends.litert.delegation import delegation
from phonerack.backends.litert.support import GPU_OPERATORS, litert_problems
from phonerack.backends.litert.tflite_file import read_tflite
from phonerack.backends.models import explain_load
from phonerack.model.source import Model
from phonerack.protocol.transcript import LaunchFailed, Transcript
from phonerack.support.json_type import Json

_ADVICE = "Start on xnnpack, which an app gets by default: cpu is the same with XNNPACK turned off."


def inspect_model(model: Model, phone_version: str | None, try_here: Callable[[str], Transcript]) -> Inspection:
    graph = read_tflite(model.path, model.signature)
    problems = litert_problems(model.name, graph, phone_version or "", "")
    providers: Json = {}
    try:
        transcript = try_here("xnnpack")
    except LaunchFailed as failure:
        version = failure.transcript.runtime.get("version", "")
        problems += explain_load(model, failure.summary, version).splitlines()
    else:
        version, found = transcript.runtime["version"], delegation(transcript, graph, "xnnpack")
        providers["xnnpack"] = {
            "nodes": found.provider_nodes + found.cpu_nodes,
            "supported_nodes": found.provider_nodes,
            "partitions": found.partitions,
            "lacks": found.cpu_operators,
        }
    fields = {
        "min_runtime_version": graph.min_runtime_version,
        "runtimes": {"phones": {"version": phone_version}, "host": {"version": version}},
        "providers": providers | {"gpu": support_by_name(graph, GPU_OPERATORS)},
        "reduced_build_lacks": None,
        "problems": list(dict.fromkeys(problems)),
    }
    version_text = f"schema {graph.ir_version}, for TensorFlow Lite {graph.min_runtime_version or 'of any release'}"
    return Inspection(fields, version_text, _ADVICE)
