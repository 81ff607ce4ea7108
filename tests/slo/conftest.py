"""Makes the example models before the first example runs. A real suite has its models in Git LFS or on a hub."""

import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

HERE = Path(__file__).parent


@pytest.fixture(scope="session", autouse=True)
def _example_models():
    models, script = HERE / "models", HERE / "make_models.py"
    models.mkdir(exist_ok=True)
    with FileLock(models / "lock"):  # each device has a worker
        if not (models / "made").exists() or (models / "made").read_bytes() != script.read_bytes():
            subprocess.run([sys.executable, script], check=True)
            (models / "made").write_bytes(script.read_bytes())
