"""Execution providers, by our short names."""

from __future__ import annotations

from phonerack.errors import suggest
from phonerack.spec.backends import BACKENDS, row_for_file_name

PROVIDERS = tuple(dict.fromkeys(name for row in BACKENDS for name in row.providers))
NNAPI_OPTIONS = ("use_fp16", "use_nchw")


def short_name(name: str) -> str:
    """`CPU` and `CPUExecutionProvider` are both `cpu`."""
    return name.strip().lower().removesuffix("executionprovider")


def known_provider(name: str) -> str:
    if short_name(name) not in PROVIDERS:
        raise ValueError(f"unknown provider '{name}'. {suggest(short_name(name), PROVIDERS)}")
    return short_name(name)


def default_providers(device_kind: str, model_name: str) -> tuple[str, ...]:
    return row_for_file_name(model_name).phone_providers if device_kind == "android" else ("cpu",)
