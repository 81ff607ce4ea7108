"""Power, from the battery's gauge, the rails or the counters in a launch's idle and load windows."""

from __future__ import annotations

import bisect
import itertools
import math
import re
import statistics
from dataclasses import dataclass, replace

from phonerack.support.json_type import Json

_SLICES = 5  # a window is cut into this many, and their scatter gives the uncertainty
_ERRORS_IN_INTERVAL = 2.5  # more than 2, because so few slices give only a rough standard error
_MIN_COVERED = 0.5
_TIME_STEP_NS = 1_000_000  # a reading's time is in whole milliseconds
_MAX_RAILS = 32
MAY_LACK_RAILS = f"Perfetto reads at most {_MAX_RAILS} power rails, and gave that many, so the power may lack some"


@dataclass(frozen=True)
class Counter:
    energy_mj: float
    step_mj: float
    """The smallest change that it can show."""
    wraps_at_mj: float


def parse_counters(text: str) -> dict[str, Counter]:
    """Counters that do not overlap, so that they can be added."""
    # A package holds its cores and GPU but not its memory, and "psys" holds them all.
    rows = re.findall(r"^rapl (\S+/(?:package-\d+|dram)) (\d+) (\d+)$", text, re.MULTILINE)
    return {name: Counter(int(uj) / 1000, 0.1, int(limit) / 1000) for name, uj, limit in rows}


# A gauge's reading can cover the period before it and is then held for another, so two are dropped from each window.
_PERIODS_DROPPED, _PERIODS_NEEDED = 2, 5
_LARGEST_MA = 10_000  # as µA this would be less than a lit screen draws
_WHOLE_VOLTS = (3, 4)  # what some OnePlus and OPPO phones give in place of millivolts
NOMINAL_VOLTAGE_V = 3.85
_CELL_OHMS = 0.2  # assumed, for a worn cell with its protection circuit
_PLAUSIBLE_MW = (20, 300_000)
_PLAUSIBLE_MAH = (300, 30_000)


class NoReading(Exception):
    """The message says why."""


class WindowTooShort(Exception):
    def __init__(self, period_ms: float | None) -> None:
        super().__init__()
        self.needed_ms = period_ms and math.ceil(period_ms * (_PERIODS_NEEDED + 1))
        """None while the gauge has not been seen to update often enough to tell."""


@dataclass(frozen=True)
class Power:
    source: str
    idle_mw: float
    added_mw: float
    uncertainty_mw: float
    """Half the 95 % interval of `added_mw`. A sensor's own calibration is not in it."""
    gauge_period_ms: float | None = None
    drain_percent_per_hour: float | None = None
    assumed_voltage_v: float | None = None
    """What was used in place of a voltage that the phone gives only in whole volts."""
    rails_mw: dict[str, float] | None = None
    """Each rail's part of `added_mw`."""
    voltage_uncertainty_mw: float = 0
    """How much too high `added_mw` may be, because the voltage was not refreshed under the load."""
    percent_per_mwh: float | None = None
    """The share of the battery that 1 mW uses in an hour. It is None if the battery's capacity is unknown."""

    @property
    def is_faint(self) -> bool:
        """Whether the rise under load is too small to be told from noise."""
        return self.added_mw <= self.uncertainty_mw

    @property
    def faint_text(self) -> str:
        amount = f"{self.added_mw:.3g} +/- {self.uncertainty_mw:.2g} mW"
        return f"its {self.source} showed no clear rise under load ({amount})"

    def clearly_risen(self) -> Power:
        """Raises NoReading if it is faint."""
        if self.is_faint:
            raise NoReading(f"{self.faint_text}. Check that nothing else runs on it")
        return self


def from_counters(monitor: Json) -> Power:
    marks = [(mark["t_ns"] / 1e9, parse_counters(mark["counters"])) for mark in monitor["marks"]]
    if len(marks) != 3 or not marks[0][1] or any(counters.keys() != marks[0][1].keys() for _, counters in marks):
        raise NoReading("it has no readable energy counters")
    (start_s, first), (middle_s, second), (end_s, third) = marks
    idle_mw = _spent_mj(first, second) / (middle_s - start_s)
    load_s = (monitor["load_end_ns"] - monitor["load_start_ns"]) / 1e9
    # The marks lie a little outside the load, and the device idles in between.
    added_mw = (_spent_mj(second, third) - idle_mw * (end_s - middle_s)) / load_s
    step_mj = math.hypot(*(counter.step_mj for counter in third.values()))
    # Three readings show no scatter. Reading them takes the time outside the load, at a power that is not known.
    unsure_mj = step_mj * (1 + load_s / (middle_s - start_s)) + abs(added_mw) * abs(end_s - middle_s - load_s)
    return plausible(Power("rapl", idle_mw, added_mw, unsure_mj / load_s))


def _spent_mj(before: dict[str, Counter], after: dict[str, Counter]) -> float:
    changes = ((after[name].energy_mj - counter.energy_mj, counter.wraps_at_mj) for name, counter in before.items())
    return sum(change + (wrap if change < 0 else 0) for change, wrap in changes)


def has_whole_volts(sample: Json) -> bool:
    return sample.get("voltage_mv") in _WHOLE_VOLTS


def has_power(sample: Json) -> bool:
    return bool(sample.get("current") and (sample.get("voltage_mv", 0) > 1000 or has_whole_volts(sample)))


def milliamps_per_unit(under_load: list[Json]) -> float:
    """The battery is known to be discharging, so whatever sign it shows is this vendor's for that."""
    typical = statistics.median(sample["current"] for sample in under_load)
    return math.copysign(1 if abs(typical) < _LARGEST_MA else 0.001, typical)


def drawn_mw(sample: Json, to_ma: float, cells: int) -> float:
    voltage_v = NOMINAL_VOLTAGE_V if has_whole_volts(sample) else sample["voltage_mv"] / 1000
    return float(sample["current"] * to_ma * voltage_v * cells)


def from_gauge(monitor: Json, cells: int) -> Power:
    samples = list(filter(has_power, monitor["samples"]))
    if any(sample.get("plugged") for sample in monitor["samples"]):
        raise NoReading("its battery was not discharging throughout. Run it without a cable")
    if not samples:
        raise NoReading("it has no battery that reports its current and voltage")
    start_ns, end_ns = monitor["load_start_ns"], monitor["load_end_ns"]
    changes_ns = [new["t_ns"] for old, new in itertools.pairwise(samples) if new["current"] != old["current"]]
    if len(changes_ns) < 3:
        raise WindowTooShort(None)
    period_ns = statistics.median_low(new - old for old, new in itertools.pairwise(changes_ns))
    idle, load = (
        [sample for sample in samples if begin + _PERIODS_DROPPED * period_ns <= sample["t_ns"] <= end]
        for begin, end in ((0, start_ns), (start_ns, end_ns))
    )
    window_ns = min(start_ns, end_ns - start_ns)
    if window_ns < _PERIODS_NEEDED * period_ns or min(len(idle), len(load)) < 2:
        raise WindowTooShort(period_ns / 1e6)

    to_ma = milliamps_per_unit(load)
    idle_mw, load_mw = ([drawn_mw(sample, to_ma, cells) for sample in side] for side in (idle, load))
    updates = window_ns / period_ns - _PERIODS_DROPPED
    uncertainty_mw = 2 * math.sqrt((statistics.variance(idle_mw) + statistics.variance(load_mw)) / updates)
    capacity_mah = _capacity_mah(load[-1])
    drain = capacity_mah and 100 * statistics.fmean(sample["current"] for sample in load) * to_ma / capacity_mah
    added_mw = statistics.fmean(load_mw) - statistics.fmean(idle_mw)
    assumed_v = NOMINAL_VOLTAGE_V if any(map(has_whole_volts, idle + load)) else None
    power = Power("gauge", statistics.fmean(idle_mw), added_mw, uncertainty_mw, period_ns / 1e6, drain, assumed_v)
    sag_mw = _missed_sag_mw(idle, load, to_ma) * cells
    return plausible(replace(power, voltage_uncertainty_mw=sag_mw, percent_per_mwh=_percent_per_mwh(load, cells)))


def _missed_sag_mw(idle: list[Json], load: list[Json], to_ma: float) -> float:
    """A battery's voltage sags under a load, but Android may refresh its reading only once a minute."""
    if load[0]["voltage_mv"] != idle[-1]["voltage_mv"]:
        return 0
    idle_ma, load_ma = (statistics.fmean(sample["current"] for sample in side) * to_ma for side in (idle, load))
    return load_ma * (load_ma - idle_ma) * _CELL_OHMS / 1000


def _percent_per_mwh(samples: list[Json], cells: int) -> float | None:
    if not (samples and (capacity_mah := _capacity_mah(samples[-1]))):
        return None
    voltage_mv = samples[-1].get("voltage_mv", 0)
    return float(100 / (capacity_mah * cells * (voltage_mv / 1000 if voltage_mv > 1000 else NOMINAL_VOLTAGE_V)))


def _capacity_mah(sample: Json) -> float | None:
    if not sample.get("charge") or not sample.get("level_percent"):
        return None
    full = sample["charge"] * 100 / sample["level_percent"]
    return next((mah for mah in (full / 1000, full) if _PLAUSIBLE_MAH[0] <= mah <= _PLAUSIBLE_MAH[1]), None)


def plausible(power: Power) -> Power:
    low_mw, high_mw = _PLAUSIBLE_MW
    if power.idle_mw < low_mw or (power.source == "gauge" and power.idle_mw + power.added_mw > high_mw):
        raise NoReading(f"its {power.source} gave {power.idle_mw:.3g} mW at rest, which cannot be true")
    return power


class TraceFailed(NoReading):
    """This launch's trace is of no use, but the next one's may be."""


@dataclass(frozen=True)
class _Window:
    rails_mw: dict[str, float]
    error_mw: float
    """The standard error of the rails' sum."""


def _rails(monitor: Json) -> dict[str, list[list[int]]]:
    if not monitor.get("rails"):
        raise TraceFailed(f"its power rails could not be read ({monitor.get('rails_error', 'there is no trace')})")
    return dict(monitor["rails"])


def may_lack_rails(monitor: Json) -> bool:
    return len(monitor.get("rails", ())) >= _MAX_RAILS


def from_rails(monitor: Json, cells: int = 1) -> Power:
    rails, start_ns, end_ns = _rails(monitor), monitor["load_start_ns"], monitor["load_end_ns"]
    # The rest's first third is left for the phone to calm down in.
    idle, load = _window(rails, start_ns / 3, start_ns), _window(rails, start_ns, end_ns)
    added_mw = {name: load.rails_mw[name] - idle_mw for name, idle_mw in idle.rails_mw.items()}
    uncertainty_mw = _ERRORS_IN_INTERVAL * math.hypot(idle.error_mw, load.error_mw)
    power = Power("rails", sum(idle.rails_mw.values()), sum(added_mw.values()), uncertainty_mw, rails_mw=added_mw)
    return plausible(replace(power, percent_per_mwh=_percent_per_mwh(monitor.get("samples", []), cells)))


def rails_over_time_mw(monitor: Json, edges_ns: list[int]) -> list[float | None]:
    """Returns the rails' summed power between each pair of edges, or None where they were not read."""
    rails = _rails(monitor)
    first_ns, last_ns = _covered_ns(rails, monitor["load_start_ns"], monitor["load_end_ns"])
    inside_ns = [min(max(t_ns, first_ns), last_ns) for t_ns in edges_ns]
    totals = [(t_ns, sum(_energy_uj(rows, t_ns) for rows in rails.values())) for t_ns in inside_ns]
    return [
        (new_uj - old_uj) * 1e6 / (new_ns - old_ns) if new_ns > old_ns else None
        for (old_ns, old_uj), (new_ns, new_uj) in itertools.pairwise(totals)
    ]


def _covered_ns(rails: dict[str, list[list[int]]], from_ns: float, to_ns: float) -> tuple[float, float]:
    """Returns the part of a window that lies between readings of every rail. Each is read at a time of its own."""
    times_ns = [[t_ns for t_ns, _ in rows if from_ns <= t_ns <= to_ns] for rows in rails.values()]
    first_ns = max(min(times, default=to_ns) for times in times_ns)
    last_ns = min(max(times, default=from_ns) for times in times_ns)
    if last_ns - first_ns <= _MIN_COVERED * (to_ns - from_ns):
        raise TraceFailed("the readings of its power rails cover too little of the measurement")
    return first_ns, last_ns


def _window(rails: dict[str, list[list[int]]], from_ns: float, to_ns: float) -> _Window:
    """Uses only readings from inside the window, so that nothing before or after it is counted."""
    first_ns, last_ns = _covered_ns(rails, from_ns, to_ns)
    span_ns = last_ns - first_ns
    edges_ns = [first_ns + span_ns * index / _SLICES for index in range(_SLICES + 1)]
    at_edges_uj = {name: [_energy_uj(rows, t_ns) for t_ns in edges_ns] for name, rows in rails.items()}
    totals_uj = [sum(energies_uj) for energies_uj in zip(*at_edges_uj.values(), strict=True)]
    slices_mw = [(new - old) * 1e6 * _SLICES / span_ns for old, new in itertools.pairwise(totals_uj)]
    scatter_mw = statistics.stdev(slices_mw) / math.sqrt(_SLICES)
    resolution_mw = statistics.fmean(slices_mw) * _TIME_STEP_NS / span_ns
    rails_mw = {name: (uj[-1] - uj[0]) * 1e6 / span_ns for name, uj in at_edges_uj.items()}
    return _Window(rails_mw, math.hypot(scatter_mw, resolution_mw))


def _energy_uj(rows: list[list[int]], t_ns: float) -> float:
    """Interpolates between the readings on either side of `t_ns`."""
    after = min(max(bisect.bisect(rows, t_ns, key=lambda row: row[0]), 1), len(rows) - 1)
    (old_ns, old_uj), (new_ns, new_uj) = rows[after - 1], rows[after]
    return old_uj + (new_uj - old_uj) * (t_ns - old_ns) / (new_ns - old_ns)
