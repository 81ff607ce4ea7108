"""The limits for latency and memory that a run's results suggest."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from phonerack.errors import InputError
from phonerack.report.launch_votes import launch_values
from phonerack.report.results_file import Record, read_records
from phonerack.report.standing import device_label, verdict_text, was_rerun
from phonerack.spec.metrics import METRICS, PERCENTILES, Metric, Topic, metrics_needing, metrics_of
from phonerack.support.progress import Progress
from phonerack.verdict import headroom
from phonerack.verdict.result import place_text

_LATENCY = (*PERCENTILES, "latency_mean_ms")
_MEMORY = ("peak_memory_mb", "model_memory_mb")
_TOO_SLOW = {"slo", "regression"}


@dataclass(frozen=True)
class Suggestion:
    metric: str
    limit: float
    measured: float
    headroom_percent: float
    launches: int
    bound: str
    """`min` or `max`."""
    place: str


@dataclass(frozen=True)
class Measured:
    """What a limit needs to know of one result."""

    device: str
    provider: str
    values: dict[str, float]
    """In a pool, each is the worse of the two phones that ran the test."""
    launches: list[dict[str, float]]
    table: dict[str, Metric]
    model_sha256: str | None
    work_sha256: str | None
    """A stored result may lack this."""

    def suggestion(self, metric: str, headroom_percent: float) -> Suggestion:
        launches = [launch[metric] for launch in self.launches if metric in launch]
        unseen = headroom.UNSEEN_MEMORY_SCATTER if metric in _MEMORY else headroom.UNSEEN_TIME_SCATTER
        percent = max(headroom_percent, headroom.needed_headroom_percent(launches, unseen))
        value, is_minimum = self.values[metric], self.table[metric].higher_is_better
        limit, place = headroom.limit_with(value, percent, is_minimum), place_text(self.device, self.provider)
        return Suggestion(metric, limit, value, percent, len(launches), "min" if is_minimum else "max", place)


@dataclass
class CaseResults:
    """The results of one case, on all its devices and providers."""

    file: str
    name: str
    usable: list[Measured] = field(default_factory=list)
    devices: set[str] = field(default_factory=set)
    """Each device that has a result, usable or not."""
    unknown: list[str] = field(default_factory=list)
    """The tests that may be slower than all the usable ones, because the lab kept them from being measured well."""
    limited: set[str] = field(default_factory=set)
    """The metrics that had a limit in the run."""

    def metrics(self, limited: Collection[str]) -> list[str]:
        """Returns the subject's own, or else those of latency and memory that have a limit, or the usual ones."""
        if own := sorted({name for one in self.usable for name in one.values} - METRICS.keys()):
            return own
        latency = [name for name in _LATENCY if name in limited]
        tokens = [name for name in metrics_needing("generate") if any(name in one.values for one in self.usable)]
        memory = [name for name in _MEMORY if name in limited]
        # A stored result may have only the whole process's memory.
        has_own_memory = all("model_memory_mb" in one.values for one in self.usable)
        usual_memory = "model_memory_mb" if has_own_memory else "peak_memory_mb"
        return [*(latency + tokens or ["latency_p90_ms"]), *(memory or [usual_memory])]

    def worst(self, metric: str, headroom_percent: float, devices: Collection[str]) -> Suggestion | None:
        """Returns the limit that all these devices keep to, or None if one of their results lacks the metric."""
        results = [one for one in self.usable if one.device in devices]
        if not results or any(one.values.get(metric, 0) <= 0 for one in results):
            return None
        choose = min if results[0].table[metric].higher_is_better else max
        return choose((one.suggestion(metric, headroom_percent) for one in results), key=lambda one: one.limit)


def read_cases(folder: Path, progress: Progress) -> list[CaseResults]:
    cases: dict[tuple[str, str], CaseResults] = {}
    for where, record in read_records(folder, progress):
        try:
            key = record["id"].partition("::")[0], record["case"]
            if not was_rerun(record):
                _add(cases.setdefault(key, CaseResults(*key)), record, progress)
        except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError, IndexError) as error:
            raise InputError(f"{where}: this result is damaged ({error}). Restore it, or delete it.") from None
    return list(cases.values())


def _add(case: CaseResults, record: Record, progress: Progress) -> None:
    case.devices.add(record["device"])
    if record["verdict"] == "skip":
        return
    if _is_wrong(record):
        progress(f"left out: {record['id']} is {verdict_text(record)}, so its speed says nothing")
    elif record["verdict"] == "error" or record.get("waived"):
        progress(f"left out: {record['id']} is {verdict_text(record)}, so it was not measured well")
        case.unknown.append(device_label(record))
    else:
        case.usable.append(_measured(record))
        case.limited |= {limit["metric"] for limit in record.get("limits", ())}


def _is_wrong(record: Record) -> bool:
    """Whether it crashed, gave wrong answers, or did not run on its provider."""
    judged: Iterable[Record] = (*record.get("limits", ()), *record["comparisons"])
    failed = {METRICS[one["metric"]].topic for one in judged if one["verdict"] == "fail" and one["metric"] in METRICS}
    has_other_cause = record["verdict"] == "fail" and not set(record["causes"]) <= _TOO_SLOW
    return has_other_cause or bool(failed & {Topic.PLACEMENT, Topic.ACCURACY})


def _measured(record: Record) -> Measured:
    table = metrics_of([record])
    values = {name: float(value) for name, value in record["metrics"].items() if name in table}
    for name, value in (record.get("second_phone") or {}).get("metrics", {}).items():
        if name in values:
            values[name] = (min if table[name].higher_is_better else max)(values[name], value)
    if not all(map(math.isfinite, values.values())):
        raise ValueError("a metric is not a number")
    digests = record.get("model", {}).get("sha256"), record.get("work_sha256")
    return Measured(record["device"], record["provider"] or "", values, launch_values(record), table, *digests)
