"""All of ONNX's backend node tests through both runners, against the same ONNX Runtime alone.

Each has its own inputs, outputs and tolerances. It takes about 20 minutes. The tests that fail are the runtime's own
failures: opsets that are too new, missing kernels, and other results than ONNX's reference gives.
"""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import phonerack
from benchmarks import Figure
from tests.rack import assets, onnx_nodes
from tests.rack.virtual import VirtualRack


def run(folder: Path) -> Iterator[Figure]:
    tolerances = onnx_nodes.write_cases(folder)
    (folder / "devices.yaml").write_text("discover: true\nreadiness: {settle_s: 0}")
    with VirtualRack(phones=1) as rack:
        os.environ.update(rack.environment)
        runners = {"Python": ("host", sys.executable), "Java": (rack.phones[0].serial, assets.python_with())}
        for runner, (name, python) in runners.items():
            alone = onnx_nodes.alone(python, folder)
            with phonerack.Rack(folder / "devices.yaml").open(name) as device:
                got = {case: onnx_nodes.through(device, folder, case, given) for case, given in tolerances.items()}
            differing = [
                case for case, (verdict, _) in got.items() if verdict not in (alone[case], "error/unavailable")
            ]
            for case in differing:
                print(f"     {case}: {alone[case]} alone, but {got[case][0]}: {got[case][1][:300]}")
            counts = ", ".join(
                f"{count} {verdict}" for verdict, count in Counter(v for v, _ in got.values()).most_common()
            )
            yield Figure(
                f"{runner} runner, verdicts that differ", len(differing), f"of {len(got)}", at_most=0, note=counts
            )
