"""`--slo-changed`, with real git."""

import hashlib
import shutil
from functools import partial

import numpy as np
import pytest

from phonerack.compare.unchanged import Unchanged
from phonerack.history.git import merge_base
from phonerack.kinds import kind_of, load_cases
from phonerack.spec.runtime import Runtime
from tests import models
from tests.git import commit, git
from tests.project import BRIEF_YAML, PYTEST

SMALL, OTHER = models.layers(2, 16), models.layers(2, 16, seed=1)
ANY_SPEED = "regression: {latency_p50_ms: off}"
CASES = """
model: m.onnx
cases:
  plain: {}
  external: {model: big/m.onnx}
  inputs: {inputs: in.npz}
  expected: {values: {x: 1}, expected: out.npz}
  reference: {reference: reference.onnx}
  dataset: {dataset: samples}
  scorer: {dataset: eval.npz, scorer: "scoring/score.py:f"}
  alongside: {alongside: [{model: beside.onnx, inputs: beside.npz}]}
  encoder: {generate: {prompt_tokens: 1, new_tokens: 2, encoder: encoder.onnx}}
  custom_ops: {custom_ops: [ops.so, "org.example:ops:1.0"]}
  baseline: {baseline: {model: old.onnx}}
  aar: {runtime: {aar: ort.aar, plugins: [plugin.aar], litert: 1.4.0}}
"""
CASE_BY_FILE = {
    "big/weights.bin": "external",
    "in.npz": "inputs",
    "out.npz": "expected",
    "reference.onnx": "reference",
    "samples/1.npz": "dataset",
    "eval.npz": "scorer",
    "scoring/score.py": "scorer",
    "scoring/helper.py": "scorer",
    "beside.onnx": "alongside",
    "beside.npz": "alongside",
    "encoder.onnx": "encoder",
    "ops.so": "custom_ops",
    "old.onnx": "baseline",
    "ort.aar": "aar",
    "plugin.aar": "aar",
}


def to_run(project, name="m.slo.yaml", runtime=None):
    merge_base.cache_clear()  # a new run is a new process
    unchanged = Unchanged(partial(merge_base, ref="main"), runtime or Runtime())
    return [case.name for case in load_cases(project.dir / name) if not unchanged.has(case, kind_of(case))]


@pytest.fixture
def one_test(project):
    project.write("m.onnx", SMALL)
    project.write("m.slo.yaml", "model: m.onnx")
    commit(project)


def test_a_change_to_any_named_file_runs_its_case_and_no_other(project):
    project.write("m.onnx", SMALL)
    for name in CASE_BY_FILE:
        project.write(name, SMALL if name.endswith(".onnx") else name)
    (project.dir / "big/weights.bin").unlink()
    models.save_external(models.layers(2, 16), project.dir / "big/m.onnx")
    project.write("m.slo.yaml", CASES)
    commit(project)
    assert to_run(project) == []
    for name, case in CASE_BY_FILE.items():
        content = (project.dir / name).read_bytes()
        project.write(name, OTHER if name.endswith(".onnx") else content[::-1])
        assert to_run(project) == [case], name
        project.write(name, content)
    project.write("samples/ignored.npz", {"x": np.ones(3)})
    project.write("m.slo.yaml", "# a comment\n" + CASES.replace("plain: {}", "plain: {max: {load_ms: 9}}\n  new: {}"))
    assert to_run(project) == ["plain", "new", "dataset"]


@pytest.mark.usefixtures("one_test")
@pytest.mark.parametrize(
    "then", [("add", "-A"), ("commit", "-qam", "x"), ("update-index", "--assume-unchanged", "m.onnx")]
)
def test_a_change_counts_wherever_git_has_it(project, then):
    git(project, "switch", "-qc", "work")
    project.write("m.onnx", OTHER)
    git(project, *then)
    assert to_run(project) == ["m"]


@pytest.mark.usefixtures("one_test")
def test_a_moved_test_is_left_out_until_its_model_differs(project):
    (project.dir / "gates").mkdir()
    for name in "m.onnx", "m.slo.yaml":
        shutil.move(project.dir / name, project.dir / "gates")
    assert to_run(project, "gates/m.slo.yaml") == []
    git(project, "add", "-A")
    assert to_run(project, "gates/m.slo.yaml") == []
    project.write("gates/m.onnx", OTHER)
    assert to_run(project, "gates/m.slo.yaml") == ["m"]


def test_each_side_follows_its_own_links(project):
    project.write("v1/m.onnx", SMALL)
    project.write("v2/m.onnx", OTHER)
    (link := project.dir / "current").symlink_to("v1")
    project.write("m.slo.yaml", "model: current/m.onnx")
    commit(project)
    assert to_run(project) == []
    link.unlink()
    link.symlink_to("v2")
    assert to_run(project) == ["m"]


def test_a_model_in_git_lfs_is_compared_without_its_old_content(project):
    content = SMALL.SerializeToString()
    oid = hashlib.sha256(content).hexdigest()
    project.write("m.onnx", f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n")
    project.write("m.slo.yaml", "model: m.onnx")
    commit(project)
    project.write("m.onnx", SMALL)
    assert to_run(project) == []
    project.write("m.onnx", OTHER)
    assert to_run(project) == ["m"]


@pytest.mark.usefixtures("one_test")
def test_what_git_cannot_decide_runs(project):
    project.write("ignored.onnx", SMALL)
    project.write("broken.onnx", "no model")
    project.write("ort.aar", "one")
    names = {"ignored": "ignored.onnx", "missing": "no.onnx", "broken": "broken.onnx", "latest": "hf://a/b/m.onnx"}
    cases = names | {"pinned": f"hf://a/b@{'0' * 40}/m.onnx"}
    project.write(
        "more.slo.yaml", "cases:\n" + "".join(f"  {name}: {{model: '{one}'}}\n" for name, one in cases.items())
    )
    project.write("ignored.slo.yaml", "model: m.onnx")
    commit(project)
    assert to_run(project, "more.slo.yaml") == list(names)
    assert to_run(project, "ignored.slo.yaml") == ["ignored"]
    runtime = Runtime(aar=str(project.dir / "ort.aar"))
    assert to_run(project, runtime=runtime) == []
    project.write("ort.aar", "two")
    assert to_run(project, runtime=runtime) == ["m"]


@pytest.mark.parametrize(("count", "workers"), [(3, "-n0"), pytest.param(40, "-n2", marks=pytest.mark.thorough)])
def test_only_the_changed_model_runs_and_none_is_a_success(project, count, workers):
    for number in range(count):
        project.write(f"m{number}.onnx", models.layers(2, 16, seed=number))
        project.write(f"m{number}.slo.yaml", f"{BRIEF_YAML}model: m{number}.onnx\nallow: new-outputs\n{ANY_SPEED}")
    commit(project)
    flags = "--devices=host", "--slo-against=main", "--slo-changed", "--slo-quick", workers
    run = project.run(*PYTEST, *flags)
    (summary,) = project.dir.glob("slo-results/*/summary.md")
    assert run.status == 0, run
    for text in run.stdout, " ".join(summary.read_text().split()):
        assert f"left out {count} test(s)" in text
        assert "none is left" in text
    project.write("m1.onnx", models.layers(2, 16, seed=99))
    run = project.pytest(*flags)
    assert (run.status, run.verdicts()) == (0, {"m1[host-cpu]": "pass"}), run
    said = f"left out {count - 1} test(s)"
    assert all(said in text for text in (run.stdout, (project.dir / "out/summary.md").read_text()))
    assert run.record["git"] == {"commit": git(project, "rev-parse", "HEAD").strip(), "branch": "main", "dirty": True}
