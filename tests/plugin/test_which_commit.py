"""The commit of a result, the line that bisects a regression, and `--slo-error-exit`."""

import pytest

from phonerack.history.git_state import GitStates
from phonerack.history.store import History
from tests import models
from tests.git import commit, git
from tests.project import BRIEF_YAML


def head(project):
    return git(project, "rev-parse", "HEAD").strip()


def test_the_state_is_asked_once_and_is_null_where_git_has_no_answer(project, monkeypatch):
    assert GitStates().of(project.dir) is None
    git(project, "init", "-q", "-b", "main")
    assert GitStates().of(project.dir) is None
    project.write("gates/a", "1")
    commit(project)
    project.write("untracked", "1")
    states, clean = GitStates(), {"commit": head(project), "branch": "main", "dirty": False}
    assert states.of(project.dir / "gates") == clean
    git(project, "switch", "-q", "--detach")
    project.write("gates/a", "2")
    assert states.of(project.dir) == clean
    assert GitStates().of(project.dir) == clean | {"branch": None, "dirty": True}
    monkeypatch.setenv("PATH", str(project.dir))
    assert GitStates().of(project.dir) is None


@pytest.mark.parametrize("model", ["m.onnx", "ignored.onnx"])
def test_a_regression_names_both_commits(lab, project, model):
    project.write(model, models.layers(2, 16))
    commit(project)
    good = head(project)
    lab.new_run(history="h", accept=True)
    lab.check(model)
    assert History(project.dir / "h").accepted("test[phone]").night.result["git"]["commit"] == good
    project.write(model, models.layers(4, 16))
    lab.new_run(history="h")
    assert "so no commit made the change" in lab.check(model).message
    project.write("notes.txt", "more")
    commit(project)
    lab.new_run(history="h")
    message = lab.check(model).message
    assert f"accepted at {good[:10]}, now {head(project)[:10]}" in message
    assert ("Git does not track" in message) == (model == "ignored.onnx")


@pytest.mark.parametrize(
    ("args", "status"),
    [
        (["-k", "missing"], 125),
        *(
            pytest.param(*row, marks=pytest.mark.thorough)
            for row in [
                (["-k", "fine"], 0),
                ([], 1),
                (["-n2"], 1),
                (["-n2", "-x", "-k", "missing"], 125),
                (["m.slo.yaml::gone"], 125),
                (["--devices=nobody"], 125),
                (["bad/bad.slo.yaml"], 125),
                (["-k", "nothing"], 125),
                (["--slo-changed"], 125),
                (["--slo-error-exit=0"], 4),
            ]
        ),
    ],
    ids=str,
)
def test_errors_without_a_failure_have_their_own_exit_code(project, args, status):
    project.write("m.onnx", models.square())
    cases = "{fine: {}, missing: {model: no.onnx}, slow: {max: {load_ms: 0}}}"
    project.write("m.slo.yaml", f"{BRIEF_YAML}launches: 1\nmodel: m.onnx\ncases: {cases}")
    project.write("bad/bad.slo.yaml", "model: [")
    run = project.pytest("--devices=host", "--ignore=bad", "--slo-error-exit=125", *args)
    assert (run.status, "Traceback" in run.output) == (status, False), run


@pytest.mark.thorough
def test_the_printed_line_finds_a_regression_among_12_commits(project):
    folder = project.dir / "Ana's gates"
    project.write(folder / "m.slo.yaml", f"{BRIEF_YAML}model: m.onnx\nregression: {{latency_p50_ms: 200}}")
    project.write(folder / "m.onnx", models.layers(2, 256, rows=64))
    project.write("pytest.ini", "[pytest]\nslo_history = h\n")  # which the printed line must turn off
    commit(project)
    night = ("--devices=host",)
    assert project.pytest(*night, "--slo-accept", "--slo-accept-reason=the start", cwd=folder).status == 0
    commits = []
    for number in range(12):
        project.write("notes.txt", str(number))
        if number in (2, 7):  # the first is a harmless change
            project.write(folder / "m.onnx", models.layers(2 if number == 2 else 40, 256, rows=64, seed=1))
        if number in (5, 6):  # this commit cannot be tested, and the next repairs it
            (folder / ("m.onnx" if number == 5 else "away")).rename(folder / ("away" if number == 5 else "m.onnx"))
        commit(project)
        commits.append(head(project))
    run = project.pytest(*night, "-n1", cwd=folder)
    assert run.verdicts() == {"m[host-cpu]": "fail/regression"}, run
    (line,) = {line for line in run.stdout.splitlines() if line.startswith("cd .. && git bisect start")}
    assert line in (project.dir / "out/summary.md").read_text()
    history = (project.dir / "h/history.sqlite3").read_bytes()
    bisect = project.run("sh", "-c", line, cwd=folder)
    assert f"{commits[7]} is the first bad commit" in bisect.stdout, bisect
    assert f"# skip: [{commits[5]}]" in git(project, "bisect", "log")
    assert (project.dir / "h/history.sqlite3").read_bytes() == history
    assert ": the start" in project.phonerack("history", "show", "h").stdout
