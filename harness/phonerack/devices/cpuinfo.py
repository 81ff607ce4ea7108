"""Reads /proc/cpuinfo."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class CpuInfo:
    cores: int
    parts: dict[str, int]
    hardware: str | None
    model_name: str | None
    features: tuple[str, ...]
    """Those that every core has."""


def parse_cpuinfo(text: str) -> CpuInfo:
    fields: dict[str, list[str]] = {}
    for line in text.splitlines():
        key, colon, value = line.partition(":")
        if colon:  # keys keep their case: old kernels print a "Processor" line that is not a core
            fields.setdefault(key.strip(), []).append(value.strip())
    lists = [line.split() for line in fields.get("Features") or fields.get("flags") or [""]]
    return CpuInfo(
        cores=len(fields.get("processor", [])),
        parts=dict(Counter(fields.get("CPU part", []))),
        hardware=fields.get("Hardware", [""])[0] or None,
        model_name=fields.get("model name", [""])[0] or None,
        features=tuple(name for name in lists[0] if all(name in other for other in lists)),
    )
