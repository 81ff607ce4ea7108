"""`phonerack report` and `phonerack export`, which only read stored results."""

from __future__ import annotations

import io
import sys
from argparse import Namespace
from datetime import UTC, date, datetime, time
from pathlib import Path

from phonerack.cli.common import say, show
from phonerack.errors import InputError
from phonerack.history import store
from phonerack.report import results_file
from phonerack.report.export import as_csv, as_github_benchmark, as_openmetrics, read_rows
from phonerack.report.history.page import page
from phonerack.report.history.trends import read_trends
from phonerack.report.reports import Reports
from phonerack.report.results_file import PAGE_NAME, PAGE_SIGNATURE, SUMMARY_NAME, require_ours
from phonerack.support.cache import replacing
from phonerack.support.files import checked_output
from phonerack.support.paths import absolute, shown

_FORMATS = {"csv": as_csv, "github-benchmark": as_github_benchmark, "openmetrics": as_openmetrics}


def run_report(args: Namespace) -> int:
    folder = absolute(args.folder)
    has_run, is_for_history = (folder / results_file.FILE_NAME).is_file(), bool(args.output or args.since)
    if (folder / store.FILE_NAME).is_file() and (is_for_history or not has_run):
        return _report_history(folder, args)
    if is_for_history:
        raise InputError(f"-o and --since are for a history, and {shown(folder)} has no {store.FILE_NAME}.")
    for name in SUMMARY_NAME, PAGE_NAME:
        require_ours(folder / name)
    Reports.of(folder, say).write(folder)
    show(shown(folder / PAGE_NAME))
    return 0


def _report_history(folder: Path, args: Namespace) -> int:
    since = _midnight(args.since) if args.since else None
    target = checked_output(absolute(args.output) if args.output else folder / PAGE_NAME, PAGE_SIGNATURE)
    warnings: list[str] = []

    def warn(text: str) -> None:
        say(text)
        if text.startswith("warning"):
            warnings.append(text)

    history = store.History(folder, progress=warn)
    content = page(read_trends(history, history.tests(), warn, since), warnings)
    with replacing(target) as partial:
        partial.write_bytes(content)
    show(shown(target))
    return 0


def _midnight(day: str) -> datetime:
    try:
        return datetime.combine(date.fromisoformat(day), time(), UTC)
    except ValueError:
        raise InputError(f"--since: '{day}' is no date. Write it as in 2026-12-01.") from None


def run_export(args: Namespace) -> int:
    text = _FORMATS[args.format](read_rows(absolute(args.folder), say))
    if isinstance(sys.stdout, io.TextIOWrapper):  # OpenMetrics allows no other encoding or line ending
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    show(text)
    return 0
