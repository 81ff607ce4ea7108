"""How long a test runs. None of it changes what runs, so none of it is in the test's fingerprint."""

from __future__ import annotations

from dataclasses import dataclass

from phonerack.spec.metrics import LATE
from phonerack.spec.policy import Policy
from phonerack.spec.slo_keys import EffortKeys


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

    @classmethod
    def of(cls, keys: EffortKeys, policy: Policy, device_kind: str, is_quick: bool) -> Effort:
        return cls(
            warmup=keys.warmup,
            runs=keys.runs,
            launches=1 if is_quick else keys.launches,
            timeout_s=keys.timeout_s,
            sustain_s=keys.sustain_s,
            is_detached=keys.detached and device_kind == "android",
            wants_profile=keys.profile,
            wants_energy=keys.energy,
            wants_cache=keys.cache,
            judged_metrics=policy.judged_metrics,
            has_limits=bool(policy.limits),
            late_bound_percent=policy.smallest_bound(LATE),
        )

    @property
    def is_quick(self) -> bool:
        """Whether its limits are judged on one launch. Only --slo-quick shortens its comparisons too."""
        return self.launches == 1
