"""What a reader must see even when the run is green. Every report shows these lines, and none folds them."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator

from phonerack.report.results_file import Record
from phonerack.report.standing import was_caught
from phonerack.spec.warnings import Warn

_WAIVED = "loosened by a waiver"
_MIN_PAIRS = 3
_SLOWER = 1.15


def notices(records: list[Record]) -> list[str]:
    lines = _by_sentence(records, "changed_outputs", "changed outputs") + loosened_lines(records)
    if caught := sorted(record["id"] for record in records if was_caught(record)):
        lines.append(f"caught ({some(caught)}): the test caught a check's exception, so pytest counts no failure")
    return lines


def loosened_lines(records: list[Record]) -> list[str]:
    others = [
        one | {"loosened": [text for text in one.get("loosened", ()) if text not in one.get("added_waivers", ())]}
        for one in records
    ]
    return _by_sentence(records, "added_waivers", _WAIVED) + _by_sentence(others, "loosened", "loosened")


def waivers_first(lines: list[str]) -> tuple[list[str], list[str]]:
    """Returns the lines about a new `accept`, `allow` or `off`, which a reviewer must read first, and the others."""
    return [one for one in lines if one.startswith(_WAIVED)], [one for one in lines if not one.startswith(_WAIVED)]


def _by_sentence(records: list[Record], field: str, label: str) -> list[str]:
    tests: dict[str, list[str]] = {}
    for record in sorted(records, key=lambda record: record["id"]):
        for sentence in record.get(field, ()):
            tests.setdefault(sentence, []).append(without_device(record["id"]))
    return [f"{label} ({some(names)}): {sentence}" for sentence, names in tests.items()]


def without_device(test_id: str) -> str:
    """Returns `kws.slo.yaml::kws` for `kws.slo.yaml::kws[pixel8-cpu]`."""
    file, separator, name = test_id.rpartition("::")
    return file + separator + name.partition("[")[0]


def some(names: Iterable[str], most: int = 3) -> str:
    """Lists the first few different names, and counts the others."""
    different = list(dict.fromkeys(names))
    listed = ", ".join(different[:most])
    return f"{listed} and {len(different) - most} more" if len(different) > most else listed


def slow_phones(records: list[Record]) -> Iterator[str]:
    """Names each phone that is slower than its pool whenever the two ran the same test."""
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
