"""judge_regression on simulated phones, beside pytest-benchmark's rule of 5 % over one stored run.

After 20 nights, it screens three launches against the history, and makes an A/B only for a suspect. On the real noise
of `ab`, that screen lets 1.4 % of 10 % slowdowns pass. The gate therefore never screens a model that has changed.
"""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import phonerack
from benchmarks import Figure
from benchmarks.noise import SimulatedTest, iteration_terms

UNCHANGED_TESTS, CHANGED_TESTS, NIGHTS = 200_000, 20_000, 20
BARS = {1.05: 65, 1.10: 97, 1.20: 99}


def one_test(chance: random.Random, statistics: list[float], slowdown: float) -> tuple[str, int, bool]:
    """Our verdict and launches, and whether the peer's rule fails it."""
    test, history, launches = SimulatedTest(chance, statistics), [], 0
    for _ in range(NIGHTS):
        history.append(sorted(test.launch() for _ in range(3))[1])
        test.new_night()
    stored = test.launch()
    test.new_night()
    peer_fails = test.launch(slowdown) > 1.05 * stored
    test.new_night()

    def launch(factor: float) -> float:
        nonlocal launches
        if (launches := launches + 1) == 4:
            test.begin_confirmation()
        return test.launch(factor)

    return (
        phonerack.judge_regression(lambda: launch(slowdown), lambda: launch(1), history).verdict,
        launches,
        peer_fails,
    )


def run(folder: Path) -> Iterator[Figure]:
    statistics, chance = np.median(iteration_terms(20_000), axis=1).tolist(), random.Random(2)
    verdicts, launches, peer = zip(*(one_test(chance, statistics, 1) for _ in range(UNCHANGED_TESTS)), strict=True)
    per_500 = 500 / UNCHANGED_TESTS
    note = f"the peer: {sum(peer) * per_500:.0f}; inconclusive: {verdicts.count('inconclusive') * per_500:.2f}"
    yield Figure("false alarms per 500 unchanged tests", verdicts.count("fail") * per_500, at_most=0.1, note=note)
    yield Figure("launches per unchanged test", float(np.mean(launches)), at_most=6)
    for slowdown, bar in BARS.items():
        verdicts, _, peer = zip(*(one_test(chance, statistics, slowdown) for _ in range(CHANGED_TESTS)), strict=True)
        caught = 100 * verdicts.count("fail") / CHANGED_TESTS
        yield Figure(
            f"caught at {slowdown - 1:+.0%}", caught, "%", at_least=bar, note=f"the peer: {100 * np.mean(peer):.0f} %"
        )
