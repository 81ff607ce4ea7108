"""judge_limit on simulated phones, beside judging one launch.

A test is red if it fails, or is inconclusive and leans towards failing. `noise` describes the phones.
"""

import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import phonerack
from benchmarks import Figure
from benchmarks.noise import SimulatedTest, iteration_terms
from phonerack.spec.metrics import METRICS
from phonerack.spec.policy import Limit
from phonerack.verdict.evidence import Decision
from phonerack.verdict.limits import JudgedLimit

TESTS = 50_000
# The true p90 over the limit, with the bars for passing, for failing and for exiting 1, in percent.
CASES = {
    "10 % of headroom": (0.9, {"at_least": 95}, {"at_most": 2}, {}),
    "20 % of headroom": (0.8, {}, {"at_most": 0.1}, {"at_most": 0.1}),
    "10 % over": (1.1, {}, {"at_least": 98}, {}),
}


def run(folder: Path) -> Iterator[Figure]:
    p90s = np.percentile(iteration_terms(20_000), 90, axis=1)
    statistics = (p90s - np.median(p90s)).tolist()  # the truth is the p90 of a rested, typical launch
    for name, (truth, passing, failing, blocking) in CASES.items():
        chance = random.Random(1)
        verdicts: Counter[str] = Counter()
        launches, single_failures, red = [], 0, 0
        for _ in range(TESTS):
            test = SimulatedTest(chance, statistics)
            judged = phonerack.judge_limit(test.launch, 1 / truth)
            verdicts[judged.verdict] += 1
            launches.append(judged.launches)
            red += Decision.of(
                JudgedLimit(Limit(METRICS["latency_p90_ms"], 1 / truth, False), judged).evidence().findings
            ).blocks
            test.new_night()
            single_failures += test.launch() > 1 / truth
        note = f"{np.mean(launches):.1f} launches on average, {max(launches)} at most"
        yield Figure(f"{name}, passed", 100 * verdicts["pass"] / TESTS, "%", **passing, note=note)
        note = f"one launch alone fails {100 * single_failures / TESTS:.2f} %"
        yield Figure(f"{name}, failed", 100 * verdicts["fail"] / TESTS, "%", **failing, note=note)
        yield Figure(f"{name}, red", 100 * red / TESTS, "%", **blocking)
    chance = random.Random(1)
    judged_all = [phonerack.judge_limit(SimulatedTest(chance, statistics).launch, 3) for _ in range(TESTS)]
    launches = [judged.launches for judged in judged_all]
    note = f"{100 * launches.count(2) / TESTS:.1f} % take 2, and the mean is {np.mean(launches):.2f}"
    yield Figure("threefold headroom, launches of the median test", float(np.median(launches)), at_most=2, note=note)
