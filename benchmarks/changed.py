"""The time that `--slo-changed` takes to choose among 40 models, of which one has changed.

With an empty cache each model is read once to find its external data, so larger models take longer. With a warm one,
git's index answers for the files that were not touched.
"""

import os
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from benchmarks.overhead import PYTEST, wall_s
from tests import models

MODELS, ROUNDS = 40, 3
COLLECT = (*PYTEST, "--collect-only", "--devices=host", "--slo-against=main")


def run(folder: Path) -> Iterator[Figure]:
    project = folder / "project"
    project.mkdir()
    for number in range(MODELS):
        (project / f"m{number}.onnx").write_bytes(models.layers(4, 512, seed=number).SerializeToString())
        (project / f"m{number}.slo.yaml").write_text(f"model: m{number}.onnx")
    git = ("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "core.compression=0")
    for command in ("init", "-b", "main"), ("add", "-A"), ("commit", "-m", "models"):
        wall_s(project, *git, *command)
    size_mb = (project / "m7.onnx").write_bytes(models.layers(4, 512, seed=MODELS).SerializeToString()) / 1e6
    cold_s, warm_s = [], []
    for number in range(ROUNDS):
        os.environ["XDG_CACHE_HOME"] = str(folder / f"cache{number}")
        without_s = wall_s(project, *COLLECT)
        cold_s.append(wall_s(project, *COLLECT, "--slo-changed") - without_s)
        warm_s.append(wall_s(project, *COLLECT, "--slo-changed") - without_s)
    listing = subprocess.run([*COLLECT, "--slo-changed"], cwd=project, check=True, capture_output=True, text=True)
    others = [line for line in listing.stdout.splitlines() if "::" in line and not line.startswith("m7.")]
    yield Figure("unchanged tests that were chosen", len(others), at_most=0)
    note = f"added to pytest's collection, for models of {size_mb:.1f} MB"
    yield Figure("choosing, with an empty cache", statistics.median(cold_s), "s", at_most=2, note=note)
    yield Figure("choosing, with a warm cache", statistics.median(warm_s), "s", at_most=2, note=note)
