"""One timed launch, with the device's state round it."""

from __future__ import annotations

import re
import time
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from harness.devices.base import Device, Runner
from harness.devices.protocol import Json, Transcript
from harness.devices.state import State
from harness.model.diagnose import brief
from harness.spec.metrics import BYTES_PER_MB, PERCENTILES


class LaunchFailed(Exception):
    """The runner crashed, or reported an error."""

    def __init__(self, transcript: Transcript) -> None:
        super().__init__()
        self.transcript = transcript
        error = (transcript.result or {}).get("error", {})
        self.kind: str = error.get("kind", "crash")
        self.message: str = error.get("message", "")

    @property
    def summary(self) -> str:
        return self.transcript.crash.summary if self.transcript.crash else brief(self.message)


@dataclass(frozen=True)
class Launch:
    samples: Json
    """The runner's result."""
    before: State
    after: State
    duration_s: float
    left_out: str | None = None
    """Why it is in the record but not in the verdict."""
    ended: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))

    @property
    def latencies_ns(self) -> list[int]:
        return list(self.samples["latencies_ns"])

    def metrics(self) -> dict[str, float]:
        ordered = sorted(self.latencies_ns)
        values = {name: percentile(ordered, rank) / 1e6 for name, rank in PERCENTILES.items()}
        values["latency_mean_ms"] = sum(ordered) / len(ordered) / 1e6
        values["load_ms"] = self.samples["load_ns"] / 1e6
        values["first_inference_ms"] = self.samples["first_inference_ns"] / 1e6
        if peak_bytes := self.samples.get("peak_rss_bytes"):
            values["peak_memory_mb"] = peak_bytes / BYTES_PER_MB
        return values

    def battery_temperatures_c(self) -> list[float]:
        # The service's value is refreshed only now and then, and the thermal HAL's is live.
        states = (self.before, self.after)
        readings = [s.thermal.battery_c for s in states] + [
            s.battery.temperature_c for s in states if not s.battery.is_faked
        ]
        if not self.before.battery.is_faked:
            readings += [sample.get("temperature_c") for sample in self.samples.get("monitor", {}).get("samples", ())]
        return [reading for reading in readings if reading]

    def allowed_cores(self) -> int | None:
        spans = re.findall(r"(\d+)(?:-(\d+))?", self.samples.get("cpus_allowed", ""))
        return sum(int(last or first) - int(first) + 1 for first, last in spans) or None

    def record(self) -> Json:
        state = {"before": asdict(self.before), "after": asdict(self.after)}
        times = {"ended": self.ended, "duration_s": round(self.duration_s, 3)}
        return self.samples | state | times | {"left_out": self.left_out}


def percentile(ordered: list[int], rank: float) -> float:
    """Interpolated between the two nearest samples, as numpy's is."""
    position = (len(ordered) - 1) * rank / 100
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (position - below)


def run_launch(device: Device, runner: Runner, request: Json) -> Transcript:
    """Raises LaunchFailed unless the transcript has samples."""
    transcript = device.launch(runner, request)
    if transcript.result is None or "error" in transcript.result:
        raise LaunchFailed(transcript)
    return transcript


def timed_launch(device: Device, runner: Runner, request: Json, before: State) -> tuple[Launch, Transcript]:
    started = time.monotonic()
    transcript = run_launch(device, runner, request)
    duration_s = time.monotonic() - started
    return Launch(transcript.result or {}, before, device.state(), duration_s), transcript
