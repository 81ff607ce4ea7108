"""The grid of report.html: a line for each piece of work, a column for each device, and a badge for each result."""

from __future__ import annotations

import json
from typing import Any

from phonerack.report.results_file import Record

Row = dict[str, Any]
SettingTexts = dict[str, str]
"""Values as the grid prints them, by name."""


def work_of(record: Record) -> SettingTexts:
    """Returns what decides the work of one call. Results may be ranked only if this is the same."""
    lengths = record.get("generate") or {}
    work = {
        **((record.get("inputs") or {}).get("shapes") or {}),
        "period_ms": record.get("period_ms"),
        "prompt_tokens": lengths.get("prompt_tokens"),
        "new_tokens": lengths.get("new_tokens"),
        "alongside": ", ".join(other["model"]["name"] for other in record.get("alongside") or ()),
    }
    return _as_text(work)


def settings_of(record: Record) -> SettingTexts:
    """Returns how the runtime was told to do the work."""
    session, runtime = record.get("session") or {}, record.get("runtime") or {}
    settings = {
        "threads": session.get("threads") or None,
        **(session.get("session_config") or {}),
        **(session.get("provider_options") or {}),
        "runtime": runtime.get("version"),
    }
    return _as_text(settings)


def grid(rows: list[Row], works: list[SettingTexts], settings: list[SettingTexts]) -> list[Row]:
    """Returns the grid's lines. The three lists have one entry for each result."""
    tests: dict[tuple[str, str], list[int]] = {}
    for index, row in enumerate(rows):
        tests.setdefault((row["id"].partition("[")[0], row["model"]), []).append(index)
    lines = []
    for indexes in tests.values():
        # A test that ended before its inputs were made joins the first line of its kind.
        known = [works[index] for index in indexes if works[index]] or [{}]
        by_work: dict[str, list[int]] = {}
        for index in indexes:
            by_work.setdefault(json.dumps(works[index] or known[0], sort_keys=True), []).append(index)
        for own, label in zip(by_work.values(), _differences(list(map(json.loads, by_work))), strict=True):
            cells: dict[str, list[Row]] = {}
            for index in own:
                cells.setdefault(rows[index]["device"], []).append(rows[index] | {"settings": settings[index]})
            for cell in cells.values():
                _arrange(cell)
            lines.append({"case": rows[own[0]]["case"], "model": rows[own[0]]["model"], "work": label, "cells": cells})
    return lines


def _arrange(cell: list[Row]) -> None:
    """Sorts a cell, labels the results that share a provider, and marks the fastest that passed."""
    cell.sort(key=lambda row: (row["provider"], row["id"]))
    providers = {row["provider"] for row in cell}
    for provider in providers:
        alike = [row for row in cell if row["provider"] == provider]
        labels = _differences([row["settings"] for row in alike])
        for row, label in zip(alike, labels, strict=True):
            end_of_id = "".join(row["id"].partition("[")[1:])
            row["label"] = label if labels.count(label) == 1 else f"{label} {end_of_id}".strip()
    passed = [row for row in cell if row["standing"] == "pass" and row["latency_p50_ms"]]
    if passed and len(providers) > 1:
        min(passed, key=lambda row: row["latency_p50_ms"])["is_best"] = True


def _differences(alike: list[SettingTexts]) -> list[str]:
    """Returns for each the settings in which not all of them agree, such as `threads=4`."""
    names = dict.fromkeys(name for one in alike for name in one)
    differing = [name for name in names if len({one.get(name) for one in alike}) > 1]
    return [
        ", ".join(f"{name}={one[name]}" for name in differing if name in one) or ("default" if differing else "")
        for one in alike
    ]


def _as_text(values: dict[str, Any]) -> SettingTexts:
    given = {name: value for name, value in values.items() if value not in (None, "")}
    return {name: f"{value:g}" if isinstance(value, float) else str(value) for name, value in given.items()}
