"""How a test is judged, and the list of checks that its verdict needs evidence for."""

from __future__ import annotations

from dataclasses import dataclass, field

from phonerack.spec.metrics import (
    ACCURACY,
    AGREEMENT,
    DEFAULT_THRESHOLD_PERCENT,
    DEFAULT_THRESHOLD_POINTS,
    DROP,
    METRICS,
    Topic,
    metrics_needing,
)
from phonerack.spec.slo_keys import SloKeys, Tolerance

Check = str
"""A check's name, in words that can stand in a message."""

MODEL_RUNS: Check = "the run of the model"
PROVIDER: Check = "the proof of the provider"
OUTPUTS: Check = "the check of the outputs"
ALONGSIDE: Check = "the check of the models alongside"
DATASET: Check = "the run of the dataset"
DOUBTS: Check = "the weighing of the doubts"

OLD_SIDE_NAMES = {"baseline": "its baseline", "against": "the merge base", "history": "the accepted side"}
"""For each source of an old side, as results name it: what messages call that side."""

_DEFAULT_GROWTH_PERCENT = 10.0
_LEAST_GROWTH_MB = {"model_size_mb": 1.0, "model_memory_mb": 5.0}
"""These metrics are gated by default, once they grow by this much too. A small model's 10 % matter to nobody."""
_OFF_POINTS = 100  # no accuracy can fall by more


def comparison_check(source: str) -> Check:
    return f"the comparison with {OLD_SIDE_NAMES[source]}"


@dataclass(frozen=True)
class Limit:
    metric: str
    value: float
    is_minimum: bool

    @property
    def check(self) -> Check:
        return f"the {'minimum' if self.is_minimum else 'maximum'} of {self.metric}"


@dataclass(frozen=True)
class Threshold:
    """The smallest worsening of a metric that fails a comparison."""

    metric: str
    percent: float
    """For a metric that is compared by difference, this is in the metric's own unit."""
    higher_is_better: bool
    floor: float = 0
    """It must also worsen by this much, in its own unit."""
    is_default: bool = False

    def percent_from(self, old: float) -> float:
        """Returns the worsening that fails a metric whose old value was this."""
        return max(self.percent, 100 * self.floor / max(old, 1e-12))


def default_time_thresholds(keys: SloKeys) -> dict[str, float]:
    return dict.fromkeys(
        metrics_needing("generate") if keys.generate else ["latency_p50_ms"], DEFAULT_THRESHOLD_PERCENT
    )


def thresholds_of(keys: SloKeys) -> tuple[Threshold, ...]:
    """Returns the thresholds under `regression`, and the defaults that it does not mention."""
    defaults = default_time_thresholds(keys) | dict.fromkeys(_LEAST_GROWTH_MB, _DEFAULT_GROWTH_PERCENT)
    if keys.dataset:
        defaults[ACCURACY] = DEFAULT_THRESHOLD_POINTS
    thresholds = []
    for metric, percent in (defaults | keys.regression).items():
        row, is_default = METRICS[metric], metric not in keys.regression
        if percent is not None and (row.needs != "dataset" or percent < _OFF_POINTS):
            floor = _LEAST_GROWTH_MB.get(metric, 0) if is_default else 0
            thresholds.append(Threshold(metric, percent, row.higher_is_better, floor, is_default))
    return tuple(thresholds)


def maxima_of(keys: SloKeys) -> dict[str, float]:
    """Returns the limits under `max`. A reference always gates, so if no limit uses it, the drop gets one."""
    is_unused = keys.reference and keys.dataset and not {DROP, AGREEMENT} & {*keys.max, *keys.min}
    return keys.max | ({DROP: DEFAULT_THRESHOLD_POINTS} if is_unused else {})


def limits_the_split(keys: SloKeys) -> bool:
    """Whether the test says for itself how much of the model may stay on the CPU."""
    return any(METRICS[metric].topic is Topic.PLACEMENT for metric in keys.max)


@dataclass(frozen=True)
class Policy:
    limits: tuple[Limit, ...] = ()
    thresholds: tuple[Threshold, ...] = ()
    sources: tuple[str, ...] = ()
    """Where its old sides come from. Each is a key of OLD_SIDE_NAMES."""
    checks_outputs: bool = True
    tolerance: Tolerance = field(default_factory=Tolerance)
    runs_dataset: bool = False
    has_others: bool = False
    limits_the_split: bool = False
    raced_metric: str | None = None
    """The metric by which `tune` will rank this test among others."""

    @classmethod
    def of(cls, keys: SloKeys, sources: tuple[str, ...] = ()) -> Policy:
        maxima = [Limit(metric, value, False) for metric, value in maxima_of(keys).items()]
        minima = [Limit(metric, value, True) for metric, value in keys.min.items()]
        return cls(
            (*maxima, *minima),
            thresholds_of(keys),
            sources,
            keys.check_outputs,
            keys.tolerance,
            runs_dataset=keys.dataset is not None,
            has_others=bool(keys.alongside),
            limits_the_split=limits_the_split(keys),
        )

    @property
    def checks(self) -> list[Check]:
        """Every check that needs evidence, in the order in which a message lists their findings."""
        checks = [OUTPUTS] if self.checks_outputs else []
        checks += [ALONGSIDE] if self.has_others else []
        checks += [limit.check for limit in self.limits]
        checks += [MODEL_RUNS, PROVIDER, *map(comparison_check, self.sources), DOUBTS]
        if self.runs_dataset:
            checks.append(DATASET)
        return checks

    @property
    def dataset_limits(self) -> list[Limit]:
        return [limit for limit in self.limits if METRICS[limit.metric].needs == "dataset"]

    @property
    def judged_metrics(self) -> frozenset[str]:
        compared = {threshold.metric for threshold in self.thresholds} if self.sources else set()
        return frozenset(compared | {limit.metric for limit in self.limits})

    def smallest_bound(self, metric: str) -> float | None:
        """Returns the smallest of the limits and thresholds that this metric is judged by, if it has any."""
        bounds = [limit.value for limit in self.limits if limit.metric == metric]
        bounds += [one.percent for one in self.thresholds if one.metric == metric and self.sources]
        return min(bounds, default=None)
