"""`phonerack report` and `phonerack export`, which only read stored results."""

from __future__ import annotations

import io
import sys
from argparse import Namespace

from phonerack.cli.common import say, show
from phonerack.report.export import as_csv, as_github_benchmark, as_openmetrics, read_rows
from phonerack.report.reports import Reports
from phonerack.report.results_file import PAGE_NAME, SUMMARY_NAME, require_ours
from phonerack.support.paths import absolute, shown

_FORMATS = {"csv": as_csv, "github-benchmark": as_github_benchmark, "openmetrics": as_openmetrics}


def run_report(args: Namespace) -> int:
    folder = absolute(args.folder)
    for name in SUMMARY_NAME, PAGE_NAME:
        require_ours(folder / name)
    Reports.of(folder, say).write(folder)
    show(shown(folder / PAGE_NAME))
    return 0


def run_export(args: Namespace) -> int:
    text = _FORMATS[args.format](read_rows(absolute(args.folder), say))
    if isinstance(sys.stdout, io.TextIOWrapper):  # OpenMetrics allows no other encoding or line ending
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    show(text)
    return 0
