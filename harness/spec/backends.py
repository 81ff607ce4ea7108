"""The inference runtimes that a runner can have. A model's format chooses among them."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Backend:
    name: str
    """As the protocol has it."""
    title: str
    formats: tuple[str, ...]
    distribution: str
    """The wheel that this machine and boards run."""
    phone_providers: tuple[str, ...]
    """Those that a test tries unless it names any."""
    other_providers: tuple[str, ...]
    runtime_keys: tuple[str, ...]


ONNX_RUNTIME = Backend(
    name="onnxruntime",
    title="ONNX Runtime",
    formats=("onnx", "ort"),
    distribution="onnxruntime",
    phone_providers=("cpu", "xnnpack", "nnapi", "webgpu"),
    other_providers=("qnn",),
    runtime_keys=("aar", "apk", "plugins", "python"),
)
LITERT = Backend(
    name="litert",
    title="LiteRT",
    formats=("tflite",),
    distribution="ai-edge-litert",
    phone_providers=("cpu", "xnnpack", "nnapi", "gpu"),
    other_providers=(),
    runtime_keys=("litert", "benchmark_model", "python"),
)
BACKENDS = (ONNX_RUNTIME, LITERT)
LAST_TFLITE_VERSION = "2.16.1"


def backend_for(model_format: str) -> Backend:
    """Also takes a file's name, for where the file itself must not be opened yet."""
    suffix = model_format.rpartition(".")[2].lower()
    return next((backend for backend in BACKENDS if suffix in backend.formats), ONNX_RUNTIME)
