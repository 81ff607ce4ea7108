"""The Java with which an app sets ONNX Runtime up as the runner did."""

from __future__ import annotations

import json
from collections.abc import Iterator

from phonerack.subjects.model.backends.base import WritesAppCode
from phonerack.subjects.model.protocol.request import Session

_BUILT_IN_CALLS = {"xnnpack": "addXnnpack", "webgpu": "addWebGPU", "qnn": "addQnn"}
_PLUGIN_NAMES = {"webgpu": "WebGpuExecutionProvider", "qnn": "QNNExecutionProvider"}


class OnnxRuntimeAppCode(WritesAppCode):
    def app_code(self, session: Session, libraries: frozenset[str] | None) -> list[str]:
        lines = ["OrtSession.SessionOptions options = new OrtSession.SessionOptions();"]
        if session.threads:
            lines.append(f"options.setIntraOpNumThreads({session.threads});")
        lines += [f"options.addConfigEntry({_pair(*entry)});" for entry in session.session_config.items()]
        lines += [f"options.setSymbolicDimensionValue({_pair(*entry)});" for entry in session.dimensions.items()]
        return [*lines, *_provider_lines(session, libraries)]


def _provider_lines(session: Session, libraries: frozenset[str] | None) -> Iterator[str]:
    provider, library = session.provider, f"libonnxruntime_providers_{session.provider}.so"
    if provider == "nnapi":
        flags = ["CPU_DISABLED", *(name.upper() for name, value in session.provider_options.items() if value == "1")]
        yield f"options.addNnapi(EnumSet.of({', '.join(f'NNAPIFlags.{flag}' for flag in flags)}));"
    elif provider != "cpu":
        yield "Map<String, String> providerOptions = new HashMap<>();"
        yield from (f"providerOptions.put({_pair(*entry)});" for entry in session.provider_options.items())
        if provider in _PLUGIN_NAMES and (libraries is None or library in libraries):
            yield from _plugin_lines(_PLUGIN_NAMES[provider], library)
        else:
            yield f"options.{_BUILT_IN_CALLS[provider]}(providerOptions);"


def _plugin_lines(name: str, library: str) -> Iterator[str]:
    if name == _PLUGIN_NAMES["qnn"]:
        yield 'android.system.Os.setenv("ORT_QNN_ENABLE_CPU_BACKEND", "1", true); // or an old phone lists no device'
    yield "OrtEnvironment environment = OrtEnvironment.getEnvironment();"
    yield f"environment.registerExecutionProviderLibrary({_pair(name, library)});"
    yield "OrtEpDevice device = environment.getEpDevices().stream()"
    yield f'    .filter(one -> one.getEpName().equals("{name}"))'
    yield '    .filter(one -> !"1".equals(one.getDevice().getMetadata().get("is_virtual")))'
    yield "    .findFirst().get();"
    yield "options.addExecutionProvider(Collections.singletonList(device), providerOptions);"


def _pair(key: str, value: str | int) -> str:
    """JSON's strings are Java's too."""
    return f"{json.dumps(key)}, {json.dumps(value)}"
