"""The sample workflows in docs/workflows."""

import os
from pathlib import Path

import pytest
import yaml

SAMPLES = Path(__file__).parents[2] / "docs/workflows"
# As the gh of Debian 12 does, it refuses --create-if-none, and fails to edit a comment that does not exist.
OLD_GH = """#!/bin/sh
case "$*" in
  *--create-if-none*) echo "unknown flag: --create-if-none" >&2; exit 1;;
  *--edit-last*) test -s comments || { echo "no comments found for current user" >&2; exit 1; }
    cat "$5" > comments;;
  *) cat "$5" >> comments;;
esac
"""


def sample(name):
    return yaml.safe_load((SAMPLES / name).read_text())


def test_a_push_cancels_no_run_but_that_of_its_own_pull_request():
    assert "concurrency" not in sample("nightly.yml")
    assert "github.event.pull_request.number" in sample("pull-request.yml")["concurrency"]["group"]


@pytest.mark.parametrize("pushes", [1, 2])
def test_a_pull_request_gets_one_comment_with_an_old_gh(project, pushes):
    (step,) = (step for step in sample("pull-request.yml")["jobs"]["gate"]["steps"] if "gh pr" in step.get("run", ""))
    project.write("bin/gh", OLD_GH).chmod(0o755)
    env = {"PATH": f"{project.dir / 'bin'}{os.pathsep}{os.environ['PATH']}", "NUMBER": "7"}
    for push in range(1, pushes + 1):
        project.write("results/summary.md", f"push {push}\n")
        assert project.run("bash", "-ec", step["run"], env=env).status == 0
    assert (project.dir / "comments").read_text() == f"push {pushes}\n"


def test_the_required_check_passes_only_if_the_rack_ran_and_a_fork_never_reaches_the_rack(project):
    workflow = sample("pull-request.yml")
    rack, check = workflow["jobs"]["gate"], workflow["jobs"]["verdict"]
    assert "merge_group" in workflow[True]
    assert "head.repo.full_name == github.repository" in rack["if"]
    assert (check["if"], check["needs"], check["runs-on"]) == ("${{ always() }}", "gate", "ubuntu-latest")
    (step,) = check["steps"]
    for result in "success", "skipped", "failure", "cancelled":
        assert (project.run("bash", "-ec", step["run"], env={"RESULT": result}).status == 0) == (result == "success")
