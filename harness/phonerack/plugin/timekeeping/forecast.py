"""What each collected test is likely to do, and how long that will take."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pytest

from phonerack.interfaces.digest import case_digest
from phonerack.interfaces.options import Options
from phonerack.kinds import kind_of
from phonerack.measure.voting import USUAL_LAUNCHES, most_launches
from phonerack.plugin.stash import CASE, result_id, target_of
from phonerack.plugin.timekeeping.durations import Durations, Took, lasting_s
from phonerack.spec.devices import DevicesFile
from phonerack.spec.metrics import metrics_needing
from phonerack.spec.policy import Effort
from phonerack.verdict.regression import MAX_PAIRS

if TYPE_CHECKING:
    from phonerack.compare.unchanged import Unchanged

_LAUNCH_S = {"host": 0.7, "linux": 2.0, "android": 3.0}
"""The guess for a small model, without the wait of `settle_s`."""
_ENERGY_WINDOWS_S = 6
_USUAL_AB_LAUNCHES = 8
_CHANGED, _UNKNOWN, _UNCHANGED = range(3)


@dataclass(frozen=True)
class Expected:
    item: pytest.Item
    has_ab: bool
    likely_s: float
    worst_s: float
    """If every vote and comparison goes on to its end. No wait for a phone is in it."""
    is_guess: bool
    later_s: float
    """The likely time of the tests that follow it on its device."""


def _queue_of(item: pytest.Item) -> str | None:
    """Names the device on which a test will run, which for a pool is one of its phones."""
    target = target_of(item)
    return target.label(target.units[0]) if target else None


def time_text(seconds: float) -> str:
    minutes, rest_s = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest_s} s" if minutes else f"{max(rest_s, 1)} s"


class Forecast:
    def __init__(self, options: Options, devices: DevicesFile, durations: Durations) -> None:
        self._options, self._devices, self._durations = options, devices, durations
        self.urgency = functools.cache(self._urgency)

    def queues(self, items: Iterable[pytest.Item], asks_what_changed: bool) -> dict[str, list[Expected]]:
        """Returns the tests of each device, in their order. Finding out what has changed reads every model."""
        queued: dict[str, list[pytest.Item]] = {}
        for item in items:
            if (name := _queue_of(item)) and not item.get_closest_marker("skip"):
                queued.setdefault(name, []).append(item)
        return {name: self._in_order(own, asks_what_changed) for name, own in queued.items()}

    def _in_order(self, items: list[pytest.Item], asks_what_changed: bool) -> list[Expected]:
        backwards, later_s = [], 0.0
        for item in reversed(items):
            backwards.append(self._expected(item, asks_what_changed, later_s))
            later_s += backwards[-1].likely_s
        return backwards[::-1]

    def _urgency(self, item: pytest.Item) -> int:
        """Returns a key that sorts the tests that have changed first. A test in Python cannot be known to have."""
        if CASE not in item.stash:
            return _UNKNOWN
        case, options = item.stash[CASE], self._options
        if options.against:
            return _UNCHANGED if self._unchanged.has(case, kind_of(case)) else _CHANGED
        with contextlib.suppress(Exception):  # the test itself will say what is wrong
            if not options.history:
                return _UNKNOWN
            digests = [night.result.get("digest") for night in options.history.nights(result_id(item), 1)]
            if digests == [case_digest(case, options.named_runtime, kind_of(case).sha256_of)]:
                return _UNCHANGED
        return _CHANGED

    @functools.cached_property
    def _unchanged(self) -> Unchanged:
        from phonerack.compare.unchanged import Unchanged

        assert self._options.against
        return Unchanged(self._options.against, self._options.runtime)

    def _expected(self, item: pytest.Item, asks_what_changed: bool, later_s: float) -> Expected:
        target, test_id, options = target_of(item), result_id(item), self._options
        assert target is not None
        case = item.stash.get(CASE, None)
        plain, compared = (self._durations.of(test_id, had_ab) for had_ab in (False, True))
        has_ab = (case.baseline is not None if case else bool(compared and not plain)) or bool(
            options.baseline_runtime.touches(target.kind) or (asks_what_changed and self.urgency(item) == _CHANGED)
        )
        effort = case.keys.effort(target.kind, has_ab) if case else Effort()
        own = 1 if options.quick else effort.launches or USUAL_LAUNCHES
        own_most = 1 if options.quick else most_launches(effort, case.keys.limits() if case else ())
        max_pairs = (case and case.keys.max_pairs) or MAX_PAIRS
        ab, ab_most = (0, 0) if not has_ab else (1, 1) if options.quick else (_USUAL_AB_LAUNCHES, 2 * max_pairs)
        took = compared if has_ab else plain or (self._last_night(test_id) if asks_what_changed else None)
        known = took or plain or compared
        sustain_s = effort.sustain_s or 0
        if known:
            launch_s = max(known.seconds - sustain_s, 0) / (known.launches or own)
        else:
            has_energy = effort.wants_energy or bool(effort.judged_metrics & set(metrics_needing("energy")))
            settle_s = self._devices.readiness_of(target.name, target.kind).settle_s
            launch_s = _LAUNCH_S[target.kind] + settle_s + _ENERGY_WINDOWS_S * has_energy
        likely_s = took.seconds if took else launch_s * (own + ab) + sustain_s
        worst_s = max(likely_s, launch_s * (own_most + ab_most) + sustain_s)
        return Expected(item, has_ab, likely_s, worst_s, not took, later_s)

    def _last_night(self, test_id: str) -> Took | None:
        """A machine that starts afresh for every run still has the history."""
        with contextlib.suppress(Exception):
            for night in self._options.history.nights(test_id, 1) if self._options.history else ():
                if night.is_valid and not any(one["pairs"] for one in night.result["comparisons"]):
                    return Took(lasting_s(night.result), 0)
        return None
