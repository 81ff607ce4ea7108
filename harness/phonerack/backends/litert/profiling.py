"""Takes LiteRT's operator times: from the user's benchmark_model if there is one, or else from the system's trace."""

from __future__ import annotations

from pathlib import Path

from phonerack.backends.litert.tflite_file import read_tflite
from phonerack.backends.litert.trace import read_atrace, read_benchmark
from phonerack.backends.profile import Profiled, ProfileSource
from phonerack.protocol.request import Session
from phonerack.support.files import check_file

_NAME_ONE = "name a 'benchmark_model' under 'runtime'"
# The tool's flag for each value of the gpu's options. It needs none to make its own choice.
_GPU_FLAGS: dict[tuple[str, str], dict[str, str]] = {
    ("precision", "default"): {},
    ("precision", "fp16"): {"gpu_precision_loss_allowed": "true"},
    ("precision", "fp32"): {"gpu_precision_loss_allowed": "false"},
    ("backend", "automatic"): {},
    ("backend", "opencl"): {"gpu_backend": "cl"},
    ("backend", "opengl"): {"gpu_backend": "gl"},
}


def take_profile(source: ProfileSource) -> Profiled:
    graph, provider = read_tflite(source.model.path, source.model.signature), source.session.provider
    if source.runtime.benchmark_model:
        program = Path(source.runtime.benchmark_model)
        check_file(program, "the benchmark_model", "Download it again.")
        printed = source.run_tool(program, _flags(source))
        if f"though {provider} delegate is explicitly applied" in printed.lower():
            raise ValueError(f"benchmark_model says that its {provider} delegate took no node, so it timed the CPU")
        return Profiled(read_benchmark(printed, graph, provider), runs=1)
    if not source.is_android:
        raise ValueError(f"LiteRT writes trace events only on Android. For this device, {_NAME_ONE}")
    transcript = source.launch(source.session)
    inferences = read_atrace(transcript.blobs["profile"].decode(), transcript.pid, graph, provider)
    notes = []
    if provider != "cpu":
        notes.append(f"LiteRT's trace shows nothing inside {provider}'s partitions. For their kernels, {_NAME_ONE}")
    return Profiled(inferences, len(transcript.samples().latencies_ns), notes=notes)


def _flags(source: ProfileSource) -> list[str]:
    session = source.session
    flags: dict[str, object] = {
        "graph": source.model_path_on_device,
        "enable_op_profiling": "true",
        "num_runs": 15,
        "min_secs": 0,
        "warmup_runs": 3,
        "warmup_min_secs": 0,
        "num_threads": session.threads or -1,
        **_delegate_flags(session),
    }
    layout, shapes = source.model.facts.layout, source.input_shapes
    if source.model.signature:
        flags["signature_to_run_for"] = source.model.signature
    if layout and any(shapes.get(port.name, port.shape) != port.shape for port in layout.inputs):
        flags["input_layer"] = ",".join(port.name for port in layout.inputs)
        flags["input_layer_shape"] = ":".join(",".join(map(str, shapes[port.name])) for port in layout.inputs)
    return [f"--{name}={value}" for name, value in flags.items()]


def _delegate_flags(session: Session) -> dict[str, str]:
    """The tool applies delegates in the order of their flags, so the provider's own comes before XNNPACK's."""
    options = session.provider_options
    if session.provider == "gpu":
        flags = {"use_gpu": "true"}
        for option, value in options.items():
            if (option, value.lower()) not in _GPU_FLAGS:
                raise ValueError(f"benchmark_model has no flag for the gpu's {option} '{value}'")
            flags |= _GPU_FLAGS[option, value.lower()]
        return flags | {"use_xnnpack": "true"}  # the runner, too, leaves to XNNPACK what a GPU refuses
    if session.provider == "nnapi":
        fp16 = str(options.get("use_fp16") == "1").lower()
        return {"use_nnapi": "true", "disable_nnapi_cpu": "true", "nnapi_allow_fp16": fp16, "use_xnnpack": "false"}
    return {"use_xnnpack": str(session.provider == "xnnpack").lower()}
