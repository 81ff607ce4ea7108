"""The A/B of a changed model, as the gate runs it: on simulated phones, and on a real rack's noise if that is given.

PHONERACK_NOISE names a JSON file whose `series` are lists of residuals of the log of a time.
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
from phonerack.spec.metrics import DEFAULT_THRESHOLD_PERCENT
from phonerack.verdict.regression import LEVEL_NIGHTS, MAX_PAIRS, leans_to_fail

UNCHANGED_TESTS, CHANGED_TESTS = 100_000, 10_000
Launch = Callable[[float], float]
"""One launch of one test, with this slowdown."""


class Outcomes:
    def __init__(self, new_test: Callable[[], Launch], slowdown: float, nights: int = 0) -> None:
        self._verdicts, pairs, red = [], [], 0
        for _ in range(UNCHANGED_TESTS if slowdown == 1 else CHANGED_TESTS):
            launch = new_test()
            history = [sorted(launch(1) for _ in range(3))[1] for _ in range(nights)]
            sides = functools.partial(launch, slowdown), functools.partial(launch, 1)
            judged = phonerack.judge_regression(*sides, history, max_pairs=MAX_PAIRS)
            self._verdicts.append(judged.verdict)
            pairs.append(judged.pairs)
            is_blocking = judged.verdict == "inconclusive" and leans_to_fail(judged, DEFAULT_THRESHOLD_PERCENT)
            red += judged.verdict == "fail" or is_blocking
        self.red_percent = 100 * red / len(pairs)
        """How many of the runs exit 1."""
        self.launches = 2 * float(np.mean(pairs))
        self.note = f"{self.percent('inconclusive'):.1f} % inconclusive, {self.launches:.1f} launches on average"

    def percent(self, verdict: str) -> float:
        return 100 * self._verdicts.count(verdict) / len(self._verdicts)


def run(folder: Path) -> Iterator[Figure]:
    statistics, chance = np.median(iteration_terms(20_000), axis=1).tolist(), random.Random(3)
    equal, small, large = (Outcomes(lambda: SimulatedTest(chance, statistics).launch, by) for by in (1, 1.05, 1.5))
    yield Figure("simulated, false alarms", equal.percent("fail"), "%", at_most=0.05, note=equal.note)
    yield Figure("simulated, red without a change", equal.red_percent, "%", note=f"{small.red_percent:.1f} % at +5 %")
    yield Figure("simulated, caught at +5 %", small.percent("fail"), "%", at_least=92, note=small.note)
    yield Figure(
        "simulated, launches at +50 %", large.launches, at_most=11, note=f"{large.percent('fail'):.2f} % caught"
    )
    if path := os.environ.get("PHONERACK_NOISE"):
        yield from _on_real_noise(json.loads(Path(path).read_bytes())["series"], chance)
    else:
        print("     PHONERACK_NOISE is not set, so no real noise was tried")


def _on_real_noise(all_series: list[list[float]], chance: random.Random) -> Iterator[Figure]:
    def new_test() -> Launch:
        series = chance.choice(all_series)
        return lambda slowdown: slowdown * math.exp(chance.choice(series))

    equal, slower = Outcomes(new_test, 1), Outcomes(new_test, 1.1)
    yield Figure("real noise, false alarms", equal.percent("fail"), "%", note=equal.note)
    yield Figure("real noise, caught at +10 %", slower.percent("fail"), "%", at_least=90, note=slower.note)
    yield Figure("real noise, passed at +10 %", slower.percent("pass"), "%", at_most=1)
    yield Figure("real noise, red without a change", equal.red_percent, "%", at_most=0.5)
    yield Figure("real noise, green at +10 %", 100 - slower.red_percent, "%", at_most=2)
    screened = Outcomes(new_test, 1.1, LEVEL_NIGHTS)
    note = f"{screened.percent('fail'):.1f} % caught"
    yield Figure("the same, with a history given to judge_regression", screened.percent("pass"), "%", note=note)
