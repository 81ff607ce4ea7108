"""The tables that the terminal and summary.md share: limits, comparisons and results."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from phonerack.report.one_value import old_text
from phonerack.report.results_file import Record
from phonerack.report.standing import device_label, standing, standing_text
from phonerack.spec.metrics import ACCURACY, DIVERGENCE, METRICS, Metric, Sampling, Topic, metrics_of
from phonerack.spec.policy import OLD_SIDE_NAMES
from phonerack.verdict.evidence import WORST_FIRST
from phonerack.verdict.numbers import beside, change_text, number_text, plus_minus
from phonerack.verdict.regression import worsening

GAINED, LOST = "gained", "lost"
_NO_CHANGE = 1e-6
_ALWAYS_COMPARED = "latency_p50_ms", "peak_memory_mb", "model_size_mb", ACCURACY, DIVERGENCE
"""Time, memory, size and accuracy. Their changes are shown whether or not anything gates them."""


@dataclass(frozen=True)
class TableRow:
    test: str
    device: str
    label: str
    """The metric, or in the table of results the verdict with its causes."""
    figures: tuple[str, ...]
    verdict: str
    """It is empty if nothing judged the row."""
    margin: tuple[float, float]
    """Lower is closer to failing. The second part orders rows that nothing judged, with the worst value first."""
    bound: str = ""
    effect: str = ""
    """For a comparison: `gained`, `lost`, `same`, or `unclear` if noise could explain the change."""

    @property
    def is_problem(self) -> bool:
        return self.verdict not in ("pass", "")


@dataclass(frozen=True)
class Table:
    title: str
    label: str
    """The heading of its rows' labels."""
    figures: tuple[str, ...]
    rows: list[TableRow]

    @property
    def left(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("test", "device", self.label, "verdict")))

    def left_cells(self, row: TableRow) -> tuple[str, ...]:
        """The last cell is the verdict."""
        return (row.test, row.device, row.label, row.verdict or "-")[: len(self.left)]


def tables(records: list[Record], names: dict[str, str], with_comparisons: bool = True) -> list[Table]:
    """Returns the tables that have rows, each with its problems first."""
    measured = _measured(records, names)
    limits = [row for name, record in measured for row in _metric_rows(name, record)]
    found = [Table("Limits and requested metrics", "metric", ("value", "limit", "headroom", "launches over"), limits)]
    if with_comparisons:
        found += comparison_tables(records, names).values()
    columns = result_columns(records)
    results = [_result_row(name, record, columns) for name, record in measured]
    found.append(Table("Results", "verdict", tuple(metric.label for metric in columns), results))
    return [replace(table, rows=sorted(table.rows, key=_problems_first)) for table in found if table.rows]


def comparison_tables(records: list[Record], names: dict[str, str]) -> dict[str, Table]:
    """Returns a table for each old side, by what messages call that."""
    measured, found = _measured(records, names), {}
    for source, old_side in OLD_SIDE_NAMES.items():
        rows = [row for name, record in measured for row in _comparison_rows(name, record, source)]
        found[old_side] = Table(f"Compared with {old_side}", "metric", ("old", "new", "change", "could miss"), rows)
    return found


def _measured(records: list[Record], names: dict[str, str]) -> list[tuple[str, Record]]:
    measured = [(names[one["id"]], one) for one in records if one["verdict"] != "skip"]
    return sorted(measured, key=lambda pair: (pair[0], device_label(pair[1])))


def result_columns(records: list[Record]) -> list[Metric]:
    """Returns the metrics of the table of results. They are those that some result has."""
    columns = [metric for metric in metrics_of(records).values() if metric.has_column and not metric.needs]
    return [metric for metric in columns if any(metric.name in record["metrics"] for record in records)]


def shortened(table: Table, most_rows: int) -> tuple[Table, int]:
    """Returns the table with every problem and at most `most_rows` other rows, and how many rows were left out.

    A test's passing devices are first merged into the worst one. Then the rows that are closest to failing stay.
    """
    if sum(not row.is_problem for row in table.rows) <= most_rows:
        return table, 0
    calm = [row for row in merged(table).rows if not row.is_problem]
    kept = calm if len(calm) <= most_rows else sorted(calm, key=lambda row: row.margin)[:most_rows]
    return replace(table, rows=[row for row in table.rows if row.is_problem] + kept), len(calm) - len(kept)


def merged(table: Table, with_problems: bool = False) -> Table:
    """Returns the table with one row, the worst, for all the devices on which a test had the same verdict.

    Unless `with_problems`, each problem keeps its own row.
    """
    apart, alike = [], dict[tuple[str, str, str, str], list[TableRow]]()
    for row in table.rows:
        if row.is_problem and not with_problems:
            apart.append(row)
        else:
            alike.setdefault((row.test, row.label, row.bound, row.verdict), []).append(row)
    return replace(table, rows=[*apart, *map(_worst_of, alike.values())])


def _worst_of(rows: list[TableRow]) -> TableRow:
    worst = min(rows, key=lambda row: row.margin)
    return replace(worst, device=f"{worst.device} (worst of {len(rows)})") if len(rows) > 1 else worst


def _problems_first(row: TableRow) -> int:
    return WORST_FIRST.index(row.verdict or "pass")


def _result_row(name: str, record: Record, columns: list[Metric]) -> TableRow:
    metrics = record["metrics"]
    figures = tuple(number_text(metrics[one.name]) if one.name in metrics else "-" for one in columns)
    margin = (0, next((_goodness(one, metrics[one.name]) for one in columns if one.name in metrics), 0))
    return TableRow(name, device_label(record), standing_text(record), figures, standing(record), margin)


def _goodness(metric: Metric, value: float) -> float:
    return value if metric.higher_is_better else -value


def _requested(record: Record) -> list[str]:
    """Returns the metrics of each key, such as `energy`, that made the test measure something, and a subject's own."""
    keys = {METRICS[name].needs for name in record["metrics"] if name in METRICS} - {None}
    known = {*record["metrics"], *record.get("unavailable", ())}
    own = [name for name, definition in record.get("metric_definitions", {}).items() if not definition["has_column"]]
    return [name for name, metric in METRICS.items() if metric.needs in keys and name in known] + own


def _metric_rows(name: str, record: Record) -> Iterator[TableRow]:
    limits, device, table = record.get("limits", ()), device_label(record), metrics_of([record])
    uncertainties = (record.get("energy") or {}).get("uncertainties", {})
    for limit in limits:
        side = "min" if "min" in limit else "max"
        headroom, share = headroom_of(table.get(limit["metric"]), limit["value"], limit[side], side == "min")
        has_vote = limit["metric"] in table and table[limit["metric"]].sampling is Sampling.PER_LAUNCH
        votes = f"{limit['over']} of {limit['launches']}" if has_vote else "-"
        value_text = beside(limit["value"], limit[side]) + plus_minus(uncertainties.get(limit["metric"]))
        figures = (value_text, f"{side} {limit[side]:.15g}", headroom, votes)
        yield TableRow(name, device, limit["metric"], figures, limit["verdict"], (share, 0), side)
    for metric in _requested(record):
        if all(limit["metric"] != metric for limit in limits):
            value = record["metrics"].get(metric)
            goodness = -math.inf if value is None else _goodness(table[metric], value)
            shown = "unavailable" if value is None else number_text(value) + plus_minus(uncertainties.get(metric))
            figures = (shown, "-", "-", "-")
            yield TableRow(name, device, metric, figures, "", (math.inf, goodness))


def headroom_of(metric: Metric | None, value: float, limit: float, is_minimum: bool) -> tuple[str, float]:
    """Returns the headroom as text and as a share. A percentage means what it does in `phonerack limits`."""
    low, high = (limit, value) if is_minimum else (value, limit)
    unit = metric.difference_unit if metric else None
    if unit or low <= 0 or (metric and metric.topic is Topic.PLACEMENT):
        sign = "+" if high > low else ""
        return f"{sign}{number_text(high - low)} {unit or ''}".rstrip(), (high - low) / (abs(limit) or 1)
    share = high / low - 1
    return f"{100 * share:+.{1 if abs(share) < 0.1 else 0}f} %", share


def _comparison_rows(name: str, record: Record, source: str) -> Iterator[TableRow]:
    table = metrics_of([record])
    asked = {*_ALWAYS_COMPARED, *_requested(record), *(limit["metric"] for limit in record.get("limits", ()))}
    for one in record.get("comparisons", ()):
        if one["source"] != source or not (one["verdict"] or one["metric"] in asked):
            continue
        change, missable = one["change_percent"], one.get("could_miss_percent")
        if one["verdict"] in ("fail", None) or "better_percent" in one:
            could_miss = "-"
        else:
            could_miss = "any" if missable is None else f"{missable:.1f} {one.get('unit', '%')}"
        figures = (old_text(one), number_text(one["new"]), dated_change(one), could_miss)
        metric = table.get(one["metric"])
        worse = worsening(change, metric.higher_is_better, bool(metric.difference_unit)) if metric else change
        margin = (0 if one["verdict"] else math.inf, -worse)
        effect = _effect(one, worse, is_exact=metric is not None and metric.is_exact)
        label = " against ".join(filter(None, (one["metric"], one.get("old_provider"))))
        yield TableRow(name, device_label(record), label, figures, one["verdict"] or "", margin, effect=effect)


def dated_change(comparison: Record) -> str:
    """The change, with the date of its A/B if an earlier night made that."""
    text = change_text(comparison["change_percent"], comparison.get("interval_percent"), comparison.get("unit"))
    return f"{text} on {comparison['measured_on']}" if "measured_on" in comparison else text


def _effect(comparison: Record, worse: float, is_exact: bool) -> str:
    interval = comparison["interval_percent"]
    is_clear = interval[0] * interval[1] > 0 if interval else is_exact
    if abs(worse) < _NO_CHANGE and (is_exact or interval is None or not any(interval)):
        return "same"
    if not is_clear and comparison["verdict"] != "fail":
        return "unclear"
    return LOST if worse > 0 else GAINED
