import itertools
import os
from pathlib import Path

import pytest

HERE = Path(__file__).parent
HOME = HERE.parent / "build" / "test-home"
# These change what a pytest that a test starts would print or write. On CI, for one, it prints every failure twice.
OUTER_SETTINGS = (
    *("CI", "BUILD_NUMBER", "GITHUB_STEP_SUMMARY", "PYTHONDONTWRITEBYTECODE"),
    *("PYTEST_ADDOPTS", "PY_COLORS", "FORCE_COLOR", "COLUMNS"),
)
_numbers = itertools.count()


@pytest.fixture(autouse=True)
def _isolated(request, monkeypatch):
    """Keeps our own tests from the user's cache, key and phones. The examples run as a user's tests would."""
    if request.path.is_relative_to(HERE / "slo"):
        return
    from tests.rack.virtual import QUIET, free_port

    for name, value in {
        **QUIET,
        "XDG_CACHE_HOME": str(HOME / "cache"),
        "XDG_CONFIG_HOME": str(HOME / "config"),
        "XDG_STATE_HOME": str(
            request.getfixturevalue("tmp_path_factory").getbasetemp() / "state" / str(next(_numbers))
        ),
        "OPENBLAS_NUM_THREADS": "1",  # its idle threads spin in each process that starts
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        # Without a rack: no server, no adb to start one, and never the published AAR.
        "ADB_SERVER_SOCKET": f"tcp:{free_port()}",
        "ADBUTILS_ADB_PATH": "/no/adb",
        "PHONERACK_RUNTIME": "aar=/no/runtime.aar",
    }.items():
        monkeypatch.setenv(name, value)
    for name in *OUTER_SETTINGS, *(name for name in os.environ if "XDIST" in name):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    from tests.project import Project

    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def host(project):
    import phonerack

    with phonerack.Rack().open("host") as device:
        yield device


@pytest.fixture
def lab(project):
    """Scripted devices, and a project that has m.onnx, whose inference takes them about 2.3 ms."""
    from tests import models
    from tests.scripted.lab import ScriptedLab

    project.write("m.onnx", models.layers(2, 16))
    return ScriptedLab(project.dir)
