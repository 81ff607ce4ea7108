"""The values of a result's launches, and how they voted on each of its limits."""

from __future__ import annotations

import math
import statistics

from phonerack.report.results_file import Record
from phonerack.spec.metrics import CACHED_LOAD, LATE, Metric, Sampling, metrics_of, power_metrics
from phonerack.subjects.model.protocol.metrics import paced_metrics, sample_metrics, token_metrics
from phonerack.subjects.model.protocol.transcript import Samples


def launch_votes(record: Record) -> list[Record]:
    """Returns each limit that launches voted on, with their `values`.

    A limit that was decided early has only the first launches. One whose values the record does not give is left out.
    """
    table = metrics_of([record])
    limits = [one for one in record.get("limits") or () if _is_voted_on(table.get(one["metric"]))]
    by_launch = launch_values(record)[: max((limit["launches"] for limit in limits), default=0)]
    votes = []
    for limit in limits:
        values = [metrics[limit["metric"]] for metrics in by_launch[: limit["launches"]] if limit["metric"] in metrics]
        if len(values) == limit["launches"] and _agree(values, limit):
            votes.append(limit | {"values": values})
    return votes


def counted(launches: list[Record] | None) -> list[Record]:
    """Returns the launches that were not left out."""
    return [launch for launch in launches or () if not launch.get("left_out")]


def launch_values(record: Record) -> list[dict[str, float]]:
    """Returns the metrics of each launch that counted."""
    launches = enumerate(counted(record.get("launches")))
    return [launch["metrics"] if "metrics" in launch else _from_samples(launch, at, record) for at, launch in launches]


def _agree(values: list[float], limit: Record) -> bool:
    """Whether the values give the limit's own. Lateness may be higher, if the sustained launch's was worse."""
    median = statistics.median(values)
    is_sustained = limit["metric"] == LATE and limit["launches"] > 1 and median < limit["value"]
    return is_sustained or math.isclose(median, limit["value"], rel_tol=1e-6)


def _is_voted_on(metric: Metric | None) -> bool:
    return metric is not None and metric.sampling is Sampling.PER_LAUNCH


def _from_samples(launch: Record, index: int, record: Record) -> dict[str, float]:
    """Computes a launch's metrics. A result that was stored without them is a model's, and has its samples."""
    samples = Samples.of(launch)
    values = sample_metrics(samples)
    if launch.get("cached"):
        values[CACHED_LOAD] = launch["cached"]["load_ns"] / 1e6
    if samples.lags_ns and record.get("period_ms"):
        values |= paced_metrics(samples, record["period_ms"])
    if samples.first_tokens_ns and record.get("generate"):
        values |= token_metrics(samples, record["generate"]["new_tokens"])
    readings = (record.get("energy") or {}).get("launches", ())
    if samples.monitor and index < len(readings):
        values |= _energy_metrics(readings[index], samples.monitor)
    return values


def _energy_metrics(reading: Record, monitor: Record) -> dict[str, float]:
    values = power_metrics(reading["added_mw"], monitor)
    if drain := reading.get("drain_percent_per_hour"):
        values["battery_drain_percent_per_hour"] = drain
    return values
