"""Real inference: a model against a copy of itself, 20 times on this machine and 20 on a virtual phone."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import phonerack
from benchmarks import Figure
from tests import models
from tests.project import verdict_of
from tests.rack.virtual import VirtualRack

TIMES = 20


def run(folder: Path) -> Iterator[Figure]:
    for name in "new.onnx", "copy.onnx":
        (folder / name).write_bytes(models.layers(8, 256, rows=32).SerializeToString())
    (folder / "devices.yaml").write_text("discover: true\nreadiness: {settle_s: 0}")
    keys = {"baseline": {"model": folder / "copy.onnx"}, "threads": 1, "warmup": 20, "runs": 100}
    with VirtualRack(phones=1) as rack:
        os.environ.update(rack.environment)
        for label, name in {"host": "host", "a virtual phone": rack.phones[0].serial}.items():
            with phonerack.Rack(folder / "devices.yaml").open(name) as device:
                verdicts = Counter(verdict_of(device.check, folder / "new.onnx", **keys).verdict for _ in range(TIMES))
            note = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
            yield Figure(
                f"failures on {label}", verdicts["fail"] + verdicts["error"], f"of {TIMES}", at_most=0, note=note
            )
