"""Names a phone that is slower than its pool whenever the two ran the same test."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from phonerack.report.results_file import Record
from phonerack.spec.warnings import Warn

_MIN_PAIRS = 3
_SLOWER = 1.15


def slow_phones(records: list[Record]) -> Iterator[str]:
    ratios: dict[tuple[str, str], list[float]] = {}
    for record in records:
        second = record.get("second_phone") or {"metrics": {}}
        here, there = (side["metrics"].get("latency_p50_ms") for side in (record, second))
        if here and there:
            ratios.setdefault((record["device"], record["serial"]), []).append(here / there)
            ratios.setdefault((record["device"], second["serial"]), []).append(there / here)
    for (pool, serial), seen in sorted(ratios.items()):
        if len(seen) >= _MIN_PAIRS and min(seen) >= _SLOWER:
            yield "warning: " + Warn.SLOW_PHONE.of(
                f"{serial} was slower than the rest of the pool {pool} in all {len(seen)} shared tests,"
                f" typically {statistics.median(seen):.1f} times. Check its cooling and battery, or take it out."
            )
