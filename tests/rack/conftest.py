import os
import textwrap

import pytest
import yaml

import phonerack
from tests import models
from tests.project import BRIEF, Project, verdict_of
from tests.rack import sshd
from tests.rack.recording_aar import recording_aar
from tests.rack.virtual import VirtualRack


class RackProject(Project):
    """Its devices.yaml has `settle_s: 0` unless a test gives another, which saves three seconds in every launch."""

    def write(self, name, content):
        if name == "devices.yaml" and "readiness" not in content:  # as text, which keeps a serial such as 0123456
            content = textwrap.dedent(content) + "\nreadiness: {settle_s: 0}\n"
        elif name == "devices.yaml":
            keys = yaml.safe_load(content)
            keys["readiness"] = {"settle_s": 0} | (keys.get("readiness") or {})
            content = yaml.safe_dump(keys, sort_keys=False)
        return super().write(name, content)


@pytest.fixture
def project(project):
    return RackProject(project.dir)


@pytest.fixture(autouse=True)
def _model(project):
    project.write("m.onnx", models.layers())


@pytest.fixture(scope="session")
def _shared_rack():
    with VirtualRack(phones=2) as rack:
        yield rack


@pytest.fixture
def rack(_shared_rack, project, monkeypatch):
    """Two phones, named a and b. They keep what was installed on them, which saves seconds in every test."""
    for name, value in _shared_rack.environment.items():
        monkeypatch.setenv(name, value)
    a, b = _shared_rack.phones
    project.write(
        "devices.yaml", f"devices:\n  a: {{serial: '{a.serial}', tags: flagship}}\n  b: {{serial: '{b.serial}'}}\n"
    )
    yield _shared_rack
    for phone in _shared_rack.phones:
        phone.reset()


@pytest.fixture
def own_rack(project, monkeypatch):
    """An empty rack, for a test that needs new phones or breaks them."""
    with VirtualRack() as rack:
        for name, value in rack.environment.items():
            monkeypatch.setenv(name, value)
        project.write("devices.yaml", "discover: true")
        yield rack


@pytest.fixture
def phone(rack):
    return rack.phones[0]


@pytest.fixture
def on_phone(rack):
    with phonerack.Rack().open("a") as device:
        yield device


@pytest.fixture
def check(project, on_phone):
    """The result of a brief test on phone a, by default of m.onnx, whatever its verdict."""
    return lambda model="m.onnx", **keys: verdict_of(on_phone.check, model, **BRIEF | keys)


@pytest.fixture
def recording():
    """The `runtime` key for the AAR that records its calls."""
    return {"aar": str(recording_aar())}


@pytest.fixture
def board(project, monkeypatch):
    """The home folder of a board that `ssh board` reaches."""
    with sshd.serving(project.dir / ".ssh") as folder:
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        yield project.dir / ".ssh/home"
