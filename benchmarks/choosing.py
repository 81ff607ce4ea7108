"""Whether `bench` and `tune` see a tie where there is none to choose, and a winner where there is one.

The ties use real inference beside a busy process, on a virtual phone whose providers all run the CPU's code.
"""

import contextlib
import json
import os
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from benchmarks.turns import cnn, neighbours
from tests import models
from tests.project import Project
from tests.rack.recording_aar import recording_aar
from tests.rack.virtual import VirtualRack
from tests.scripted.choosing import BETTER, bench, give_providers, tune
from tests.scripted.lab import ScriptedLab

TRIES, SIMULATED_TRIES = 20, 200


def run(folder: Path) -> Iterator[Figure]:
    project = Project(folder)
    with contextlib.chdir(folder):
        yield from _wins(project)
    yield from _ties(project)


def _wins(project: Project) -> Iterator[Figure]:
    project.write("m.onnx", models.layers(2, 16))
    counts: Counter[str] = Counter()
    for seed in range(SIMULATED_TRIES):
        lab = ScriptedLab(project.dir)
        give_providers(lab.phone, {"xnnpack": 0.7}, random.Random(seed))
        for command, tuned in {"bench": bench(lab).tuned, "tune": tune(lab, "providers=cpu,xnnpack")}.items():
            has_won = tuned.standings.best.provider == "xnnpack" and not tuned.standings.ties
            counts[f"30 % faster wins in {command}"] += has_won
        counts["30 % faster passes 'better: 20'"] += lab.check(**BETTER).verdict == "pass"
        give_providers(lab.phone, {"xnnpack": 0.9}, random.Random(seed))
        counts["10 % faster exits 1"] += lab.check(**BETTER).decision.blocks
    for what, count in counts.items():
        yield Figure(f"simulated, {what}", 100 * count / SIMULATED_TRIES, "%", at_least=95)


def _ties(project: Project) -> Iterator[Figure]:
    model = cnn(20)
    for value in *model.graph.input, *model.graph.output:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    project.write("m.onnx", model)
    project.write("m.slo.yaml", "model: m.onnx\nshapes: {batch: 1}\nthreads: 1")
    project.write("devices.yaml", "discover: true\nreadiness: {settle_s: 0}")
    ties: Counter[str] = Counter()
    with VirtualRack(phones=1) as rack, neighbours(1):
        os.environ.update(rack.environment, PHONERACK_RUNTIME=f"aar={recording_aar()}")
        rack.phones[0].set(takes=1, nnapi_devices="none")
        for _ in range(TRIES):
            benched = project.phonerack("bench", "m.onnx", "--shape=batch=1", "--threads=1", "--json")
            places = [record["race"]["place"] for record in json.loads(benched.stdout) if record["race"]]
            ties["bench"] += len(places) > 1 and "behind" not in places
            project.phonerack("tune", "m.slo.yaml", "--try=providers=cpu,xnnpack", "-o", "tuned.json")
            (tuned,) = json.loads((project.dir / "tuned.json").read_bytes())["devices"].values()
            ties["tune"] += len(tuned["ties"]) == 1
    for command, count in ties.items():
        yield Figure(f"the same code, {command} reports a tie", count, f"of {TRIES}", at_least=TRIES - 1)
