"""How long report.html takes to open in headless Chromium, for 5,000 results against 500."""

import json
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from tests.browser import chromium, opened
from tests.project import Project
from tests.slo.make_models import mobilenet

PROVIDERS = ("cpu", "xnnpack", "nnapi", "webgpu")


def run(folder: Path) -> Iterator[Figure]:
    project = Project(folder)

    project.write("m.onnx", mobilenet())
    project.write("m.slo.yaml", "model: m.onnx\nruns: 100\ncases: {fine: {}, slow: {max: {latency_p50_ms: 0.01}}}")
    fine, slow = project.pytest("--devices=host", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).records
    open_s = {}
    for count in 500, 5000:
        lines = (json.dumps(_copy(fine if index % 11 else slow, index)) + "\n" for index in range(count))
        project.write(f"{count}/results.jsonl", "".join(lines).encode())
        started = time.perf_counter()
        page = folder / project.phonerack("report", count).stdout.strip()
        note = f"it has {page.stat().st_size / 1e6:.0f} MB, and took {time.perf_counter() - started:.1f} s to write"
        open_s[count] = statistics.median(_open_s(page) for _ in range(5))
        yield Figure(f"a report of {count} results opens in", open_s[count], "s", note=note)
    yield Figure("5,000 results against 500", open_s[5000] / open_s[500], "times", at_most=10)


def _copy(record: dict, index: int) -> dict:
    case, device, provider = f"case{index // 20}", f"phone{index // 4 % 5}", PROVIDERS[index % 4]
    names = {"case": case, "device": device, "provider": provider}
    return record | names | {"id": f"m.slo.yaml::{case}[{device}-{provider}]"}


def _open_s(path: Path) -> float:
    with chromium() as browser:
        started = time.perf_counter()
        page, trouble = opened(browser, path)
        page.wait_for_selector("#timeline-inference .trace", state="attached")
        page.evaluate("new Promise(requestAnimationFrame)")
        assert not trouble, trouble
        return time.perf_counter() - started
