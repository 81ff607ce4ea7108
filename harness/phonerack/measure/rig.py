"""What a measurement needs from its surroundings."""

from __future__ import annotations

from dataclasses import dataclass, field

from phonerack.devices.base import Device
from phonerack.measure.custom_ops import require_library
from phonerack.measure.memory import DeviceMemory
from phonerack.measure.readiness import ReadinessWatch
from phonerack.measure.reference import References
from phonerack.measure.setup import Setup
from phonerack.measure.trail import Trail
from phonerack.subjects.model.workloads.subject import Subject
from phonerack.support.progress import Progress


@dataclass(frozen=True)
class Rig:
    device: Device
    watch: ReadinessWatch
    references: References
    memory: DeviceMemory
    progress: Progress
    setups: list[Setup] = field(default_factory=list)
    """Every subject that was set up, so that its files can be verified before a verdict rests on them."""
    trail: Trail = field(default_factory=Trail)

    def set_up(self, subject: Subject, timeout_s: float | None) -> Setup:
        require_library(subject.workload, self.device)
        setup = Setup.on(self.device, subject, timeout_s)
        setup.trail, setup.must_be_in_front = self.trail, not self.watch.waives("not-in-front")
        self.setups.append(setup)
        return setup
