"""A folder that is full is the lab's problem. It is named, and nothing is tried again."""

import resource
import sys
from contextlib import contextmanager

import pytest

import phonerack
from phonerack.cli import main
from phonerack.history.store import History
from phonerack.support.cache import file_sha256
from tests.project import word


@contextmanager
def room_for(size_bytes):
    """No file may grow past this size. That stands in for a full disk, and needs no mount."""
    before, skipped_bytecode = resource.getrlimit(resource.RLIMIT_FSIZE), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # or an import would leave half a .pyc file
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        sys.dont_write_bytecode = skipped_bytecode


def test_a_full_cache_is_named_and_the_model_is_not_blamed(lab, project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.dir / "full"))
    with room_for(100):
        result = lab.check()
    assert (word(result), result.retries) == ("error/device", [])
    assert result.message.startswith(f"there is no room to write in {project.dir / 'full'}")
    assert word(lab.check()) == "pass"


def test_a_full_history_is_named(project):
    history, model = History(project.dir / "h", create=True), project.write("m.onnx", bytes(200))
    with room_for(100), pytest.raises(phonerack.HarnessError, match=f"no room to write in {history.folder}"):
        history.keep_files({file_sha256(model): model})
    assert list((history.folder / "objects").iterdir()) == []


def test_init_leaves_nothing_on_a_full_disk(lab, project, capsys):
    lab.check()  # fills the cache
    with room_for(10):
        status = main(["init", "m.onnx"])
    assert status == 1
    assert f"no room to write in {project.dir}" in capsys.readouterr().err
    assert [path.name for path in project.dir.iterdir()] == ["m.onnx"]
