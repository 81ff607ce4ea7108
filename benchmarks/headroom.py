"""Limits that `phonerack limits` takes from one night of a simulated phone, judged on the next.

The limit is on the p90, with the default headroom.
"""

import random
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import phonerack
from benchmarks import Figure
from benchmarks.noise import SimulatedTest, iteration_terms
from phonerack.limits.suggestions import Measured
from phonerack.spec.metrics import METRICS
from phonerack.verdict.limits import DEFAULT_HEADROOM_PERCENT

TESTS = 10_000
METRIC = "latency_p90_ms"


def run(folder: Path) -> Iterator[Figure]:
    p90s = np.percentile(iteration_terms(20_000), 90, axis=1).tolist()
    for count in 1, 2, 3, 5, 10:
        chance, headrooms = random.Random(1), []
        verdicts: Counter[str] = Counter()
        for _ in range(TESTS):
            test = SimulatedTest(chance, p90s)
            values = [test.launch() for _ in range(count)]
            launches = [{METRIC: one} for one in values]
            night = Measured("phone", "cpu", {METRIC: statistics.median(values)}, launches, METRICS, None, None)
            suggested = night.suggestion(METRIC, DEFAULT_HEADROOM_PERCENT)
            headrooms.append(suggested.headroom_percent)
            test.new_night()
            verdicts[phonerack.judge_limit(test.launch, suggested.limit).verdict] += 1
        note = f"{100 * verdicts['fail'] / TESTS:.2f} % failed; median headroom {statistics.median(headrooms):.0f} %"
        yield Figure(f"from {count} launches, passed", 100 * verdicts["pass"] / TESTS, "%", at_least=98, note=note)
