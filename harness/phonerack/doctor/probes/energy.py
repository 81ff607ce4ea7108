"""Checks which source of energy readings a device has: power rails, energy counters or the battery's gauge."""

from __future__ import annotations

import re
from dataclasses import replace

from phonerack.doctor.diagnosis import Diagnosis
from phonerack.doctor.probed_device import BRIEF, ProbedDevice
from phonerack.errors import DeviceFault
from phonerack.measure.launch import Monitor
from phonerack.measure.power import (
    MAY_LACK_RAILS,
    NOMINAL_VOLTAGE_V,
    NoReading,
    TraceFailed,
    WindowTooShort,
    from_counters,
    from_gauge,
    from_rails,
    may_lack_rails,
    milliamps_per_unit,
)
from phonerack.support.json_type import Json

_SAMPLE_MS = 100
_WHOLE_VOLTS = (
    f"its voltage comes in whole volts, so power from its gauge assumes {NOMINAL_VOLTAGE_V} V. Put limits on"
    " battery_drain_percent_per_hour, which needs none."
)


def energy(probed: ProbedDevice) -> Diagnosis:
    if probed.device.kind != "android":
        return diagnose_counters(_rest_and_load(probed, probed.durations.gauge_window_s, counters=True))
    names = probed.phone.power_rails()
    probed.answers.append({"rails": names})
    rails = diagnose_rails(_rest_and_load(probed, probed.durations.gauge_window_s, counters=True)) if names else None
    return diagnose_phone_energy(rails, _gauge(probed), probed.ask("reporting its battery", "dumpsys battery")[0])


def _gauge(probed: ProbedDevice) -> Diagnosis:
    cells = probed.device.battery_cells
    with probed.device.on_battery() as why_not:
        if why_not:
            return unread_gauge(why_not, probed.has_charging_commands)
        monitor = _rest_and_load(probed, probed.durations.gauge_window_s)
        if is_gauge_too_slow(monitor, cells):
            monitor = _rest_and_load(probed, probed.durations.slow_gauge_window_s)
    return diagnose_gauge(monitor, cells)


def _rest_and_load(probed: ProbedDevice, window_s: float, counters: bool = False) -> Json:
    window_ms = round(window_s * 1000)
    monitor = probed.samples(replace(BRIEF, monitor=Monitor(window_ms, window_ms, _SAMPLE_MS, counters))).monitor
    if monitor is None:
        raise DeviceFault("the runner's report lacks its readings of energy. Run again.")
    return monitor


def diagnose_counters(monitor: Json) -> Diagnosis:
    """Judges the energy counters of this machine or of a board."""
    if not any(mark["counters"].strip() for mark in monitor["marks"]):
        return Diagnosis("skip", "it does not apply, because it has no energy counters that this user may read.")
    try:
        power = from_counters(monitor).clearly_risen()
    except NoReading as reason:
        return Diagnosis("warn", f"{reason}.")
    return Diagnosis("ok", f"its {power.source} counters show {power.added_mw:.0f} mW more under load than at rest.")


def is_gauge_too_slow(monitor: Json, cells: int) -> bool:
    try:
        from_gauge(monitor, cells)
    except (WindowTooShort, NoReading) as error:
        return isinstance(error, WindowTooShort)
    return False


def diagnose_gauge(monitor: Json, cells: int) -> Diagnosis:
    under_load = [one for one in monitor["samples"] if one["t_ns"] >= monitor["load_start_ns"] and one.get("current")]
    if not under_load:
        return Diagnosis("warn", "its gauge reports no current. Measure energy on another phone.")
    unit = "mA" if abs(milliamps_per_unit(under_load)) == 1 else "µA"
    try:
        power = from_gauge(monitor, cells).clearly_risen()
    except WindowTooShort as short:
        if short.needed_ms:
            return Diagnosis(
                "ok", f"its gauge counts in {unit}, slowly: a window takes {short.needed_ms / 1000:.0f} s."
            )
        still = f"its gauge is frozen, or too slow: it hardly changed in {monitor['load_end_ns'] / 1e9:.0f} s"
        return Diagnosis("warn", f"{still}. Measure energy on another phone.")
    except NoReading as reason:
        return Diagnosis("warn", f"its gauge counts in {unit}, but gave no power: {reason}.")
    return Diagnosis(
        "ok",
        f"its gauge counts in {unit}, every {(power.gauge_period_ms or 0) / 1000:.1f} s, and shows"
        f" {power.idle_mw:.0f} mW at rest and {power.added_mw:.0f} mW more under load.",
    )


def unread_gauge(reason: str, has_charging_commands: bool) -> Diagnosis:
    """A phone on a cable is healthy. One whose own commands did not stop the charging is not."""
    return Diagnosis("fail" if has_charging_commands else "skip", f"its gauge was not read: {reason}.")


def diagnose_rails(monitor: Json) -> Diagnosis:
    try:
        power = from_rails(monitor).clearly_risen()
    except TraceFailed as reason:
        return Diagnosis("fail", f"{reason}. Stop any other tracing, and run again.")
    except NoReading as reason:
        return Diagnosis("warn", f"{reason}.")
    shown = f"{power.idle_mw:.0f} mW at rest and {power.added_mw:.0f} mW more under load"
    caveat = f" {MAY_LACK_RAILS}." if may_lack_rails(monitor) else ""
    return Diagnosis("ok", f"its {len(monitor['rails'])} power rails show {shown}.{caveat}")


def diagnose_phone_energy(rails: Diagnosis | None, gauge: Diagnosis, battery_dump: str) -> Diagnosis:
    """`rails` is None for a phone without any. One that has them does not need its gauge while it charges."""
    parts = [gauge] if rails is None else [rails] if gauge.status == "skip" else [rails, gauge]
    if re.search(r"^\s*voltage: [34]\s*$", battery_dump, re.MULTILINE):
        parts.append(Diagnosis("warn", _WHOLE_VOLTS))
    worst = max((part.status for part in parts), key=("skip", "ok", "warn", "fail").index)
    return Diagnosis(worst, " And ".join(part.message for part in parts))
