"""The table of backends: what must be known of each inference runtime before any model is read.

The code of each is in the folder of its name under `backends/`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class BackendRow:
    name: str
    """Its name in the runner protocol."""
    title: str
    formats: Mapping[str, bytes]
    """Its file formats, each with a pattern that matches the first bytes of such a file."""
    file_names: str
    """A pattern for its models' names. Tests are collected by name alone, before any file is opened."""
    distribution: str
    """The Python package that this machine and boards run."""
    phone_providers: tuple[str, ...]
    """The providers that a phone tries when the test names none."""
    other_providers: tuple[str, ...]
    runtime_keys: tuple[str, ...]
    """The keys under `runtime` that apply to it."""
    apk_key: str
    """The key under `runtime` that takes its prebuilt runner."""
    options_check: str | None = None
    """A function in its folder, as MODULE:FUNCTION, that checks `provider_options` as a test is collected."""

    @property
    def providers(self) -> tuple[str, ...]:
        return (*self.phone_providers, *self.other_providers)


# The first row that matches a file wins. ONNX files have no signature and may have any name, so that row is the last.
BACKENDS = (
    BackendRow(
        name="litert",
        title="LiteRT",
        formats={"tflite": rb".{4}TFL3"},
        file_names=r"(.*\.)?tflite",
        distribution="ai-edge-litert",
        phone_providers=("cpu", "xnnpack", "nnapi", "gpu"),
        other_providers=(),
        runtime_keys=("litert", "benchmark_model", "python"),
        apk_key="litert",
    ),
    BackendRow(
        name="onnxruntime",
        title="ONNX Runtime",
        formats={"ort": rb".{4}ORTM", "onnx": rb""},
        file_names=r".*",
        distribution="onnxruntime",
        phone_providers=("cpu", "xnnpack", "nnapi", "webgpu"),
        other_providers=("qnn",),
        runtime_keys=("aar", "apk", "plugins", "python"),
        apk_key="apk",
        options_check="android:refuse_unknown_options",
    ),
)


def row_for_format(model_format: str) -> BackendRow:
    return next(row for row in BACKENDS if model_format in row.formats)


def row_for_file_name(name: str) -> BackendRow:
    return next(row for row in BACKENDS if re.fullmatch(row.file_names, name, re.IGNORECASE | re.DOTALL))


def row_for_runtime_key(key: str) -> BackendRow:
    return next(row for row in BACKENDS if key in row.runtime_keys)
