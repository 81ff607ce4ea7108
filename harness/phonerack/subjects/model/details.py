"""The fields that a model's test adds to its record. docs/formats.md explains them."""

from __future__ import annotations

from typing import TypedDict

from phonerack.support.json_type import Json


class ModelDetails(TypedDict, total=False):
    model: Json
    inputs: Json
    work_sha256: str
    """A digest of the models, inputs and settings. It is the same on every device, and with every runtime."""
    installed: bool
    runtime: Json
    session: Json
    placement: Json
    generate: Json
    state: dict[str, str]
    period_ms: float
    unpaced_latency_p50_ms: float | None
    sustained: list[Json]
    alongside: list[Json]
    cache: Json
    detached: Json
    accuracy: Json
    changed_samples: Json
    first_wrong_layer: Json
    profile: list[Json]
    profile_totals: dict[str, Json]
