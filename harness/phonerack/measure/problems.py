"""What keeps a device from giving a fair measurement, before a launch and during it."""

from __future__ import annotations

from collections.abc import Iterator

from phonerack.devices.state import Problem, State
from phonerack.measure.clocks import Cap
from phonerack.measure.launch import Launch
from phonerack.spec.devices import Readiness

_THROTTLING_FIX = "Cool it better, lower 'runs', or measure throttling on purpose with 'sustain_s'."
_COOL_IT = "Give it air or a fan, take its case off, or raise 'max_wait_s' under 'readiness'."


def problems_before(state: State, limits: Readiness) -> Iterator[Problem]:
    battery, thermal = state.battery, state.thermal
    if battery.is_faked:
        yield Problem("faked-battery", "its battery state is faked", "Run `adb shell dumpsys battery reset`.")
    if battery.level_percent is not None and battery.level_percent < limits.min_battery_percent:
        what = f"its battery is at {battery.level_percent:.0f} %, under {limits.min_battery_percent:g} %"
        yield Problem("low-battery", what, "Charge it: phones slow their big cores on a low battery.")
    if (thermal.status or 0) > limits.max_thermal_status:
        yield Problem(
            "thermal-status", f"its thermal status is {thermal.status}, over {limits.max_thermal_status}", _COOL_IT
        )
    part, celsius = (
        ("skin", thermal.skin_c) if thermal.skin_c else ("battery", thermal.battery_c or battery.temperature_c)
    )
    if celsius is not None and celsius > limits.max_temperature_c:
        yield Problem("too-hot", f"its {part} is at {celsius:.1f} C, over {limits.max_temperature_c:g} C", _COOL_IT)
    if state.battery_saver:
        yield Problem("battery-saver", "battery saver is on", "Turn it off in the phone's settings.")
    if state.free_mb is not None and state.free_mb < limits.min_free_mb:
        what = f"it has {state.free_mb:.0f} MB free, under {limits.min_free_mb:g} MB"
        yield Problem("low-storage", what, "Free some space, or lower 'min_free_mb' under 'readiness'.")


def passes_with_time(problem: Problem, state: State) -> bool:
    is_charging = state.battery.plugged is not None and not state.battery.is_faked
    return problem.id in ("thermal-status", "too-hot") or (problem.id == "low-battery" and is_charging)


def problems_during(launch: Launch, limits: Readiness, may_heat: bool) -> Iterator[Problem]:
    status = max(launch.samples.worst_thermal_status or 0, launch.after.thermal.status or 0)
    if not may_heat and status > max(limits.max_thermal_status, launch.before.thermal.status or 0):
        yield Problem("throttled", f"its thermal status rose to {status} during the launch", _THROTTLING_FIX)
    if launch.samples.in_front is False:
        fix = "Leave its screen alone, and let the runner show windows from the background and over the lock screen."
        yield Problem("not-in-front", "the runner was not the top app throughout the launch", fix)


def capped_at_start(cap: Cap) -> Problem:
    return Problem("throttled", f"{cap} before the model ran", _COOL_IT)


def on_fewer_cores(cpuset: str, best: str) -> Problem:
    what = f"the runner was in the cpuset {cpuset}, which has fewer cores than {best}"
    return Problem("not-in-front", what, "Turn off the phone's power saving for the app 'phonerack runner'.")
