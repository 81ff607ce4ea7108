"""`--slo-plan`: prints what would run on each device and how long that would take, in place of running it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest

from phonerack.plugin.stash import result_id
from phonerack.plugin.timekeeping.forecast import Expected, Forecast, time_text
from phonerack.report.terminal import render_table
from phonerack.support.printable import printable

_START_S, _WORKER_START_S = 1.0, 0.5


class PlanOnly:
    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        self._lines: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._lines = list(plan_lines(self._forecast.queues(session.items, asks_what_changed=True)))
        return True

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("the plan")
        for line in self._lines:
            terminalreporter.line(line)


def plan_lines(queues: dict[str, list[Expected]]) -> Iterator[str]:
    if not queues:
        yield "No test would run on a device."
        return
    for name, tests in queues.items():
        yield printable(f"{name}: {len(tests)} test(s), {_times(*_sums(tests))}")
        rows = map(_row, tests)
        yield from render_table(("test", "A/B", "the time is from"), ("likely", "worst"), rows).splitlines()
        yield ""
    start_s = _START_S + (_WORKER_START_S * len(queues) if len(queues) > 1 else 0)
    likely_s, worst_s = (start_s + max(times_s) for times_s in zip(*map(_sums, queues.values()), strict=True))
    yield f"The run: {_times(likely_s, worst_s)}. Its devices work at the same time. Nothing was measured."
    if guesses := sum(one.is_guess for tests in queues.values() for one in tests):
        yield f"{guesses} test(s) have not run in this way here before, so their times are a guess for a small model."
    yield "No time is allowed for a first install, or for a phone that is busy, hot or away."


def _row(test: Expected) -> list[str]:
    source = "a guess" if test.is_guess else "an earlier run"
    return [result_id(test.item), "yes" if test.has_ab else "", source, *map(time_text, (test.likely_s, test.worst_s))]


def _sums(tests: list[Expected]) -> tuple[float, float]:
    return sum(one.likely_s for one in tests), sum(one.worst_s for one in tests)


def _times(likely_s: float, worst_s: float) -> str:
    return f"likely {time_text(likely_s)}, at worst {time_text(worst_s)}"
