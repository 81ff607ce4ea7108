"""The summary that ends a run in the terminal. Problems come first, then the tables, then the notes."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap

from rich.cells import cell_len

from phonerack.report.notices import ProblemGroup, counts_text, notices, problems, slow_phones, some, waivers_first
from phonerack.report.one_value import with_one_value, without_self_agreement
from phonerack.report.results_file import Record
from phonerack.report.standing import short_name, short_names, verdict_text, was_rerun
from phonerack.report.tables import Table, dated_change, shortened, tables
from phonerack.spec.metrics import METRICS
from phonerack.support.printable import printable
from phonerack.verdict.evidence import WORST_FIRST
from phonerack.verdict.numbers import number_text

_WIDTH, _MOST_PASSING_ROWS = 100, 12
_COLOURS = {"pass": 32, "fail": 31, "error": 31, "inconclusive": 33}


def render_table(left: Sequence[str], right: Sequence[str], rows: Iterable[Sequence[str]], colour: bool = False) -> str:
    """Columns are never cut to fit, because a log is read in another window. With `colour`, verdicts are coloured."""
    cells = [[re.sub("[\t\n]", " ", printable(cell)) for cell in row] for row in ([*left, *right], *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def shown(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        if colour and column == len(left) - 1 and (code := _COLOURS.get(cell.partition(" ")[0])):
            cell = f"\x1b[{code}m{cell}\x1b[0m"
        return cell + space if column < len(left) else space + cell

    header, *lines = ("  ".join(starmap(shown, enumerate(row))) for row in cells)
    return "\n".join(line.rstrip() for line in (header, "-" * cell_len(header), *lines))


def columns_for(results_metrics: Iterable[Mapping[str, float]]) -> dict[str, str]:
    """Returns the label of each metric that a table of these results shows."""
    measured = {name for metrics in results_metrics for name in metrics}
    shown = (metric for metric in METRICS.values() if metric.has_column)
    return {metric.name: metric.label for metric in shown if metric.name in measured}


def metric_cells(metrics: Mapping[str, float], columns: Iterable[str]) -> list[str]:
    return [number_text(metrics[name]) if name in metrics else "-" for name in columns]


def change_cell(record: Record) -> str:
    """The gated comparison that matters most."""
    worst = _main_comparison(record)
    if worst is None:
        return "-"
    change = dated_change(worst)
    return change if worst["metric"] == "latency_p50_ms" else f"{change} {worst['metric']}"


def could_miss_cell(record: Record) -> str:
    """The largest worsening that the same comparison could have missed. One that failed missed nothing."""
    worst = _main_comparison(record)
    if worst is None or worst["verdict"] == "fail":
        return "-"
    missable = worst.get("could_miss_percent")
    return "any" if missable is None else f"{missable:.1f} {worst.get('unit', '%')}"


def _main_comparison(record: Record) -> Record | None:
    gated = [comparison for comparison in record.get("comparisons", []) if comparison["verdict"]]
    return min(gated, key=lambda one: (WORST_FIRST.index(one["verdict"]), not one["pairs"]), default=None)


def summary(records: list[Record], colour: bool, is_verbose: bool = False) -> list[str]:
    """Returns the lines that end a run. Unless `is_verbose`, a long table shows only some of its passing rows."""
    shown = (without_self_agreement(with_one_value(record)) for record in records)
    ordered = sorted(shown, key=lambda record: (record["id"].partition("[")[0], record["device"]))
    counted = [record for record in ordered if not was_rerun(record)]
    blocks = [[counts_text(counted)] if counted else []]
    waivers, others = waivers_first([printable(line) for line in notices(ordered)])
    blocks += [waivers, *(_problem_lines(problem, colour) for problem in problems(counted)), others]
    blocks += [_table_lines(table, colour, is_verbose) for table in tables(counted, short_names(counted))]
    blocks.append([printable(line) for line in notes(ordered, with_close_calls=False)])
    return [line for block in blocks if block for line in (*block, "")]


def _problem_lines(problem: ProblemGroup, colour: bool) -> list[str]:
    heading = printable(problem.heading)
    if colour:
        heading = f"\x1b[1;{33 if problem.standing == 'inconclusive' else 31}m{heading}\x1b[0m"
    wrapper = textwrap.TextWrapper(
        _WIDTH, initial_indent="  ", subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    texts = (problem.reason, problem.advice, *(f"in {place}" for place in problem.places))
    return [heading, *(printable(line) for text in texts for line in wrapper.wrap(text))]


def _table_lines(whole: Table, colour: bool, is_verbose: bool) -> list[str]:
    table, left_out = (whole, 0) if is_verbose else shortened(whole, _MOST_PASSING_ROWS)
    rows = [[*table.left_cells(row), *row.figures] for row in table.rows]
    lines = [f"{table.title}:", *render_table(table.left, table.figures, rows, colour).splitlines()]
    if left_out:
        lines.append(f"and {left_out} more without a problem. Run with -v, or read report.html, to see them.")
    return lines


def notes(records: list[Record], with_close_calls: bool = True) -> list[str]:
    """Returns skips, warnings and close calls, each said once. A list of problems has the close calls already."""
    cases: dict[tuple[str, str], dict[str, None]] = {}
    for record in records:
        noticed = [*record.get("changed_outputs", ()), *record.get("loosened", ())]
        texts = [("warning", warning) for warning in record.get("warnings", []) if warning not in noticed]
        texts += [("note", note) for note in record.get("notes", [])]
        texts += [("tried again", retry["message"].partition("\n")[0]) for retry in record.get("retries", [])]
        if was_rerun(record):
            texts = [("rerun", f"on {record['device']}, an earlier attempt was {verdict_text(record)}")]
        elif record["verdict"] == "skip":
            texts.append(("skipped", record["message"]))
        elif record["verdict"] == "inconclusive" and with_close_calls:
            place = " with ".join(filter(None, (record["device"], record["provider"])))
            texts.append(("inconclusive", f"on {place}, {record['message']}"))
        for text in texts:
            cases.setdefault(text, {})[short_name(record)] = None
    lines = [f"{label} ({some(names)}): {text}" for (label, text), names in sorted(cases.items())]
    return [*slow_phones(records), *lines]
