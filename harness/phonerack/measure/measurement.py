"""One subject on one device: its launches, where its nodes ran, and the metrics that follow from those."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import asdict, replace

from phonerack.errors import NotReady
from phonerack.measure.alongside import Alongside
from phonerack.measure.cached_load import CachedLoad
from phonerack.measure.energy import EnergyMeter
from phonerack.measure.outputs import OutputCheck
from phonerack.measure.plan import first_plan
from phonerack.measure.proof import mostly_on_cpu, proven_placement, split_text
from phonerack.measure.rig import Rig
from phonerack.measure.series import Series
from phonerack.measure.setup import Setup
from phonerack.measure.sources import Attached
from phonerack.spec.doubts import Doubt
from phonerack.spec.effort import Effort
from phonerack.spec.metrics import BYTES_PER_MB, CACHED_LOAD, METRICS, TIMES
from phonerack.spec.policy import Limit
from phonerack.spec.warnings import Warn, Warned
from phonerack.subjects.model.backends.profile import Placement
from phonerack.subjects.model.protocol.metrics import latency_ms
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.support.json_type import Json


class Measurement:
    def __init__(self, setup: Setup, effort: Effort, rig: Rig, outputs: OutputCheck | None = None) -> None:
        self.setup, self.effort, self.rig, self.outputs = setup, effort, rig, outputs
        self.alongside = Alongside(setup, rig)
        self.cache = CachedLoad(setup, rig, outputs)
        energy = EnergyMeter(effort, rig, setup.subject.longest_period_ms)
        self.series = Series(Attached(setup, rig, outputs, self.alongside, self.cache), effort, energy)
        self._unpaced_ms: float | None = None
        self._placement: Placement | None = None
        self._ratio_to_cpu: float | None = None
        self._added: dict[str, float] = {}
        self._why_not_added: dict[str, str] = {}

    def prove_provider(self) -> None:
        """Raises Ended unless the provider runs some of the model. The CPU needs no proof."""
        if self.setup.subject.provider != "cpu":
            self._placement = proven_placement(self.setup, self.rig.references)
        self.alongside.prove()
        if self.effort.wants_cache:
            self.cache.prove(self._placement)
        if self.cache.why_missing:
            self.add_metrics({}, {CACHED_LOAD: self.cache.why_missing})

    def anew(self, energy: EnergyMeter, with_cache: bool) -> Measurement:
        """The same subject with no launches yet. Its outputs are still checked, and its provider stays proved."""
        again = copy.copy(self)
        again.cache = self.cache if with_cache else CachedLoad(self.setup, self.rig, self.outputs)
        source = Attached(self.setup, self.rig, self.outputs, self.alongside, again.cache)
        again.series = Series(source, self.effort, energy.anew())
        again.series.follow(self.series)
        return again

    def compare_with_cpu(self) -> None:
        """A model that is split between providers is often slower than on the CPU alone, so one launch finds out."""
        if not (self._placement and self._placement.cpu_nodes) or self.effort.is_quick:
            return
        on_cpu = Session(threads=self.setup.subject.settings.threads or 0)
        with contextlib.suppress(LaunchFailed, NotReady):  # it only adds a number to a warning
            self.rig.watch.wait()
            request = self.alongside.added_to(self.setup.request(on_cpu, self.series.plan), self.series.plan)
            self._ratio_to_cpu = self.metrics()["latency_p50_ms"] / latency_ms(self.setup.launch(request).samples(), 50)

    def compare_with_unpaced(self) -> None:
        """A model is slower after a sleep than back to back, as other tools time it. One launch says how much."""
        if not self.setup.workload.period_ms:
            return
        setup = replace(
            self.setup, subject=replace(self.setup.subject, workload=replace(self.setup.workload, period_ms=None))
        )
        plan = replace(
            first_plan(Effort(timeout_s=self.effort.timeout_s), setup.workload), settle_s=self.series.plan.settle_s
        )
        with contextlib.suppress(LaunchFailed, NotReady):  # it only adds a note
            self.rig.watch.wait()
            self._unpaced_ms = latency_ms(setup.launch(setup.request(setup.session, plan)).samples(), 50)

    def notes(self) -> list[str]:
        if not self._unpaced_ms:
            return self.series.notes()
        ratio = self.metrics()["latency_p50_ms"] / self._unpaced_ms
        how = "alone and unpaced" if self.alongside.others else "unpaced"
        note = f"at this pace a call takes {ratio:.2f} times as long as in one launch {how} ({self._unpaced_ms:.3g} ms)"
        return [*self.series.notes(), note]

    def add_metrics(self, values: dict[str, float], why_missing: dict[str, str]) -> None:
        """Adds metrics that do not come from the timed launches, and the reasons for those that were not found."""
        self._added |= values
        self._why_not_added |= why_missing

    def metrics(self) -> dict[str, float]:
        found = self.series.metrics()
        found["model_size_mb"] = self.setup.workload.size_bytes / BYTES_PER_MB
        if size_bytes := self.setup.runner.runtime_size_bytes or self.setup.reported_runtime.get("size_bytes"):
            found["runtime_size_mb"] = size_bytes / BYTES_PER_MB
        if self._placement:
            found |= {"cpu_fallback_nodes": self._placement.cpu_nodes, "partitions": self._placement.partitions}
        elif self.series.has_counted:  # the CPU provider has nothing to fall back to
            found |= {"cpu_fallback_nodes": 0, "partitions": 1}
        return found | self._added

    def unavailable(self) -> dict[str, str]:
        """The reason for each metric that is missing. It is empty until a launch has counted."""
        if not self.series.has_counted:
            return {}
        measured, reasons = (
            self.metrics(),
            self.series.energy.unavailable | self.series.why_missing | self._why_not_added,
        )
        return {name: reasons.get(name, row.why_missing) for name, row in METRICS.items() if name not in measured}

    def mostly_on_cpu(self, is_named: bool) -> list[str]:
        """Says which named providers leave most of the work to the CPU. Those of `alongside` are always named."""
        own = mostly_on_cpu(self._placement, self.setup) if is_named else None
        return [*filter(None, [own]), *self.alongside.mostly_on_cpu()]

    def doubts(self, limits: Sequence[Limit]) -> list[Doubt]:
        setup = self.setup
        found = [*setup.workload.doubts, *(self.outputs.doubts if self.outputs else ()), *self.alongside.doubts()]
        if self._placement and (stand_in := setup.stand_in) and stand_in.hardware == "simulator":
            text = f"{stand_in.warning} Judge them on a phone, with a line such as 'devices: android'."
            found.append(Doubt("unavailable", text, metrics=TIMES))
        return found + self.series.energy.doubts(self.metrics(), limits)

    def setting_warnings(self) -> list[Warned]:
        device = self.setup.device
        found = self.setup.workload.backend.setting_warnings(
            self.setup.subject.settings, device.name, device.info.cpu_features
        )
        if self._placement and (stand_in := self.setup.stand_in) and stand_in.hardware != "simulator":
            found.append(Warn.AS_IN_THE_APP.of(stand_in.warning))
        return found

    def warnings(self) -> list[Warned]:
        device, workload, backend = self.setup.device, self.setup.workload, self.setup.workload.backend
        elsewhere = [text for model in workload.models for text in backend.model_warnings(model)]
        found = list(map(Warn.NOT_FOR_OTHER_DEVICES.of, filter(None, [*elsewhere, self.setup.runner.warning])))
        found += map(Warn.AS_IN_THE_APP.of, backend.session_warnings(workload.model, self.setup.session))
        found += self.outputs.warnings if self.outputs else []
        found += self.setting_warnings() + self.alongside.warnings(self.series.launches)
        found += self.series.energy.warnings()
        if self.cache.why_missing:
            found.append(Warn.NOT_SHOWN.of(f"{CACHED_LOAD} is unavailable on {device.name}: {self.cache.why_missing}"))
        if self._placement and self._placement.cpu_nodes:
            found.append(Warn.PARTIAL_FALLBACK.of(split_text(self._placement, self.setup, self._ratio_to_cpu)))
        threads = self.setup.subject.settings.threads or 0
        allowed = [launch.allowed_cores() for launch in self.series.launches]
        cores = min(filter(None, allowed), default=device.info.cores)
        if cores and threads > cores:
            text = f"{threads} threads share {cores} cores on {device.name}, which wrecks the slow percentiles"
            found.append(Warn.AS_IN_THE_APP.of(text))
        return found

    def details(self) -> Json:
        """Returns its descriptive fields of a result's record."""
        setup = self.setup
        details: Json = {
            "runtime": setup.reported_runtime | {"runner": setup.runner.address},
            "session": asdict(setup.session),
            "settle_s": self.series.plan.settle_s,
            **setup.workload.details(self.outputs.last if self.outputs else None),
            **self.series.energy.details(),
            **self.cache.details(),
            **self.alongside.details(self.series.launches),
        }
        if setup.workload.period_ms:
            details |= {"period_ms": setup.workload.period_ms, "unpaced_latency_p50_ms": self._unpaced_ms}
        if stand_in := setup.stand_in:
            details["session"]["hardware"] = stand_in.hardware
        if self._placement:
            details["placement"] = asdict(self._placement) | {"ratio_to_cpu": self._ratio_to_cpu}
        if self.series.timeline:
            details["sustained"] = self.series.timeline
        return details
