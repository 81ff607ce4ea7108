"""A pull request's A/B on energy with only a cable: two virtual phones without rails or a hub, each unplugged once."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from benchmarks.turns import cnn
from tests.git import commit
from tests.project import Project
from tests.rack.virtual import VirtualPhone, VirtualRack, wait_until

KEYS = """
providers: cpu
threads: 1
detached: true
allow: new-outputs
regression: {energy_per_inference_mj: 20, latency_p50_ms: off}
"""
LAYERS = {"dearer": 80, "equal": 51}  # the merge base has 50


def run(folder: Path) -> Iterator[Figure]:
    project = Project(folder)
    with VirtualRack(phones=2) as rack:
        os.environ.update(rack.environment, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        project.write("devices.yaml", "discover: true\nreadiness: {settle_s: 0}")
        for name, phone in zip(LAYERS, rack.phones, strict=True):
            phone.set(gauge_ms=1000)  # too slow for the first window, so the job must lengthen it
            project.write(f"{name}.onnx", cnn(50))
            project.write(f"{name}.slo.yaml", f"model: {name}.onnx\ndevices: '{phone.serial}'{KEYS}")
        commit(project)
        for name, layers in LAYERS.items():
            project.write(f"{name}.onnx", cnn(layers))
        with project.start_pytest("--devices=android", "--slo-against=main") as process:
            _unplug_for_the_jobs(rack.phones)
            output = process.communicate(timeout=300)[0]
    yield Figure("requests to unplug each phone", output.count("unplug it now") / len(LAYERS), at_most=1)
    for record in project.records():
        energy, is_dearer = record["comparisons"][0], record["case"] == "dearer"
        note = f"{energy['metric']} {energy['change_percent']:+.0f} %, in windows of {record['energy']['window_s']} s"
        verdict = "fail" if is_dearer else "pass"
        yield Figure(f"the {record['case']} model is a {verdict}", record["verdict"] == verdict, at_least=1, note=note)


def _unplug_for_the_jobs(phones: list[VirtualPhone]) -> None:
    def shows(phone: VirtualPhone, words: str) -> bool:
        calls = phone.peek("/data/vphone/calls")
        return calls.exists() and any(words in line for line in calls.read_text().splitlines() if "screen" in line)

    with contextlib.ExitStack() as cables:
        for phone in phones:
            wait_until(lambda one=phone: shows(one, "unplugged"), "the request to unplug it", 200)
            cables.enter_context(phone.unplugged())
        wait_until(lambda: all(shows(phone, "Ended") for phone in phones), "the end of the jobs", 900)
