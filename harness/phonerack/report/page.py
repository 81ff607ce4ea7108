"""report.html: one file that needs no network. Its markup, style and scripts are in page_parts."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any
from urllib.parse import quote

from phonerack.report.grid import Row, grid
from phonerack.report.html import PARTS, document
from phonerack.report.standing import NEEDS_ATTENTION
from phonerack.report.views import View
from phonerack.spec.metrics import METRICS, Metric, Topic
from phonerack.spec.policy import OLD_SIDE_NAMES
from phonerack.verdict.evidence import WORST_FIRST

_PROFILE_BUDGET_BYTES = 30_000_000  # past it, a result shows only its slowest operators
_MAX_READINGS = 1000  # of one device
_SCRIPTS = "tables.js", "plots.js", "charts.js", "operators.js", "result.js", "main.js"


def page(views: list[View], remarks: list[str], caveat: str | None, notices: list[str]) -> bytes:
    views = sorted(views, key=lambda view: _urgency(view.row))
    rows = [view.row | {"link": link} for view, link in zip(views, _links(views), strict=True)]
    table = METRICS | {name: metric for view in views for name, metric in view.metrics.items()}
    data = {
        "rows": rows,
        "details": [view.detail for view in views],
        "profiles": _profiles(views),
        "columns": _columns(rows, table),
        "higher_is_better": [name for name, metric in table.items() if metric.higher_is_better],
        "old_side_names": OLD_SIDE_NAMES,
        "readings": _readings(views),
    }
    return document(
        PARTS / "page.html",
        [PARTS / "page.css"],
        [PARTS / name for name in _SCRIPTS],
        data,
        counts=Counter(row["standing"] for row in rows),
        started=min(filter(None, (row["started"] for row in rows)), default=None),
        caveat=caveat,
        notices=notices,
        commits=sorted({view.commit for view in views if view.commit}),
        warnings=[remark for remark in remarks if remark.startswith("warning")],
        notes=[remark for remark in remarks if not remark.startswith("warning")],
        attention=_problems_by_fault(rows, views),
        devices=sorted({row["device"] for row in rows}),
        has_models=not rows or any(row["provider"] for row in rows),
        grid=grid(rows, [view.work for view in views], [view.settings for view in views]),
    )


def _urgency(row: Row) -> tuple[bool, bool, int, str]:
    """An expected failure is no news, so it follows every other problem."""
    return row["standing"] not in NEEDS_ATTENTION, row["is_expected"], WORST_FIRST.index(row["standing"]), row["id"]


def _links(views: list[View]) -> list[str]:
    """A link names its test, so that it leads to the same test in every report that has it."""
    seen: Counter[str] = Counter()
    links = []
    for test_id in (view.row["id"] for view in views):
        seen[test_id] += 1
        repeat = f"&{seen[test_id]}" if seen[test_id] > 1 else ""
        links.append(f"#test={quote(test_id, safe='/:', errors='replace')}{repeat}")
    return links


def _columns(rows: list[Row], table: dict[str, Metric]) -> dict[str, str]:
    """The first metric and accuracy lead, so that a wide table never has them beyond the screen's edge."""
    first, *others = (metric for metric in table.values() if metric.has_column)
    shown = first, *sorted(others, key=lambda metric: metric.topic is not Topic.ACCURACY)
    return {metric.name: metric.label for metric in shown if any(row.get(metric.name) is not None for row in rows)}


def _problems_by_fault(rows: list[Row], views: list[View]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row, view in zip(rows, views, strict=True):
        if row["standing"] in NEEDS_ATTENTION:
            first_line, _, rest = json.loads(view.detail)["message"].partition("\n")
            groups.setdefault(_heading(row), []).append(row | {"first_line": first_line, "rest": rest})
    return groups


def _heading(row: Row) -> str:
    if row["is_expected"]:
        return "Expected to fail"
    return f"Fault of {row['fault']}" if row["fault"] else "Too close to call"


def _profiles(views: list[View]) -> list[Row]:
    left_bytes, profiles = _PROFILE_BUDGET_BYTES, []
    for view in views:
        left_bytes -= len(view.profile) + len(view.trace)
        whole = {"operators": view.profile, "trace": view.trace}
        profiles.append(whole if left_bytes > 0 else {"operators": view.short_profile})
    return profiles


def _readings(views: list[View]) -> dict[str, list[tuple[Any, ...]]]:
    by_device: dict[str, list[tuple[Any, ...]]] = {}
    for view in views:
        known = (reading for reading in view.readings if reading[0] and any(reading[1:]))
        by_device.setdefault(view.row["device"], []).extend(known)
    return {
        device: sorted(readings, key=lambda reading: reading[0])[:: 1 + len(readings) // _MAX_READINGS]
        for device, readings in sorted(by_device.items())
        if readings
    }
