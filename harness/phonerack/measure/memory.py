"""What a run has learnt of one device, so that its later tests need not learn it again."""

from __future__ import annotations

from dataclasses import dataclass, field

from phonerack.measure.clocks import BestClocks


@dataclass
class DeviceMemory:
    was_waited_for: bool = False
    """It did not get ready in a whole wait. Its other tests look at it, but do not wait again."""
    gauge_window_ms: int | None = None
    """How long its battery's gauge was found to need."""
    best_clocks: BestClocks = field(default_factory=BestClocks)
    """As the runner read them."""
    best_idle_clocks: BestClocks = field(default_factory=BestClocks)
    """As the shell read them. A phone may allow more to the app in front, so the two are never compared."""
    capped_at_s: float | None = None
    """When a launch showed a cap that has not been seen to lift."""
    cores_by_cpuset: dict[str, int] = field(default_factory=dict)
