"""The formats of `phonerack export`: CSV, OpenMetrics 1.0, and the JSON of github-action-benchmark."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence

from phonerack.errors import Unavailable
from phonerack.report.export_rows import TEXT_COLUMNS, Row
from phonerack.spec.metrics import ACCURACY, AGREEMENT, DROP, METRICS, Sampling
from phonerack.support.printable import printable

_OPENMETRICS_UNITS = ("ms", "mb", "mj", "mw", "percent", "points")
_LABELS = ("id", "case", "device", "provider")
_UNITS = {"ms": "ms", "mb": "MB", "mj": "mJ", "mw": "mW", "percent": "%", "hour": "%/h", "factor": "ratio"}
_COMPLEMENTS = {ACCURACY: "error_percent", AGREEMENT: "disagreement_percent"}
_EXTRA = ("verdict", "causes", "waived", "soc", "os_build", "runtime_version", "commit")


def as_csv(rows: Sequence[Row]) -> str:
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


def as_openmetrics(rows: Sequence[Row]) -> str:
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
    name: str, help_text: str, values: Iterable[tuple[Row, float]], more_labels: Sequence[str] = ()
) -> Iterator[str]:
    """The points of one series must stand together, and in the order of their times."""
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


def as_github_benchmark(rows: Sequence[Row]) -> str:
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


def _smaller_is_better(row: Row) -> Iterator[tuple[str, float]]:
    for name, value in row.metrics.items():
        can_be_negative = name == DROP or row.table[name].sampling is Sampling.PER_TEST
        if name in _COMPLEMENTS:
            yield _COMPLEMENTS[name], round(100 - value, 10)
        elif name == "tokens_per_s" and value > 0:
            yield "per_token_ms", 1000 / value
        elif not (row.table[name].higher_is_better or can_be_negative):
            yield name, value


def _names(rows: Sequence[Row]) -> list[str]:
    """Returns the metrics of our own table, and then those that the results define."""
    return list(dict.fromkeys([*METRICS, *(name for row in rows for name in row.table)]))
