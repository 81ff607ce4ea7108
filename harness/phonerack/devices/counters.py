"""Reads the cumulative energy counters of Linux's RAPL zones."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Counter:
    energy_mj: float
    step_mj: float
    """The smallest change that it can show."""
    wraps_at_mj: float


def parse_counters(text: str) -> dict[str, Counter]:
    """Counters that do not overlap, so that they can be added."""
    # A package holds its cores and GPU but not its memory, and "psys" holds them all.
    rows = re.findall(r"^rapl (\S+/(?:package-\d+|dram)) (\d+) (\d+)$", text, re.MULTILINE)
    return {name: Counter(int(uj) / 1000, 0.1, int(limit) / 1000) for name, uj, limit in rows}
