"""The metrics that one launch's samples give."""

from __future__ import annotations

import statistics

from phonerack.spec.metrics import BYTES_PER_MB, LATE, PERCENTILES
from phonerack.subjects.model.protocol.transcript import Samples
from phonerack.support.json_type import Json
from phonerack.verdict.ranks import percentile


def sample_metrics(samples: Samples) -> dict[str, float]:
    values = latency_metrics(samples) | _memory_metrics(samples)
    if samples.runtime_start_ns is not None:
        values["startup_ms"] = (samples.runtime_start_ns + samples.load_ns + samples.first_inference_ns) / 1e6
    return values


def held_bytes(reading: Json) -> int:
    """The memory that a process needs. A phone that is short of RAM swaps some of it out, and RSS then lacks that."""
    return int(reading.get("rss_bytes", 0) + reading.get("swap_bytes", 0))


def _memory_metrics(samples: Samples) -> dict[str, float]:
    """The kernel's peak misses swap, and the readings miss a brief peak, so the larger of the two counts."""
    if not samples.peak_rss_bytes:
        return {}
    held = [held_bytes(reading) for reading in samples.memory] or [0]
    values = {"peak_memory_mb": max(samples.peak_rss_bytes, *held) / BYTES_PER_MB}
    if samples.rss_before_runtime_bytes:
        # Each has its own floor, because an app begins with swapped pages that it shares with other apps.
        added_bytes = max(samples.peak_rss_bytes - samples.rss_before_runtime_bytes, max(held) - held[0])
        values["model_memory_mb"] = added_bytes / BYTES_PER_MB
    return values


def latency_metrics(samples: Samples) -> dict[str, float]:
    values = {name: latency_ms(samples, rank) for name, rank in PERCENTILES.items()}
    values["latency_mean_ms"] = sum(samples.latencies_ns) / len(samples.latencies_ns) / 1e6
    values["load_ms"] = samples.load_ns / 1e6
    values["first_inference_ms"] = samples.first_inference_ns / 1e6
    return values


def latency_ms(samples: Samples, rank: int) -> float:
    return percentile(sorted(samples.latencies_ns), rank) / 1e6


def token_metrics(samples: Samples, new_tokens: int) -> dict[str, float]:
    runs_ns = zip(samples.latencies_ns, samples.first_tokens_ns, strict=True)
    rest_ns = statistics.median(whole_ns - first_ns for whole_ns, first_ns in runs_ns)
    return {
        "first_token_ms": statistics.median(samples.first_tokens_ns) / 1e6,
        "tokens_per_s": (new_tokens - 1) * 1e9 / rest_ns,
    }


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
