"""Finds the temperature from which a phone caps its clocks, and whether tests would be told of that."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Sequence

from phonerack.doctor.diagnosis import Diagnosis
from phonerack.doctor.probed_device import ProbedDevice
from phonerack.doctor.probes.load import CLOCKS_AND_TIME, Snapshot, parse_snapshot, watched_load
from phonerack.spec.devices import Readiness
from phonerack.subjects.model.protocol.request import Session

_POLL_S = 0.4
_LIFT_S = 15  # a Galaxy S26 Ultra lifts the cap for its die's heat in about 6 s
_CUT = 0.9
_MARGIN_C = 1
_COOL_C = 32  # a limit below this would have tests wait for a temperature that a lit phone may never reach


def heat(probed: ProbedDevice) -> Diagnosis:
    script = f"{CLOCKS_AND_TIME}; dumpsys thermalservice; dumpsys battery"
    # The runtime's own number of threads warms the phone as a test that names none would.
    load = watched_load(probed, Session(), probed.durations.heat_s, script, _POLL_S)
    at_rest: list[Snapshot] = []
    deadline = time.monotonic() + min(_LIFT_S, probed.durations.heat_s)
    while is_capped_at_end([*load.snapshots, *at_rest]) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
        if snapshot := parse_snapshot(probed.shell(script, "reporting its clocks").stdout, 0):
            at_rest.append(snapshot)
    return diagnose_heat(load.snapshots, probed.readiness, at_rest)


def diagnose_heat(snapshots: Sequence[Snapshot], limits: Readiness, at_rest: Sequence[Snapshot] = ()) -> Diagnosis:
    """`snapshots` are from the load, and `at_rest` from the seconds after it."""
    if len(snapshots) < 2:
        return Diagnosis("fail", "its shell gave no readings during the load. Stop whatever else runs on it.")
    shares = _limit_shares(snapshots)
    # Two snapshots in a row, because some phones lower a limit for a moment at any temperature.
    cuts = (index for index, pair in enumerate(itertools.pairwise(shares)) if max(pair) < _CUT)
    onset = next(cuts, None)
    if onset is None:
        return _uncapped(snapshots)
    snapshot, celsius = snapshots[onset], snapshots[onset].temperature_c
    cap = f"clocks are capped to {100 * min(shares):.0f} % of their top"
    if _lifts_while_as_warm([*snapshots, *at_rest], len(snapshots), celsius):
        return Diagnosis(
            "ok",
            f"{cap} under load. The cap lifts while the phone is still as warm, so it follows the chip's own heat and"
            " no max_temperature_c avoids it. Tests count it, as an app gets it too, and wait for it to lift.",
        )
    if celsius is not None:
        cap += f" from {celsius:.1f} C" if onset else f" at {celsius:.1f} C, and perhaps from lower down"
    if (snapshot.thermal_status or 0) > limits.max_thermal_status:
        return Diagnosis("ok", f"{cap}. Its thermal status is then {snapshot.thermal_status}, so tests wait for it.")
    if celsius is None:
        return Diagnosis("warn", f"{cap} under load, and it reports no temperature to wait for. Give it a fan.")
    if celsius < _COOL_C:
        fix = "It is too cool for heat to be the likely cause. Choose the fastest mode in its battery settings."
        return Diagnosis("warn", f"{cap}. {fix}")
    highest_c = math.floor(celsius - _MARGIN_C)
    if limits.max_temperature_c <= highest_c:
        return Diagnosis("ok", f"{cap}. Tests start only up to {limits.max_temperature_c:g} C, which is low enough.")
    unseen = (
        "with no thermal status" if snapshot.thermal_status is None else f"at thermal status {snapshot.thermal_status}"
    )
    return Diagnosis("warn", f"{cap}, {unseen}. Set max_temperature_c: {highest_c}.", {"max_temperature_c": highest_c})


def is_capped_at_end(snapshots: Sequence[Snapshot]) -> bool:
    return bool(snapshots) and _limit_shares(snapshots)[-1] < _CUT


def _lifts_while_as_warm(snapshots: Sequence[Snapshot], first_at_rest: int, onset_c: float | None) -> bool:
    """Whether the cap lifted with no cooling. One that follows the skin lifts only once the skin is cooler."""
    at_rest = list(zip(snapshots, _limit_shares(snapshots), strict=True))[first_at_rest:]
    lifted = next((one for one, share in at_rest if one.limit_khz and share >= _CUT), None)
    return lifted is not None and (onset_c is None or (lifted.temperature_c or 0) >= onset_c)


def _limit_shares(snapshots: Sequence[Snapshot]) -> list[float]:
    """Returns for each snapshot the limit of its most capped core, as a share of the best that the core can do."""
    best_khz: dict[str, int] = {}
    for snapshot in snapshots:
        for core, khz in (*snapshot.top_khz.items(), *snapshot.limit_khz.items()):
            best_khz[core] = max(khz, best_khz.get(core, 0))
    return [min((khz / best_khz[core] for core, khz in one.limit_khz.items()), default=1) for one in snapshots]


def _uncapped(snapshots: Sequence[Snapshot]) -> Diagnosis:
    temperatures_c = [snapshot.temperature_c for snapshot in snapshots if snapshot.temperature_c is not None]
    statuses = [snapshot.thermal_status for snapshot in snapshots if snapshot.thermal_status is not None]
    has_limits = any(snapshot.limit_khz for snapshot in snapshots)
    if not has_limits and not statuses:
        return Diagnosis(
            "warn",
            "it shows neither a thermal status nor its clocks' limits, so tests cannot see it throttle. Give it a fan,"
            " and keep max_temperature_c low.",
        )
    facts = ["its clocks were not capped" if has_limits else "its clocks' limits cannot be read"]
    if statuses:
        facts.append(f"its highest thermal status was {max(statuses)}")
    if temperatures_c:
        facts.append(f"it reached {max(temperatures_c):.1f} C")
    return Diagnosis("ok", f"in {snapshots[-1].t_s:.0f} s of load, {'; '.join(facts)}.")
