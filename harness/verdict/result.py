"""What one test found."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from harness.errors import MetricUnavailable, suggest
from harness.spec.metrics import METRICS

RESULTS_FORMAT = 1


@dataclass(frozen=True)
class Result:
    """Each metric is an attribute, such as `latency_p90_ms`. One that was not measured raises MetricUnavailable."""

    id: str
    case: str
    device: str
    provider: str
    verdict: str
    causes: list[str] = field(default_factory=list)
    message: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict, repr=False)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    comparisons: list[dict[str, Any]] = field(default_factory=list, repr=False)
    launches: list[dict[str, Any]] = field(default_factory=list, repr=False)
    profile: list[dict[str, Any]] = field(default_factory=list, repr=False)
    _details: dict[str, Any] = field(default_factory=dict, repr=False)

    def __getattr__(self, name: str) -> float:
        if name not in METRICS:
            raise AttributeError(f"a result has no '{name}'. {suggest(name, METRICS)}")
        if name not in self.metrics:
            reason = self.unavailable.get(name, "the test ended before it was measured")
            raise MetricUnavailable(f"{name} is unavailable on {self.device}: {reason}")
        return self.metrics[name]

    def with_details(self, **details: Any) -> Result:
        return replace(self, _details=self._details | details)

    def as_dict(self) -> dict[str, Any]:
        """The result as one line of results.jsonl holds it."""
        named = {name: value for name, value in vars(self).items() if name not in ("_details", "launches")}
        return {"format": RESULTS_FORMAT, **named, **self._details, "launches": self.launches}


def number_text(value: float) -> str:
    """Three significant digits, and never an exponent for a large number."""
    return f"{value:.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def change_text(comparison: dict[str, Any]) -> str:
    if comparison["change_percent"] > 1e9:
        return "up from none"
    interval = " ({:+.1f} to {:+.1f})".format(*comparison["interval_percent"]) if comparison["interval_percent"] else ""
    return f"{comparison['change_percent']:+.1f} %{interval}"


def beside(value: float, limit: float) -> str:
    """`value`, with as many digits as show which side of `limit` it is on."""
    texts = (number_text(value), *(f"{value:.{digits}g}" for digits in range(4, 18)))
    return next(text for text in texts if (float(text) > limit, float(text) < limit) == (value > limit, value < limit))
