"""Whatever goes wrong in a run, its tests and results are accounted for. Each run meets several faults at once."""

import json
import signal
import sys

import pytest

from phonerack.cli import main
from phonerack.history.store import History
from tests import models
from tests.golden import FIRST
from tests.project import BRIEF, BRIEF_YAML, PYTEST
from tests.rack.virtual import wait_until

ABSENT = "model: absent.onnx\n"  # a result without a launch


def mounted(mounts):
    """The start of a command line that runs the rest with mounts of its own."""
    return "unshare", "--user", "--map-root-user", "--mount", "sh", "-c", f'{mounts} && exec "$@"', "sh"


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_bad_file_or_selector_costs_only_its_own_tests_and_no_test_vanishes(project, workers):
    project.write("broken.slo.yaml", "{{{")
    project.write("vad.SLO.yaml", ABSENT)
    project.write("slos.yaml", "service: another tool's")
    project.write("base_slo.yaml", ABSENT)
    project.write("short.slo.yml", "extends: base_slo.yaml")
    cases = "cases: {fine: {}, half: {devices: [host, R58GONE]}, boards: {devices: linux}, 唤醒词: {}}"
    project.write("mixed.slo.yaml", ABSENT + cases)
    for folder in "one", "two":
        project.write(f"{folder}/devices.yaml", "")
        project.write(f"{folder}/same.slo.yaml", ABSENT)
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.mark.slo(devices="R58LOST")
        def test_lost(on_device): ...

        def test_beside_it(on_device):
            on_device.check("absent.onnx")
        """,
    )
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run = project.pytest("--devices=host", workers, "--slo-baseline-runtime=aar=1.20.0", env=ascii_locale)
    assert (run.status, "Traceback" in run.output) == (1, False), run
    assert sorted(record["id"] for record in run.records) == [
        "mixed.slo.yaml::fine[host-cpu]",
        "mixed.slo.yaml::half[host-cpu]",
        "mixed.slo.yaml::唤醒词[host-cpu]",
        "same.slo.yaml::same[host-cpu]",
        "short.slo.yml::short[host-cpu]",
        "test_it.py::test_beside_it[host]",
    ]
    assert "mixed.slo.yaml:2: no device has the name, tag or serial 'R58GONE'" in run.stdout
    assert "test_it.py:3: no device has the name, tag or serial 'R58LOST'" in run.stdout
    assert "two/same.slo.yaml: the id same.slo.yaml::same[host-cpu] belongs to a test of one/" in run.stdout
    assert "vad.SLO.yaml was not collected" in run.stdout
    summary = (project.dir / "out/summary.md").read_text(encoding="utf-8")
    assert "6 problem(s) without a result" in summary
    for said in (
        "error (broken.slo.yaml, mixed.slo.yaml, ",
        ", vad.SLO.yaml): tests could not be collected",
        "skipped (mixed.slo.yaml::boards, ",
        "warning: slos.yaml was not collected",
        "one/devices.yaml was not read",
        "--slo-baseline-runtime compared nothing",
    ):
        assert (said in run.stdout, said in summary) == (True, True), said


def test_an_unknown_device_is_an_error_for_a_test_that_is_chosen_by_its_id_too(project):
    project.write("a.slo.yaml", ABSENT + "devices: [host, R58GONE]")
    run = project.pytest("--devices=host", "a.slo.yaml::a[host-cpu]")
    assert (len(run.records), "no device has the name, tag or serial 'R58GONE'" in run.stdout) == (1, True), run


def test_reports_say_what_pytest_did_and_a_models_names_stay_text(project):
    name = "n\x1b[2J\x9b\n::error::forged ##[error]too"
    project.write(
        "m.onnx", models.model([models.node("Tanh", ["x"], ["y"], name)], [models.value("x")], [models.value("y")])
    )
    limits = "max: {latency_p50_ms: 0, battery_temperature_c: 40}\n"
    project.write("m.slo.yaml", f"model: m.onnx\nlaunches: 1\nxfail: known to be slow\n{limits}{BRIEF_YAML}")
    project.write(
        "test_it.py",
        f"""
        import phonerack, pytest
        BRIEF = {BRIEF | {"check_outputs": False}}

        @pytest.mark.xfail
        def test_marked(on_device):
            on_device.check("m.onnx", max=dict(model_size_mb=0, battery_temperature_c=40), **BRIEF)

        def test_own(on_device):
            assert on_device.measure("m.onnx", **BRIEF).load_ms < 0, {name!r}

        def test_catches(on_device):
            with pytest.raises(phonerack.HarnessError):
                on_device.check("absent.onnx")
        """,
    )
    run = project.pytest("--devices=host")
    assert [record["outcome"] for record in run.records] == ["failed", "failed", "failed", "passed"], run
    assert run.stdout.count("\nxfail does not excuse this test") == 2
    assert r"n\x1b[2J\x9b" in run.stdout
    assert not [text for text in ("\x1b", "\x9b", "\n::error", "##[") if text in run.output]
    (row,) = (line for line in run.stdout.splitlines() if line.startswith("test_own "))
    assert ("fail (in the test" in row, "pass" in row) == (True, False)
    assert "caught (test_it.py::test_catches[host]): the test caught" in run.stdout
    assert "AssertionError" in (project.dir / "out/summary.md").read_text()


def test_a_history_that_breaks_during_a_test_is_not_excused_by_xfail(project):
    project.write("m.onnx", models.square())
    project.write(
        "test_it.py",
        f"""
        import pathlib, pytest

        @pytest.mark.xfail
        def test_it(on_device):
            try:
                on_device.check("m.onnx", max=dict(model_size_mb=0), **{BRIEF | {"launches": 2}})
            finally:
                pathlib.Path("h/history.sqlite3").write_text("no longer a database")
        """,
    )
    run = project.pytest("--devices=host", "--slo-history=h", "--slo-accept")
    assert (run.status, run.record["outcome"]) == (1, "failed"), run
    assert "the result could not be added to the history" in run.record["message"]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_sigterm_to_a_background_job_ends_its_test_and_keeps_the_finished_calls(project, workers):
    project.write(
        "test_it.py",
        """
        import phonerack, pathlib, pytest, time

        def test_it(on_device):
            for _ in range(2):
                with pytest.raises(phonerack.HarnessError):
                    on_device.check("absent.onnx")
            try:
                pathlib.Path("waiting").touch()
                time.sleep(200)
            finally:
                pathlib.Path("cleaned up").touch()
        """,
    )
    with project.start_pytest(
        "--devices=host", workers, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)
    ) as process:
        wait_until((project.dir / "waiting").exists, "the two calls", timeout_s=200)
        process.terminate()
        output = process.communicate(timeout=100)[0]
    assert (process.returncode, (project.dir / "cleaned up").exists()) == (pytest.ExitCode.INTERRUPTED, True), output
    assert [(record["id"], record["outcome"]) for record in project.records()] == [
        ("test_it.py::test_it[host]", "interrupted"),
        ("test_it.py::test_it[host]#2", "interrupted"),
    ]
    assert "left out (test_it.py::test_it[host]): the run was cut short" in output


@pytest.mark.parametrize(("flag", "said"), [("--devices=all", "finds no device"), ("--slo-typo", "did not start")])
def test_a_run_that_does_not_start_replaces_the_last_runs_reports(project, flag, said):
    project.write("out/results.jsonl", (FIRST / "results.jsonl").read_bytes())
    assert main(["report", "out"]) == 0
    assert project.run(*PYTEST, "--devices=host", flag, "--slo-results=out").status == 4
    left = {path.name: path.read_text() for path in (project.dir / "out").rglob("*.*")}
    assert not [name for name, text in left.items() if "7 pass" in text or "night" in text]
    assert (said in left["summary.md"], json.loads(left["run.json"])["other_problems"]) == (True, 1)


def test_a_read_only_folder_is_refused_before_any_test(project):
    project.write("a.slo.yaml", ABSENT)
    read_only = mounted('mount --bind . . && mount -o remount,bind,ro "$PWD" && cd "$(pwd)"')
    run = project.run(*read_only, *PYTEST, "--devices=host")
    assert (run.status, run.stdout) == (4, ""), run
    assert "cannot write results to slo-results: Read-only file system" in run.stderr


def test_a_disk_that_fills_up_is_said_once_and_fails_the_run_after_all_its_tests(project):
    project.write("m.onnx", models.square())
    project.write(
        "test_it.py",
        f"""
        import phonerack, pytest

        @pytest.mark.parametrize("number", range(30))
        def test_fills(on_device, number):
            with pytest.raises(phonerack.HarnessError):
                on_device.check("absent.onnx")

        def test_last(on_device):
            on_device.check("m.onnx", **{BRIEF | {"check_outputs": False}})

        def test_only_whole_lines_were_written():
            assert open("out/results.jsonl").read().endswith("}}\\n")
        """,
    )
    (project.dir / "out").mkdir()
    small_disk = mounted("mount -t tmpfs -o size=4k tmpfs out")
    run = project.run(*small_disk, *PYTEST, "--devices=host", "--slo-results=out")
    assert (run.status, "32 passed" in run.stdout, run.output.count("No space left")) == (1, True, 1), run


def test_a_runner_whose_output_fills_the_temporary_folder_is_a_lab_error_at_once(project):
    project.write("m.onnx", models.square((200, 200)))
    project.write("m.slo.yaml", f"model: m.onnx\nproviders: cpu\n{BRIEF_YAML}")
    (project.dir / "small").mkdir()
    small_disk = mounted("mount -t tmpfs -o size=64k tmpfs small")
    env = {"TMPDIR": str(project.dir / "small")}
    run = project.run(*small_disk, *PYTEST, "--devices=host", "--slo-results=out", env=env, timeout_s=200)
    (record,) = project.records()
    assert (record["causes"], record["retries"]) == (["device"], []), run
    assert f"no room to write in {env['TMPDIR']}" in record["message"]


def test_history_accept_finishes_when_its_reader_leaves_and_prints_any_name(project):
    history = History(project.dir / "h", create=True)
    tests = [f"唤醒词.slo.yaml::case{number}[phone-cpu]" for number in range(3)]
    for test in tests:
        history.add({"id": test, "metrics": {}}, {"files": {}}, {}, False, False, None)
    script = (
        "import os, sys, phonerack.cli; r, w = os.pipe(); os.dup2(w, 1); os.close(r); sys.exit(phonerack.cli.main())"
    )
    run = project.run(sys.executable, "-c", script, "history", "accept", "h", "::", env={"PYTHONIOENCODING": "ascii"})
    assert (run.status, run.stderr, [night.test for night in history.expected_nights()]) == (0, "", tests)
