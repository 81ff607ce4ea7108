"""One launch: what is asked of it, what it showed, and the device's state before and after."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

from phonerack.devices.state import State
from phonerack.measure.clocks import cap_against_top
from phonerack.support.json_type import Json


@dataclass(frozen=True)
class Monitor:
    """After the timed work: a rest and then an unbroken load, with the battery sampled throughout."""

    idle_ms: int
    load_ms: int
    sample_ms: int
    counters: bool = False
    memory_steps: int = 0
    """The load is cut into this many equal steps, and memory is read at their edges."""
    min_changes: int = 0
    max_ms: int = 0
    """The rest goes on for up to this long, until the gauge has changed `min_changes` times. The load is as long."""

    @property
    def duration_ms(self) -> int:
        return max(self.idle_ms + self.load_ms, 2 * self.max_ms)


@dataclass(frozen=True)
class Plan:
    """What one launch must do besides its timed work. A launcher chooses for itself how much of that to do."""

    energy: Monitor | None = None
    sustain_s: float | None = None
    """If it is given, the launch is one unbroken load of this length."""
    reads_rails: bool = False
    """Whether a sustained launch records the power rails."""
    without_pause: bool = False
    """Whether work that has a pace is done back to back. Only the launch's energy is then of use."""


@dataclass(frozen=True)
class Reading:
    """What one fresh process showed. All but the metrics are for a process that can watch the device as it runs."""

    metrics: dict[str, float]
    raw: Json = field(default_factory=dict)
    """Its samples, as the result's record keeps them."""
    monitor: Json | None = None
    """The battery's samples over the plan's `energy` window, or over a sustained load."""
    in_front: bool | None = None
    worst_thermal_status: int | None = None
    clocks: dict[str, Json] = field(default_factory=dict)
    cpuset: str = ""
    cpus_allowed: str = ""
    slowed_percent: float | None = None
    """By how much its work became slower as it went on, if that is clear."""
    turns: tuple[dict[str, float], dict[str, float]] | None = None
    """If it then took turns with a second side: its own metrics in them, and those of the second."""

    @property
    def clocks_at_start(self) -> Json:
        """The clocks from before any work was done. A stored job may have only a later reading."""
        return self.clocks.get("start", self.clocks.get("before", {}))

    @property
    def allowed_cores(self) -> int | None:
        spans = re.findall(r"(\d+)(?:-(\d+))?", self.cpus_allowed)
        return sum(int(last or first) - int(first) + 1 for first, last in spans) or None


@dataclass(frozen=True)
class Launch:
    reading: Reading
    before: State
    after: State
    duration_s: float
    ended: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))
    left_out: str | None = None
    """Why it is in the record but not in the verdict."""
    follow_ups: dict[str, Launch] = field(default_factory=dict)
    """Further launches that belong to it, by their field in its record. If one is spoiled, so is this one."""

    def with_metrics(self, added: Mapping[str, float]) -> Launch:
        return replace(self, reading=replace(self.reading, metrics={**self.reading.metrics, **added}))

    def battery_temperatures_c(self) -> list[float]:
        # The battery service's value is refreshed only now and then, and the thermal HAL's is live.
        states = (self.before, self.after)
        readings = [state.thermal.battery_c for state in states]
        readings += [state.battery.temperature_c for state in states if not state.battery.is_faked]
        if self.reading.monitor and not self.before.battery.is_faked:
            readings += [sample.get("temperature_c") for sample in self.reading.monitor["samples"]]
        return [reading for reading in readings if reading]

    def record(self) -> Json:
        record = self.reading.raw | {
            "metrics": self.reading.metrics,
            "before": asdict(self.before),
            "after": asdict(self.after),
            "ended": self.ended,
            "duration_s": round(self.duration_s, 3),
            "left_out": self.left_out,
        }
        if cap := cap_against_top(self.reading.clocks.values()):
            record["clock_cap"] = asdict(cap)
        return record | {name: launch.record() for name, launch in self.follow_ups.items()}
