"""A simulated phone: log latency = slowdown + night + bad + thermal + launch + little + iteration.

The terms are assumptions about phones, and not measurements. Each test draws its own sizes for them.

- night: normal, once a night, with an sd from 0.5 to 2 %.
- bad: 3 % of nights are 5 to 15 % slower, and half of those stay so for a confirmation.
- thermal: launch k gains D (1 - exp(-k/4)), with D from 0 to 4 %.
- launch: normal, with an sd from 1 to 4 %.
- little: a slow core costs a factor from 1.3 to 2, on 10 % of launches for a quarter of tests, and else on 1 %.
- iteration: AR(1) with rho 0.5 and sd 2 %, a ramp of 1 %, and spikes of 15 % on average in 2 % of calls.
"""

import math
import random

import numpy as np
from numpy.typing import NDArray


def iteration_terms(launches: int, runs: int = 100, seed: int = 0) -> NDArray[np.float64]:
    """AR(1) noise, a slow ramp, and spikes."""
    generator = np.random.default_rng(seed)
    terms = generator.normal(0, 0.02, (launches, runs))
    for run in range(1, runs):
        terms[:, run] = 0.5 * terms[:, run - 1] + math.sqrt(1 - 0.5**2) * terms[:, run]
    spikes = (generator.random(terms.shape) < 0.02) * generator.exponential(0.15, terms.shape)
    return terms + np.linspace(0, 0.01, runs) + spikes


class SimulatedTest:
    """`statistics` is a pool of launches' own statistic (a median, a p90) of the iteration term."""

    def __init__(self, chance: random.Random, statistics: list[float]) -> None:
        self._chance, self._statistics = chance, statistics
        self._night_sd = chance.uniform(0.005, 0.02)
        self._heat = chance.uniform(0, 0.04)
        self._launch_sd = chance.uniform(0.01, 0.04)
        self._little_rate = 0.10 if chance.random() < 0.25 else 0.01
        self._little = math.log(chance.uniform(1.3, 2))
        self.new_night()

    def new_night(self) -> None:
        self._night = self._chance.gauss(0, self._night_sd)
        self._bad = self._chance.uniform(0.05, 0.15) if self._chance.random() < 0.03 else 0.0
        self._launches = 0

    def begin_confirmation(self) -> None:
        self._bad *= self._chance.random() < 0.5
        self._launches = 0

    def launch(self, slowdown: float = 1.0) -> float:
        chance = self._chance
        thermal = self._heat * (1 - math.exp(-self._launches / 4))
        self._launches += 1
        little = self._little * (chance.random() < self._little_rate)
        own = chance.gauss(0, self._launch_sd) + chance.choice(self._statistics)
        return slowdown * math.exp(self._night + self._bad + thermal + little + own)
