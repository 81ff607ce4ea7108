"""How each of ONNX Runtime's providers is set up. This is decided here, once for all runners."""

from __future__ import annotations

from dataclasses import replace

from phonerack.backends.onnxruntime.qnn import wanted_hardware
from phonerack.protocol.request import Session
from phonerack.spec.settings import Settings


def session_for(provider: str, settings: Settings, dimensions: dict[str, int], cores: int | None) -> Session:
    threads, config, options = settings.threads or 0, settings.session_config, settings.provider_options
    if provider == "xnnpack":
        # XNNPACK has a thread pool of its own. The runtime's would only compete with it.
        options = {"intra_op_num_threads": str(threads or cores or 1)} | options
        threads, config = 1, {"session.intra_op.allow_spinning": "0"} | config
    hardware = ""
    if provider == "qnn":  # left to itself, it may pick its own CPU backend
        options = options if "backend_path" in options else {"backend_type": "htp"} | options
        hardware = wanted_hardware(options)
    # Accelerators leave nodes with free dimensions to the CPU. The CPU itself is measured as most apps use it.
    return Session(provider, threads, config, options, {} if provider == "cpu" else dimensions, hardware)


def with_kernel_times(session: Session) -> Session:
    """Asks an accelerator for its own times, for a profile. WebGPU gives them unasked."""
    if session.provider != "qnn":
        return session
    return replace(session, provider_options=session.provider_options | {"profiling_level": "detailed"})
