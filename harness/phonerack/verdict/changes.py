"""How a metric changed from an old side to the new one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from phonerack.spec.metrics import METRICS, is_exact
from phonerack.spec.policy import OLD_SIDE_NAMES, Threshold
from phonerack.support.json_type import Json
from phonerack.verdict.evidence import Finding
from phonerack.verdict.limits import Verdict
from phonerack.verdict.numbers import change_text, number_text
from phonerack.verdict.regression import (
    RegressionJudgement,
    against_level,
    against_level_by_difference,
    by_difference,
    exactly,
    leans_to_fail,
    worsening,
)


@dataclass(frozen=True)
class Change:
    metric: str
    old: float
    new: float
    judgement: RegressionJudgement
    threshold: Threshold | None
    """None for a metric that is only shown."""

    @classmethod
    def read(cls, record: Json, thresholds: Sequence[Threshold]) -> Change:
        """The reverse of `record`."""
        interval = record["interval_percent"] and tuple(record["interval_percent"])
        judgement = RegressionJudgement(
            record["verdict"] or "pass",
            record["change_percent"],
            interval,
            record["pairs"],
            record.get("could_miss_percent"),
        )
        gated = (one for one in thresholds if one.metric == record["metric"] and record["verdict"])
        threshold = next(gated, None)
        return cls(record["metric"], record["old"], record["new"], judgement, threshold)

    @property
    def is_suspect(self) -> bool:
        """Whether it has a threshold, and is not shown to be within it."""
        return self.threshold is not None and self.judgement.verdict != "pass"

    @property
    def has_failed(self) -> bool:
        return self.threshold is not None and self.judgement.verdict == "fail"

    @property
    def worsening(self) -> float:
        row = METRICS[self.metric]
        return worsening(self.judgement.change_percent, row.higher_is_better, bool(row.difference_unit))

    def judged_as(self, verdict: Verdict) -> Change:
        return replace(self, judgement=replace(self.judgement, verdict=verdict))

    def text(self, source: str) -> str:
        assert self.threshold is not None
        unit = METRICS[self.metric].difference_unit
        change = change_text(self.judgement.change_percent, self.judgement.interval_percent, unit)
        threshold = f"{self.threshold.percent:g}" + ("" if unit else " %")
        if self.threshold.floor:
            threshold += f" and {self.threshold.floor:g} MB"
        numbers = f"{number_text(self.old)} to {number_text(self.new)}, threshold {threshold}"
        return f"{self.metric} is {change} against {OLD_SIDE_NAMES[source]}: {numbers}"

    def finding(self, source: str) -> Finding:
        """For a change that is suspect."""
        assert self.threshold is not None
        if self.has_failed:
            return Finding("fail", "regression", self.text(source))
        why = "too close to call" if self.judgement.pairs else "one quick launch cannot tell"
        row, percent = METRICS[self.metric], self.threshold.percent_from(self.old)
        blocks = leans_to_fail(self.judgement, percent, row.higher_is_better, bool(row.difference_unit))
        return Finding.undecided(f"{why}: {self.text(source)}", blocks)

    def record(self, source: str) -> Json:
        judged, unit = self.judgement, METRICS[self.metric].difference_unit
        return {
            "source": source,
            "metric": self.metric,
            "change_percent": judged.change_percent,
            "verdict": judged.verdict if self.threshold else None,
            "threshold_percent": self.threshold.percent if self.threshold else None,
            "interval_percent": judged.interval_percent,
            "pairs": judged.pairs,
            "could_miss_percent": judged.could_miss_percent,
            "old": self.old,
            "new": self.new,
        } | ({"unit": unit} if unit else {})


def as_amount(metric: str, value: float) -> float:
    """Returns a value of which a ratio can be taken, unless the metric is compared by difference."""
    if METRICS[metric].difference_unit:
        return value
    return max(value + METRICS[metric].ratio_offset, 0)


def changes_between(
    old: Mapping[str, float], new: Mapping[str, float], thresholds: Sequence[Threshold]
) -> list[Change]:
    """Compares one value from each side. That can fail only a metric that has no noise."""
    by_metric = {threshold.metric: threshold for threshold in thresholds}
    shown = [name for name, metric in METRICS.items() if metric.is_always_compared]
    changes = []
    for name in dict.fromkeys([*by_metric, *shown]):
        if name in old and name in new:
            threshold = by_metric.get(name)
            judge: Callable[..., RegressionJudgement] = exactly if is_exact(name) else against_level
            amounts = as_amount(name, new[name]), as_amount(name, old[name])
            if METRICS[name].difference_unit:
                judge = by_difference if is_exact(name) else against_level_by_difference
            judgement = judge(
                *amounts, threshold.percent_from(old[name]) if threshold else 0, METRICS[name].higher_is_better
            )
            changes.append(Change(name, old[name], new[name], judgement, threshold))
    return changes
