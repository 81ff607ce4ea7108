"""A run's problems, each said once however many tests and devices have it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from phonerack.report.notices import some
from phonerack.report.results_file import Record
from phonerack.report.standing import (
    NEEDS_ATTENTION,
    device_label,
    short_names,
    standing,
    standing_message,
    standing_text,
    whose_fault,
)
from phonerack.spec.policy import OLD_SIDE_NAMES
from phonerack.verdict.evidence import WORST_FIRST

_MOST_NAMES, _MOST_REASON_CHARACTERS = 5, 400


@dataclass(frozen=True)
class Problem:
    standing: str
    heading: str
    """Its verdict, and whose fault it is."""
    reason: str
    places: list[str]
    """Lines such as `kws on a15-cpu, pixel8-cpu`."""


def counts_text(records: list[Record]) -> str:
    counts = Counter(map(standing, records))
    return ", ".join(f"{counts[name]} {name}" for name in WORST_FIRST if counts[name])


def problems(records: list[Record]) -> list[Problem]:
    """Returns the worst first, and expected failures last."""
    names = short_names(records)
    found: dict[tuple[str, str, str], dict[str, list[str]]] = {}
    for record in sorted(records, key=_order):
        if standing(record) in NEEDS_ATTENTION:
            fault = whose_fault(record)
            heading = standing_text(record) + (f". At fault: {fault}" if fault else "")
            tests = found.setdefault((standing(record), heading, _reason(record)), {})
            tests.setdefault(names[record["id"]], []).append(device_label(record))
    return [Problem(*key, _places(tests)) for key, tests in found.items()]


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
        reason = "; ".join(broken)
    else:
        line = standing_message(record).partition("\n")[0].removeprefix(f"{record['device']}: ")
        reason = line if len(line) <= _MOST_REASON_CHARACTERS else f"{line[:_MOST_REASON_CHARACTERS]}..."
    lines = " or ".join(f"'{line}'" for line in record.get("lines_to_add", ()))
    return f"{reason.rstrip('.')}. If that is intended, add {lines}" if lines else reason


def _broken_bounds(record: Record) -> list[str]:
    limits = [
        f"{limit['metric']} is {'under its minimum' if 'min' in limit else 'over its limit'}"
        for limit in record.get("limits", ())
        if limit["verdict"] == "fail"
    ]
    return limits + [
        f"{one['metric']} got worse against {OLD_SIDE_NAMES[one['source']]}"
        for one in record.get("comparisons", ())
        if one["verdict"] == "fail"
    ]
