"""Finding the old side of a pull request, with real git and scripted devices."""

import hashlib
import shutil
from functools import partial

import pytest

from phonerack.compare.old_cases import changed_cases
from phonerack.compare.unchanged import Unchanged
from phonerack.errors import InputError
from phonerack.history.git import merge_base
from phonerack.kinds import all_keys, load_cases
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.kind import ModelKind
from tests import models
from tests.git import commit, git
from tests.project import Project, verdict_of, word

SLO = "model: m.onnx\nproviders: cpu\nregression: {model_size_mb: 3}\n"
SMALL, LARGE = models.layers(2, 16), models.layers(16, 16)


@pytest.fixture(autouse=True)
def cache(_isolated, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("cache")))
    return folder / "phonerack"


def pull_request(lab, name="m.slo.yaml"):
    lab.new_run(against="main")
    return lab.run_file(name=name)


def only(results):
    (result,) = results.values()
    return result


def git_mv(project):
    git(project, "mv", "m.slo.yaml", "new.slo.yaml")
    return "new.slo.yaml"


def plain_mv_and_rewrite(project):
    (project.dir / "m.slo.yaml").unlink()
    project.write("gates/new.slo.yaml", "# moved\nregression:\n  model_size_mb: 3\nproviders: [cpu]\nmodel: ../m.onnx")
    return "gates/new.slo.yaml"


def move_with_its_model(project):
    (project.dir / "gates").mkdir()
    git(project, "mv", "m.slo.yaml", "m.onnx", "gates")
    return "gates/m.slo.yaml"


def rename_case(project):
    project.write("m.slo.yaml", SLO + "cases: {renamed: {}}")
    return "m.slo.yaml"


def reach_through_new_link(project):
    (project.dir / "here").symlink_to(".")
    return "here/m.slo.yaml"


def reach_through_outer_link(project):
    (project.dir.parent / f"{project.dir.name}-link").symlink_to(project.dir)
    return project.dir.parent / f"{project.dir.name}-link/m.slo.yaml"


@pytest.mark.parametrize(
    "change",
    [git_mv, plain_mv_and_rewrite, move_with_its_model, rename_case, reach_through_new_link, reach_through_outer_link],
)
def test_a_moved_or_renamed_test_keeps_its_old_side(lab, project, change):
    project.write("m.slo.yaml", SLO)
    commit(project)
    project.write("m.onnx", LARGE)
    assert word(only(pull_request(lab, change(project)))) == "fail/regression"


def test_a_link_is_followed_as_it_was_at_the_merge_base(lab, project):
    models.save_external(models.layers(2, 16), project.dir / "v1/m.onnx")
    models.save_external(models.layers(16, 16), project.dir / "v2/m.onnx")
    (project.dir / "current").symlink_to("v1")
    project.write("m.slo.yaml", SLO.replace("m.onnx", "current/m.onnx"))
    commit(project)
    assert only(pull_request(lab)).notes == ["unchanged since the merge base, so no A/B was needed"]
    (project.dir / "current").unlink()
    (project.dir / "current").symlink_to("v2")
    assert word(only(pull_request(lab))) == "fail/regression"


def test_a_generated_slo_file_is_compared_by_its_model(lab, project):
    commit(project)
    project.write("ignored.slo.yaml", SLO)
    project.write("m.onnx", LARGE)
    assert word(only(pull_request(lab, "ignored.slo.yaml"))) == "fail/regression"


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"m.slo.yaml": "model: ["}, "its file could not be read"),
        ({"m.slo.yaml": SLO.replace("m.onnx", "typo.onnx")}, "its model is new"),
        ({"m.slo.yaml": SLO + "inputs: typo.npz"}, "the test could not run"),
        ({"m.slo.yaml": SLO, "m.onnx": b"half a model"}, "the test could not run"),
        ({"m.slo.yaml": SLO, "m.onnx": models.unary("NoSuchOperator")}, "the merge base does not run"),
        ({"other.slo.yaml": SLO}, "it is new"),
    ],
    ids=["yaml", "model-name", "inputs-name", "damaged", "does-not-load", "new"],
)
def test_a_pull_request_can_repair_what_is_broken_in_git(lab, project, files, said):
    for name, content in files.items():
        project.write(name, content)
    commit(project)
    project.write("m.onnx", LARGE)
    project.write("m.slo.yaml", SLO)
    result = only(pull_request(lab))
    assert (word(result), result.notes[0].startswith(f"no baseline: {said}")) == ("pass", True), result


@pytest.mark.parametrize("lost", ["main:m.onnx", "main:m.slo.yaml", "main:gates"])
def test_an_object_that_git_cannot_read_is_an_error_and_not_a_new_test(lab, project, lost):
    project.write("m.slo.yaml", SLO)
    project.write("gates/notes.txt", "any")
    commit(project)
    name = git(project, "rev-parse", lost).strip()
    (project.dir / ".git/objects" / name[:2] / name[2:]).unlink()
    project.write("m.onnx", LARGE)
    result = only(pull_request(lab))
    assert (word(result), "git fsck" in result.message) == ("error/input", True)


def test_an_old_file_that_git_never_had_and_that_is_gone_is_an_error(lab, project):
    project.write("m.slo.yaml", SLO + "inputs: ignored.npz")
    commit(project)
    project.write("m.slo.yaml", SLO)
    assert word(only(pull_request(lab))) == "error/input"


def test_an_old_model_that_the_hub_does_not_give_is_an_error(project):
    """The hub's client is told to stay offline, and has only the new revision in its cache."""
    old, new = "1" * 40, "2" * 40
    project.write(f"ignored-hub/hub/models--acme--kws/snapshots/{new}/m.onnx", LARGE)
    project.write("m.slo.yaml", SLO.replace("m.onnx", f"hf://acme/kws@{old}/m.onnx"))
    commit(project)
    project.write("m.slo.yaml", SLO.replace("m.onnx", f"hf://acme/kws@{new}/m.onnx"))
    env = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(project.dir / "ignored-hub/hub")}
    record = project.pytest("--devices=host", "--slo-against=main", env=env).record
    assert (record["verdict"], "cannot download m.onnx" in record["message"]) == ("error", True)
    assert record["message"].startswith(f"{git(project, 'rev-parse', 'main')[:10]}:m.slo.yaml:1")


def test_an_old_model_in_git_lfs(lab, project):
    old = SMALL.SerializeToString()
    oid = hashlib.sha256(old).hexdigest()
    project.write("m.onnx", f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(old)}\n")
    project.write("m.slo.yaml", SLO)
    commit(project)
    project.write("m.onnx", LARGE)
    missing = only(pull_request(lab))
    assert (word(missing), "git lfs fetch" in missing.message) == ("error/input", True)
    project.write(f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}", old)
    assert word(only(pull_request(lab))) == "fail/regression"


def test_commits_share_one_copy_of_an_unchanged_model_which_is_made_again_if_damaged(lab, project, cache):
    project.write("m.slo.yaml", SLO)
    for number in range(3):
        project.write("notes.txt", str(number))
        commit(project)
        assert word(only(pull_request(lab))) == "pass"
    copies = list((cache / "git").glob("*/m.onnx"))
    assert (len(copies), len({path.stat().st_ino for path in copies})) == (3, 1)
    copies[0].write_bytes(b"rot")
    project.write("m.onnx", LARGE)
    assert word(only(pull_request(lab))) == "fail/regression"


def test_what_a_pull_request_loosens_or_removes_is_named(lab, project):
    limits = "max: {load_ms: 50, latency_p90_ms: 30, latency_p50_ms: 30}\nmin: {partitions: 1}\n"
    project.write("m.slo.yaml", SLO + limits + "cases: {kept: {}, dropped: {threads: 2}}")
    project.write("deleted/gate.slo.yaml", "model: other.onnx")
    commit(project)
    looser = "max: {latency_p90_ms: 40, latency_p50_ms: 20}\nmin: {partitions: 0}\ntolerance: {atol: 9}\n"
    project.write("m.slo.yaml", SLO.replace("3", "300") + looser + "cases: {kept: {}}")
    shutil.rmtree(project.dir / "deleted")
    assert only(pull_request(lab)).as_dict()["loosened"] == [
        "'tolerance' was added: atol 9",
        "the maximum of load_ms, 50, was removed",
        "the maximum of latency_p90_ms went from 30 to 40",
        "the minimum of partitions went from 1 to 0",
        "the regression threshold of model_size_mb went from 3 to 300",
    ]
    changed = changed_cases(merge_base(project.dir, "main"), all_keys())
    assert [(file.name, old.name) for file, old, new in changed if new is None] == [
        ("gate.slo.yaml", "gate"),
        ("m.slo.yaml", "dropped"),
    ]


def test_a_removed_case_is_named_in_the_terminal_and_the_summary(project):
    brief = "model: m.onnx\nproviders: cpu\nwarmup: 1\nruns: 5\nlaunches: 1\nregression: {model_size_mb: 3}\n"
    project.write("m.onnx", SMALL)
    project.write("m.slo.yml", brief + "cases: {kept: {}, dropped: {threads: 2}}")
    commit(project)
    project.write("m.slo.yml", brief + "cases: {kept: {}}")
    run = project.pytest("--devices", "host", "--slo-against", "main")
    line = "loosened: the case 'dropped' of m.slo.yml was removed or renamed"
    assert line in run.output
    assert "removed or renamed" in (project.dir / "out/summary.md").read_text()


def test_a_call_with_arrays_is_compared_with_the_merge_base(lab, project):
    project.write("m.onnx", SMALL)
    commit(project)
    project.write("m.onnx", LARGE)
    lab.new_run(against="main")
    inputs, by_size = {"x": [[0.5] * 16]}, {"model_size_mb": 3}
    with lab.open() as device:
        verdict_of(device.run, "m.onnx", [inputs], regression=by_size)
        verdict_of(device.check, "m.onnx", inputs=inputs, regression=by_size)
    assert list(map(word, lab.results)) == ["fail/regression"] * 2


@pytest.mark.parametrize("name", ["m.slo.yaml", "models/m.slo.yaml"])
def test_a_submodules_old_side_is_the_commit_that_was_pinned(lab, project, name):
    models_repository = Project(project.dir / "models")
    project.write("models/m.onnx", SMALL)
    project.write(name, SLO.replace("m.onnx", "m.onnx" if "/" in name else "models/m.onnx"))
    commit(models_repository)
    git(project, "init", "-q", "-b", "main")
    git(project, "submodule", "add", "./models")
    commit(project)
    assert "unchanged since the merge base" in only(pull_request(lab, name)).notes[0]
    assert Unchanged(partial(merge_base, ref="main"), Runtime()).has(load_cases(project.dir / name)[0], ModelKind())
    project.write("models/m.onnx", LARGE)
    commit(models_repository)
    assert word(only(pull_request(lab, name))) == "fail/regression"
    assert not Unchanged(partial(merge_base, ref="main"), Runtime()).has(load_cases(project.dir / name)[0], ModelKind())

    shutil.rmtree(project.dir / "models/.git")
    commit(models_repository)
    assert "pinned the submodule models at" in only(pull_request(lab, name)).message


def test_a_history_follows_a_test_whose_file_and_model_were_both_renamed_and_changed(lab, project):
    project.write("m.slo.yaml", f"# {'a long remark ' * 20}\n{SLO}")
    commit(project)
    lab.new_run(history="h", accept=True)
    lab.run_file()
    git(project, "mv", "m.slo.yaml", "new.slo.yaml")
    project.write("new.onnx", LARGE)
    lab.new_run(history="h")
    text = f"# {'a long remark ' * 20}\n{SLO.replace('m.onnx', 'new.onnx')}"
    assert word(only(lab.run_file(text, name="new.slo.yaml"))) == "fail/regression"


def test_gits_own_reason_is_passed_on(project, monkeypatch):
    commit(project)
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    with pytest.raises(InputError, match=r"dubious ownership.*safe\.directory"):
        merge_base(project.dir, "main")
