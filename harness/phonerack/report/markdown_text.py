"""Writes Markdown in which users' text stays text, and lines fit the width of a screen."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence

from phonerack.support.printable import printable

WIDTH = 120
_LONGEST_HEADING, _LEAST_NAME, _FIGURES_WIDTH = 40, 8, 70
_BLOCK_MARK = re.compile(r"^(\d*)([-+=:.)])(?!\d)")
_COMMAND = "git bisect"


def escaped(text: str) -> str:
    """Makes text safe in a table cell. A zero-width space keeps a name from becoming a mention or a link."""
    one_line = " ".join(printable(text).split()).replace("@", "@\u200b").replace("#", "#\u200b")
    return re.sub(r"[\\`*_\[\]<>|&~$!]", r"\\\g<0>", one_line)


def wrapped(markdown: str, first: str = "") -> str:
    """Breaks a paragraph into lines. `first` is what begins it, such as the mark of a list's item."""
    room = WIDTH - len(first) - 1  # a line may get a backslash
    # A word that is longer than a line is cut, but never after the backslash of an escape.
    words = [piece for word in markdown.split() for piece in _pieces(word, room)]
    head, *rest = textwrap.wrap(" ".join(words), room, break_long_words=False, break_on_hyphens=False) or [""]
    return "\n".join([first + head, *(" " * len(first) + _BLOCK_MARK.sub(r"\1\\\2", line) for line in rest)])


def _pieces(word: str, room: int) -> list[str]:
    return [word] if len(word) <= room else re.findall(rf"(?:\\.|.){{1,{room // 2}}}", word)


def fenced(text: str) -> str:
    """A command stays on one line, so that it can be copied."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    wrapper = textwrap.TextWrapper(WIDTH - 1, subsequent_indent="  ", break_on_hyphens=False)
    lines = (line if _COMMAND in line else wrapper.fill(line) for line in printable(text).split("\n"))
    return "\n".join([f"{fence}text", *map(printable, lines), fence])


def folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def table_lines(headings: Sequence[str], rows: Sequence[Sequence[str]], figures: range) -> list[str]:
    """Returns two lines for the headings, and one for each row. `figures` are the columns that hold numbers."""
    names = [column for column in range(len(headings)) if column not in figures]
    rule = "".join("--:|" if column in figures else "---|" for column in range(len(headings)))
    return [_row(list(map(_heading, headings)), names), f"|{rule}", *(_row(list(row), names) for row in rows)]


def column_runs(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[slice]:
    """Splits columns of figures into runs that leave room for the names on their left."""
    start, used = 0, 0
    for column, cells in enumerate(zip(map(_heading, headings), *rows, strict=True)):
        width = max(len("--:"), *(len(escaped(cell)) for cell in cells)) + 1
        if used and used + width > _FIGURES_WIDTH:
            yield slice(start, column)
            start, used = column, 0
        used += width
    yield slice(start, None)


def _heading(label: str) -> str:
    """Capitalises a label that begins with a word, and leaves one such as `p50 ms` or `frame_ms` as it is."""
    return _elided(label[0].upper() + label[1:] if label.partition(" ")[0].isalpha() else label, _LONGEST_HEADING)


def _row(cells: list[str], names: list[int]) -> str:
    """A row that is too wide loses its padding first, and then the middle of its longest names."""
    if len(padded := f"| {' | '.join(map(escaped, cells))} |") <= WIDTH:
        return padded
    while len(line := f"|{'|'.join(map(escaped, cells))}|") > WIDTH:
        longest = max(names, key=lambda column: len(cells[column]))
        if len(cells[longest]) <= _LEAST_NAME:
            break
        cells[longest] = _elided(cells[longest], min(len(cells[longest]) - 1, WIDTH))
    return line


def _elided(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"
