"""`phonerack export`"""

from __future__ import annotations

import io
import sys
from argparse import Namespace

from phonerack.cli.common import say, show
from phonerack.report.export import as_csv, as_github_benchmark, as_openmetrics, read_rows
from phonerack.support.paths import absolute

_FORMATS = {"csv": as_csv, "github-benchmark": as_github_benchmark, "openmetrics": as_openmetrics}


def run(args: Namespace) -> int:
    text = _FORMATS[args.format](read_rows(absolute(args.folder), say))
    if isinstance(sys.stdout, io.TextIOWrapper):  # OpenMetrics allows no other encoding or line ending
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    show(text)
    return 0
