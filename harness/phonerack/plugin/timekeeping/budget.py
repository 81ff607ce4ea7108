"""`--slo-budget`: ends the run in time, and shares that time among each device's tests."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import pytest

from phonerack.errors import InputError, OverBudget
from phonerack.plugin.fixture import end_with
from phonerack.plugin.run import Run
from phonerack.plugin.stash import GATE, IS_OVER_SHARE, target_of
from phonerack.plugin.timekeeping.forecast import Expected, Forecast
from phonerack.support.signals import alarm

_UNITS_S = {"h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?)\s*(h|m(?:in)?|s)\s*"
_LONGEST_S = 7 * 24 * 3600
# The time that is kept for ending launches, freeing the devices and writing the reports.
_RESERVE_S, _RESERVE_SHARE, _RESERVE_PER_TEST_S = 2.5, 0.02, 0.02
_LATER_TESTS_MARGIN = 1.5


class OutOfTime(BaseException):
    """It is no Exception, so that nothing takes it for a fault to try again or to explain."""


@dataclass(frozen=True)
class Budget:
    text: str
    seconds: float

    @classmethod
    def parse(cls, text: str) -> Budget:
        parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text.strip()) else []
        seconds = sum(float(number) * _UNITS_S[unit[0]] for number, unit in parts)
        if not 0 < seconds <= _LONGEST_S:
            raise InputError(
                f"--slo-budget: '{text}' is not a time of up to 168h. Write one such as 90s, 20m or 1h30m."
            )
        return cls(text.strip(), seconds)


class WithinBudget:
    """Runs wherever the tests run. Under xdist every worker puts them in the same order."""

    def __init__(self, budget: Budget, run: Run, forecast: Forecast) -> None:
        self._budget, self._run, self._forecast = budget, run, forecast
        self._stop_at_s = run.started_at_s + budget.seconds
        self._expected: dict[pytest.Item, Expected] = {}

    @pytest.hookimpl(wrapper=True, trylast=True)  # after the tests are chosen, and before xdist takes their order
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        items.sort(key=self._forecast.urgency)
        reserve_s = _RESERVE_S + _RESERVE_SHARE * self._budget.seconds + _RESERVE_PER_TEST_S * len(items)
        self._stop_at_s -= min(reserve_s, self._budget.seconds / 2)
        queues = self._forecast.queues(items, asks_what_changed=True)
        self._expected = {one.item: one for tests in queues.values() for one in tests}

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        left_s = self._stop_at_s - time.time()
        if left_s <= 0 and not item.get_closest_marker("skip"):
            self._end(item, "before the test started")
        if expected := self._expected.get(item):
            later_s = expected.later_s
            share_s = max(left_s - _LATER_TESTS_MARGIN * later_s, min(left_s / 2, 2 * expected.likely_s))
            ends_at_s = time.time() + share_s
            item.stash[IS_OVER_SHARE] = lambda: bool(later_s) and time.time() > ends_at_s
        with self._ended_in_time(item) if left_s > 0 else contextlib.nullcontext():
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        with self._ended_in_time(item):
            return (yield)

    @contextlib.contextmanager
    def _ended_in_time(self, item: pytest.Item) -> Iterator[None]:
        ending = OutOfTime(f"the --slo-budget of {self._budget.text} ran out")
        try:
            with alarm(self._stop_at_s - time.time(), ending):
                yield
        except OutOfTime:
            if GATE in item.stash and item.stash[GATE].ended_by is ending:  # it has a result, with what it had found
                raise
            self._end(item, "during the test")

    def _end(self, item: pytest.Item, when: str) -> None:
        message = (
            f"the --slo-budget of {self._budget.text} ran out {when}. Raise it, or select fewer tests. --slo-plan says"
            " how long they take."
        )
        if target := target_of(item):
            end_with(item, self._run, target, OverBudget(message))
        pytest.fail(message, pytrace=False)
