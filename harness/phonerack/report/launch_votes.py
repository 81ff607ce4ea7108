"""The values with which a result's launches voted on each of its limits."""

from __future__ import annotations

import math
import statistics

from phonerack.report.results_file import Record
from phonerack.spec.metrics import CACHED_LOAD, LATE, METRICS, Sampling
from phonerack.subjects.model.protocol.metrics import paced_metrics, sample_metrics, seconds_per_run, token_metrics
from phonerack.subjects.model.protocol.transcript import Samples


def launch_votes(record: Record) -> list[Record]:
    """Returns each limit that launches voted on, with their `values`.

    A limit that was decided early has only the first launches. One whose values the record does not give is left out.
    """
    limits = [limit for limit in record.get("limits") or () if _is_voted_on(limit["metric"])]
    counted = [launch for launch in record.get("launches") or () if not launch.get("left_out")]
    voters = counted[: max((limit["launches"] for limit in limits), default=0)]
    by_launch = [_metrics_of(launch, index, record) for index, launch in enumerate(voters)]
    votes = []
    for limit in limits:
        values = [metrics[limit["metric"]] for metrics in by_launch[: limit["launches"]] if limit["metric"] in metrics]
        if len(values) == limit["launches"] and _agree(values, limit):
            votes.append(limit | {"values": values})
    return votes


def _agree(values: list[float], limit: Record) -> bool:
    """Lateness may be higher than its votes, because it is the sustained launch's if that is worse."""
    median = statistics.median(values)
    is_sustained = limit["metric"] == LATE and limit["launches"] > 1 and median < limit["value"]
    return is_sustained or math.isclose(median, limit["value"], rel_tol=1e-6)


def _is_voted_on(metric: str) -> bool:
    return metric in METRICS and METRICS[metric].sampling is Sampling.PER_LAUNCH


def _metrics_of(launch: Record, index: int, record: Record) -> dict[str, float]:
    """Uses the gate's own functions, so that a chart cannot disagree with a verdict."""
    samples = Samples.of(launch)
    values = sample_metrics(samples)
    if launch.get("cached"):
        values[CACHED_LOAD] = launch["cached"]["load_ns"] / 1e6
    if samples.lags_ns and record.get("period_ms"):
        values |= paced_metrics(samples, record["period_ms"])
        values[LATE] = max(values[LATE], launch.get("replaced_late_percent", 0))
    if samples.first_tokens_ns and record.get("generate"):
        values |= token_metrics(samples, record["generate"]["new_tokens"])
    readings = (record.get("energy") or {}).get("launches", ())
    if samples.monitor and index < len(readings):
        values |= _energy_metrics(readings[index], samples.monitor)
    return values


def _energy_metrics(reading: Record, monitor: Record) -> dict[str, float]:
    power_mw = reading["added_mw"]
    values = {"power_mw": power_mw, "energy_per_inference_mj": power_mw * seconds_per_run(monitor)}
    if drain := reading.get("drain_percent_per_hour"):
        values["battery_drain_percent_per_hour"] = drain
    return values
