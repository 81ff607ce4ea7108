"""The metrics of calls that fall due every `period_ms`."""

from __future__ import annotations

import statistics

from phonerack.protocol.samples import Samples
from phonerack.spec.metrics import LATE


def period_ns(period_ms: float) -> int:
    return round(period_ms * 1e6)


def dropped_after(lag_ns: int, latency_ns: int, period_ns: int) -> int:
    """Returns how many later calls fell due before this one ended. If any did, this one was late."""
    return max(lag_ns + latency_ns - 1, 0) // period_ns


def paced_metrics(samples: Samples, period_ms: float) -> dict[str, float]:
    """Lateness counts the timed calls, and those of an energy window or a sustained load."""
    calls = zip(samples.lags_ns, samples.latencies_ns, strict=True)
    dropped = [dropped_after(lag_ns, latency_ns, period_ns(period_ms)) for lag_ns, latency_ns in calls]
    late, due = sum(1 + count for count in dropped if count), len(dropped) + sum(dropped)
    if monitor := samples.monitor:
        # In a stored job without these counts, the calls that were dropped are those that the load lacks.
        periods = (monitor["load_end_ns"] - monitor["load_start_ns"]) // period_ns(period_ms)
        missed = monitor.get("dropped", max(periods - monitor["runs"], 0))
        late, due = late + monitor.get("overruns", 0) + missed, due + monitor["runs"] + missed
    return {LATE: 100 * late / due, "real_time_factor": statistics.fmean(samples.latencies_ns) / 1e6 / period_ms}
