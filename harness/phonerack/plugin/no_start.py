"""Replaces the reports in --slo-results when a run cannot start, or an earlier run's would be taken for its own."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress

import pytest

from phonerack.errors import HarnessError
from phonerack.plugin.flags import only_lists_tests
from phonerack.plugin.stash import NO_START
from phonerack.support.paths import absolute


def report_unless_it_starts(config: pytest.Config, option: Namespace) -> None:
    """Arranges for the report. The recorder calls it off by removing NO_START from the stash."""
    if (option.slo_results or "").strip() and NO_START not in config.stash:
        config.stash[NO_START] = "see pytest's output."
        config.add_cleanup(lambda: _report(config, option))


def _report(config: pytest.Config, option: Namespace) -> None:
    if NO_START not in config.stash or hasattr(config, "workerinput"):
        return
    # Only now, so that a conftest.py still comes before our heavy imports, and can set their variables.
    from phonerack.report.reports import Reports
    from phonerack.report.results_file import ResultsFile

    if only_lists_tests(option):
        return
    folder = absolute(option.slo_results)
    reports = Reports()
    reports.other_problems, reports.remarks = 1, [f"error: the run did not start: {config.stash[NO_START]}"]
    with suppress(HarnessError, OSError):  # the reason why it did not start is the one message to give
        ResultsFile(folder).prepare()
        reports.write_summary(folder)
