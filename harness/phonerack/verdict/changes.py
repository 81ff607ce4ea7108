"""How a metric changed from an old side to the new one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NotRequired, TypedDict

from phonerack.spec.metrics import METRICS, Metric
from phonerack.spec.policy import Threshold
from phonerack.support.json_type import Json
from phonerack.verdict.evidence import Finding
from phonerack.verdict.limits import Verdict
from phonerack.verdict.numbers import change_text, number_text
from phonerack.verdict.regression import (
    Method,
    RegressionJudgement,
    against_level,
    against_level_by_difference,
    by_difference,
    exactly,
    leans_to_fail,
    with_gain,
    worsening,
)


class ChangeRecord(TypedDict):
    """An entry of a result's `comparisons`."""

    source: str
    metric: str
    change_percent: float
    verdict: Verdict | None
    threshold_percent: float | None
    interval_percent: tuple[float, float] | None
    pairs: int
    method: Method
    could_miss_percent: float | None
    old: float
    new: float
    unit: NotRequired[str]
    old_provider: NotRequired[str]
    better_percent: NotRequired[float]


@dataclass(frozen=True)
class Change:
    metric: Metric
    old: float
    new: float
    judgement: RegressionJudgement
    threshold: Threshold | None
    """None for a metric that is only shown."""

    @classmethod
    def read(cls, record: Json, thresholds: Sequence[Threshold], metric_of: Callable[[str], Metric]) -> Change:
        """The reverse of `record`."""
        interval = record["interval_percent"] and tuple(record["interval_percent"])
        judgement = RegressionJudgement(
            record["verdict"] or "pass",
            record["change_percent"],
            interval,
            record["pairs"],
            record.get("could_miss_percent"),
            record.get("method", "launches"),
        )
        gated = (one for one in thresholds if one.metric.name == record["metric"] and record["verdict"])
        threshold = next(gated, None)
        return cls(metric_of(record["metric"]), record["old"], record["new"], judgement, threshold)

    @property
    def is_suspect(self) -> bool:
        """Whether it has a threshold, and is not shown to be within it."""
        return self.threshold is not None and self.judgement.verdict != "pass"

    @property
    def has_failed(self) -> bool:
        return self.threshold is not None and self.judgement.verdict == "fail"

    @property
    def worsening(self) -> float:
        return worsening(self.judgement.change_percent, self.metric.higher_is_better, bool(self.metric.difference_unit))

    def judged_as(self, **changed: Any) -> Change:
        """Returns a copy whose judgement has these fields."""
        return replace(self, judgement=replace(self.judgement, **changed))

    def text(self, old_name: str) -> str:
        assert self.threshold is not None
        unit = self.metric.difference_unit
        change = change_text(self.judgement.change_percent, self.judgement.interval_percent, unit)
        sign = "" if unit else " %"
        bound = f"threshold {self.threshold.percent:g}{sign}"
        if self.threshold.gain is not None:
            bound = f"and 'better' asks for a gain of {self.threshold.gain:g}{sign}"
        elif self.threshold.floor:
            bound += f" and {self.threshold.floor:g} MB"
        numbers = f"{number_text(self.old)} to {number_text(self.new)}, {bound}"
        return f"{self.metric} is {change} against {old_name}: {numbers}"

    def finding(self, old_name: str) -> Finding:
        """For a change that is suspect."""
        assert self.threshold is not None
        if self.has_failed:
            return Finding("fail", "regression", self.text(old_name))
        why = "too close to call" if self.judgement.pairs else "one quick launch cannot tell"
        metric, percent = self.metric, self.threshold.percent_from(self.old)
        blocks = leans_to_fail(self.judgement, percent, metric.higher_is_better, bool(metric.difference_unit))
        if self.threshold.gain is not None:
            blocks = self.judgement.change_percent * (1 if metric.higher_is_better else -1) < self.threshold.gain
        return Finding.undecided(f"{why}: {self.text(old_name)}", blocks)

    def record(self, source: str, old_provider: str | None = None) -> ChangeRecord:
        judged = self.judgement
        record = ChangeRecord(
            source=source,
            metric=self.metric.name,
            change_percent=judged.change_percent,
            verdict=judged.verdict if self.threshold else None,
            threshold_percent=self.threshold.percent if self.threshold else None,
            interval_percent=judged.interval_percent,
            pairs=judged.pairs,
            method=judged.method,
            could_miss_percent=judged.could_miss_percent,
            old=self.old,
            new=self.new,
        )
        if self.metric.difference_unit:
            record["unit"] = self.metric.difference_unit
        if self.threshold and self.threshold.gain is not None:
            record["better_percent"] = self.threshold.gain
        if old_provider:
            record["old_provider"] = old_provider
        return record


def changes_between(
    old: Mapping[str, float],
    new: Mapping[str, float],
    thresholds: Sequence[Threshold],
    known: Iterable[Metric] = METRICS.values(),
) -> list[Change]:
    """Compares one value from each side. That can fail only a metric that has no noise."""
    gated = {threshold.metric: threshold for threshold in thresholds}
    changes = []
    for metric in dict.fromkeys([*gated, *(one for one in known if one.is_always_compared)]):
        if metric.name in old and metric.name in new:
            before, after, threshold = old[metric.name], new[metric.name], gated.get(metric)
            judge: Callable[..., RegressionJudgement] = exactly if metric.is_exact else against_level
            if metric.difference_unit:
                judge = by_difference if metric.is_exact else against_level_by_difference
            bound = threshold or Threshold(metric, 0)
            amounts = bound.less_gain(metric.amount(after)), metric.amount(before)
            judgement = judge(*amounts, bound.percent_from(before), metric.higher_is_better)
            changes.append(Change(metric, before, after, with_gain(judgement, bound), threshold))
    return changes
