"""The short names by which a summary calls tests and devices."""

from __future__ import annotations

import re

from phonerack.report.results_file import Record


def short_names(records: list[Record]) -> dict[str, str]:
    """Returns a name for each result's id. It includes the file only if two files have a test of that name."""
    files: dict[str, set[str]] = {}
    for record in records:
        files.setdefault(short_name(record), set()).add(_file(record))
    names = ((record, short_name(record)) for record in records)
    return {one["id"]: f"{_file(one)}::{name}" if len(files[name]) > 1 else name for one, name in names}


def short_name(record: Record) -> str:
    """Returns `test_kws[int8]#2` for `test_it.py::test_kws[pixel8-int8]#2`, and the case for an SLO file's test."""
    if not _file(record).endswith(".py"):
        call = re.search(r"#\d+$", record["id"])
        return str(record["case"]) + (call[0] if call else "")
    device = re.escape(record["device"])
    return re.sub(rf"\[{device}\]|(?<=\[){device}-|-{device}(?=[-\]])", "", record["id"].partition("::")[2], count=1)


def device_label(record: Record) -> str:
    return f"{record['device']}-{record['provider']}"


def _file(record: Record) -> str:
    file, separator, _ = record["id"].partition("::")
    return file if separator else ""
