"""The text format of OpenMetrics 1.0, with a gauge for each metric."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from phonerack.report.exports.rows import Row
from phonerack.spec.metrics import METRICS
from phonerack.support.printable import printable

_UNITS = ("ms", "mb", "mj", "mw", "percent", "points")
_LABELS = ("id", "case", "device", "provider")


def as_openmetrics(rows: Sequence[Row]) -> str:
    lines: list[str] = []
    for name in METRICS:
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
    series: dict[str, dict[float | None, float]] = {}
    for row, value in values:
        labels = ",".join(f'{label}="{_escaped(row.texts[label])}"' for label in (*_LABELS, *more_labels))
        series.setdefault(labels, {})[row.night_unix_s] = value
    if not series:
        return
    yield f"# TYPE phonerack_{name} gauge"
    if (unit := name.rpartition("_")[2]) in _UNITS:
        yield f"# UNIT phonerack_{name} {unit}"
    yield f"# HELP phonerack_{name} {help_text}"
    for labels, points in series.items():
        for unix_s, value in sorted(points.items()):
            yield f"phonerack_{name}{{{labels}}} {value}" + ("" if unix_s is None else f" {unix_s:.3f}")


def _escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
