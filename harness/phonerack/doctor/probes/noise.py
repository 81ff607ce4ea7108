"""Checks how much launches scatter, and says what that means for limits and for an A/B.

The answers come from running the gate's own rules on simulated launches with that scatter.
"""

from __future__ import annotations

import math
import random
import statistics
from collections.abc import Callable, Sequence

from phonerack.doctor.diagnosis import Diagnosis
from phonerack.doctor.probed_device import LAUNCH_DEADLINE_S, ProbedDevice
from phonerack.spec.metrics import DEFAULT_THRESHOLD_PERCENT, METRICS
from phonerack.spec.policy import Threshold
from phonerack.subjects.model.protocol.request import Phase, RunPlan
from phonerack.subjects.model.protocol.transcript import Samples
from phonerack.subjects.model.turns import values_in_turns, why_unfair, with_turns
from phonerack.verdict.alternation import Alternation, Sample, judge_regression
from phonerack.verdict.limits import judge_limit

_HEADROOMS_PERCENT = (10, 15, 20, 30, 50, 75, 100, 200)
_SLOWDOWNS_PERCENT = (4, 5, 6, 8, 10, 15, 20, 30, 50, 75, 100, 200)
_TRIALS = 100
_PASSES_NEEDED, _CATCHES_NEEDED = 99, 90
_NOISY_PERCENT = 8
_LEAST_RATIOS = 2


def noise(probed: ProbedDevice) -> Diagnosis:
    """Each launch runs the small model alone, and then in turns with a second copy of itself."""
    durations, staged = probed.durations, probed.staged
    timed = Phase(10, 1000, round(durations.noise_timed_s * 1000))
    plan = RunPlan(Phase(3, 20_000, 200), timed, LAUNCH_DEADLINE_S, settle_s=probed.readiness.settle_s)
    alone = staged.request(staged.session, plan)
    launches = [probed.launch(with_turns(alone, alone, 20)).samples() for _ in range(durations.noise_launches)]
    fair = [launch for launch in launches if not why_unfair(launch)]
    pairs = (values_in_turns(launch, staged.workload, staged.workload) for launch in fair)
    return diagnose_noise(launches, [second["latency_p50_ms"] / first["latency_p50_ms"] for first, second in pairs])


def diagnose_noise(launches: Sequence[Samples], ratios_in_turns: Sequence[float]) -> Diagnosis:
    """Scatter is a fact to plan for, not a fault. It is a warning only if the launches show a cause."""
    scatter = scatter_percent([statistics.median(launch.latencies_ns) for launch in launches])
    headroom, slowdown = headroom_percent(scatter), visible_slowdown_percent(scatter)
    limits = f"leave {headroom} % of headroom" if headroom else "no headroom makes a limit safe"
    apart = _ab_text("With separate launches", math.sqrt(2) * scatter, slowdown)
    message = (
        f"{len(launches)} launches scatter by {scatter:.1f} %: {limits}. {apart} {_in_turns_text(ratios_in_turns)}"
    )
    if any(launch.in_front is False for launch in launches):
        return Diagnosis("warn", f"{message} Something covered the runner in some of them. Leave its screen alone.")
    if len(cores := sorted({launch.cpus_allowed for launch in launches})) > 1:
        cause = f"They were not all allowed the same cores ({' or '.join(cores)})."
        return Diagnosis("warn", f"{message} {cause} Let it cool, and turn off its power saving.")
    hint = " That is high, as when other work runs on it." if scatter > _NOISY_PERCENT else ""
    return Diagnosis("ok", message + hint)


def _in_turns_text(ratios: Sequence[float]) -> str:
    if len(ratios) < _LEAST_RATIOS:
        return "Two models cannot take fair turns here, so every A/B uses separate launches."
    # The two are the same model, so any change is an error, even one that every launch shows.
    scatter = 100 * math.sqrt(statistics.fmean(math.log(ratio) ** 2 for ratio in ratios))
    return _ab_text("In turns", scatter, visible_in_turns_percent(scatter))


def _ab_text(how: str, scatter: float, slowdown: float | None) -> str:
    sees = f"sees a slowdown of {slowdown:g} %" if slowdown else "misses even a tripled latency"
    return f"{how}, a measured change scatters by {scatter:.1f} %, and an A/B {sees}."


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


def visible_in_turns_percent(scatter: float) -> float | None:
    """The same for sides that take turns. A slowdown of under 4 % gets a threshold of half its size."""
    for slowdown in (one for one in (1, 2, 3, *_SLOWDOWNS_PERCENT) if one >= scatter / 2):
        threshold = DEFAULT_THRESHOLD_PERCENT if slowdown > DEFAULT_THRESHOLD_PERCENT else slowdown / 2
        ratio = _simulated(scatter, slowdown)
        if sum(_verdict_in_turns(ratio, threshold) == "fail" for _ in range(_TRIALS)) >= _CATCHES_NEEDED:
            return slowdown
    return None


def _verdict_in_turns(ratio: Callable[[], float], threshold_percent: float) -> str:
    metric = METRICS["latency_p50_ms"]
    one = {metric.name: 1.0}
    sides = Alternation(
        lambda _: Sample(one, {metric.name: ratio()}, one), lambda _: Sample(one, one, {metric.name: ratio()})
    )
    return next(sides.judge([Threshold(metric, threshold_percent)]))[1].verdict


def _simulated(scatter: float, slowdown_percent: float = 0) -> Callable[[], float]:
    draws = random.Random(slowdown_percent)
    return lambda: (1 + slowdown_percent / 100) * draws.lognormvariate(0, scatter / 100)
