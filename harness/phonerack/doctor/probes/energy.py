"""The probe of power rails, energy counters and the battery's gauge."""

from __future__ import annotations

from dataclasses import replace

from phonerack.doctor.checks import Diagnosis
from phonerack.doctor.diagnosis.energy import (
    diagnose_counters,
    diagnose_gauge,
    diagnose_phone_energy,
    diagnose_rails,
    is_gauge_too_slow,
    unread_gauge,
)
from phonerack.doctor.exam import BRIEF, Exam
from phonerack.errors import DeviceFault
from phonerack.measure.launch import Monitor
from phonerack.support.json_type import Json

_SAMPLE_MS = 100


def energy(exam: Exam) -> Diagnosis:
    if exam.device.kind != "android":
        return diagnose_counters(_rest_and_load(exam, exam.durations.gauge_window_s, counters=True))
    names = exam.phone.power_rails()
    exam.answers.append({"rails": names})
    rails = diagnose_rails(_rest_and_load(exam, exam.durations.gauge_window_s, counters=True)) if names else None
    return diagnose_phone_energy(rails, _gauge(exam), exam.ask("reporting its battery", "dumpsys battery")[0])


def _gauge(exam: Exam) -> Diagnosis:
    cells = exam.device.battery_cells
    with exam.device.on_battery() as why_not:
        if why_not:
            return unread_gauge(why_not, exam.has_charging_commands)
        monitor = _rest_and_load(exam, exam.durations.gauge_window_s)
        if is_gauge_too_slow(monitor, cells):
            monitor = _rest_and_load(exam, exam.durations.slow_gauge_window_s)
    return diagnose_gauge(monitor, cells)


def _rest_and_load(exam: Exam, window_s: float, counters: bool = False) -> Json:
    window_ms = round(window_s * 1000)
    monitor = exam.samples(replace(BRIEF, monitor=Monitor(window_ms, window_ms, _SAMPLE_MS, counters))).monitor
    if monitor is None:
        raise DeviceFault("the runner's report lacks its readings of energy. Run again.")
    return monitor
