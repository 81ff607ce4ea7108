"""Power, from the readings of a phone's rails in a launch's idle and load windows."""

from __future__ import annotations

import bisect
import itertools
import math
import statistics
from dataclasses import dataclass

from phonerack.measure.power import NoReading, Power, plausible
from phonerack.support.json_type import Json

_SLICES = 5  # a window is cut into this many, and their scatter gives the uncertainty
_MIN_COVERED = 0.5
_TIME_STEP_NS = 1_000_000  # a reading's time is in whole milliseconds
_MAX_RAILS = 32
MAY_LACK_RAILS = f"Perfetto reads at most {_MAX_RAILS} power rails, and gave that many, so the power may lack some"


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


def from_rails(monitor: Json) -> Power:
    rails, start_ns, end_ns = _rails(monitor), monitor["load_start_ns"], monitor["load_end_ns"]
    # The rest's first third is left for the phone to calm down in.
    idle, load = _window(rails, start_ns / 3, start_ns), _window(rails, start_ns, end_ns)
    added_mw = {name: load.rails_mw[name] - idle_mw for name, idle_mw in idle.rails_mw.items()}
    uncertainty_mw = 2 * math.hypot(idle.error_mw, load.error_mw)
    return plausible(
        Power("rails", sum(idle.rails_mw.values()), sum(added_mw.values()), uncertainty_mw, rails_mw=added_mw)
    )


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
