import sqlite3
from datetime import UTC, datetime
from pathlib import Path

import pytest

import phonerack
from phonerack.cli import main
from phonerack.history.store import History
from phonerack.support.cache import file_sha256


def add(history, value, is_valid=True, accept=False, at="2026-01-01T00:00:00+00:00", file=None):
    accepted, files = history.accepted("t"), {file_sha256(file): file} if file else {}
    result = {"id": "t", "started": at, "metrics": {"load_ms": value}}
    history.add(
        result,
        {"files": dict(zip(["model"], files, strict=False))},
        files,
        is_valid,
        accept,
        accepted and accepted.night.id,
    )


def test_the_reference_is_the_first_20_valid_nights_since_the_accept_and_pruning_keeps_it(project):
    history = History(project.dir / "h", create=True)
    add(history, 500, accept=True, file=project.write("first", "1"))
    add(history, 1, accept=True, file=project.write("accepted", "22"))
    for night in range(2, 31):
        add(history, 900, is_valid=False)
        add(history, night)
    add(history, 31, at="2026-06-01T00:00:00+00:00", file=project.write("latest", "333"))
    assert history.accepted("t").level("load_ms") == 10.5
    assert history.prune(datetime(2027, 1, 1, tzinfo=UTC)) == (40, 1)
    assert history.accepted("t").level("load_ms") == 10.5
    assert sorted(path.read_text() for path in (project.dir / "h/objects").iterdir()) == ["22", "333"]


def test_a_newer_or_damaged_store_is_refused_and_left_alone(project):
    History(project.dir / "h", create=True)
    path = project.dir / "h/history.sqlite3"
    sqlite3.connect(path).execute("PRAGMA user_version = 2").connection.close()
    for content, said in (path.read_bytes(), "has format 2"), (b"not a database" * 99, "cannot use the history"):
        path.write_bytes(content)
        with pytest.raises(phonerack.HarnessError, match=said):
            History(project.dir / "h", create=True)
        assert path.read_bytes() == content


def test_a_store_of_format_1_opens_whole(project, capsys):
    """The file is what format 1 wrote. It must never be edited: a new format gets a file of its own."""
    (project.dir / "h").mkdir()
    with sqlite3.connect(project.dir / "h/history.sqlite3") as db:
        db.executescript(Path(__file__).with_name("history-format-1.sql").read_text())
    accepted = History(project.dir / "h").accepted("m.slo.yaml::m[host-cpu]")
    assert (len(accepted.nights), accepted.night.side["provider"]) == (2, "cpu")
    assert main(["history", "show", "h"]) == 0
    assert "accepted" in capsys.readouterr().out
