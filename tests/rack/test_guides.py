"""Each guide of the manual runs as it is written, and prints what it shows."""

import os
import sys
from pathlib import Path

import pytest

from tests import models, tutorial
from tests.rack.recording_aar import recording_aar


@pytest.fixture
def follow(project, phone, monkeypatch):
    """Follows a guide in a project that has `kws.onnx`, and a device named `phone`."""
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    project.write("devices.yaml", f"devices: {{phone: {{serial: '{phone.serial}'}}}}")
    project.write("kws.onnx", models.layers())
    return lambda page, heading, **env: tutorial.follow(project, tutorial.read_guide(page, heading), env)


@pytest.mark.thorough
def test_the_guide_on_the_battery(follow, phone):
    phone.set(rails=1)
    follow("energy.md", "How to limit battery use")


@pytest.mark.thorough
def test_the_guide_on_choosing_a_provider(follow, phone):
    phone.set(takes=1, fault="slow-cpu", nnapi_devices="none")
    follow("tools.md", "Choosing a provider", PHONERACK_RUNTIME=f"aar={recording_aar()}")
