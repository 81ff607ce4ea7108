"""What a report says before its tables: a run's problems, and the notices that even a green run must show."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from phonerack.report.results_file import Record
from phonerack.report.standing import (
    NEEDS_ATTENTION,
    device_label,
    differences_at_fault,
    short_names,
    standing,
    standing_message,
    standing_text,
    was_caught,
    whose_fault,
)
from phonerack.spec.doubts import Warn
from phonerack.spec.policy import OLD_SIDE_NAMES
from phonerack.verdict.evidence import WORST_FIRST

_WAIVED = "loosened by a waiver"
_MOST_NAMES, _MOST_REASON_CHARACTERS = 5, 400
_MIN_PAIRS = 3
_SLOWER = 1.15


def notices(records: list[Record]) -> list[str]:
    """Returns the lines that every report shows, and that none folds."""
    lines = _by_sentence(records, "changed_outputs", "changed outputs") + loosened_lines(records)
    if unreached := sorted(record["id"] for record in records if record.get("kept_own_runtime")):
        lines.append(
            f"not covered ({some(unreached, 10)}): --slo-runtime did not reach these tests, which name a runtime of"
            " their own, or have another format or kind of device"
        )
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


@dataclass(frozen=True)
class ProblemGroup:
    """A problem, said once however many tests and devices have it."""

    standing: str
    heading: str
    """Its verdict, and whose fault it is."""
    reason: str
    advice: str
    """The lines that would let the tests go on, in a sentence. It may be empty."""
    places: list[str]
    """Lines such as `kws on a15-cpu, pixel8-cpu`."""


def counts_text(records: list[Record]) -> str:
    counts = Counter(map(standing, records))
    return ", ".join(f"{counts[name]} {name}" for name in WORST_FIRST if counts[name])


def problems(records: list[Record]) -> list[ProblemGroup]:
    """Returns the run's problems, with the worst first, and expected failures last."""
    names = short_names(records)
    found: dict[tuple[str, str, str, str], dict[str, list[str]]] = {}
    for record in sorted(records, key=_order):
        if standing(record) in NEEDS_ATTENTION:
            fault = whose_fault(record)
            heading = standing_text(record) + (f". At fault: {fault}" if fault else "")
            tests = found.setdefault((standing(record), heading, _reason(record), _advice(record)), {})
            tests.setdefault(names[record["id"]], []).append(device_label(record))
    return [ProblemGroup(*key, _places(tests)) for key, tests in found.items()]


def _order(record: Record) -> tuple[bool, int, str]:
    return record.get("outcome") == "xfailed", WORST_FIRST.index(standing(record)), record["id"]


def _places(devices_by_test: dict[str, list[str]]) -> list[str]:
    tests: dict[str, list[str]] = {}
    for test, devices in devices_by_test.items():
        tests.setdefault(some(devices, _MOST_NAMES), []).append(test)
    return [f"{some(names, _MOST_NAMES)} on {devices}" for devices, names in tests.items()]


def _reason(record: Record) -> str:
    """Leaves out the figures that the tables show, so that several devices can share one reason."""
    if (
        set(record["causes"]) <= {"slo", "regression"}
        and not record.get("drift")
        and (broken := _broken_bounds(record))
    ):
        changes = [text for what, text in differences_at_fault(record).items() if what != "the model"]
        reason = "; ".join([*broken, *changes])
    else:
        line = standing_message(record).partition("\n")[0].removeprefix(f"{record['device']}: ")
        reason = line if len(line) <= _MOST_REASON_CHARACTERS else f"{line[:_MOST_REASON_CHARACTERS]}..."
    return f"{reason.rstrip('.')}." if _advice(record) else reason


def _advice(record: Record) -> str:
    lines = " or ".join(f"'{line}'" for line in record.get("lines_to_add", ()))
    return f"If that is intended, add {lines}" if lines else ""


def _broken_bounds(record: Record) -> list[str]:
    limits = [
        f"{limit['metric']} is {'under its minimum' if 'min' in limit else 'over its limit'}"
        for limit in record.get("limits", ())
        if limit["verdict"] == "fail"
    ]
    return limits + [
        f"{one['metric']} {'gained too little' if 'better_percent' in one else 'got worse'} against "
        + " on ".join(filter(None, (OLD_SIDE_NAMES[one["source"]], one.get("old_provider"))))
        for one in record.get("comparisons", ())
        if one["verdict"] == "fail"
    ]
