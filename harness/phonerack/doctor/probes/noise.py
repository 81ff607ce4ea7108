"""Checks how much launches scatter, and says what that means for limits and for an A/B.

Both answers come from running the gate's own rules on simulated launches with that scatter.
"""

from __future__ import annotations

import math
import random
import statistics
from collections.abc import Callable, Sequence

from phonerack.doctor.diagnosis import Diagnosis
from phonerack.doctor.probed_device import LAUNCH_DEADLINE_S, ProbedDevice
from phonerack.subjects.model.protocol.request import Phase, RunPlan
from phonerack.subjects.model.protocol.transcript import Samples
from phonerack.verdict.limits import judge_limit
from phonerack.verdict.votes import judge_regression

_HEADROOMS_PERCENT = (10, 15, 20, 30, 50, 75, 100, 200)
_SLOWDOWNS_PERCENT = (4, 5, 6, 8, 10, 15, 20, 30, 50, 75, 100, 200)
_TRIALS = 100
_PASSES_NEEDED, _CATCHES_NEEDED = 99, 90
_NOISY_PERCENT = 8


def noise(probed: ProbedDevice) -> Diagnosis:
    durations = probed.durations
    timed = Phase(10, 1000, round(durations.noise_timed_s * 1000))
    plan = RunPlan(Phase(3, 20_000, 200), timed, LAUNCH_DEADLINE_S, settle_s=probed.readiness.settle_s)
    return diagnose_noise([probed.samples(plan) for _ in range(durations.noise_launches)])


def diagnose_noise(launches: Sequence[Samples]) -> Diagnosis:
    """Scatter is a fact to plan for, not a fault. It is a warning only if the launches show a cause."""
    scatter = scatter_percent([statistics.median(launch.latencies_ns) for launch in launches])
    headroom, slowdown = headroom_percent(scatter), visible_slowdown_percent(scatter)
    limits = f"leave {headroom} % of headroom" if headroom else "no headroom makes a limit safe"
    ab = f"an A/B sees a slowdown of {slowdown} %" if slowdown else "an A/B misses even a tripled latency"
    message = f"{len(launches)} launches scatter by {scatter:.1f} %: {limits}, and {ab}."
    if any(launch.in_front is False for launch in launches):
        return Diagnosis("warn", f"{message} Something covered the runner in some of them. Leave its screen alone.")
    if len(cores := sorted({launch.cpus_allowed for launch in launches})) > 1:
        cause = f"They were not all allowed the same cores ({' or '.join(cores)})."
        return Diagnosis("warn", f"{message} {cause} Let it cool, and turn off its power saving.")
    hint = " That is high, as when other work runs on it." if scatter > _NOISY_PERCENT else ""
    return Diagnosis("ok", message + hint)


def scatter_percent(medians: Sequence[float]) -> float:
    """The standard deviation of the logs, which for a small scatter is a share of the typical value."""
    return 100 * statistics.stdev(math.log(max(median, 1)) for median in medians)


def headroom_percent(scatter: float) -> int | None:
    """Returns how far above the typical launch a limit must be, to pass 99 times in 100."""
    launch = _simulated(scatter)
    for headroom in _HEADROOMS_PERCENT:
        verdicts = (judge_limit(launch, 1 + headroom / 100).verdict for _ in range(_TRIALS))
        if sum(verdict == "pass" for verdict in verdicts) >= _PASSES_NEEDED:
            return headroom
    return None


def visible_slowdown_percent(scatter: float) -> int | None:
    """Returns the smallest slowdown that an A/B at the default threshold fails 9 times in 10."""
    old = _simulated(scatter)
    for slowdown in _SLOWDOWNS_PERCENT:
        if slowdown < scatter / 2:  # far too small to be seen, and slow to simulate
            continue
        new = _simulated(scatter, slowdown)
        if sum(judge_regression(new, old).verdict == "fail" for _ in range(_TRIALS)) >= _CATCHES_NEEDED:
            return slowdown
    return None


def _simulated(scatter: float, slowdown_percent: int = 0) -> Callable[[], float]:
    draws = random.Random(slowdown_percent)
    return lambda: (1 + slowdown_percent / 100) * draws.lognormvariate(0, scatter / 100)
