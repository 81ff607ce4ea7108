"""Lists the probes, and runs them: on each device in order, and on all devices at once."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace

from phonerack.devices.base import Device
from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target
from phonerack.doctor.diagnosis import DeviceReport, Diagnosis, blocked
from phonerack.doctor.probed_device import LAUNCH_DEADLINE_S, Durations, Interrupted, ProbedDevice
from phonerack.doctor.probes import boost, drills, energy, heat, install, launches, noise, providers, system
from phonerack.errors import DeviceError, DeviceTimeout, as_harness_error
from phonerack.measure.launcher import EarlyVerdict
from phonerack.spec.devices import KINDS
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.launch.failures import blaming
from phonerack.subjects.model.launch.reference import References
from phonerack.support.progress import Progress, silent

CONNECTION = "connection"
_KIND_WORDS = {"android": "a phone", "linux": "a board", "host": "this machine"}
_TIDYING_S = 20
_LONGEST_MESSAGE = 900
_PHONES = ("android",)
_REMOTE = ("android", "linux")
_LAUNCHES = ("install", "files", "front")


@dataclass(frozen=True)
class Probe:
    id: str
    """The id of its check, which is stable."""
    run: Callable[[ProbedDevice], Diagnosis]
    kinds: tuple[str, ...]
    needs: tuple[str, ...] = ()
    """It is skipped if one of these earlier checks failed."""


PROBES = (
    Probe("shell", system.shell, _REMOTE),
    Probe("readiness", system.readiness, _REMOTE),
    Probe("install", install.install, KINDS),
    Probe("compiled", install.compiled, _PHONES, ("install",)),
    Probe("files", launches.files, KINDS, ("install",)),
    Probe("front", launches.front, _PHONES, ("files",)),
    Probe("memory", launches.memory, KINDS, _LAUNCHES),
    # These two come early, while the phone is as cool as it was found.
    Probe("boost", boost.boost, _PHONES, _LAUNCHES),
    Probe("noise", noise.noise, KINDS, _LAUNCHES),
    Probe("energy", energy.energy, KINDS, _LAUNCHES),
    Probe("transfer", launches.transfer, KINDS, _LAUNCHES),
    Probe("log", drills.log, _PHONES, ("install",)),
    Probe("trace", drills.trace, _PHONES, ("install",)),
    Probe("crashes", drills.crashes, _PHONES, ("install",)),
    Probe("job", launches.job, _PHONES, _LAUNCHES),
    Probe("providers", providers.providers, KINDS, _LAUNCHES),
    Probe("heat", heat.heat, _PHONES, _LAUNCHES),
    # This comes last, because it locks a phone that has a screen lock.
    Probe("screen-off", launches.screen_off, _PHONES, _LAUNCHES),
)


def examine(
    inventory: Inventory,
    targets: Sequence[Target],
    runtime: Runtime,
    durations: Durations | None = None,
    progress: Progress = silent,
) -> list[DeviceReport]:
    """Returns a report for each device, and for each phone of a pool. A device's fault is a check, not an exception."""
    stop = threading.Event()
    examiners = [
        _Examiner(inventory, DeviceReport(target, unit), runtime, durations or Durations(), progress, stop)
        for target in targets
        for unit in target.units
    ]
    try:
        for examiner in examiners:
            examiner.start()
        # Each call that an examiner makes has a deadline. An unbroken wait would miss a signal to another thread.
        while not all(examiner.done.wait(0.1) for examiner in examiners):
            pass
    except KeyboardInterrupt:
        stop.set()
        progress("putting the devices back as they were")
        for examiner in examiners:
            threading.Thread(target=examiner.end_launches, daemon=True).start()
        deadline = time.monotonic() + _TIDYING_S
        for examiner in examiners:
            examiner.done.wait(max(deadline - time.monotonic(), 0))
        raise
    return [examiner.report for examiner in examiners]


class _Examiner(threading.Thread):
    """The thread that runs every probe on one device, and fills in its report."""

    def __init__(
        self,
        inventory: Inventory,
        report: DeviceReport,
        runtime: Runtime,
        durations: Durations,
        progress: Progress,
        stop: threading.Event,
    ) -> None:
        super().__init__(daemon=True)
        self.report, self.done = report, threading.Event()
        self._inventory, self._runtime, self._durations = inventory, runtime, durations
        self._progress, self._is_stopped = progress, stop
        self._probed: ProbedDevice | None = None
        self._lost_in: str | None = None
        """The check in which the device stopped answering."""

    def run(self) -> None:
        try:
            with suppress(Interrupted), self._connected() as probed:
                for probe in PROBES:
                    self._record(probe.id, self._skipped(probe) or self._run_probe(probe, probed))
        except Exception as error:
            self._record(CONNECTION, Diagnosis("fail", str(as_harness_error(error))))
            self._lost_in = CONNECTION
            for probe in PROBES:
                self.report.checks.setdefault(probe.id, self._skipped(probe) or blocked(CONNECTION))
        finally:
            self.done.set()

    def end_launches(self) -> None:
        """Stops the runner until the examiner is done, because a launch that is just starting outlives one stop."""
        while not self.done.is_set():
            if probed := self._probed:
                probed.end_launch()
            self.done.wait(1)

    @contextmanager
    def _connected(self) -> Iterator[ProbedDevice]:
        inventory, target = self._inventory, self.report.target
        with inventory.connect(target, self.report.unit, self._say) as device, ExitStack() as undo:
            self.report.answers[CONNECTION] = [{"info": asdict(device.info)}]
            self._record(CONNECTION, Diagnosis("ok", _description(device)))
            references = References(inventory.this_machine(), LAUNCH_DEADLINE_S, self._say)
            readiness, keys = (
                inventory.file.readiness_of(target.name, target.kind),
                inventory.file.devices.get(target.name),
            )
            has_charger = bool(keys and keys.charging)
            self._probed = ProbedDevice(
                device, self._runtime, references, readiness, has_charger, self._durations, self._is_stopped, undo
            )
            try:
                yield self._probed
            finally:
                self._probed = None  # the runner may soon be another run's

    def _skipped(self, probe: Probe) -> Diagnosis | None:
        """Returns a skip if the probe does not apply, or needs a check that failed."""
        if self.report.target.kind not in probe.kinds:
            return Diagnosis("skip", f"it does not apply to {_KIND_WORDS[self.report.target.kind]}.")
        if self._lost_in:
            return blocked(self._lost_in)
        for name in probe.needs:
            needed = self.report.checks[name]
            cause = name if needed.status == "fail" else needed.blocked_by
            if cause and cause != probe.id:
                return blocked(cause)
        return None

    def _run_probe(self, probe: Probe, probed: ProbedDevice) -> Diagnosis:
        probed.raise_if_stopped()
        self.report.answers[probe.id] = probed.begin_check()
        self._say(f"checking {probe.id}")
        try:
            if not probed.has_runner:
                return probe.run(probed)
            with blaming(probed.staged, probed.references):
                return probe.run(probed)
        except Exception as error:
            probed.raise_if_stopped()
            is_link_suspect = isinstance(error, DeviceError | DeviceTimeout)
            if is_link_suspect and not self._inventory.answers(self.report.target, self.report.unit):
                self._lost_in = probe.id
            message = str(error if isinstance(error, EarlyVerdict) else as_harness_error(error))
            probed.answers.append({"error": message})
            return Diagnosis("fail", message)

    def _record(self, name: str, diagnosis: Diagnosis) -> None:
        message = diagnosis.message.removeprefix(f"{self.report.device}: ")
        self.report.checks[name] = replace(diagnosis, message=one_line(message))

    def _say(self, message: str) -> None:
        self._progress(one_line(f"{self.report.device}: {message}"))


def _description(device: Device) -> str:
    info = device.info
    facts = info.model, info.soc, info.api_level and f"API level {info.api_level}", info.cores and f"{info.cores} cores"
    return f"it answers: {', '.join(str(fact) for fact in facts if fact) or 'it does not say what it is'}."


def one_line(message: str) -> str:
    """Keeps a device's text from passing for a line of ours. A long message keeps its end, where the fix often is."""
    line, half = " ".join(message.split()), _LONGEST_MESSAGE // 2
    return line if len(line) <= _LONGEST_MESSAGE else f"{line[:half]} ... {line[-half:]}"
