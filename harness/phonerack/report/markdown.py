"""summary.md: a run as a pull-request comment. What was gained and lost comes first, and then what needs attention."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from phonerack.report.alike import said_alike, without_worst_element
from phonerack.report.gains import HEADINGS, Gains, gains
from phonerack.report.markdown_text import column_runs, escaped, fenced, folded, table_lines, wrapped
from phonerack.report.notices import ProblemGroup, counts_text, notices, problems, waivers_first
from phonerack.report.one_value import with_one_value, without_self_agreement
from phonerack.report.results_file import Record
from phonerack.report.serials import SerialHider, with_each_text
from phonerack.report.standing import NEEDS_ATTENTION, short_names, standing, standing_message, was_rerun
from phonerack.report.tables import Table, merged, tables
from phonerack.report.terminal import notes
from phonerack.support.printable import printable
from phonerack.verdict.evidence import WORST_FIRST

MAX_BYTES = 60_000  # GitHub refuses a comment of over 65,536 characters
_MAX_PLACES, _MAX_MESSAGE_CHARACTERS = 10, 1200
_MOST_UNMERGED_ROWS, _MOST_LEADING = 6, 2


def _table(table: Table, columns: slice, room: int) -> str:
    """Returns as many of a table's rows as fit, with these of its figures."""
    headings = (*table.left, *table.figures[columns])
    rows = [(*table.left_cells(row), *row.figures[columns]) for row in table.rows]
    headers, rule, *lines = table_lines(headings, rows, range(len(table.left), len(headings)))
    text = f"**{table.title}**\n\n{headers}\n{rule}"
    for shown, line in enumerate(lines):
        if (room := room - _size(line) - 1) < 0:
            return "\n".join([text, *lines[:shown], f"\n{len(lines) - shown} more are in report.html."])
    return "\n".join([text, *lines])


def _tables(records: list[Record], names: dict[str, str], room: int) -> list[str]:
    """Renders the limits and the results. Each table has an equal share of the room, and leaves the rest to others."""
    whole = tables(records, names, with_comparisons=False)
    short = [merged(table, with_problems=True) if len(table.rows) > _MOST_UNMERGED_ROWS else table for table in whole]
    found = [(one, columns) for one in short for columns in column_runs(one.figures, [row.figures for row in one.rows])]
    parts: list[str] = []
    for index, (table, columns) in enumerate(found):
        parts.append(_table(table, columns, (room - sum(map(_size, parts))) // (len(found) - index)))
    return parts


def _gains(one: Gains) -> str:
    title = wrapped(f"**{escaped(one.test[:200])}: gained and lost against {one.old_side}**")
    return "\n".join([f"{title}\n", *table_lines(HEADINGS, one.cells(), figures=range(2, 5))])


def _leading_and_later(found: list[Gains]) -> tuple[list[str], list[str]]:
    """Of many comparisons, only the first few that show a difference lead. The others are folded."""
    if len(found) <= _MOST_LEADING:
        return list(map(_gains, found)), []
    leading = [one for one in found[:_MOST_LEADING] if one.has_news]
    later = list(map(_gains, found[len(leading) :]))
    title = f"Other comparisons ({len(later)})" if leading else f"Comparisons that show no difference ({len(later)})"
    return list(map(_gains, leading)), [folded(title, _fitting(later, MAX_BYTES // 8, "\n\n"))]


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _fitting(items: list[str], room: int, separator: str = "\n") -> str:
    for shown, item in enumerate(items):
        if (room := room - _size(item + separator)) < 0:
            return separator.join([*items[:shown], f"- {len(items) - shown} more are in report.html."])
    return separator.join(items)


def _bullets(lines: list[str], room: int) -> str:
    return _fitting([wrapped(escaped(line[:_MAX_MESSAGE_CHARACTERS]), "- ") for line in lines], room)


def _problem(problem: ProblemGroup) -> str:
    """The advice begins a line, so that what it says to add is not broken in two."""
    lines = [wrapped(f"**{escaped(problem.heading)}.** {escaped(problem.reason)}", "- ")]
    if problem.advice:
        lines.append(wrapped(escaped(problem.advice), "  "))
    lines += [wrapped(f"In {escaped(place)}", "  - ") for place in problem.places[:_MAX_PLACES]]
    if len(problem.places) > _MAX_PLACES:
        lines.append("  - In more tests, which report.html lists")
    return "\n".join(lines)


def _messages(records: list[Record]) -> list[str]:
    by_message: dict[str, list[str]] = {}
    for record in filter(standing_message, records):
        by_message.setdefault(printable(standing_message(record))[:_MAX_MESSAGE_CHARACTERS], []).append(record["id"])
    return [
        wrapped(f"**{escaped(first[:200])}**{f' and {len(others)} more' if others else ''}") + f"\n\n{fenced(message)}"
        for message, (first, *others) in by_message.items()
    ]


def summary(
    records: list[Record],
    caveat: str | None = None,
    run_remarks: Sequence[str] = (),
    names_by_serial: Mapping[str, str] | None = None,
) -> str:
    """Returns summary.md. `names_by_serial` has the phones that a message may name, though no result is theirs."""
    hider = SerialHider(records, names_by_serial or {})
    shown = [without_self_agreement(with_one_value(record)) for record in records]
    shown, run_remarks = with_each_text([shown, run_remarks], lambda text: without_worst_element(hider.hidden(text)))
    records = said_alike(sorted(shown, key=lambda record: record["id"]))
    counted = [record for record in records if not was_rerun(record)]
    ordered = sorted(counted, key=lambda record: (WORST_FIRST.index(standing(record)), record["id"]))
    names = short_names(ordered)
    parts = [f"## phonerack: {counts_text(ordered) or 'nothing was measured'}"]
    waivers, lines = waivers_first([*run_remarks, *notices(records)])
    if waivers:
        parts.append(_bullets(waivers, MAX_BYTES // 12))
    if caveat:
        parts.append(wrapped(f"**{caveat}**"))
    leading, later = _leading_and_later(gains(ordered, names))
    parts += [_fitting(leading, MAX_BYTES // 8, "\n\n")] if leading else []
    if found := problems(ordered):
        parts.append(_fitting([_problem(problem) for problem in found], MAX_BYTES // 8))
    if lines:
        parts.append(_bullets(lines, MAX_BYTES // (12 if waivers else 6)))
    attention = [record for record in ordered if standing(record) in NEEDS_ATTENTION]
    parts += _tables(attention, names, MAX_BYTES // 8)
    if messages := _messages(attention):
        parts.append(folded("Full messages", _fitting(messages, MAX_BYTES // 6, "\n\n")))
    remarks = notes(records, with_close_calls=False)
    if remarks:
        later.append(folded(f"Notes ({len(remarks)})", _bullets(remarks, MAX_BYTES // 10)))
    if passed := [record for record in ordered if standing(record) == "pass"]:
        body = "\n\n".join(_tables(passed, names, MAX_BYTES - sum(map(_size, parts + later))))
        parts.append(folded(f"{len(passed)} passed", body) if attention or len(passed) > 10 else body)
    return "\n\n".join(parts + later) + "\n"
