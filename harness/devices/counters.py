"""Reads cumulative energy counters: a phone's power rails, or Linux's RAPL zones."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Counter:
    source: str
    energy_mj: float
    step_mj: float
    """The smallest change that it can show."""
    wraps_at_mj: float | None = None


def parse_counters(text: str) -> dict[str, Counter]:
    """Counters that do not overlap, so that they can be added."""
    return _rails(text) or _rapl(text)


def _rails(text: str) -> dict[str, Counter]:
    # The dump's "energy consumers" are sums of these same rails.
    meter = re.search(r"=+ PowerStats HAL \S+ energy meter =+(.*?)=+ End", text, re.DOTALL)
    rows = re.findall(r"^\s*\[(.+?)\]:.*?\s(\d+\.\d+) mWs", meter[1] if meter else "", re.MULTILINE)
    # AOSP's example HAL makes up Rail1 to Rail3. Real values have passed through a 32-bit float.
    return {
        name: Counter("rails", float(mj), max(float(mj) / 2**23, 0.01))
        for name, mj in rows
        if not re.fullmatch(r"Rail\d", name)
    }


def _rapl(text: str) -> dict[str, Counter]:
    # A package holds its cores and GPU but not its memory, and "psys" holds them all.
    rows = re.findall(r"^rapl (\S+/(?:package-\d+|dram)) (\d+) (\d+)$", text, re.MULTILINE)
    return {name: Counter("rapl", int(uj) / 1000, 0.1, int(limit) / 1000) for name, uj, limit in rows}
