"""How well each device of the rack has served over the nights."""

from __future__ import annotations

import statistics
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from phonerack.report.history.steps import LASTING_NIGHTS, scatter
from phonerack.report.history.trends import Trend

HEADINGS = ("nights", "missed", "lab errors", "retries", "waited min", "capped", "scatter %")
_NIGHT = timedelta(hours=12)


@dataclass(frozen=True)
class Health:
    device: str
    is_forgotten: bool
    nights: int
    missed_nights: int
    """Those on which the rack ran and this device did not, since its first one."""
    results: int
    lab_errors: int
    retries: int
    waited_s: float
    capped_results: int
    scatter_percent: float | None
    """From night to night, in the main metric of its median test."""

    @property
    def trouble(self) -> float:
        """The shares of its nights that it missed and of its results that had trouble, plus its scatter."""
        troubled = (self.lab_errors + self.retries + self.capped_results) / self.results
        return self.missed_nights / (self.nights + self.missed_nights) + troubled + (self.scatter_percent or 0) / 100

    def cells(self) -> list[str]:
        """Returns its name, and then a text for each of HEADINGS."""
        counts = self.nights, self.missed_nights, self.lab_errors, self.retries, round(self.waited_s / 60)
        spread = "-" if self.scatter_percent is None else f"{self.scatter_percent:.1f}"
        return [self.device + " (forgotten)" * self.is_forgotten, *map(str, (*counts, self.capped_results)), spread]


def rack_nights(trends: Sequence[Trend]) -> list[datetime]:
    """Returns when each night began. A run may pass midnight, so a night is the 12 hours from its first result."""
    starts: list[datetime] = []
    for at in sorted(point.at for trend in trends for point in trend.points):
        if not starts or at - starts[-1] >= _NIGHT:
            starts.append(at)
    return starts


def rack_health(trends: Sequence[Trend]) -> list[Health]:
    """Returns the devices that are still expected first, and among them the one with the most trouble."""
    by_device: dict[str, list[Trend]] = defaultdict(list)
    for trend in trends:
        by_device[trend.device].append(trend)
    starts = rack_nights(trends)
    found = (_health(device, own, starts) for device, own in by_device.items())
    return sorted(found, key=lambda one: (one.is_forgotten, -one.trouble, one.device))


def _health(device: str, trends: list[Trend], starts: list[datetime]) -> Health:
    points = [point for trend in trends for point in trend.points]
    nights = {bisect_right(starts, point.at) for point in points}
    is_forgotten = all(trend.is_forgotten for trend in trends)
    mains = (trend.values[name] for trend in trends for name in trend.watched[:1])
    logs = (np.log(values[values > 0]) for values in mains)
    scatters = [100 * scatter(values) for values in logs if len(values) >= LASTING_NIGHTS]
    return Health(
        device=device,
        is_forgotten=is_forgotten,
        nights=len(nights),
        missed_nights=(max(nights) if is_forgotten else len(starts)) - min(nights) + 1 - len(nights),
        results=len(points),
        lab_errors=sum(point.is_lab_error for point in points),
        retries=sum(point.retries for point in points),
        waited_s=sum(point.waited_s for point in points),
        capped_results=sum(point.was_capped for point in points),
        scatter_percent=statistics.median(scatters) if scatters else None,
    )
