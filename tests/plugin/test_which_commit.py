"""The commit of a result, the commits behind a regression, the line that bisects them, and `--slo-error-exit`."""

import re
from contextlib import closing

import pytest

from phonerack.gate.gate import Gate
from phonerack.gate.lab import Lab
from phonerack.history.git_state import GitStates
from phonerack.history.store import History
from phonerack.interfaces.options import Options
from phonerack.kinds import kind_of, load_cases
from phonerack.spec.runtime import Runtime
from phonerack.support.printable import printable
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


SLO = "extends: base.yaml\nmodel: m.onnx\nproviders: [cpu]\n"


def change(project, name, content, subject="change"):
    """Commits one file, and returns the commit as a message names it."""
    project.write(name, content)
    git(project, "add", "-A")
    git(project, "commit", "-qm", subject)
    return head(project)[:10]


def night(lab, **options):
    """Runs the test against the history, as the plugin would with the command `pytest`, and returns its message."""
    (case,), (target,) = load_cases(lab.folder / "m.slo.yaml"), lab.inventory.select("phone")
    options = Options(Runtime(), history=History(lab.folder / "h", create=True), **options)
    with closing(Gate(Lab(lab.inventory, lab.clock), target, options, command=lambda _: ["pytest"])) as gate:
        result = gate.run("m.slo.yaml::m[phone-cpu]", case, kind_of(case), "cpu")
        gate.keep(test_failed=False)
    return result.message


@pytest.fixture
def accepted(lab, project):
    """The commit at which the history accepted the test."""
    lab.phone.noise = 0
    project.write("base.yaml", "warmup: 1\n")
    project.write("m.slo.yaml", SLO)
    commit(project)
    assert night(lab, accept=True) == ""
    return head(project)[:10]


def named(message):
    return re.findall(r"^  ([0-9a-f]{10}) ", message, re.MULTILINE)


def test_the_only_commit_since_the_last_good_night_is_named_and_needs_no_search(lab, project, accepted):
    good = change(project, "m.slo.yaml", f"{SLO}# harmless\n")
    assert night(lab) == ""
    slow = change(project, "m.onnx", models.layers(4, 16), "Add two layers")
    for number in range(2):  # a night that regressed is not a good one
        now = change(project, "notes.txt", str(number))
        message = night(lab)
        assert f"accepted at {accepted}, last good at {good}, now {now}. One commit since then" in message
        assert f"\n  {slow} Add two layers" in message
        assert "bisect" not in message


def test_several_commits_are_searched_from_the_last_good_night(lab, project, accepted):
    good = change(project, "notes.txt", "1")
    assert night(lab) == ""
    commits = [change(project, "base.yaml", f"warmup: 1 # {number}\n") for number in range(6)]
    commits.append(change(project, "m.onnx", models.layers(4, 16)))
    message = night(lab)
    assert named(message) == commits[:1:-1]
    assert "7 commits since then" in message
    assert "and 2 older" in message
    assert f"\ngit bisect start {commits[-1]} {good} && git bisect run pytest --slo-against={accepted} " in message
    project.write("notes.txt", "2")
    assert "stash your changes" in night(lab)


def test_a_night_that_passed_with_uncommitted_changes_does_not_clear_its_commit(lab, project, accepted):
    slow = change(project, "m.onnx", models.layers(4, 16))
    project.write("m.onnx", models.layers(2, 16))
    assert night(lab) == ""
    git(project, "restore", "m.onnx")
    assert named(night(lab)) == [slow]


def test_an_uncommitted_change_is_named_when_no_commit_touched_the_test(lab, project, accepted):
    change(project, "notes.txt", "1")
    project.write("notes.txt", "2")
    project.write("m.onnx", models.layers(4, 16))
    message = night(lab)
    assert "No commit since then touched the test's files.\nUncommitted changes to m.onnx may be" in message
    assert "bisect" not in message


@pytest.mark.parametrize(
    ("depth", "said"),
    [(1, "The commits since then cannot be named."), (3, "A search for the commit needs the accepted one.")],
)
def test_a_shallow_clone_says_how_to_fetch_what_it_lacks(lab, project, accepted, depth, said):
    change(project, "notes.txt", "1")
    assert night(lab) == ""
    change(project, "base.yaml", "warmup: 1 # harmless\n")
    change(project, "m.onnx", models.layers(4, 16))
    git(project, "clone", "-q", f"--depth={depth}", project.dir.as_uri(), "ignored")
    (project.dir / ".git").rename(project.dir / "ignored.git")
    (project.dir / "ignored/.git").rename(project.dir / ".git")
    message = night(lab)
    assert f"{said} This clone is shallow" in message
    assert "git fetch --unshallow" in message
    assert "bisect" not in message


def test_a_good_commit_that_was_rewritten_names_no_commits(lab, project, accepted):
    project.write("m.onnx", models.layers(4, 16))
    git(project, "commit", "-qa", "--amend", "--no-edit")
    assert f"Git does not find {accepted} among the ancestors" in night(lab)


def test_a_hostile_subject_stays_one_line_of_text(lab, project, accepted):
    change(project, "base.yaml", "warmup: 1 # harmless\n", "$(touch x) ``` " + "long " * 500)
    change(project, "m.onnx", models.layers(4, 16), "\x1b[2J\r::error::a\u2028##[error]b\u202e")
    message = night(lab)
    assert len(named(message)) == 2
    assert printable(message) == message
    assert r"\x1b[2J ::error::a #\u0023[error]b\u202e" in message
    assert message.count("touch") == 2  # once in our own sentence, and never in the command
    assert message.count("long") < 12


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
