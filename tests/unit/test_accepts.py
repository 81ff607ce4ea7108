"""What an accept records, and how `phonerack history` shows it."""

from datetime import UTC, datetime

from phonerack.cli import main
from phonerack.history.store import History
from tests import models


def shown(capsys, *args):
    capsys.readouterr()
    assert main(["history", "show", "h", *args]) == 0
    return capsys.readouterr().out


def test_an_accept_records_who_when_and_why(lab, project, capsys, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTOR", raising=False)
    monkeypatch.setenv("LOGNAME", "ana")
    started = datetime.now(UTC).isoformat(timespec="seconds")
    lab.new_run(history="h", accept=True, accept_reason="the first\nrelease")
    assert lab.check().as_dict()["git"] is None
    first = History(project.dir / "h").accepted("test[phone]").night.result["accepted"]
    assert first["at"] >= started
    project.write("m.onnx", models.layers(4, 16))
    lab.new_run(history="h")
    assert "accepted at" not in lab.check().message  # outside git there are no commits to name
    said = f"accepted by ana at {first['at']}: the first release"
    assert said in shown(capsys)
    assert said in shown(capsys, "--last", "1")

    monkeypatch.setenv("GITHUB_ACTOR", "ben")
    assert main(["history", "accept", "h", "test", "--reason", "two more layers"]) == 0
    assert all(text in shown(capsys) for text in (said, "accepted by ben at ", ": two more layers"))
    lab.check(test="other")
    assert ": two more layers" in shown(capsys)
