"""The race of `phonerack tune` on simulated phones, beside one launch of each setting.

The true latencies of the 12 settings are drawn evenly from a range of 15, 30 or 100 %.
"""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import Figure
from benchmarks.noise import SimulatedTest, iteration_terms
from phonerack.spec.metrics import METRICS
from phonerack.tune.race import Goal, Launches, Race

RACES, SETTINGS = 5_000, 12
GOAL = Goal(METRICS["latency_p50_ms"])
SPREADS_PERCENT = (15, 30, 100)
"""The true latencies are drawn evenly from this far above a base."""


class Phone(Launches[int]):
    def __init__(self, chance: random.Random, medians: list[float], truths: list[float]) -> None:
        self.launches, self._test, self._truths = 0, SimulatedTest(chance, medians), truths

    def value(self, setting: int) -> float:
        self.launches += 1
        return self._test.launch(self._truths[setting])


def run(folder: Path) -> Iterator[Figure]:
    medians = np.median(iteration_terms(20_000), axis=1).tolist()
    chance, settings, most_launches = random.Random(1), range(SETTINGS), 0
    for spread in SPREADS_PERCENT:
        won = chosen = single = 0
        for _ in range(RACES):
            truths = [1 + chance.uniform(0, spread / 100) for _ in settings]
            good = [setting for setting in settings if truths[setting] <= 1.03 * min(truths)]
            phone = Phone(chance, medians, truths)
            race = Race(settings, phone, GOAL, chance)
            won += race.run() in good
            most_launches = max(most_launches, phone.launches)
            chosen += race.confirmed(own=0).best in good
            single += min(settings, key=Phone(chance, medians, truths).value) in good
        note = f"the race alone gives {100 * won / RACES:.1f} %, and one launch each {100 * single / RACES:.1f} %"
        what = f"settings spread over {spread} %, chosen within 3 % of the best"
        yield Figure(what, 100 * chosen / RACES, "%", at_least=97, note=note)
    yield Figure("launches of a race, without its A/B", most_launches, at_most=80)
    phones = (Phone(chance, medians, [1.0] * SETTINGS) for _ in range(RACES))
    outcomes = [Race(settings, phone, GOAL, chance).confirmed(own=0) for phone in phones]
    confirmed = sum(one.best != 0 and 0 not in one.ties for one in outcomes)
    yield Figure("equal settings, a winner was confirmed", 100 * confirmed / RACES, "%", at_most=0.5)
