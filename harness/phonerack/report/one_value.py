"""Gives each metric of a result one value, which its limit, its comparisons and its messages all show.

A limit may be decided on the first launches alone, and an A/B has launches of its own, perhaps on an earlier night.
results.jsonl keeps each of those values. A report shows the one in `metrics`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from phonerack.report.results_file import Record
from phonerack.spec.metrics import AGREEMENT, DROP, Metric, metrics_of
from phonerack.verdict.numbers import beside, number_text


def with_one_value(record: Record) -> Record:
    """Returns the record as reports show it. A comparison that an earlier night made gets `measured_on`."""
    table = metrics_of([record])
    shown: Record = record | {
        "limits": [_limit(one, record) for one in record.get("limits") or ()],
        "comparisons": [_comparison(one, record, table.get(one["metric"])) for one in record.get("comparisons") or ()],
    }
    for pattern, figures in _restatements(record, shown):
        shown["message"] = re.sub(pattern, rf"\g<1>{figures}", shown.get("message") or "")
        shown["notes"] = [re.sub(pattern, rf"\g<1>{figures}", note) for note in shown.get("notes", ())]
    return shown


def without_self_agreement(record: Record) -> Record:
    """Without a reference, a model is compared with itself. That says nothing of a change, unless it is gated."""
    if not record.get("accuracy") or record["accuracy"].get("reference"):
        return record
    comparisons = record.get("comparisons", ())
    hidden = {AGREEMENT, DROP} - {one["metric"] for one in (*record.get("limits", ()), *comparisons) if one["verdict"]}
    return record | {
        "metrics": {name: value for name, value in record["metrics"].items() if name not in hidden},
        "unavailable": {name: why for name, why in record.get("unavailable", {}).items() if name not in hidden},
        "comparisons": [one for one in comparisons if one["metric"] not in hidden],
    }


def old_text(comparison: Record) -> str:
    return "-" if comparison["old"] is None else number_text(comparison["old"])


def bound_of(limit: Record) -> float:
    return float(limit["min"] if "min" in limit else limit["max"])


def _limit(limit: Record, record: Record) -> Record:
    """If later launches moved the metric across its limit, only the value that was judged explains the verdict."""
    value, bound = record["metrics"].get(limit["metric"], limit["value"]), bound_of(limit)
    is_on_same_side = (value - bound) * (limit["value"] - bound) > 0
    return limit | {"value": value} if is_on_same_side else limit


def _comparison(one: Record, record: Record, metric: Metric | None) -> Record:
    if (reused := record.get("reused_ab")) and reused["source"] == one["source"]:
        one = one | {"measured_on": reused["date"]}
    new = record["metrics"].get(one["metric"], one["new"])
    return one | {"old": _old(one, new, metric.ratio_offset if metric else 0), "new": new}


def _old(one: Record, new: float, offset: float) -> float | None:
    """Returns the value from which the change leads to `new`, or None if the metric cannot have had such a value."""
    measured: float = one["old"]
    change: float = one["change_percent"]
    if one.get("unit"):
        old = new - change
    elif math.isclose(change, -100):  # it fell to nothing, as it would have from any value
        return measured
    else:
        old = (new + offset) / (1 + change / 100) - offset
    if math.isclose(old, measured, abs_tol=1e-9):
        return measured
    return None if old < 0 <= min(measured, one["new"]) else old


def _restatements(record: Record, shown: Record) -> Iterator[tuple[str, str]]:
    """Yields a pattern for each figure that a finding quotes, with the figure that takes its place."""
    for judged, limit in zip(record.get("limits") or (), shown["limits"], strict=True):
        was, now = (beside(one["value"], bound_of(limit)) for one in (judged, limit))
        yield rf"(?<!\w)({re.escape(limit['metric'])} is ){re.escape(was)}(?=,| \+/-)", now
    for judged, change in zip(record.get("comparisons") or (), shown["comparisons"], strict=True):
        was, now = (f"{old_text(one)} to {number_text(one['new'])}" for one in (judged, change))
        yield rf"(?<!\w)({re.escape(change['metric'])} is [^:\n]* against [^:\n]*: ){re.escape(was)}(?=,)", now
