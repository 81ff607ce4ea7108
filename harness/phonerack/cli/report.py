"""`phonerack report`"""

from __future__ import annotations

from argparse import Namespace

from phonerack.cli.common import say, show
from phonerack.report.reports import Reports
from phonerack.report.results_file import PAGE_NAME, SUMMARY_NAME, require_ours
from phonerack.support.paths import absolute, shown


def run(args: Namespace) -> int:
    folder = absolute(args.folder)
    for name in SUMMARY_NAME, PAGE_NAME:
        require_ours(folder / name)
    Reports.of(folder, say).write(folder)
    show(shown(folder / PAGE_NAME))
    return 0
