"""What one test found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TypedDict, cast

from phonerack.errors import HarnessError, MetricUnavailable, suggest
from phonerack.spec.doubts import Warned
from phonerack.spec.metrics import METRICS
from phonerack.support.json_type import Json
from phonerack.verdict.changes import ChangeRecord
from phonerack.verdict.evidence import Decision, Finding
from phonerack.verdict.limits import JudgedLimit

RESULTS_FORMAT = 1
CAPPED_BY_LOAD = "the load made the phone cap its clocks"
"""How one of a result's notes begins. The rack's health counts the stored nights that have it."""


@dataclass(frozen=True)
class Retry:
    """A lab fault that a test got past."""

    serial: str | None
    cause: str
    message: str


class Details(TypedDict, total=False):
    """The fields of a record that describe any test, and decide nothing. docs/formats.md explains them."""

    kind: str
    started: str
    duration_s: float
    set_up_s: float
    waited_s: float
    quick: bool
    fixed_performance: bool
    settle_s: float
    pushed_bytes: int
    device_info: Json
    git: Json | None
    metric_definitions: dict[str, Json]
    energy: Json
    crash: Json
    reproduce: Json
    second_phone: Json
    kept_own_runtime: bool
    old_sides: list[Json]
    reused_ab: Json
    differences: dict[str, dict[str, str]]
    changed_outputs: list[Warned]
    loosened: list[str]
    added_waivers: list[str]
    drift: list[str]
    trend: Json


@dataclass(frozen=True)
class Result:
    """Each metric is an attribute, such as `latency_p90_ms`. One that was not measured raises MetricUnavailable.

    docs/gates.md lists the members that are public.
    """

    id: str
    case: str
    device: str
    provider: str
    """It is empty for a kind of subject that has no providers."""
    decision: Decision
    explanation: list[str] = field(default_factory=list, repr=False)
    """Lines that follow the findings in the message."""
    lines_to_add: dict[str, str] = field(default_factory=dict, repr=False)
    """Each `accept` or `allow` line that would let the test go on, with the sentence that introduces it."""
    metrics: dict[str, float] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict, repr=False)
    warnings: list[Warned] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    serial: str | None = field(default=None, repr=False)
    limits: list[JudgedLimit] = field(default_factory=list, repr=False)
    waived: list[str] = field(default_factory=list, repr=False)
    retries: list[Retry] = field(default_factory=list, repr=False)
    comparisons: list[ChangeRecord] = field(default_factory=list, repr=False)
    launches: list[Json] = field(default_factory=list, repr=False)
    details: Details = field(default_factory=lambda: Details(), repr=False)
    subject_details: Mapping[str, object] = field(default_factory=dict, repr=False)
    """The fields that only its kind of subject has. Each kind declares their types."""

    @classmethod
    def of_error(cls, test_id: str, case: str, device: str, provider: str, error: HarnessError) -> Result:
        """The result of a test that could not begin."""
        return cls(test_id, case, device, provider, Decision((Finding("error", error.cause, str(error)),)))

    @property
    def verdict(self) -> str:
        return self.decision.verdict

    @property
    def causes(self) -> list[str]:
        return self.decision.causes

    @property
    def message(self) -> str:
        messages = [finding.message for finding in self.decision.findings]
        advice = [f"{sentence}\n  {line}" for line, sentence in self.lines_to_add.items()]
        return "\n".join(messages + self.explanation + advice) if messages else ""

    @property
    def profile(self) -> list[Json]:
        return cast("list[Json]", self.subject_details.get("profile", []))

    def __getattr__(self, name: str) -> float:
        known = {*METRICS, *vars(self).get("metrics", ()), *vars(self).get("unavailable", ())}
        if name not in known:
            raise AttributeError(f"a result has no '{name}'. {suggest(name, known)}")
        if name not in self.metrics:
            reason = self.unavailable.get(name, "the test ended before it was measured")
            raise MetricUnavailable(f"{name} is unavailable on {self.device}: {reason}")
        return self.metrics[name]

    def as_dict(self) -> Json:
        """Returns the result as one line of results.jsonl holds it."""
        return {
            "format": RESULTS_FORMAT,
            "id": self.id,
            "case": self.case,
            "device": self.device,
            "serial": self.serial,
            "provider": self.provider or None,
            "verdict": self.verdict,
            "causes": self.causes,
            "blocks": self.decision.blocks,
            "message": self.message,
            "lines_to_add": list(self.lines_to_add),
            "metrics": self.metrics,
            "unavailable": self.unavailable,
            "warnings": self.warnings,
            "notes": self.notes,
            "limits": [limit.record() for limit in self.limits],
            "comparisons": self.comparisons,
            "waived": self.waived,
            "retries": [asdict(retry) for retry in self.retries],
            "git": None,
            **self.details,
            **self.subject_details,
            "profile": self.profile,
            "launches": self.launches,
        }


def place_text(device: str, provider: str | None) -> str:
    """Returns where a test runs, as its id has it, such as `pixel8-cpu`."""
    return f"{device}-{provider}" if provider else device
