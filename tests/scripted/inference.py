"""Real outputs, from the Python runner's own backends, and a made-up profile of the model's real nodes."""

import json
from pathlib import Path

import onnx

from device_apps.linux.runner.backends import backend_for
from device_apps.linux.runner.outputs import captured
from device_apps.linux.runner.values import ValuesReader, ValuesWriter
from device_apps.linux.runner.workloads import workload_for
from phonerack.support.cache import digest, file_sha256

_computed = {}


def outputs_of(request):
    """The blob `outputs`. Raises whatever the runtime raises for a model that it cannot run."""
    files = [
        file_sha256(Path(path))
        for path in (request["model"], request["inputs"], *request["side_files"], *request.get("samples", ()))
    ]
    key = digest(
        files, request["outputs"], request["generate"], request["captures"], request["layout"], request.get("state")
    )
    if key not in _computed:
        _computed[key] = _compute(request)
    return _computed[key]


def after_calls(request, calls):
    """The last outputs of a phase of so many calls, and whether its state was reset."""
    _, workload = _loaded(request)
    for _ in range(calls):
        workload.run()
    writer = ValuesWriter()
    writer.write_set(workload.capture_last())
    return writer.file.getvalue(), workload.was_reset


def _compute(request):
    return captured(request, *_loaded(request)).file.getvalue()


def _loaded(request):
    plain = {"provider": "cpu", "provider_options": {}, "session_config": {}, "threads": 1, "profile": False}
    backend = backend_for(request | plain | {"cache": None})
    with Path(request["inputs"]).open("rb") as file:
        feeds = ValuesReader(file, backend.other_tensor).read_set()
    backend.use(backend.loader(feeds)())
    return backend, workload_for(request, backend, feeds)


def onnx_profile(request, inferences, inference_ms, left_on_cpu):
    """A trace in ONNX Runtime's format, in which every node takes the same time."""
    nodes = onnx.load(request["model"], load_external_data=False).graph.node
    node_us = max(round(inference_ms * 1000 / len(nodes)), 1)
    events, now_us = [], 0
    for _ in range(inferences):
        start_us = now_us
        for index, node in enumerate(nodes):
            provider = "cpu" if node.op_type in left_on_cpu else request["provider"]
            name = f"{node.name or f'{node.op_type}_{index}'}_kernel_time"
            arguments = {"op_name": node.op_type, "provider": provider}
            events.append({"cat": "Node", "name": name, "ts": now_us, "dur": node_us, "args": arguments})
            now_us += node_us
        events.append({"cat": "Session", "name": "model_run", "ts": start_us, "dur": now_us - start_us})
        now_us += 10
    return json.dumps(events).encode()
