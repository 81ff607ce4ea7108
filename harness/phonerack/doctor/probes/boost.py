"""Finds the end of the boost that a phone gives an app as it starts."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from phonerack.doctor.diagnosis import Diagnosis
from phonerack.doctor.probed_device import ProbedDevice
from phonerack.doctor.probes.load import CLOCKS_AND_TIME, Load, Snapshot, watched_load
from phonerack.measure.clocks import CAPPED_BELOW

LAUNCHES_TO_AGREE = 3
MIN_POINTS = 8
_POLL_S = 0.15
_MIN_WORTH = 1.05
_MIN_CLOCK_RISE = 1.08
_EDGE_POINTS = 3
_MARGIN_S = 0.5


@dataclass(frozen=True)
class Step:
    """A sudden change in the clocks or the latency."""

    at_s: float
    size_percent: float


def boost(probed: ProbedDevice) -> Diagnosis:
    loads: list[Load] = []
    while not loads or needs_another_load(loads):
        loads.append(watched_load(probed, probed.staged.session, probed.durations.boost_s, CLOCKS_AND_TIME, _POLL_S))
    return diagnose_boost(loads, probed.readiness.settle_s)


def needs_another_load(loads: Sequence[Load]) -> bool:
    """Whether only the latency shows a boost so far, and too few launches agree on it."""
    loads = list(map(_before_any_cap, loads))
    if clock_step(loads[0].snapshots) or len(loads) >= LAUNCHES_TO_AGREE:
        return False
    return repeated_latency_step(loads) is not None


def diagnose_boost(loads: Sequence[Load], settle_s: float) -> Diagnosis:
    if len(loads[0].latencies) < MIN_POINTS:
        return Diagnosis("fail", "too few runs ended under load to show a boost. Stop whatever else runs on it.")
    loads = list(map(_before_any_cap, loads))
    first = loads[0]
    in_clocks, in_latency = clock_step(first.snapshots), repeated_latency_step(loads)
    if in_clocks:
        end_s, worth = in_clocks.at_s, f"raises the clocks by {in_clocks.size_percent:.0f} %"
        if in_latency and abs(in_latency.at_s - end_s) <= _MARGIN_S:
            worth = f"is worth {in_latency.size_percent:.0f} %"
    elif in_latency and len(loads) >= LAUNCHES_TO_AGREE:
        end_s, worth = in_latency.at_s, f"is worth {in_latency.size_percent:.0f} %"
    else:
        where = "latency or its clocks" if any(snapshot.now_khz for snapshot in first.snapshots) else "latency"
        seen_s = max((t_s for t_s, _ in first.latencies), default=0)
        return Diagnosis("ok", f"no launch boost shows in its {where} over {seen_s:.0f} s.")
    found = f"the launch boost ends at {end_s:.1f} s and {worth}"
    if end_s <= settle_s:
        return Diagnosis("ok", f"{found}. Tests wait {settle_s:g} s, which is enough.")
    needed_s = math.ceil(end_s + _MARGIN_S)
    message = f"{found}, but tests wait only {settle_s:g} s. Set settle_s: {needed_s}."
    return Diagnosis("warn", message, {"settle_s": needed_s})


def clock_step(snapshots: Sequence[Snapshot]) -> Step | None:
    """Finds where the clocks, which began above all that they showed in the load's last quarter, came down."""
    totals = [(snapshot.t_s, sum(snapshot.now_khz.values())) for snapshot in snapshots if snapshot.now_khz]
    if len(totals) < 4:
        return None
    late_khz = [khz for _, khz in totals[-max(len(totals) // 4, 2) :]]
    is_high = [khz > _MIN_CLOCK_RISE * max(late_khz) for _, khz in totals]
    # One low snapshot does not end it, because a governor can dip for a moment.
    end = next(index for index in range(len(totals)) if not any(is_high[index : index + 2]))
    if end == 0:
        return None
    early_khz = statistics.median(khz for _, khz in totals[:end])
    return Step((totals[end - 1][0] + totals[end][0]) / 2, 100 * (early_khz / statistics.median(late_khz) - 1))


def latency_step(latencies: Sequence[tuple[float, float]]) -> Step | None:
    """Finds a sudden and lasting rise. A slow climb is heat, and a rise that passes is other work."""
    values = [latency_ms for _, latency_ms in latencies]
    splits = range(_EDGE_POINTS, len(values) - max(_EDGE_POINTS, len(values) // 8) + 1)
    if not splits:
        return None
    split = min(splits, key=lambda index: _spread(values[:index]) + _spread(values[index:]))
    early, late = sorted(values[:split]), sorted(values[split:])
    early_ms, late_ms = statistics.median(early), statistics.median(late)
    before, after = values[split - _EDGE_POINTS : split], values[split : split + _EDGE_POINTS]
    is_sudden = statistics.median(after) - statistics.median(before) >= (late_ms - early_ms) / 2
    is_lasting = early[-1 - len(early) // 4] < late[len(late) // 10]
    if late_ms < _MIN_WORTH * early_ms or not is_sudden or not is_lasting:
        return None
    return Step(latencies[split - 1][0], 100 * (late_ms / early_ms - 1))


def _spread(values: Sequence[float]) -> float:
    middle = statistics.median(values)
    return sum(abs(value - middle) for value in values)


def repeated_latency_step(loads: Sequence[Load]) -> Step | None:
    """Other work can slow one launch at any moment. A boost ends at the same moment in each."""
    steps = [step for load in loads if (step := latency_step(load.latencies))]
    if len(steps) < len(loads):
        return None
    times_s = [step.at_s for step in steps]
    if max(times_s) - min(times_s) > max(0.3, 0.15 * max(times_s)):
        return None
    return Step(max(times_s), statistics.median(step.size_percent for step in steps))


def _before_any_cap(load: Load) -> Load:
    """A cap for the load's own heat lowers the clocks too, and no `settle_s` avoids that."""
    for earlier, snapshot in itertools.pairwise(load.snapshots):
        if any(
            khz < CAPPED_BELOW * load.snapshots[0].limit_khz.get(core, 0) for core, khz in snapshot.limit_khz.items()
        ):
            snapshots = [one for one in load.snapshots if one.t_s <= earlier.t_s]
            return Load(snapshots, [point for point in load.latencies if point[0] <= earlier.t_s])
    return load
