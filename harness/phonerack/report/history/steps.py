"""Finds the lasting changes of level in a history. A step explains a verdict, and never decides one."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from phonerack.errors import Unavailable
from phonerack.report.history.trends import Trend
from phonerack.support.json_type import Json

LASTING_NIGHTS = 3
_LEAST_RATIO, _LEAST_DIFFERENCE = 1.05, 0.5
_PENALTY = 4  # times the variance and the log of the nights. Nights have heavier tails than the usual 2 allows for
_NEAR_NIGHTS = 2
_LEVEL_NIGHTS = 30
_SIGMA_PER_MAD = 1.4826

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Step:
    test: str
    device: str
    metric: str
    index: int
    """That of its first night, among the points of its trend."""
    first_night: datetime
    old: float
    new: float
    unit: str | None
    """If it has one, its size is a difference and not a ratio."""
    is_worse: bool
    commits: tuple[str, str]
    """Those of the night before it, and of its first night."""
    came_with: tuple[str, ...]
    moved: int = 1
    """How many devices took this step."""
    devices: int = 1
    """How many ran the test then."""

    @property
    def size_text(self) -> str:
        if self.unit is not None:
            return f"{self.new - self.old:+.3g} {self.unit}".strip()
        return f"{100 * (self.new / self.old - 1):+.1f} %"

    @property
    def cause_text(self) -> str:
        return f"a change of the {' and of the '.join(self.came_with)}" if self.came_with else "no known change"

    @property
    def spread_text(self) -> str:
        if self.devices == 1:
            return "its only device"
        return (
            f"all {self.devices} devices" if self.moved == self.devices else f"{self.moved} of {self.devices} devices"
        )

    @property
    def commits_text(self) -> str:
        return "..".join(dict.fromkeys(filter(None, self.commits))) or "-"

    def record(self) -> Json:
        return {
            "test": self.test,
            "device": self.device,
            "metric": self.metric,
            "first_night": self.first_night.isoformat(),
            "old": self.old,
            "new": self.new,
            "change_percent": 100 * (self.new / self.old - 1) if self.unit is None else None,
            "is_worse": self.is_worse,
            "commit_before": self.commits[0] or None,
            "commit": self.commits[1] or None,
            "came_with": self.came_with,
            "devices_moved": self.moved,
            "devices": self.devices,
        }


def find_steps(trends: Sequence[Trend]) -> list[Step]:
    """Returns the steps of each test's watched metrics, the latest first."""
    by_row: dict[str, list[Trend]] = defaultdict(list)
    for trend in trends:
        by_row[trend.row].append(trend)
    found = []
    for row in by_row.values():
        steps = [step for trend in row for name in trend.watched for step in _steps(trend, name)]
        found += [_among(step, steps, row) for step in steps]
    return sorted(found, key=lambda step: step.first_night, reverse=True)


def scatter(values: Values) -> float:
    """Returns the standard deviation from night to night, in a way that steps and odd nights hardly move."""
    return _SIGMA_PER_MAD * float(np.median(np.abs(np.diff(values)))) / math.sqrt(2)


def _steps(trend: Trend, name: str) -> Iterator[Step]:
    metric, nights = trend.metrics[name], np.flatnonzero(np.isfinite(trend.values[name]))
    values = trend.values[name][nights]
    by_ratio = not metric.difference_unit and not metric.ratio_offset and bool((values > 0).all())
    signal, least = (np.log(values), math.log(_LEAST_RATIO)) if by_ratio else (values, _LEAST_DIFFERENCE)
    if not (starts := _starts(signal, least)):
        return
    changes = {"test": trend.new_work(), "OS": trend.new_os()}
    for before, start, end in zip([0, *starts], starts, [*starts[1:], len(values)], strict=False):
        sides = slice(max(before, start - _LEVEL_NIGHTS), start), slice(start, min(end, start + _LEVEL_NIGHTS))
        if not _are_two_levels(signal[sides[0]], signal[sides[1]], least):
            continue
        # Noise can misplace a step by a night or two, so it goes to the nearest change, if there is one.
        first, last = nights[start - _NEAR_NIGHTS], nights[start + _NEAR_NIGHTS]
        near = {what: [night for night in found if first <= night <= last] for what, found in changes.items()}
        seen = int(nights[start])
        index = min(itertools.chain(*near.values()), key=lambda night: abs(night - seen), default=seen)
        old, new = (float(np.median(values[side])) for side in sides)
        yield Step(
            test=trend.test,
            device=trend.device,
            metric=name,
            index=index,
            first_night=trend.points[index].at,
            old=old,
            new=new,
            unit=None if by_ratio else metric.difference_unit or "",
            is_worse=(new < old) == metric.higher_is_better,
            commits=(trend.points[nights[nights < index][-1]].commit, trend.points[index].commit),
            came_with=tuple(what for what, found in near.items() if found),
        )


def _are_two_levels(old: Values, new: Values, least: float) -> bool:
    """Each must have lasted, which two bad nights at the very end of a history have not."""
    low, high = sorted((old, new), key=lambda side: float(np.median(side)))
    middle = (np.median(low) + np.median(high)) / 2
    has_lasted = min((low < middle).sum(), (high > middle).sum()) >= LASTING_NIGHTS
    return bool(has_lasted and np.median(high) - np.median(low) >= least)


def _starts(signal: Values, least: float) -> list[int]:
    """Returns where each new level begins."""
    if len(signal) < 2 * LASTING_NIGHTS:
        return []
    usual = np.median(sliding_window_view(np.pad(signal, 3, "reflect"), 7), axis=1)
    if np.ptp(usual) < least:
        return []
    sigma = max(scatter(signal), least / 20)
    tamed = np.clip(signal, usual - 2 * sigma, usual + 2 * sigma)  # one bad night is no level
    try:
        import ruptures
    except ImportError:
        raise Unavailable("finding steps needs the package ruptures, which needs Python 3.13 or older") from None
    search = ruptures.KernelCPD("linear", min_size=LASTING_NIGHTS).fit((tamed - np.median(tamed)) / sigma)
    return [int(end) for end in search.predict(pen=_PENALTY * math.log(len(signal)))[:-1]]


def _among(step: Step, steps: list[Step], row: list[Trend]) -> Step:
    near = timedelta(days=_NEAR_NIGHTS + 0.5)
    alike = (one for one in steps if (one.metric, one.is_worse) == (step.metric, step.is_worse))
    moved = {one.test for one in alike if abs(one.first_night - step.first_night) <= near}
    ran = {one.test for one in row if one.points[0].at < step.first_night <= one.points[-1].at + near}
    return replace(step, moved=len(moved), devices=len(ran | moved))
