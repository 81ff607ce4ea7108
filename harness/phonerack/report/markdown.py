"""summary.md: a run as a pull-request comment. What needs attention comes first, and the rest is folded."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from phonerack.report.notices import ProblemGroup, counts_text, notices, problems, waivers_first
from phonerack.report.results_file import Record
from phonerack.report.serials import SerialHider, with_each_text
from phonerack.report.standing import NEEDS_ATTENTION, short_names, standing, standing_message, was_rerun
from phonerack.report.tables import Table, merged, tables
from phonerack.report.terminal import notes
from phonerack.support.printable import printable
from phonerack.verdict.evidence import WORST_FIRST

MAX_BYTES = 60_000  # GitHub refuses a comment of over 65,536 characters
_MAX_PLACES, _MAX_MESSAGE_CHARACTERS = 10, 1200


def escaped(text: str) -> str:
    """Makes text safe in a table cell. A zero-width space keeps a name from becoming a mention or a link."""
    one_line = " ".join(printable(text).split()).replace("@", "@\u200b").replace("#", "#\u200b")
    return re.sub(r"[\\`*_\[\]<>|&~$!]", r"\\\g<0>", one_line)


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"


def _heading(label: str) -> str:
    """Capitalises a label that begins with a word, and leaves one such as `p50 ms` or `frame_ms` as it is."""
    return escaped(label[0].upper() + label[1:] if label.partition(" ")[0].isalpha() else label)


def _table(table: Table, room: int) -> tuple[str, int]:
    """Returns as much of a table as fits, and how many rows were left out."""
    headers = map(_heading, (*table.left, *table.figures))
    lines = [
        f"**{table.title}**\n",
        f"| {' | '.join(headers)} |",
        "|" + "---|" * len(table.left) + "--:|" * len(table.figures),
    ]
    for shown, row in enumerate(table.rows):
        line = f"| {' | '.join(map(escaped, (*table.left_cells(row), *row.figures)))} |"
        if (room := room - _size(line) - 1) < 0:
            return "\n".join(lines), len(table.rows) - shown
        lines.append(line)
    return "\n".join(lines), 0


def _tables(found: list[Table], room: int) -> list[str]:
    """Renders the tables. Each has an equal share of the room, and what it leaves goes to those after it."""
    parts: list[str] = []
    for index, table in enumerate(found):
        share = (room - sum(map(_size, parts))) // (len(found) - index)
        text, rows_left_out = _table(table, share)
        if rows_left_out:
            text, rows_left_out = _table(merged(table), share)
        parts.append(f"{text}\n\n{rows_left_out} more are in results.jsonl." if rows_left_out else text)
    return parts


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _fitting(items: list[str], room: int, separator: str = "\n") -> str:
    for shown, item in enumerate(items):
        if (room := room - _size(item + separator)) < 0:
            return separator.join([*items[:shown], f"- {len(items) - shown} more are in report.html."])
    return separator.join(items)


def _bullets(lines: list[str], room: int) -> str:
    return _fitting([f"- {escaped(line[:_MAX_MESSAGE_CHARACTERS])}" for line in lines], room)


def _problem(problem: ProblemGroup) -> str:
    lines = [f"- **{escaped(problem.heading)}.** {escaped(problem.reason)}".rstrip()]
    return "\n".join([*lines, *(f"  - In {escaped(place)}" for place in problem.places[:_MAX_PLACES])]) + (
        "\n  - In more tests, which report.html lists" if len(problem.places) > _MAX_PLACES else ""
    )


def _messages(records: list[Record]) -> list[str]:
    by_message: dict[str, list[str]] = {}
    for record in filter(standing_message, records):
        by_message.setdefault(printable(standing_message(record))[:_MAX_MESSAGE_CHARACTERS], []).append(record["id"])
    return [
        f"**{escaped(first[:200])}**{f' and {len(others)} more' if others else ''}\n\n{_fenced(message)}"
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
    records, run_remarks = with_each_text([records, list(run_remarks)], hider.hidden)
    counted = [record for record in records if not was_rerun(record)]
    ordered = sorted(counted, key=lambda record: (WORST_FIRST.index(standing(record)), record["id"]))
    names = short_names(ordered)
    parts = [f"## phonerack: {counts_text(ordered) or 'nothing was measured'}"]
    waivers, lines = waivers_first([*run_remarks, *notices(records)])
    if waivers:
        parts.append(_bullets(waivers, MAX_BYTES // 12))
    if caveat:
        parts.append(f"**{caveat}**")
    if found := problems(ordered):
        parts.append(_fitting([_problem(problem) for problem in found], MAX_BYTES // 8))
    if lines:
        parts.append(_bullets(lines, MAX_BYTES // (12 if waivers else 6)))
    attention = [record for record in ordered if standing(record) in NEEDS_ATTENTION]
    parts += _tables(tables(attention, names), MAX_BYTES // 5)
    if messages := _messages(attention):
        parts.append(_folded("Full messages", _fitting(messages, MAX_BYTES // 4, "\n\n")))
    remarks = notes(records, with_close_calls=False)
    last = [_folded(f"Notes ({len(remarks)})", _bullets(remarks, MAX_BYTES // 10))] if remarks else []
    if passed := [record for record in ordered if standing(record) == "pass"]:
        body = "\n\n".join(_tables(tables(passed, names), MAX_BYTES - sum(map(_size, parts + last))))
        parts.append(_folded(f"{len(passed)} passed", body) if attention or len(passed) > 10 else body)
    return "\n\n".join(parts + last) + "\n"
