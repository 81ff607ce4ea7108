"""What the tests of a case measured, and the limits that follow from that."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from phonerack.report.launch_votes import launch_values
from phonerack.report.results_file import Record
from phonerack.spec.metrics import METRICS, PERCENTILES, PROMPT_RATE, Metric, Topic, metrics_needing, metrics_of
from phonerack.verdict import limits as headroom
from phonerack.verdict.result import place_text

_LATENCY = (*PERCENTILES, "latency_mean_ms")
_MEMORY = ("peak_memory_mb", "model_memory_mb")
_TOO_SLOW = {"slo", "regression"}


@dataclass(frozen=True)
class Suggestion:
    """A limit for one metric, with the result that it comes from."""

    metric: str
    limit: float
    measured: float
    headroom_percent: float
    samples: int
    bound: str
    """`min` or `max`."""
    place: str


@dataclass(frozen=True)
class Measured:
    """What a limit needs to know of one test."""

    device: str
    provider: str
    values: dict[str, float]
    """In a pool, each is the worse of the two phones that ran the test."""
    samples: list[dict[str, float]]
    """The values whose scatter sets the headroom: those of a run's launches, or of a history's nights."""
    table: dict[str, Metric]
    model_sha256: str | None
    work_sha256: str | None
    """A stored result may lack this."""

    def suggestion(self, metric: str, headroom_percent: float) -> Suggestion:
        samples = [sample[metric] for sample in self.samples if metric in sample]
        unseen = headroom.UNSEEN_MEMORY_SCATTER if metric in _MEMORY else headroom.UNSEEN_TIME_SCATTER
        percent = max(headroom_percent, headroom.needed_headroom_percent(samples, unseen))
        value, is_minimum = self.values[metric], self.table[metric].higher_is_better
        limit, place = headroom.limit_with(value, percent, is_minimum), place_text(self.device, self.provider)
        return Suggestion(metric, limit, value, percent, len(samples), "min" if is_minimum else "max", place)


@dataclass
class CaseResults:
    """The results of one case, on all its devices and providers."""

    file: str
    name: str
    usable: list[Measured] = field(default_factory=list)
    devices: set[str] = field(default_factory=set)
    """Each device that has a result, usable or not."""
    unknown: list[tuple[str, str]] = field(default_factory=list)
    """The device and provider of each test that was not measured well, and may be slower than all the usable ones."""
    limited: set[str] = field(default_factory=set)
    """The metrics that had a limit in the run."""

    def add(self, measured: Measured, record: Record) -> None:
        self.limited |= {limit["metric"] for limit in record.get("limits", ())}
        self.usable.append(measured)

    def on(self, providers: Collection[str] | None) -> CaseResults:
        """Returns it without the tests on other providers, unless those are all that it has."""
        if not providers or not any(one.provider in providers for one in self.usable):
            return self
        usable = [one for one in self.usable if one.provider in providers]
        return replace(self, usable=usable, unknown=[test for test in self.unknown if test[1] in providers])

    def metrics(self, limited: Collection[str]) -> list[str]:
        """Returns the subject's own, or else those of latency and memory that have a limit, or the usual ones."""
        if own := sorted({name for one in self.usable for name in one.values} - METRICS.keys()):
            return [name for name in own if not name.endswith(("cpu_ms", ".cpu_time_ms")) or name in limited]
        latency = [name for name in _LATENCY if name in limited]
        tokens = [name for name in metrics_needing("generate") if any(name in one.values for one in self.usable)]
        tokens = [name for name in tokens if name != PROMPT_RATE or name in limited]  # the first token's time says it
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


def is_wrong(record: Record) -> bool:
    """Whether it crashed, gave wrong answers, or did not run on its provider."""
    judged: Iterable[Record] = (*record.get("limits", ()), *record["comparisons"])
    failed = {
        METRICS[one["metric"]].topic for one in judged if one.get("verdict") == "fail" and one["metric"] in METRICS
    }
    has_other_cause = record["verdict"] == "fail" and not set(record["causes"]) <= _TOO_SLOW
    return has_other_cause or bool(failed & {Topic.PLACEMENT, Topic.ACCURACY})


def measured_in(record: Record) -> Measured:
    """Raises ValueError, KeyError or the like if the result is damaged."""
    table = metrics_of([record])
    values = {name: float(value) for name, value in record["metrics"].items() if name in table}
    for name, value in (record.get("second_phone") or {}).get("metrics", {}).items():
        if name in values:
            values[name] = (min if table[name].higher_is_better else max)(values[name], value)
    if not all(map(math.isfinite, values.values())):
        raise ValueError("a metric is not a number")
    digests = record.get("model", {}).get("sha256"), record.get("work_sha256")
    return Measured(record["device"], record["provider"] or "", values, launch_values(record), table, *digests)
