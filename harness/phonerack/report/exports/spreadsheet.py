"""CSV, with a row for each result and a column for each metric."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence

from phonerack.report.exports.rows import TEXT_COLUMNS, Row
from phonerack.spec.metrics import METRICS
from phonerack.support.printable import printable


def as_csv(rows: Sequence[Row]) -> str:
    out = io.StringIO()
    writer = csv.DictWriter(out, [*TEXT_COLUMNS, *METRICS], lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({column: _as_text(text) for column, text in row.texts.items()} | row.metrics)
    return out.getvalue().removesuffix("\n")


def _as_text(text: str) -> str:
    """A spreadsheet would take a cell that begins so for a formula, and an apostrophe keeps it text."""
    is_like_formula = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return printable(f"'{text}" if is_like_formula else text)
