"""A load from an EP context against the first load, on QNN's HTP simulator, in both runners.

It downloads QNN's 250 MB wheel. These are a simulator's times, and say nothing about an NPU's.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import phonerack
from benchmarks import Figure
from tests import models
from tests.project import Project
from tests.rack import qnn
from tests.rack.virtual import VirtualRack

KEYS = {"cache": True, "warmup": 0, "runs": 1, "launches": 5}


def run(folder: Path) -> Iterator[Figure]:
    project = Project(folder)
    model = project.write("cnn.onnx", models.cnn(["Relu"] * 2))
    python = {"python": str(folder / qnn.host_runtime(project)["python"])}
    runners = {"host": ("Python", python), "phone": ("Java, on a virtual phone", qnn.phone_runtime())}
    with VirtualRack(phones=1) as rack:
        os.environ.update(rack.environment)
        (folder / "devices.yaml").write_text(f"devices: {{phone: {{serial: '{rack.phones[0].serial}', settle_s: 0}}}}")
        for name, (language, runtime) in runners.items():
            with phonerack.Rack(folder / "devices.yaml").open(name) as device:
                result = device.check(model, "qnn", runtime=runtime, **KEYS)
            note = f"{result.cached_load_ms:.0f} of {result.load_ms:.0f} ms"
            share = 100 * result.cached_load_ms / result.load_ms
            yield Figure(f"{language}: the cached load", share, "%", at_most=90, note=note)
