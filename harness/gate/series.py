"""The launches of one model, with one provider, on one device."""

from __future__ import annotations

import statistics
from dataclasses import replace

from harness.devices.protocol import Json
from harness.gate.failures import verdict_for
from harness.gate.job import Job
from harness.gate.outputs import OutputCheck
from harness.gate.setup import Setup
from harness.measure.launch import Launch, LaunchFailed, timed_launch
from harness.measure.plan import adapted, first_plan, longer_warmup
from harness.measure.request import session_for
from harness.spec.metrics import BYTES_PER_MB, METRICS

_WHY_UNAVAILABLE = {
    "peak_memory_mb": "the system does not report it",
    "runtime_size_mb": "the runtime's libraries were not found",
    "battery_temperature_c": "the device reports no battery temperature",
}


class Series:
    def __init__(self, job: Job, setup: Setup) -> None:
        self.job, self.setup = job, setup
        keys = setup.case.keys
        self.session = session_for(job.provider, keys, setup.workload, setup.device.info.cores)
        self.outputs = OutputCheck(setup, self.session, job.progress)
        self.launches: list[Launch] = []
        self.runtime: Json = {}
        self._plan = first_plan(keys, setup.workload.model.size_bytes)
        self._values: list[dict[str, float]] = []

    def values(self, index: int) -> dict[str, float]:
        """The metrics of the launch that counts as number `index`, which is made now if need be."""
        while len(self._values) <= index:
            self._values.append(self._next_counted().metrics())
        return self._values[index]

    def metrics(self) -> dict[str, float]:
        names = self._values[0] if self._values else ()
        found = {name: statistics.median(values[name] for values in self._values) for name in names}
        found["model_size_mb"] = self.setup.workload.model.size_bytes / BYTES_PER_MB
        if size_bytes := self.setup.runner.runtime_size_bytes or self.runtime.get("size_bytes"):
            found["runtime_size_mb"] = size_bytes / BYTES_PER_MB
        if temperatures_c := [c for launch in self.launches for c in launch.battery_temperatures_c()]:
            found["battery_temperature_c"] = max(temperatures_c)
        return found

    def unavailable(self) -> dict[str, str]:
        measured = self.metrics() if self._values else METRICS
        return {name: _WHY_UNAVAILABLE.get(name, "it is not measured") for name in METRICS if name not in measured}

    def _next_counted(self) -> Launch:
        keys = self.setup.case.keys
        while True:
            launch = self._launch()
            if self._values:
                return launch
            longer = None if self.job.fixed_launches else longer_warmup(self._plan, keys, launch.latencies_ns)
            if longer is None:
                self._plan = adapted(self._plan, keys, launch.latencies_ns, launch.duration_s)
                return launch
            self._plan = longer
            self.launches[-1] = replace(launch, left_out="it was still warming up")

    def _launch(self) -> Launch:
        setup = self.setup
        self.job.progress(f"{setup.case.name} on {self.job.provider}: launch {len(self.launches) + 1}")
        request = setup.request(self.session, self._plan, int(setup.case.keys.check_outputs), self.outputs.known)
        try:
            launch, transcript = timed_launch(setup.device, setup.runner, request)
        except LaunchFailed as failure:
            self.runtime = failure.transcript.runtime or self.runtime
            raise verdict_for(failure, self.job, setup) from None
        self.runtime = transcript.runtime
        self.launches.append(launch)
        self.outputs.see(transcript)
        return launch
