"""Large files to a virtual phone: speed beside `adb push -Z`, and this machine's memory for a 2 GB model.

The phone is behind a unix socket, so this shows our software and not USB.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx

from benchmarks import Figure
from phonerack.devices.android.servers import Servers
from phonerack.devices.remote.storage import Storage
from phonerack.devices.targets import Unit
from phonerack.support.progress import silent
from tests import models
from tests.rack.virtual import VirtualRack

ROWS, COLUMNS = 1_950_000, 256  # 2.0 GB of float32
CHECK = """
import re, sys, phonerack
with phonerack.Rack().open(sys.argv[1]) as device:
    device.check(sys.argv[2], check_outputs=False, launches=1, runs=1, warmup=0)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def run(folder: Path) -> Iterator[Figure]:
    source, target = folder / "100MB", "/data/local/tmp/pushed/file"
    source.write_bytes(os.urandom(100_000_000))
    with VirtualRack(phones=1) as rack:
        os.environ.update(rack.environment)
        phone = rack.phones[0]
        link = Servers({}).locate(Unit(phone.serial), "phone")[1]
        assert link is not None
        ways = (
            lambda: rack.adb("-s", phone.serial, "push", "-Z", source, target),
            lambda: link.push(source, target, 60),
            lambda: Storage(link, "/data/local/tmp/pushed", 1000, silent).push_verified(source, target),
        )
        rounds = [[(phone.shell(f"rm -f {target}"), seconds(way))[1] for way in ways] for _ in range(15)]
        peer_s, ours_s, verified_s = map(statistics.median, zip(*rounds, strict=True))
        yield Figure("a 100 MB push", ours_s / peer_s, "times", at_most=1.15, note=f"adb push -Z: {peer_s:.2f} s")
        yield Figure("its verification, apart", verified_s - ours_s, "s")

        for name, rows in ("small", 10), ("large", ROWS):
            _write_table(folder, name, rows)
        argv = (sys.executable, "-c", CHECK, phone.serial)
        peaks_kb = [int(subprocess.check_output([*argv, name], cwd=folder)) for name in ("small.onnx", "large.onnx")]
        yield Figure("more memory for a 2 GB model", (peaks_kb[1] - peaks_kb[0]) * 1024 / 1e6, "MB", at_most=300)


def _write_table(folder: Path, name: str, rows: int) -> None:
    inputs, outputs = [models.value("x", (2,), models.INT64)], [models.value("y", (2, COLUMNS))]
    model = models.model([models.node("Gather", ["table", "x"], ["y"])], inputs, outputs)
    model.doc_string = str(time.time())  # never in the cache, so that it is parsed each time
    table = model.graph.initializer.add(name="table", data_type=models.FLOAT, dims=(rows, COLUMNS))
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value=f"{name}.bin")
    with (folder / f"{name}.bin").open("wb") as file:
        file.truncate(rows * COLUMNS * 4)
    (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
