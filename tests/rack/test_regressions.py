"""The regression gate with real inference, on this machine and on a virtual phone."""

import shutil
import sys

import pytest

import phonerack
from tests import models
from tests.git import commit, git
from tests.project import BRIEF
from tests.rack import assets

SLO = "model: m.onnx\nproviders: cpu\nthreads: 1\nwarmup: 10\nruns: 30\n"
# Sizes have no noise, so these tests need no A/B of 16 launches to see which old side was taken.
BY_SIZE = "model: m.onnx\nproviders: cpu\nthreads: 1\nwarmup: 0\nruns: 3\nlaunches: 2\nregression: {model_size_mb: 3}\n"


def layers(count):
    return models.layers(count, 128, rows=32)


def gated(record):
    return [(c["source"], c["metric"], c["verdict"]) for c in record["comparisons"] if c["verdict"]]


# A neighbour on a shared core slows a launch by half too, and the smaller change is then rightly inconclusive.
@pytest.mark.parametrize("count", [24, pytest.param(12, marks=pytest.mark.alone)], ids=["tripled", "half-again"])
@pytest.mark.parametrize("device", [pytest.param("host", marks=pytest.mark.thorough), "a"], ids=["host", "phone"])
def test_more_layers_fail_through_baseline_git_and_history(project, rack, device, count):
    project.write("old.onnx", layers(8))
    project.write("m.onnx", layers(8))
    project.write("m.slo.yaml", SLO)
    commit(project)
    first = project.pytest(f"--devices={device}", "--slo-history=h", "--slo-accept").record
    assert first["notes"] == ["it is new to the history, and was accepted"]
    project.write("m.onnx", layers(count))
    project.write("m.slo.yaml", SLO + "baseline: {model: old.onnx}")
    before = git(project, "status", "--porcelain"), (project.dir / "h/history.sqlite3").read_bytes()

    run = project.pytest(
        f"--devices={device}", "--slo-history=h", "--slo-against=main", env={"GITHUB_STEP_SUMMARY": "ignored.md"}
    )
    record = run.record
    assert (run.status, record["verdict"], record["causes"]) == (1, "fail", ["regression"])
    assert {(source, "latency_p50_ms", "fail") for source in ("baseline", "against", "history")} < set(gated(record))
    assert {source for source, metric, _ in gated(record) if metric == "model_size_mb"} == {"against", "history"}
    latency, *others = (c for c in record["comparisons"] if c["source"] == "baseline")
    assert 3 < latency["interval_percent"][0] <= latency["change_percent"] <= latency["interval_percent"][1]
    shown = {c["metric"]: c["change_percent"] for c in others}
    assert (round(shown["model_size_mb"]), "peak_memory_mb" in shown) == (100 * count // 8 - 100, True)
    assert {"dense8", "dense11"} <= {
        o["node"] for o in record["old_sides"][0]["operators"] if o["change"] == "appeared"
    }
    assert record["old_sides"][0]["outputs"]["y"]["max_difference"] > 0
    assert (git(project, "status", "--porcelain"), (project.dir / "h/history.sqlite3").read_bytes()) == before
    summary = (project.dir / "out/summary.md").read_text()
    assert summary.startswith("## phonerack: 1 fail")
    assert "against the merge base" in summary
    assert (project.dir / "ignored.md").read_text() == summary


@pytest.mark.parametrize("device", ["host", pytest.param("a", marks=pytest.mark.thorough)], ids=["host", "phone"])
def test_two_real_runtimes_are_compared_and_each_reports_its_version(project, phone, device):
    project.write("m.slo.yaml", SLO + "regression: {runtime_size_mb: 1000, latency_p50_ms: 1000}")
    old = f"aar={assets.desktop_aar('1.20.0')},python={assets.python_with('1.20.0')}"
    run = project.pytest(
        f"--devices={device}",
        f"--slo-runtime=python={assets.python_with()}",
        f"--slo-baseline-runtime={old}",
        "--slo-quick",
    )
    new, (old,) = run.record, run.record["old_sides"]
    assert (new["verdict"], new["runtime"]["version"], old["runtime"]["version"]) == ("pass", "1.29.0", "1.20.0")
    assert old["outputs"]["y"]["cosine"] == pytest.approx(1)
    if device == "a":
        installed = phone.shell("pm list packages").split()
        assert {f"package:{side['runtime']['runner']}" for side in (new, old)} <= set(installed)
        assert new["runtime"]["runner"] != old["runtime"]["runner"]


def test_settings_are_compared_and_doubtful_ones_are_warned_of(host):
    config = {"mlas.enable_gemm_fastmath_arm64_bfloat16": 1}
    result = host.measure("m.onnx", **BRIEF, session_config=config, baseline={"session_config": {}})
    assert result.as_dict()["old_sides"][0]["session"]["session_config"] == {}
    assert any("needs the CPU feature bf16" in warning for warning in result.warnings) or assets.ABI != "x86_64"
    with pytest.raises(phonerack.HarnessError, match=r"Did you mean 'session\.disable_prepacking'"):
        host.measure("m.onnx", **BRIEF, session_config={"session.disable_prepacknig": 1})


def test_a_bad_baseline_names_its_own_line(project):
    project.write("m.slo.yaml", SLO + "baseline:\n  threads: 2\n  model: gone.onnx")
    assert project.pytest("--devices=host").record["message"].startswith("m.slo.yaml:8: the model gone.onnx does not")
    project.write("m.slo.yaml", SLO + "baseline:\n  modle: m.onnx")
    assert "m.slo.yaml:7: unknown key 'modle'" in project.pytest("--devices=host").stdout


@pytest.mark.thorough
def test_a_pull_request_takes_its_old_side_from_the_merge_base(project):
    models.save_external(layers(4), project.dir / "m.onnx")
    project.write("same.onnx", layers(2))
    project.write("ignored.onnx", layers(2))
    cases = "cases:\n  grown: {}\n  same: {model: same.onnx}\n  outside: {model: ignored.onnx}\n"
    project.write("m.slo.yaml", BY_SIZE + cases)
    project.write(
        "test_it.py",
        "def test_call(on_device):\n  on_device.check('m.onnx', runs=3, launches=2, regression={'model_size_mb': 3})",
    )
    commit(project)
    git(project, "branch", "feature")
    project.write("same.onnx", layers(1))
    commit(project)  # main moves on, which must not count
    git(project, "checkout", "-q", "feature")
    (project.dir / "weights.bin").unlink()
    models.save_external(layers(6), project.dir / "m.onnx")
    project.write("m.slo.yaml", BY_SIZE + cases + "  added: {}\n")

    run = project.pytest("--devices=host", "--slo-against=main")
    assert list(run.verdicts().values()) == ["fail/regression", "pass", "error/input", "pass", "fail/regression"]
    _, same, outside, added, _ = run.records
    assert (same["notes"], same["old_sides"]) == (["unchanged since the merge base, so no A/B was needed"], [])
    assert "git does not have ignored.onnx" in outside["message"]
    assert added["notes"][0].startswith("no baseline: it is new since")

    project.pytest("--devices=host", "--slo-history=h", "--slo-accept", "-k", "outside")
    project.write("ignored.onnx", layers(3))
    record = project.pytest("--devices=host", "--slo-against=main", "--slo-history=h", "-k", "outside").record
    assert ("against", "model_size_mb", "fail") in gated(record)


def test_a_shallow_clone_gets_a_command_that_fixes_it(project):
    for text in "1", "2":
        project.write("m.slo.yaml", BY_SIZE + f"# {text}")
        commit(project)
    git(project, "branch", "base", "HEAD~")
    git(project, "clone", "-q", "--depth=1", project.dir.as_uri(), "clone")
    args, clone = ("--devices=host", "--slo-against=origin/base"), project.dir / "clone"
    refused = project.pytest(*args, cwd=clone)
    assert refused.status == 4
    assert project.run("sh", "-c", refused.stderr.split("`")[1], cwd=clone).status == 0
    assert project.pytest(*args, cwd=clone).status == 0


def test_a_test_whose_own_assertion_fails_is_not_accepted(project):
    project.write(
        "test_it.py", "def test_it(on_device):\n  assert on_device.measure('m.onnx', runs=3, launches=2).load_ms < 0"
    )
    assert (
        project.pytest("--devices=host", "--slo-history=h", "--slo-accept")
        .record["notes"][0]
        .startswith("not accepted")
    )


def test_a_wheel_that_was_upgraded_in_place_stays_runnable(project):
    def install(version):
        (package,) = assets.python_with(version).parents[1].glob("lib/*/site-packages/onnxruntime")
        shutil.rmtree(project.dir / ".site", ignore_errors=True)
        shutil.copytree(package, project.dir / ".site/onnxruntime")

    project.write(
        "m.slo.yaml", BY_SIZE.replace("model_size_mb", "runtime_size_mb") + f"runtime: {{python: {sys.executable}}}"
    )
    args, env = ("--devices=host", "--slo-history=h"), {"PYTHONPATH": str(project.dir / ".site")}
    install("1.20.0")
    project.pytest(*args, "--slo-accept", env=env)
    install("1.29.0")
    record = project.pytest(*args, env=env).record
    assert (record["runtime"]["version"], record["old_sides"][0]["runtime"]["version"]) == ("1.29.0", "1.20.0")
