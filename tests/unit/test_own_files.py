"""Nothing replaces or deletes a file that it cannot show to be ours, and what earlier releases wrote is ours."""

import hashlib
import json
import sqlite3
import zipfile
from contextlib import closing

import pytest

import phonerack
from phonerack.cli import main
from phonerack.history.store import History
from phonerack.report.results_file import ResultsFile
from tests.golden import FIRST

REFUSAL = "exists, and nothing shows that phonerack wrote it"
LINES = (FIRST / "results.jsonl").read_text()


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["results.jsonl", "summary.md", "report.html", "run.json"])
@pytest.mark.parametrize("content", ['{"format": 1, "id": "mine"}\n', "## phonerack: my notes", "<!doctype html>"])
def test_a_results_folder_with_a_file_of_the_users_in_our_place_is_refused(project, name, content):
    project.write(f"out/{name}", content)
    with pytest.raises(phonerack.HarnessError, match=f"{name} {REFUSAL}"):
        ResultsFile(project.dir / "out").prepare()
    assert files_in(project.dir / "out") == {name: content}


def test_all_of_an_earlier_run_goes_and_the_users_files_beside_it_stay(lab, project):
    record = lab.check(profile=True).as_dict() | {"reproduce": {"command": "true", "request": {}, "log": ""}}
    out = project.write("out/results.jsonl", json.dumps(record) + "\n").parent
    project.write("out/run.json", '{"format": 1, "other_problems": 0}')
    for _ in range(2):
        assert main(["report", "out"]) == 0
    assert len(files_in(out)) == 8
    mine = {
        "traces/app.trace.json": "{}",
        "traces/app-0123abcd.trace.json": "{}",
        "traces/kept.trace.json": next(out.glob("traces/*")).read_text(),
        "reproduce/bug-0123abcd/repeat.sh": "make",
        "reproduce/bug-0123abcd/log.txt": "notes",
    }
    for name, content in mine.items():
        project.write(f"out/{name}", content)
    ResultsFile(out).prepare()
    assert files_in(out) == mine | {"results.jsonl": ""}


@pytest.mark.parametrize("content", [LINES, LINES[:25], LINES[:300], ""], ids=["whole", "in-id", "in-line", "empty"])
def test_the_results_of_a_release_are_ours_wherever_its_run_was_killed(project, content):
    path = project.write("out/results.jsonl", content)
    ResultsFile(path.parent).prepare()
    assert path.read_text() == ""


def test_results_are_never_written_through_a_link(project):
    kept = project.write("kept.jsonl", LINES)
    (project.dir / "out").mkdir()
    (project.dir / "out/results.jsonl").symlink_to(kept)
    with pytest.raises(phonerack.HarnessError, match=REFUSAL):
        ResultsFile(project.dir / "out").prepare()
    assert kept.read_text() == LINES


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("report .", "summary.md"),
        ("report .", "report.html"),
        ("tune m.slo.yaml --try threads=1 -o", "m.onnx"),
        ("tune m.slo.yaml --try threads=1 -o", "package.json"),
        ("doctor -o", "photos.zip"),
        ("build-runner -o", "app.apk"),
        ("model promote m.onnx m0 -o", "shipped.onnx"),
        ("model to-ort m.onnx -o", "shipped.ort"),
        ("model required-ops m.onnx -o", "Makefile"),
    ],
)
def test_a_command_refuses_the_users_file_before_it_starts_any_work(lab, project, capsys, command, name):
    project.write("m.slo.yaml", "model: m.onnx")
    project.write("results.jsonl", LINES)
    if name != "m.onnx":
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("mine.json", "{}")
    before = {path: path.read_bytes() for path in project.dir.iterdir()}
    assert main([*command.split(), *([name] if command.endswith("-o") else [])]) == 2
    assert f"{name} {REFUSAL}" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in project.dir.iterdir()} == before


def test_prune_removes_only_files_that_are_named_by_their_own_digest(project):
    History(project.dir / "h", create=True)
    mine = {"cat.jpg": "1", "data/a": "2", "0" * 64: "3"}
    for name, content in (mine | {hashlib.sha256(b"4").hexdigest(): "4"}).items():
        project.write(f"h/objects/{name}", content)
    assert main(["history", "prune", "h", "--keep-days=0"]) == 0
    assert files_in(project.dir / "h/objects") == mine


def test_another_programs_database_does_not_become_a_history(project):
    path = project.write("h/history.sqlite3", "")
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE commands (line)")
    before = path.read_bytes()
    with pytest.raises(phonerack.HarnessError, match=REFUSAL):
        History(path.parent, create=True)
    assert path.read_bytes() == before
