"""The tests that the emulator workflow adds to the examples. No emulator can run here, so a virtual phone runs them."""

import shutil
import sys

import pytest

from tests.rack import assets


@pytest.mark.thorough
@pytest.mark.skipif(assets.ABI != "x86_64", reason="only x86_64 Android libraries run on a virtual phone")
def test_litert_and_detached_jobs_pass(project, phone):
    folder = shutil.copytree(assets.ROOT / ".github/emulator", project.dir / ".github/emulator")
    made = project.run(
        sys.executable, folder / "make_models.py", folder / "models", env={"PYTHONPATH": str(assets.ROOT)}
    )
    assert made.status == 0, made
    run = project.pytest(".github/emulator", "--devices=a")
    assert [record["verdict"] for record in run.records] == ["pass"] * 6, run
    detached = [record["runtime"]["name"] for record in run.records if record.get("detached")]
    assert sorted(detached) == ["litert", "onnxruntime"]
