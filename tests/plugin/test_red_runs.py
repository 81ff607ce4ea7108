"""What makes a whole run red although no single check failed in the usual way."""

import pytest

from phonerack.history.store import History
from tests import models
from tests.git import commit, git
from tests.project import BRIEF, BRIEF_YAML, PYTEST, junit_outcome

SLO = f"model: m.onnx\n{BRIEF_YAML}launches: 1\n"
ENDED_FROM_OUTSIDE = """
import signal, pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("Timeout from pytest-timeout."))
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        return (yield)
    finally:
        signal.alarm(0)
"""


@pytest.fixture(autouse=True)
def _model(project):
    project.write("m.onnx", models.square())


def test_a_gate_that_is_typed_needs_devices_and_accepting_must_be_typed(project):
    run = project.run(*PYTEST, "--slo-against=main")
    assert run.status == 4
    assert "--slo-against would check nothing, because --devices is missing" in run.stderr
    project.write("pytest.ini", "[pytest]\naddopts = --slo-accept --slo-history=h")
    run = project.pytest("--devices=host")
    assert run.status == 4
    assert "turn every night's gate off" in run.stderr


def test_a_phone_that_only_the_history_knows_is_an_error_in_a_nightly_run_of_its_own_tests(project):
    project.write("devices.yaml", "devices: {host: }")
    project.write("m.slo.yaml", "model: absent.onnx\nproviders: cpu\ncases: {a: {devices: android}, b: }")
    project.write("test_m.py", "def test_it(on_device): ...")
    history = History(project.dir / "h", create=True)
    for test in "m.slo.yaml::a[gone-cpu]", "test_m.py::test_it[gone]#2":
        result = {"id": test, "device": "gone", "metrics": {}, "device_info": {"api_level": 34}}
        history.add(result, {"files": {}}, {}, True, True, None)
    flags = "--devices=all", "--slo-history=h", "-o", "slo_accept=true"
    run = project.pytest(*flags, "-k", "not host", "-n1")
    assert (run.status, run.verdicts()) == (1, {"a[gone-cpu]": "error/device", "test_it[gone]": "error/device"}), run
    assert "phonerack history forget h --device gone" in run.stdout
    quick = project.pytest(*flags, "-k", "not host", "--slo-quick")
    assert quick.records == []
    assert "warning: gone has 2 accepted test(s)" in quick.stdout


def test_a_test_that_is_ended_from_outside_is_an_error_that_nothing_excuses(project):
    project.write("conftest.py", ENDED_FROM_OUTSIDE)
    project.write("m.slo.yaml", SLO + "sustain_s: 60\nxfail: slow\nmarks: xfail")
    run = project.pytest("--devices=host", "--slo-error-exit=125")
    assert (run.status, run.verdicts()) == (125, {"m[host-cpu]": "error/timeout"}), run
    assert junit_outcome(project.junit()["m[host-cpu]"]) == "error"


def test_a_failure_stands_when_its_worker_dies_and_a_users_own_group_changes_nothing(project):
    project.write(
        "test_m.py",
        f"""
        import os, pathlib, pytest

        pytestmark = pytest.mark.xdist_group("mine")

        def test_dies(on_device):
            if not pathlib.Path("died").exists():
                pathlib.Path("died").touch()
                try:
                    on_device.check("m.onnx", max={{"model_size_mb": 0}}, **{BRIEF})
                finally:
                    os.kill(os.getpid(), 9)
            on_device.check("m.onnx", **{BRIEF})
        """,
    )
    run = project.pytest("--devices=host", "-n1")
    assert run.status == 1
    assert sorted(record["verdict"] for record in run.records) == ["error", "fail"], run


def test_the_old_side_has_the_old_ini_files_runtime_and_reviewers_see_what_no_result_shows(project, tmp_path):
    for name in "fast", "slow":
        project.write(name, f'#!/bin/sh\nexec "{PYTEST[0]}" "$@"').chmod(0o755)
    project.write("pytest.ini", "[pytest]\nslo_runtime = python=./fast")
    project.write("m.slo.yaml", SLO + "regression: {latency_p50_ms: off}\ncases: {m: , parked: }")
    project.write("gone.slo.yaml", f"# {'gone ' * 20}\n{SLO}")
    commit(project)
    (project.dir / "pytest.ini").unlink()
    project.write("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "--slo-runtime python=./slow"')
    project.write("m.slo.yaml", SLO + "regression: {latency_p50_ms: off}\ncases: {m: , parked: {marks: skip}}")
    git(project, "mv", "gone.slo.yaml", "gone.slo.yaml.disabled")
    run = project.pytest("--devices=host", "--slo-against=main", "--slo-changed", "--slo-quick")
    (old_side,) = run.record["old_sides"]
    assert (old_side["runtime"]["runner"], run.record["runtime"]["runner"]) == (f"{tmp_path}/fast", f"{tmp_path}/slow")
    for said in (
        "--slo-changed runs every test, because pytest.ini has changed",
        "loosened (m.slo.yaml::parked): 'marks' was added: skip",
        "loosened: the case 'gone' of gone.slo.yaml was removed",
        "loosened: pytest's setting addopts went from nothing to",
    ):
        assert said in run.stdout
