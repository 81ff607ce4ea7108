"""A run or a history as CSV, OpenMetrics 1.0, or the JSON of github-action-benchmark."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from phonerack.errors import InputError, Unavailable
from phonerack.history import store
from phonerack.report import results_file
from phonerack.report.results_file import TRACES, Record, file_stem, refusing_damage
from phonerack.report.standing import standing, was_rerun
from phonerack.spec.metrics import ACCURACY, AGREEMENT, DROP, METRICS, Metric, Sampling, metrics_of
from phonerack.support.paths import shown
from phonerack.support.printable import printable
from phonerack.support.progress import Progress
from phonerack.verdict.numbers import rounded_span

TEXT_COLUMNS = (
    *("id", "case", "device", "provider", "serial", "started", "verdict", "causes", "waived"),
    *("soc", "os_build", "runtime_version", "commit", "branch", "dirty"),
)
_OPENMETRICS_UNITS = ("ms", "mb", "mj", "mw", "percent", "points")
_LABELS = ("id", "case", "device", "provider")
_UNITS = {
    "ms": "ms",
    "mb": "MB",
    "mj": "mJ",
    "mw": "mW",
    "percent": "%",
    "hour": "%/h",
    "factor": "ratio",
    "inverse": "inverse",
}
_COMPLEMENTS = {ACCURACY: "error_percent", AGREEMENT: "disagreement_percent"}
_EXTRA = ("verdict", "causes", "waived", "soc", "os_build", "runtime_version", "commit")
_DETAILS = ("op", "provider", "time_ms", "time_is", "calls", "input_shapes", "output_shapes")


@dataclass(frozen=True)
class ExportRow:
    """One result, as every format takes it."""

    texts: dict[str, str]
    """What describes the result, by the name of its column. What is not known is empty."""
    metrics: dict[str, float]
    """Only those that were measured."""
    table: dict[str, Metric]
    night_unix_s: float | None
    """When a night of a history began. The results of a single run have none."""


def read_rows(folder: Path, progress: Progress) -> list[ExportRow]:
    """Reads a run's folder or a history's. A test's nights come oldest first."""
    if (folder / results_file.FILE_NAME).is_file():
        records = results_file.read_records(folder, progress)
        return [_row(where, record) for where, record in records if not was_rerun(record)]
    if (folder / store.FILE_NAME).is_file():
        history = store.History(folder, progress=progress)
        nights = (night for test in history.tests() for night in history.nights(test))
        return [_row(f"night {night.id} of {night.test}", night.result, night.at) for night in nights]
    raise InputError(
        f"{shown(folder)} has neither {results_file.FILE_NAME} nor {store.FILE_NAME}. Name the folder of one run, as"
        " its summary prints it, or the one given to --slo-history."
    )


def _row(where: str, record: Record, night_at: str | None = None) -> ExportRow:
    with refusing_damage(where):
        found = record | (record.get("device_info") or {}) | (record.get("git") or {})
        found |= {"id": record["id"], "verdict": standing(record), "started": night_at or record.get("started")}
        found["runtime_version"] = (record.get("runtime") or {}).get("version")
        table = metrics_of([record])
        measured = {name: record["metrics"].get(name) for name in table}
        return ExportRow(
            {column: _text(found.get(column)) for column in TEXT_COLUMNS},
            {name: value for name, value in measured.items() if value is not None and math.isfinite(value)},
            table,
            datetime.fromisoformat(night_at).timestamp() if night_at else None,
        )


def _text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def as_csv(rows: Sequence[ExportRow]) -> str:
    out = io.StringIO()
    writer = csv.DictWriter(out, [*TEXT_COLUMNS, *_names(rows)], lineterminator="\n")
    writer.writerow({column: _as_text(column) for column in writer.fieldnames})
    for row in rows:
        writer.writerow({column: _as_text(text) for column, text in row.texts.items()} | row.metrics)
    return out.getvalue().removesuffix("\n")


def _as_text(text: str) -> str:
    """A spreadsheet would take a cell that begins so for a formula, and an apostrophe keeps it text."""
    is_like_formula = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return printable(f"'{text}" if is_like_formula else text)


def as_openmetrics(rows: Sequence[ExportRow]) -> str:
    lines: list[str] = []
    for name in _names(rows):
        measured = [(row, row.metrics[name]) for row in rows if name in row.metrics]
        lines += _family(name, f"The test's {name}.", measured)
    judged = [(row, int(row.texts["verdict"] == "pass")) for row in rows if row.texts["verdict"] != "skip"]
    lines += _family("passed", "1 if the test passed, and 0 if it did not.", judged)
    # The commit has a gauge of its own, because as a label of the others it would start new series each time.
    in_git = [(row, 1) for row in rows if row.texts["commit"]]
    lines += _family("git", "The commit at which the test ran.", in_git, ("commit", "branch", "dirty"))
    return "\n".join([*lines, "# EOF"])


def _family(
    name: str, help_text: str, values: Iterable[tuple[ExportRow, float]], more_labels: Sequence[str] = ()
) -> Iterator[str]:
    """Yields one gauge's lines. The points of a series must stand together, and in the order of their times."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    series: dict[str, dict[float | None, float]] = {}
    for row, value in values:
        labels = ",".join(f'{label}="{_escaped(row.texts[label])}"' for label in (*_LABELS, *more_labels))
        series.setdefault(labels, {})[row.night_unix_s] = value
    if not series:
        return
    yield f"# TYPE phonerack_{name} gauge"
    if (unit := name.rpartition("_")[2]) in _OPENMETRICS_UNITS:
        yield f"# UNIT phonerack_{name} {unit}"
    yield f"# HELP phonerack_{name} {_escaped(help_text)}"
    for labels, points in series.items():
        for unix_s, value in sorted(points.items()):
            yield f"phonerack_{name}{{{labels}}} {value}" + ("" if unix_s is None else f" {unix_s:.3f}")


def _escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def as_github_benchmark(rows: Sequence[ExportRow]) -> str:
    """Returns what the action reads with `tool: customSmallerIsBetter`. It takes one direction for a whole file.

    A file stands for one commit, so of a history it has each test's latest night.
    """
    entries = []
    for test, row in {row.texts["id"]: row for row in rows}.items():
        extra = "\n".join(f"{column}: {row.texts[column]}" for column in _EXTRA if row.texts[column])
        for name, value in _smaller_is_better(row):
            unit = _UNITS.get(name.rpartition("_")[2], "count")
            entries.append({"name": f"{test} {name}", "unit": unit, "value": value, "extra": extra})
    if not entries:
        raise Unavailable("no result has a metric, so there is nothing to chart. Mend the tests, and run them again.")
    return json.dumps(entries, indent=2)


def _smaller_is_better(row: ExportRow) -> Iterator[tuple[str, float]]:
    for name, value in row.metrics.items():
        can_be_negative = name == DROP or row.table[name].sampling is Sampling.PER_TEST
        if name in _COMPLEMENTS:
            yield _COMPLEMENTS[name], round(100 - value, 10)
        elif name == "tokens_per_s" and value > 0:
            yield "per_token_ms", 1000 / value
        elif can_be_negative:
            continue
        elif not row.table[name].higher_is_better:
            yield name, value
        elif value > 0:
            yield f"{name}_inverse", 1 / value


def _names(rows: Sequence[ExportRow]) -> list[str]:
    """Returns our metrics, and then those that the results define. If no result is a model's, only those measured."""
    names = list(dict.fromkeys([*METRICS, *(name for row in rows for name in row.table)]))
    if not rows or any(row.texts["provider"] for row in rows):
        return names
    return [name for name in names if any(name in row.metrics for row in rows)]


def trace_name(record: Record) -> str:
    """Returns the path of a result's trace within the results folder."""
    return TRACES.replace("*", file_stem(record))


def timed_entries(record: Record) -> list[Record]:
    """Returns a result's profile, with what an entry may leave out. Nodes without spans are laid end to end."""
    entries, at_ms = [], 0.0
    for entry in record.get("profile") or ():
        plain = {"phase": "inference", "time_is": "wall", "calls": 1, "input_shapes": [], "output_shapes": []}
        entries.append(plain | {"spans_ms": [[at_ms, entry["time_ms"]]]} | entry)
        at_ms += entry["time_ms"]
    return entries


def trace(record: Record) -> dict[str, Any]:
    """Returns a trace with a track for each phase, and one more for its kernels, whose starts are not known."""
    tracks: dict[str, int] = {}
    events: list[Record] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": record["id"]}}]
    for entry in timed_entries(record):
        track = entry["phase"] + (", kernels laid end to end" if entry["time_is"] == "kernel" else "")
        place = {"pid": 1, "tid": tracks.setdefault(track, len(tracks) + 2)}
        named = {"name": entry["node"], "cat": entry["op"], "args": {key: entry[key] for key in _DETAILS}}
        for start_ms, time_ms in entry["spans_ms"]:
            start_us, time_us = rounded_span(start_ms * 1000, time_ms * 1000, 1)
            events.append({"ph": "X", "ts": start_us, "dur": time_us} | place | named)
    events += [
        {"ph": "M", "pid": 1, "tid": tid, "name": "thread_name", "args": {"name": n}} for n, tid in tracks.items()
    ]
    events.sort(key=lambda event: (event.get("ts", -1), -event.get("dur", 0)))  # a loop must come before its body
    return {"displayTimeUnit": "ms", "traceEvents": events}
