"""The calls of each paced model of a result, as report.html draws them against their deadline."""

from __future__ import annotations

import math

from phonerack.report.results_file import Record
from phonerack.subjects.model.protocol.metrics import dropped_after, period_ns

MAX_DRAWN_CALLS = 2000


def paced_calls(record: Record) -> list[Record]:
    """Returns an entry for the test's own model and for each one alongside, leaving out those without a pace."""
    launches = [launch for launch in record.get("launches") or () if not launch.get("left_out")]
    entries = [_entry(None, record.get("period_ms"), launches)]
    for index, other in enumerate(record.get("alongside") or ()):
        own = [launch["alongside"][index] for launch in launches if launch.get("alongside")]
        entries.append(_entry(index, other["period_ms"], own))
    return [entry for entry in entries if entry]


def _entry(other: int | None, period_ms: float | None, launches: list[Record]) -> Record | None:
    """Of too many calls, the one that ended last in each group is kept, so that lateness is never thinned away."""
    paced = (launch for launch in launches if launch.get("lags_ns"))
    calls = [call for launch in paced for call in zip(launch["lags_ns"], launch["latencies_ns"], strict=True)]
    if not (period_ms and calls):
        return None
    dropped = [dropped_after(*call, period_ns(period_ms)) for call in calls]
    group = math.ceil(len(calls) / MAX_DRAWN_CALLS)
    groups = (range(first, min(first + group, len(calls))) for first in range(0, len(calls), group))
    drawn = [max(indexes, key=lambda index: sum(calls[index])) for indexes in groups]
    return {
        "other": other,
        "period_ms": period_ms,
        "made": len(calls),
        "late": sum(map(bool, dropped)),
        "dropped": sum(dropped),
        "group": group,
        "calls": [
            [index + 1, round(calls[index][0] / 1e6, 4), round(sum(calls[index]) / 1e6, 4), dropped[index]]
            for index in drawn
        ],
    }
