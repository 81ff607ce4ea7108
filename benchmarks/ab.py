"""The A/B of a changed model, as the gate runs it: on simulated phones, and on a real rack's noise if that is given.

Turns are simulated at their worst: they cancel nothing, so the two sides of a process scatter as two launches do.
PHONERACK_NOISE names a JSON file whose `series` are lists of residuals of the log of a time.

The manual's replay uses 78 series from the public results of Mozilla's rack of Galaxy A55 phones
(mozilla/performance-data). That data states no licence, so it is not in this repository. Each test draws one series,
and each launch one value from it. Its benchmark is JavaScript and spans 82 phones, so it is harsher than one phone.
"""

import functools
import json
import math
import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import phonerack
from benchmarks import Figure
from benchmarks.noise import SimulatedTest, iteration_terms
from phonerack.spec.metrics import DEFAULT_THRESHOLD_PERCENT, Metric
from phonerack.spec.policy import Threshold
from phonerack.verdict.alternation import Alternation, Sample
from phonerack.verdict.regression import LEVEL_NIGHTS, MAX_PAIRS, leans_to_fail

UNCHANGED_TESTS, CHANGED_TESTS, MANY_METRICS, A_PROGRAMS_METRICS = 100_000, 10_000, 5, 20
Launch = Callable[[float], float]
"""One launch of one test, with this slowdown."""


class Outcomes:
    """Each of several metrics has noise of its own, which is the worst case for their false alarms."""

    def __init__(self, new_test: Callable[[], Launch], slowdown: float, in_turns: bool, metrics: int = 1) -> None:
        thresholds = [Threshold(Metric(str(number), ""), DEFAULT_THRESHOLD_PERCENT) for number in range(metrics)]
        self._verdicts, starts, red = [], [], 0
        for _ in range((UNCHANGED_TESTS if slowdown == 1 else CHANGED_TESTS) // metrics):
            side = functools.partial(_sample, {one.metric.name: new_test() for one in thresholds}, in_turns)
            sides = Alternation(functools.partial(side, slowdown, 1), functools.partial(side, 1, slowdown))
            judged = [one for _, one in sides.judge(thresholds)]
            verdicts = {one.verdict for one in judged}
            self._verdicts.append(next(one for one in ("fail", "inconclusive", "pass") if one in verdicts))
            starts.append(len(sides.olds) + len(sides.news))
            undecided = (one for one in judged if one.verdict == "inconclusive")
            red += "fail" in verdicts or any(leans_to_fail(one, DEFAULT_THRESHOLD_PERCENT) for one in undecided)
        self.red_percent = 100 * red / len(starts)
        """How many of the runs exit 1."""
        self.launches = float(np.mean(starts))
        self.note = f"{self.percent('inconclusive'):.1f} % inconclusive, {self.launches:.1f} launches on average"

    def percent(self, verdict: str) -> float:
        return 100 * self._verdicts.count(verdict) / len(self._verdicts)


def _sample(launches: dict[str, Launch], in_turns: bool, own: float, others: float, wants_turns: bool) -> Sample:
    slowdowns = (own, own, others) if in_turns and wants_turns else (own,)
    return Sample(*({name: launch(slowdown) for name, launch in launches.items()} for slowdown in slowdowns))


def run(folder: Path) -> Iterator[Figure]:
    statistics, chance = np.median(iteration_terms(20_000), axis=1).tolist(), random.Random(3)

    def new_test() -> Launch:
        return SimulatedTest(chance, statistics).launch

    for how, in_turns in {"separate launches": False, "turns": True}.items():
        equal, small, large = (Outcomes(new_test, by, in_turns) for by in (1, 1.05, 1.5))
        yield Figure(f"simulated {how}, false alarms", equal.percent("fail"), "%", at_most=0.05, note=equal.note)
        yield Figure("  red without a change", equal.red_percent, "%", note=f"{small.red_percent:.1f} % at +5 %")
        yield Figure("  launches without a change", equal.launches, at_most=16.5 if in_turns else None)
        yield Figure("  caught at +5 %", small.percent("fail"), "%", at_least=92, note=small.note)
        yield Figure("  launches at +50 %", large.launches, at_most=11, note=f"{large.percent('fail'):.2f} % caught")
        many = Outcomes(new_test, 1, in_turns, MANY_METRICS)
        yield Figure(f"  false alarms with {MANY_METRICS} metrics", many.percent("fail"), "%", at_most=0.05)
    if path := os.environ.get("PHONERACK_NOISE"):
        yield from _on_real_noise(json.loads(Path(path).read_bytes())["series"], chance)
    else:
        print("     PHONERACK_NOISE is not set, so no real noise was tried")


def _on_real_noise(all_series: list[list[float]], chance: random.Random) -> Iterator[Figure]:
    def new_test() -> Launch:
        series = chance.choice(all_series)
        return lambda slowdown: slowdown * math.exp(chance.choice(series))

    for how, in_turns in {"separate launches": False, "turns": True}.items():
        equal, slower = Outcomes(new_test, 1, in_turns), Outcomes(new_test, 1.1, in_turns)
        yield Figure(f"real noise, {how}, false alarms", equal.percent("fail"), "%", note=equal.note)
        yield Figure(
            "  caught at +10 %", slower.percent("fail"), "%", at_least=None if in_turns else 90, note=slower.note
        )
        yield Figure("  passed at +10 %", slower.percent("pass"), "%", at_most=1)
        yield Figure("  red without a change", equal.red_percent, "%", at_most=1 if in_turns else 0.5)
        yield Figure("  green at +10 %", 100 - slower.red_percent, "%", at_most=3 if in_turns else 2)
    yield a_program_on_real_noise(all_series, chance)
    passed = sum(_screened(new_test(), 1.1) == "pass" for _ in range(CHANGED_TESTS))
    yield Figure("real noise, passed at +10 % by judge_regression with a history", 100 * passed / CHANGED_TESTS, "%")


def a_program_on_real_noise(all_series: list[list[float]], chance: random.Random) -> Figure:
    def new_metric() -> Launch:
        series = chance.choice(all_series)
        return lambda slowdown: math.exp(chance.choice(series))

    equal = Outcomes(new_metric, 1, in_turns=False, metrics=A_PROGRAMS_METRICS)
    what = f"real noise, an equal program with {A_PROGRAMS_METRICS} metrics is red"
    return Figure(what, equal.red_percent, "%", at_most=2, note=equal.note)


def _screened(launch: Launch, slowdown: float) -> str:
    history = [sorted(launch(1) for _ in range(3))[1] for _ in range(LEVEL_NIGHTS)]
    sides = functools.partial(launch, slowdown), functools.partial(launch, 1)
    return phonerack.judge_regression(*sides, history, max_pairs=MAX_PAIRS).verdict
