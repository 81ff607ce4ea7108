"""100 seeded faults on virtual phones, 20 to a run."""

import os
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from tests.project import Project
from tests.rack import assets, chaos

RUNS, FAULTS_PER_RUN = 5, 20
LATEST_S = {"push": 0.05, "install": 0.5, "inference": 0.3}


def run(folder: Path) -> Iterator[Figure]:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    chance, wrong = random.Random(0), 0
    verdicts: Counter[str] = Counter()
    for number in range(RUNS):
        stages = chance.choices(chaos.STAGES, k=FAULTS_PER_RUN)
        victims = [(chance.choice(list(chaos.FAULTS)), stage, chance.uniform(0, LATEST_S[stage])) for stage in stages]
        problems, records = chaos.run(Project(folder / str(number)), victims, f"aar={assets.desktop_aar()}")
        print(*problems, sep="\n", end="", flush=True)
        wrong += len(problems)
        verdicts.update(record["verdict"] for record in records)
    note = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    yield Figure("missing or wrong results", wrong, f"of {verdicts.total()}", at_most=0, note=note)
