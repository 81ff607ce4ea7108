"""Each guide of the manual runs as it is written, and prints what it shows."""

import json
import os
import re
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from tests import classifiers, llama, models, nights, tutorial
from tests.git import commit, git
from tests.models import node, value
from tests.project import BRIEF_YAML
from tests.rack import assets
from tests.rack.recording_aar import recording_aar

ON_THE_CPU = "providers: cpu\n"  # each further provider would cost seconds
KWS = f"{BRIEF_YAML}{ON_THE_CPU}model: kws.onnx\n"


@pytest.fixture
def follow(project, monkeypatch):
    """Follows a guide in a project that has `kws.onnx`."""
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    project.write("kws.onnx", models.layers())
    return lambda *guide, **env: tutorial.follow(project, tutorial.read_guide(*guide), env)


@pytest.fixture
def phone(project, phone):
    """The project's only device, named `phone`."""
    project.write("devices.yaml", f"devices: {{phone: {{serial: '{phone.serial}'}}}}")
    return phone


@pytest.fixture
def history(project, phone, monkeypatch, tmp_path_factory):
    """$HISTORY, which does not exist yet, for a repository that has the test `kws[pixel8-cpu]`."""
    folder = tmp_path_factory.mktemp("backed up") / "history"
    monkeypatch.setenv("HISTORY", str(folder))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    project.write("devices.yaml", f"devices: {{pixel8: {{serial: '{phone.serial}'}}}}")
    project.write("kws.slo.yaml", KWS + "regression: {latency_p50_ms: 200}\n")
    return folder


def night(project, *flags):
    """Unlike `project.pytest`, it names no plugins, which the command for `git bisect` would repeat."""
    (project.dir / "out/results.jsonl").unlink(missing_ok=True)
    history = f"--slo-history={os.environ['HISTORY']}"
    outcome = project.run("pytest", "--devices=all", "--slo-results=out", history, *flags)
    outcome.records = project.records()
    return outcome


def commit_a_model(project, layers):
    project.write("kws.onnx", models.layers(layers, 128, rows=64))
    return commit_all(project)


def commit_all(project):
    commit(project)
    return git(project, "rev-parse", "--short=10", "HEAD").strip()


def only_result(project):
    (results,) = project.dir.glob("slo-results/2*")
    (record,) = project.records(results)
    assert record["verdict"] == "pass", record["message"]
    return record


def voice_detector():
    nodes = [
        node("Cast", ["sr"], ["rate"], to=models.FLOAT),
        node("Div", ["frame", "rate"], ["speech"]),
        node("Add", ["speech", "state"], ["stateN"]),
    ]
    inputs = [value("frame"), value("state"), value("sr", (), models.INT64)]
    return models.model(nodes, inputs, [value("speech"), value("stateN")])


def wide_classifier(copies=100):
    """It copies its input, and averages the copies. Reading the weights takes its time, so 8 bits are far faster."""
    spread = np.tile(np.eye(classifiers.CLASSES, dtype=np.float32), copies)
    nodes = [
        node("MatMul", ["pixels", "spread"], ["copies"]),
        node("MatMul", ["copies", "mix"], ["means"]),
        node("MatMul", ["means", "gather"], ["scores"]),
    ]
    sides = ([value(name, ("batch", classifiers.CLASSES))] for name in ("pixels", "scores"))
    return models.model(
        nodes, *sides, {"spread": spread, "mix": spread.T @ spread / copies, "gather": spread.T / copies}
    )


@pytest.mark.thorough
def test_the_guide_on_the_battery(follow, phone):
    phone.set(rails=1)
    follow("energy.md", "How to limit battery use")


@pytest.mark.thorough
def test_the_guide_on_choosing_a_provider(follow, phone):
    phone.set(takes=1, fault="slow-cpu", nnapi_devices="none")
    follow("tools.md", "Choosing a provider", PHONERACK_RUNTIME=f"aar={recording_aar()}")


def test_the_guide_on_a_models_pace(follow, project, phone):
    """A busy machine makes any model late, so the limit is one that cannot be broken."""
    project.write("vad.onnx", voice_detector())
    project.write("camera.onnx", models.layers())
    own = {"max: {late_percent: 1}": ON_THE_CPU + "launches: 1\nmax: {late_percent: 100}"}
    follow("real-time.md", "Testing a model at its pace", own)
    record = only_result(project)
    assert {"late_percent", "real_time_factor"} <= record["metrics"].keys()
    assert len(record["alongside"]) == 1


@pytest.mark.thorough
def test_the_guide_on_quantising(follow, project, phone):
    samples = classifiers.dataset(600)
    project.write("digits.onnx", wide_classifier())
    project.write("calibration.npz", {"pixels": samples["x"][:100]})
    project.write("eval.npz", {"pixels": samples["x"][100:], "labels": samples["labels"][100:]})
    follow("accuracy.md", "Quantising safely", {"dataset: ": ON_THE_CPU + "threads: 1\ndataset: "})
    record = only_result(project)
    assert record["metrics"]["accuracy_drop_points"] == 0
    assert {one["source"] for one in record["comparisons"]} == {"baseline"}


@pytest.mark.thorough
def test_the_guide_on_building_a_rack(follow, project, own_rack):
    phone = own_rack.add()
    (project.dir / "devices.yaml").unlink()
    project.write("kws.slo.yaml", KWS + "launches: 1")
    follow("devices.md", "How to build a rack", {"3A171FDJH00123": phone.serial})
    assert only_result(project)["device"] == "pixel8"


def test_the_guide_on_running_every_night(follow, project, history):
    commit(project)
    follow("nightly.md", "Running the tests every night")
    assert len(project.phonerack("history", "export", history).stdout.splitlines()) == 2
    assert (project.dir / "results/report.html").is_file()


@pytest.mark.thorough
def test_the_guides_on_a_red_night_and_its_commit(follow, project, history):
    good = commit_a_model(project, layers=1)
    assert night(project, "--slo-accept").status == 0
    bad = commit_a_model(project, layers=60)
    project.write("kws.slo.yaml", (project.dir / "kws.slo.yaml").read_text() + "# a second suspect\n")
    latest = commit_all(project)
    red = night(project)
    assert red.verdicts() == {"kws[pixel8-cpu]": "fail/regression"}, red

    (pasted,) = re.findall(r"^git bisect start .*", red.record["message"], re.M)
    (python,) = re.findall(r"git bisect run (.+) -m pytest", pasted)
    own = {"3f2a91c07d": good, "9c41d7e2": bad, "b81e55d4a0": latest, ".venv/bin/python": python}
    assert tutorial.read_guide("nightly.md", "Finding the commit", own)[0].command == pasted
    follow("nightly.md", "Finding the commit", own)
    assert git(project, "branch", "--show-current") == "main\n"

    follow("nightly.md", "When a night is red")
    assert night(project).verdicts() == {"kws[pixel8-cpu]": "pass"}


def test_the_guide_on_the_page_of_all_nights(follow, project):
    since = (datetime(2026, 12, 1, tzinfo=UTC) - nights.FIRST_NIGHT).days
    folder = nights.write_history(project.dir / "h", [("kws", "pixel8", since + day, {}) for day in range(-3, 4)])
    follow("nightly.md", "All nights on one page", HISTORY=str(folder))
    assert "kws[pixel8-cpu]" in (project.dir / "nights.html").read_text()


def test_the_first_example_of_a_program(follow, project, phone):
    project.write(f"build/{assets.ABI}/pipeline", '#!/bin/sh\ntest -f "$2" && echo "decode: 2.5 ms"\n')
    project.write("models/kws.onnx", models.layers())
    follow("programs.md", "A program")
    assert only_result(project)["metrics"]["decode_ms"] == 2.5


def test_the_first_example_of_a_gguf_model(follow, project, phone):
    """Four threads would spin for cores that a busy machine does not have."""
    (project.dir / f"llama-{assets.ABI}").symlink_to(llama.flat_build())
    llama.write_model(project.dir / "chat.f16.gguf")
    llama.write_model(project.dir / "chat.q8_0.gguf", noise=0.002)
    project.write("eval.txt", "The quick brown fox jumps over the lazy dog. " * 12)
    own = {"threads: 4": f"threads: 1\nflags: {json.dumps(llama.WITHOUT_BLAS)}"}
    follow("language-models.md", "GGUF models", own, PATH=f"{os.environ['PATH']}{os.pathsep}{llama.programs()}")
    assert 0 < only_result(project)["metrics"]["kl_divergence"] < 0.05
