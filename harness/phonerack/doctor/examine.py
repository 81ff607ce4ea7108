"""Runs the probes: on each device in order, and on all devices at once."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace

from phonerack.devices.base import Device
from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target
from phonerack.doctor.checks import Chart, Diagnosis, blocked
from phonerack.doctor.exam import LAUNCH_DEADLINE_S, Durations, Exam, Interrupted
from phonerack.doctor.probes import boost, drills, energy, heat, install, launches, noise, providers, system
from phonerack.errors import DeviceError, DeviceTimeout, as_harness_error
from phonerack.measure.launcher import EarlyVerdict
from phonerack.spec.devices import KINDS
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.launch.failures import blaming
from phonerack.subjects.model.launch.reference import References
from phonerack.support.progress import Progress, silent

_PHONES = ("android",)
_REMOTE = ("android", "linux")
_LAUNCHES = ("install", "files", "front")


@dataclass(frozen=True)
class Probe:
    id: str
    """The id of its check, which is stable."""
    run: Callable[[Exam], Diagnosis]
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


CONNECTION = "connection"
_KIND_WORDS = {"android": "a phone", "linux": "a board", "host": "this machine"}
_TIDYING_S = 20
_LONGEST_MESSAGE = 900


def examine(
    inventory: Inventory,
    targets: Sequence[Target],
    runtime: Runtime,
    durations: Durations | None = None,
    progress: Progress = silent,
) -> list[Chart]:
    """Returns a chart for each device, and for each phone of a pool. A device's fault is a check, not an exception."""
    stop = threading.Event()
    examiners = [
        _Examiner(inventory, Chart(target, unit), runtime, durations or Durations(), progress, stop)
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
    return [examiner.chart for examiner in examiners]


class _Examiner(threading.Thread):
    def __init__(
        self,
        inventory: Inventory,
        chart: Chart,
        runtime: Runtime,
        durations: Durations,
        progress: Progress,
        stop: threading.Event,
    ) -> None:
        super().__init__(daemon=True)
        self.chart, self.done = chart, threading.Event()
        self._inventory, self._runtime, self._durations = inventory, runtime, durations
        self._progress, self._is_stopped = progress, stop
        self._exam: Exam | None = None
        self._lost_in: str | None = None
        """The check in which the device stopped answering."""

    def run(self) -> None:
        try:
            with suppress(Interrupted), self._connected() as exam:
                for probe in PROBES:
                    self._note(probe.id, self._unfit(probe) or self._probed(probe, exam))
        except Exception as error:
            self._note(CONNECTION, Diagnosis("fail", str(as_harness_error(error))))
            self._lost_in = CONNECTION
            for probe in PROBES:
                self.chart.checks.setdefault(probe.id, self._unfit(probe) or blocked(CONNECTION))
        finally:
            self.done.set()

    def end_launches(self) -> None:
        """Goes on until the examiner is done, because a launch that was just being started would outlive one stop."""
        while not self.done.is_set():
            if exam := self._exam:
                exam.end_launch()
            self.done.wait(1)

    @contextmanager
    def _connected(self) -> Iterator[Exam]:
        inventory, target = self._inventory, self.chart.target
        with inventory.connect(target, self.chart.unit, self._say) as device, ExitStack() as undo:
            self.chart.answers[CONNECTION] = [{"info": asdict(device.info)}]
            self._note(CONNECTION, Diagnosis("ok", _description(device)))
            references = References(inventory.this_machine(), LAUNCH_DEADLINE_S, self._say)
            readiness, keys = (
                inventory.file.readiness_of(target.name, target.kind),
                inventory.file.devices.get(target.name),
            )
            has_charger = bool(keys and keys.charging)
            self._exam = Exam(
                device, self._runtime, references, readiness, has_charger, self._durations, self._is_stopped, undo
            )
            try:
                yield self._exam
            finally:
                self._exam = None  # the runner may soon be another run's

    def _unfit(self, probe: Probe) -> Diagnosis | None:
        """Returns a skip if the probe does not apply, or needs a check that failed."""
        if self.chart.target.kind not in probe.kinds:
            return Diagnosis("skip", f"it does not apply to {_KIND_WORDS[self.chart.target.kind]}.")
        if self._lost_in:
            return blocked(self._lost_in)
        for name in probe.needs:
            needed = self.chart.checks[name]
            cause = name if needed.status == "fail" else needed.blocked_by
            if cause and cause != probe.id:
                return blocked(cause)
        return None

    def _probed(self, probe: Probe, exam: Exam) -> Diagnosis:
        exam.go_on()
        exam.answers = self.chart.answers[probe.id] = []
        self._say(f"checking {probe.id}")
        try:
            if exam.installed is None:
                return probe.run(exam)
            with blaming(exam.staged, exam.references):
                return probe.run(exam)
        except Exception as error:
            exam.go_on()
            is_link_suspect = isinstance(error, DeviceError | DeviceTimeout)
            if is_link_suspect and not self._inventory.answers(self.chart.target, self.chart.unit):
                self._lost_in = probe.id
            message = str(error if isinstance(error, EarlyVerdict) else as_harness_error(error))
            exam.answers.append({"error": message})
            return Diagnosis("fail", message)

    def _note(self, name: str, diagnosis: Diagnosis) -> None:
        message = diagnosis.message.removeprefix(f"{self.chart.device}: ")
        self.chart.checks[name] = replace(diagnosis, message=one_line(message))

    def _say(self, message: str) -> None:
        self._progress(one_line(f"{self.chart.device}: {message}"))


def _description(device: Device) -> str:
    info = device.info
    facts = info.model, info.soc, info.api_level and f"API level {info.api_level}", info.cores and f"{info.cores} cores"
    return f"it answers: {', '.join(str(fact) for fact in facts if fact) or 'it does not say what it is'}."


def one_line(message: str) -> str:
    """Keeps a device's text from passing for a line of ours. A long message keeps its end, where the fix often is."""
    line, half = " ".join(message.split()), _LONGEST_MESSAGE // 2
    return line if len(line) <= _LONGEST_MESSAGE else f"{line[:half]} ... {line[-half:]}"
