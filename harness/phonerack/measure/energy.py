"""Finds a source of energy readings for a test, and a window that is long enough for it."""

from __future__ import annotations

import contextlib
import copy
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from phonerack.devices.base import Device
from phonerack.measure.launch import Monitor
from phonerack.measure.launcher import Launcher
from phonerack.measure.power import NoReading, Power, TraceFailed, WindowTooShort, from_counters, from_gauge, from_rails
from phonerack.spec.doubts import NO_ENERGY, Doubt, Warn, Warned
from phonerack.spec.metrics import metrics_needing, power_metrics
from phonerack.spec.policy import Limit
from phonerack.support.json_type import Json
from phonerack.verdict.result import Details

_ENERGY = frozenset(metrics_needing("energy"))
_DRAIN, _ADDED_DRAIN = "battery_drain_percent_per_hour", "added_drain_percent_per_hour"
_SAMPLE_MS = 100
_MAX_UNJUDGED_FAILURES = 3
_WHOLE_VOLTS_ERROR = 0.15
_FIRST_WINDOW_MS = 3000
_FIRST_DETACHED_WINDOW_MS = 6000  # enough for a gauge that updates each second, because a second job costs far more
_PATIENT_WINDOW_MS = 16_000  # a gauge that is still for two of these is taken to be frozen
_LONGEST_WINDOW_MS = 120_000
_DECIDING_WINDOW_MS = 60_000
"""The cap on a window that is lengthened to decide a limit."""
_PLAIN_RISE = 3  # times its uncertainty, which chance never gives
_PERIODS_IN_WINDOW = 20  # a call that a window cuts in two is then at most 5 % of it


class RepeatLaunch(Exception):
    """The launch must be made again. The message says why."""


class Refine(Exception):
    """The launch was sound, but it must be made again to decide a limit. The message says why."""


def needs_control(period_ms: float, limits: Sequence[Limit]) -> bool:
    """Whether a rise may be too small to see, so that a launch without a pause must show that the source works."""
    return bool(period_ms) and any(limit.metric.name in _ENERGY for limit in limits)


class _Charging:
    """Stops a device's charging when that is first needed, and resumes it when it is closed."""

    def __init__(self, device: Device) -> None:
        self._device, self._undo = device, contextlib.ExitStack()
        self.is_stopped = False
        self.no_gauge: str | None = None
        """Why the battery's gauge is of no use even so."""

    def stop(self) -> None:
        if not self.is_stopped:
            self.no_gauge, self.is_stopped = self._undo.enter_context(self._device.on_battery()), True

    def close(self) -> None:
        self.is_stopped = False
        self._undo.close()


class EnergyMeter:
    def __init__(self, launcher: Launcher) -> None:
        leased, effort, self._period_ms = launcher.leased, launcher.effort, launcher.period_ms
        self._device, self._notes, self._is_detached = leased.device, leased.watch.notes, effort.is_detached
        self._is_asked, self._is_judged = effort.wants_energy, bool(_ENERGY & effort.judged_metrics)
        self._is_wanted = self._is_asked or self._is_judged
        self._failures = 0
        self._needs_battery = _DRAIN in effort.judged_metrics
        self._has_counters = False
        self._no_counters: str | None = None
        """Why the counters that it seemed to have gave no reading."""
        self._may_trace_again = True
        self._charging = _Charging(leased.device)
        self._readings: list[Power] = []
        self._metrics: set[str] = set()
        self._limits: Sequence[Limit] = ()
        self._deciding_window_ms, self._last_window_s = 0, 0.0
        self._uncertainties: list[dict[str, float]] = []
        self.wants_control = False
        """Whether the next launch must call the subject without a pause, to show that the source sees it at all."""
        self._has_seen_load = False
        self.unavailable: dict[str, str] = {}
        """Why a metric that was wanted could not be measured."""

    @contextlib.contextmanager
    def ready(self, limits: Sequence[Limit] = ()) -> Iterator[None]:
        """Stops the charging for as long as it is entered, unless power rails make that needless."""
        self._limits = [limit for limit in limits if limit.metric.name in _ENERGY]
        if self._is_detached:  # the job waits to be unplugged, and has no shell to read the rails
            self.wants_control = needs_control(self._period_ms, limits)  # it has made that launch in any case
            yield
            return
        self._has_counters = self._is_wanted and self._device.may_have_energy_counters()
        with contextlib.closing(self._charging):
            if self._is_wanted and (self._needs_battery or not self._has_counters):
                self._charging.stop()
            if self._charging.no_gauge and not self._has_counters:
                self._give_up(self._charging.no_gauge)
            yield

    @property
    def source(self) -> str | None:
        return self._readings[0].source if self._readings else None

    def anew(self) -> EnergyMeter:
        """Returns a meter for more launches from the same source, with a record of their own."""
        meter = copy.copy(self)
        meter._readings = self._readings[:1]  # later ones must match it
        meter._uncertainties = self._uncertainties[:1]
        return meter

    def monitor(self) -> Monitor | None:
        if not self._is_wanted:
            return None
        return Monitor(self._window_ms(), self._window_ms(), _SAMPLE_MS, self._has_counters)

    def read(self, monitor: Json) -> dict[str, float]:
        """Returns one launch's energy metrics. Every launch of a test gives the same ones, from the same source."""
        if not self._is_wanted:  # a detached job has gone on with its windows
            return {}
        counted, gauged = self._counted(monitor), None
        try:
            gauged = self._gauged(monitor, is_needed=not counted or self._needs_battery)
        except NoReading as reason:
            self.unavailable[_DRAIN] = str(reason)
        power = counted or gauged
        values, uncertainties = self._metrics_of(power, gauged, monitor) if power else ({}, {})
        if power and (why_unseen := self._weigh(power, values, uncertainties)):
            power, self.unavailable[_DRAIN] = None, why_unseen
            self._no_counters = why_unseen if counted else self._no_counters
        if self._readings and (not power or power.source != self.source or self._metrics - values.keys()):
            why = self._no_counters if self.source != "gauge" else None
            return self._after_failure(why or self.unavailable.get(_DRAIN, "its source changed"))
        if power is None:
            self._give_up(", and ".join(dict.fromkeys(filter(None, (self._no_counters, self.unavailable[_DRAIN])))))
            return {}
        self._metrics = self._metrics or set(values)
        self._readings.append(power)
        self._uncertainties.append(uncertainties)
        self._last_window_s = round((monitor["load_end_ns"] - monitor["load_start_ns"]) / 1e9, 1)
        self._failures = 0
        return {name: values[name] for name in self._metrics}

    def uncertainties(self) -> dict[str, float]:
        """Returns the typical launch's uncertainty in each metric, in the metric's own unit."""
        names = sorted(self._metrics) if self._readings else ()
        return {name: statistics.median(one[name] for one in self._uncertainties) for name in names}

    def details(self) -> Details:
        if not self._readings:
            return {}
        shares = (power.uncertainty_mw / max(power.added_mw, power.uncertainty_mw, 1e-9) for power in self._readings)
        summary = {
            "source": self.source,
            "uncertainty_percent": 100 * statistics.median(shares),
            "uncertainties": self.uncertainties(),
            "window_s": self._last_window_s,
        }
        if assumed_v := self._assumed_voltage_v():
            summary["assumed_voltage_v"] = assumed_v
        return {
            "energy": summary
            | {"battery_cells": self._device.battery_cells, "launches": list(map(asdict, self._readings))}
        }

    def doubts(self, metrics: Mapping[str, float], limits: Sequence[Limit]) -> list[Doubt]:
        name = self._device.name
        if self._is_asked and not self._readings and not _ENERGY & {limit.metric.name for limit in limits}:
            text = f"the test has 'energy: true', but {name} gave no reading: {self.unavailable.get('power_mw')}"
            return [Doubt("unavailable", text, NO_ENERGY)]
        return [
            Doubt(
                "unavailable",
                f"{self._whole_volts()}. That could put {limit.metric}, {metrics[limit.metric.name]:.3g}, on either"
                f" side of its limit of {limit.value:g}. On this phone, limit {_DRAIN} instead.",
            )
            for limit in (limits if self._assumed_voltage_v() else ())
            if limit.metric.name in (_ENERGY - {_DRAIN, _ADDED_DRAIN}) & metrics.keys()
            if abs(limit.value - metrics[limit.metric.name]) < _WHOLE_VOLTS_ERROR * metrics[limit.metric.name]
        ]

    def warnings(self) -> list[Warned]:
        found = []
        if self.source == "gauge" and self._no_counters and self._device.kind == "android":
            found.append(f"energy on {self._device.name} comes from the battery's gauge, because {self._no_counters}")
        if self._assumed_voltage_v():
            found.append(f"{self._whole_volts()}. The battery drain does not depend on the voltage")
        return list(map(Warn.ROUGH_ENERGY.of, found))

    def _metrics_of(
        self, power: Power, gauged: Power | None, monitor: Json
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Returns one launch's values, and their uncertainties."""
        amounts_mw = max(power.added_mw, 0), power.uncertainty_mw
        values, uncertainties = (power_metrics(amount_mw, monitor) for amount_mw in amounts_mw)
        if power.percent_per_mwh:
            values[_ADDED_DRAIN], uncertainties[_ADDED_DRAIN] = (one * power.percent_per_mwh for one in amounts_mw)
        else:
            self.unavailable[_ADDED_DRAIN] = "it does not report its battery's charge, so the capacity is unknown"
        if gauged and gauged.drain_percent_per_hour and gauged.percent_per_mwh:
            values[_DRAIN] = gauged.drain_percent_per_hour
            uncertainties[_DRAIN] = gauged.uncertainty_mw * gauged.percent_per_mwh
        elif gauged:
            self.unavailable[_DRAIN] = "its gauge does not report the battery's charge"
        return values, uncertainties

    def _weigh(self, power: Power, values: Mapping[str, float], uncertainties: Mapping[str, float]) -> str | None:
        """Returns why a reading shows nothing, if it does not. Raises Refine if another launch would show more."""
        rise = power.faint_text
        if self.wants_control:
            self.wants_control, self._has_seen_load = False, power.added_mw > _PLAIN_RISE * power.uncertainty_mw
            if self._has_seen_load:
                raise Refine("it made its calls without a pause, to show that the source sees them")
            return f"{rise}, even when the calls had no pause. Check that nothing else runs on it"
        limits = [limit for limit in self._limits if limit.metric.name in values]
        is_bounded = bool(self._period_ms and limits) and not any(limit.is_minimum for limit in limits)
        has_fallen = power.added_mw < -_PLAIN_RISE * power.uncertainty_mw  # something else ran during the rest
        if power.is_faint and (has_fallen or not is_bounded):
            return f"{rise}. Check that nothing else runs on it"
        if needs_control(self._period_ms, limits) and not self._has_seen_load:
            self._has_seen_load = power.added_mw > _PLAIN_RISE * power.uncertainty_mw
            if not self._has_seen_load:
                self.wants_control = True
                raise Refine("its rise was too small to be sure of")
        close = [one for one in limits if abs(values[one.metric.name] - one.value) <= uncertainties[one.metric.name]]
        if close and self._window_ms() < _DECIDING_WINDOW_MS and not self._is_detached:
            self._deciding_window_ms = min(3 * self._window_ms(), _DECIDING_WINDOW_MS)
            raise Refine(f"the limit on {close[0].metric} needs a window of {self._deciding_window_ms / 1000:.0f} s")
        if power.is_faint and any(
            values[one.metric.name] + uncertainties[one.metric.name] > one.value for one in close
        ):
            return f"{rise}, and that is too rough for the limit on {close[0].metric}"
        return None

    def _whole_volts(self) -> str:
        return (
            f"{self._device.name} gives its battery's voltage only in whole volts, so power and energy assume"
            f" {self._assumed_voltage_v()} V and may be off by {100 * _WHOLE_VOLTS_ERROR:.0f} %"
        )

    def _after_failure(self, reason: str) -> dict[str, float]:
        """Raises RepeatLaunch. A test that only shows its energy goes on without it in the end, and has a doubt."""
        self._failures += 1
        if self._is_judged or self._failures < _MAX_UNJUDGED_FAILURES:
            raise RepeatLaunch(f"its energy reading failed: {reason}")
        self._readings = []
        self._give_up(reason)
        return {}

    def _assumed_voltage_v(self) -> float | None:
        return next(filter(None, (power.assumed_voltage_v for power in self._readings)), None)

    def _counted(self, monitor: Json) -> Power | None:
        if not self._has_counters:
            return None
        self._no_counters = None
        is_phone = self._device.kind == "android"
        try:
            return from_rails(monitor, self._device.battery_cells) if is_phone else from_counters(monitor)
        except NoReading as reason:
            self._no_counters = str(reason) if is_phone else f"{reason} (RAPL's energy_uj is often for root only)"
            if is_phone and not self._readings:
                self._do_without_rails(reason)
            return None

    def _do_without_rails(self, reason: NoReading) -> None:
        """Tries a failed trace once more, and then turns to the gauge. Raises RepeatLaunch for either."""
        if isinstance(reason, TraceFailed) and self._may_trace_again:
            self._may_trace_again = False
            raise RepeatLaunch(str(reason))
        self._has_counters = False
        if not self._charging.is_stopped:
            self._charging.stop()
            if not self._charging.no_gauge:
                raise RepeatLaunch(str(reason))

    def _gauged(self, monitor: Json, is_needed: bool) -> Power:
        if self._charging.no_gauge:
            raise NoReading(self._charging.no_gauge)
        try:
            return from_gauge(monitor, self._device.battery_cells)
        except WindowTooShort as short:
            window_ms = max(short.needed_ms or _PATIENT_WINDOW_MS, self._window_ms() * 5 // 4)
            if not is_needed:
                raise NoReading("its gauge needs a longer window, which only a limit on the drain gets") from None
            if window_ms > _LONGEST_WINDOW_MS or (not short.needed_ms and self._window_ms() >= _PATIENT_WINDOW_MS):
                raise NoReading(
                    f"its battery gauge is frozen, or too slow: it was still for {self._window_ms() // 500} s."
                    " Use a phone with power rails, or another model of phone"
                ) from None
            self._notes.gauge_window_ms = int(window_ms)
            raise RepeatLaunch(f"its battery gauge needs a window of {window_ms / 1000:.0f} s") from None

    def _window_ms(self) -> int:
        first_ms = _FIRST_DETACHED_WINDOW_MS if self._is_detached else _FIRST_WINDOW_MS
        paced_ms = min(round(_PERIODS_IN_WINDOW * self._period_ms), _LONGEST_WINDOW_MS)
        return max(self._notes.gauge_window_ms or first_ms, paced_ms, self._deciding_window_ms)

    def _give_up(self, reason: str) -> None:
        self._is_wanted, self.unavailable = False, dict.fromkeys(_ENERGY, reason)
