"""How a test is judged, and how long it runs. None of this changes what runs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from phonerack.spec.metrics import CACHED_LOAD, Metric

OLD_SIDE_NAMES = {"baseline": "its baseline", "against": "the merge base", "history": "the accepted side"}
"""For each source of an old side, as results name it: what messages call that side."""


@dataclass(frozen=True)
class Limit:
    metric: Metric
    value: float
    is_minimum: bool

    @property
    def check_name(self) -> str:
        return f"the {'minimum' if self.is_minimum else 'maximum'} of {self.metric}"


@dataclass(frozen=True)
class Threshold:
    """The smallest worsening of a metric that fails a comparison."""

    metric: Metric
    percent: float
    """For a metric that is compared by difference, this is in the metric's own unit."""
    floor: float = 0
    """It must also worsen by this much, in its own unit."""
    is_default: bool = False
    may_be_new: bool = False
    """Whether an old side may lack the metric, as it does a benchmark that has been added since."""
    gain: float | None = None
    """For `better`: the least gain, in percent or in the metric's own unit. `percent` is then 0."""

    def less_gain(self, new: float) -> float:
        """Returns a new value with the gain that is asked for taken out, so that it must only be no worse."""
        return new - self._change if self.metric.difference_unit else new / (1 + self._change / 100)

    def with_gain(self, change: float) -> float:
        """Turns a change that was computed from `less_gain` back into the real one."""
        return change + self._change * (1 if self.metric.difference_unit else 1 + change / 100)

    @property
    def _change(self) -> float:
        return (self.gain or 0) * (1 if self.metric.higher_is_better else -1)

    def percent_from(self, old: float) -> float:
        """Returns the worsening that fails a metric whose old value was this."""
        return max(self.percent, 100 * self.floor / max(old, 1e-12))


@dataclass(frozen=True)
class Effort:
    """A count or a time that is None is chosen as the test goes."""

    warmup: int | None = None
    runs: int | None = None
    launches: int | None = None
    timeout_s: float | None = None
    sustain_s: float | None = None
    is_detached: bool = False
    wants_profile: bool = False
    wants_energy: bool = False
    wants_cache: bool = False
    judged_metrics: frozenset[str] = frozenset()
    """These must be measured well enough for a verdict: a percentile needs runs in its tail, and energy a window."""
    has_limits: bool = False
    late_bound_percent: float | None = None
    """The smallest limit or threshold on `late_percent`, which decides how many calls it needs."""

    @property
    def is_quick(self) -> bool:
        """Whether its limits are judged on one launch. Only --slo-quick shortens its comparisons too."""
        return self.launches == 1

    def for_comparing(self, metrics: Collection[str]) -> Effort:
        """Returns the effort of launches that are made over the link, for these metrics alone."""
        extras = replace(self, is_detached=False, wants_energy=False, wants_cache=CACHED_LOAD in metrics)
        return replace(extras, judged_metrics=frozenset(metrics))
