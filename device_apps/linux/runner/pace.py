"""Calls that fall due on a fixed grid, as a camera's frames do."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .protocol import Json

MAX_RECORDED_CALLS = 100_000


class Pace:
    """The grid is absolute, so a late wake-up does not shift later calls. With a period of 0 nothing ever waits."""

    def __init__(self, period_ns: int, first_in_ns: int = 0) -> None:
        self._period_ns = period_ns
        self.due_ns = time.perf_counter_ns() + first_in_ns

    def wait(self, sleep: Callable[[float], object] = time.sleep) -> None:
        """Sleeps until the next call is due, or until `sleep` returns true."""
        while (left_ns := self.due_ns - time.perf_counter_ns()) > 0:
            if sleep(left_ns / 1e9):
                return

    def ended(self, end_ns: int) -> int:
        """Drops the calls that fell due while this one ran, and returns how many there were."""
        if not self._period_ns:
            return 0
        dropped = max(end_ns - self.due_ns - 1, 0) // self._period_ns
        self.due_ns += self._period_ns * (1 + dropped)
        return dropped

    def catch_up(self) -> None:
        """Passes over the calls that fell due while the runner did work of its own."""
        if (now_ns := time.perf_counter_ns()) > self.due_ns:
            self.ended(now_ns)


class Calls:
    """The times of calls at a pace."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self.latencies_ns: list[int] = []
        self.lags_ns: list[int] = []

    def make(self, infer: Callable[[], Any], is_recorded: bool = True) -> None:
        """Makes the call that is due."""
        start = time.perf_counter_ns()
        outputs = infer()
        end = time.perf_counter_ns()
        del outputs
        if is_recorded:
            self.latencies_ns.append(end - start)
            self.lags_ns.append(start - self._pace.due_ns)
        self._pace.ended(end)


def run_paced(infer: Callable[[], Any], period_ns: int, min_runs: int, max_runs: int, budget_ms: int) -> Json:
    """The timed loop at a pace. Its first call follows a sleep, as every other does."""
    pace = Pace(period_ns, first_in_ns=period_ns)
    calls, stop_at_ns = Calls(pace), time.perf_counter_ns() + budget_ms * 1_000_000
    for done in range(max(min_runs, max_runs)):
        if done >= min_runs and pace.due_ns > stop_at_ns:
            break
        pace.wait()
        calls.make(infer)
    return {"latencies_ns": calls.latencies_ns, "lags_ns": calls.lags_ns}
