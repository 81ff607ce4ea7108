"""What a change gained and lost in time, memory, size and accuracy. summary.md leads with it."""

from __future__ import annotations

from dataclasses import dataclass

from phonerack.report.results_file import Record
from phonerack.report.tables import GAINED, LOST, Table, TableRow, comparison_tables, merged
from phonerack.spec.metrics import METRICS, Topic
from phonerack.verdict.evidence import WORST_FIRST

HEADINGS = "metric", "effect", "old", "new", "change", "device"


@dataclass(frozen=True)
class Gains:
    """One test's comparison with one old side. Each metric has the row of the device on which it did worst."""

    test: str
    old_side: str
    rows: list[TableRow]

    @property
    def has_news(self) -> bool:
        return any(row.is_problem or row.effect in (GAINED, LOST) for row in self.rows)

    def cells(self) -> list[tuple[str, ...]]:
        """Returns a cell for each of HEADINGS, in each row."""
        return list(map(_cells, self.rows))


def gains(records: list[Record], names: dict[str, str]) -> list[Gains]:
    """Returns the comparisons with the worst verdict first, and those that show no difference last."""
    found = [
        Gains(test, old_side, sorted(rows, key=_time_to_accuracy))
        for old_side, table in comparison_tables(records, names).items()
        for test, rows in _by_test(table).items()
    ]
    return sorted(found, key=lambda one: (min(WORST_FIRST.index(_verdict(row)) for row in one.rows), not one.has_news))


def _verdict(row: TableRow) -> str:
    return row.verdict or "pass"


def _by_test(table: Table) -> dict[str, list[TableRow]]:
    by_test: dict[str, list[TableRow]] = {}
    for row in merged(table, with_problems=True).rows:
        by_test.setdefault(row.test, []).append(row)
    return by_test


def _time_to_accuracy(row: TableRow) -> tuple[bool, bool, bool]:
    """Sorts times first, and then memory, size and accuracy."""
    name = row.label.partition(" against ")[0]
    topic = METRICS[name].topic if name in METRICS else None
    return topic is Topic.ACCURACY, topic is Topic.SIZE, name.endswith("_mb")


def _cells(row: TableRow) -> tuple[str, ...]:
    old, new, change, _ = row.figures
    return row.label, f"{row.effect} ({row.verdict})" if row.is_problem else row.effect, old, new, change, row.device
