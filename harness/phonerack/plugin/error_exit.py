"""`--slo-error-exit`: a run that had errors and no failure ends with an exit code of its own."""

from __future__ import annotations

import sys
from collections.abc import Generator

import pytest


class ErrorExit:
    def __init__(self, code: int) -> None:
        self._code = code
        self._has_failure = False
        self._was_interrupted = False

    def around_the_run(self) -> Generator[None, object, object]:
        """The rest of a wrapper of `pytest_cmdline_main`."""
        try:
            status = yield
        except pytest.UsageError as error:  # such as a device or a test that is not there
            print(*(f"ERROR: {message}\n" for message in error.args), sep="\n", file=sys.stderr)
            status = pytest.ExitCode.USAGE_ERROR
        return self._code if status and not (self._has_failure or self._was_interrupted) else status

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_failure |= report.failed and report.when == "call"

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest and xdist stop for a collection error or for -x with subclasses of their own.
        self._was_interrupted = excinfo.type in (KeyboardInterrupt, pytest.exit.Exception)
