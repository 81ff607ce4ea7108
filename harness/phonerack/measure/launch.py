"""One timed launch, with the device's state before and after it."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

from phonerack.devices.state import Battery, State, Thermal
from phonerack.measure.clocks import cap_against_top
from phonerack.spec.metrics import CACHED_LOAD
from phonerack.subjects.model.protocol.metrics import sample_metrics
from phonerack.subjects.model.protocol.transcript import Samples, Transcript
from phonerack.support.json_type import Json


@dataclass(frozen=True)
class Launch:
    samples: Samples
    before: State
    after: State
    duration_s: float
    left_out: str | None = None
    """Why it is in the record but not in the verdict."""
    ended: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))
    cached: Launch | None = None
    """The launch after it that loaded the model from the compiled cache."""
    replaced_late_percent: float = 0
    """The worst lateness of the launches that it stands in for, if they were left out through no fault of the lab's."""

    def metrics(self) -> dict[str, float]:
        values = sample_metrics(self.samples)
        if self.cached:
            values[CACHED_LOAD] = self.cached.samples.load_ns / 1e6
        return values

    def battery_temperatures_c(self) -> list[float]:
        # The battery service's value is refreshed only now and then, and the thermal HAL's is live.
        states = (self.before, self.after)
        readings = [state.thermal.battery_c for state in states]
        readings += [state.battery.temperature_c for state in states if not state.battery.is_faked]
        if self.samples.monitor and not self.before.battery.is_faked:
            readings += [sample.get("temperature_c") for sample in self.samples.monitor["samples"]]
        return [reading for reading in readings if reading]

    def clocks_at_start(self) -> Json:
        """The reading from before the model did any work. A job that was stored without one has only a later one."""
        clocks: dict[str, Json] = self.samples.clocks
        return clocks.get("start", clocks.get("before", {}))

    def allowed_cores(self) -> int | None:
        spans = re.findall(r"(\d+)(?:-(\d+))?", self.samples.cpus_allowed)
        return sum(int(last or first) - int(first) + 1 for first, last in spans) or None

    def record(self) -> Json:
        state = {"before": asdict(self.before), "after": asdict(self.after)}
        times = {"ended": self.ended, "duration_s": round(self.duration_s, 3)}
        cached = {"cached": self.cached.record()} if self.cached else {}
        late = {"replaced_late_percent": self.replaced_late_percent} if self.replaced_late_percent else {}
        cap = cap_against_top(self.samples.clocks.values())
        capped = {"clock_cap": asdict(cap)} if cap else {}
        return self.samples.as_sent | state | times | cached | late | capped | {"left_out": self.left_out}


def detached_launch(transcript: Transcript) -> Launch:
    """No shell was there, so the phone's state is what the runner itself could read."""
    samples = transcript.samples()
    sent = dict(samples.as_sent)
    began_s, ended_s = sent.pop("began_unix_ms") / 1000, sent.pop("ended_unix_ms") / 1000
    before, after = _state(sent.pop("before")), _state(sent.pop("after"))
    ended = datetime.fromtimestamp(ended_s, UTC).isoformat(timespec="milliseconds")
    return Launch(replace(samples, as_sent=sent), before, after, ended_s - began_s, ended=ended)


def _state(sample: Json) -> State:
    volts = sample["voltage_mv"] / 1000 if sample.get("voltage_mv", 0) > 1000 else None
    plugged = "cable" if sample.get("plugged") else None
    battery = Battery(sample.get("level_percent"), sample.get("temperature_c") or None, volts, plugged)
    return State(battery, Thermal(sample.get("thermal_status")), sample.get("battery_saver"))
