"""--slo-plan, --slo-budget, and the progress that a log and a terminal get."""

import os
import pty
import re
import subprocess
import time

import pytest

from tests import models
from tests.git import commit
from tests.project import BRIEF_YAML, PYTEST

CASES = f"model: m.onnx\n{BRIEF_YAML}launches: 1\ncases: {{a: {{}}, b: {{}}}}\n"
SLEEPS = """
import time

def test_slow(on_device):
    on_device.check("m.onnx", launches=1, runs=5)
    time.sleep(600)

def test_later(on_device):
    pass

def test_plain():
    pass
"""


@pytest.fixture(autouse=True)
def _model(project):
    project.write("m.onnx", models.layers())


def test_a_plan_guesses_until_it_has_seen_a_run_and_touches_nothing(project):
    project.write("m.slo.yaml", CASES + "baseline: {threads: 2}\nregression: {latency_p50_ms: off}")
    guessed = project.pytest("--devices=host", "--slo-plan", "--slo-history=h", "--slo-accept")
    assert (guessed.status, guessed.records, (project.dir / "h").exists()) == (0, [], False), guessed
    assert re.search(r"m.slo.yaml::a\[host-cpu\] +yes +a guess", guessed.stdout)
    assert "2 test(s) have not run in this way here before" in guessed.stdout
    took_s = sum(record["duration_s"] for record in project.pytest("--devices=host").records)
    known = project.run(*PYTEST, "--devices=host", "--slo-plan", "--slo-results=out")
    assert (known.status, "a guess" in known.stdout, len(project.records())) == (0, False, 2), known
    likely_s = int(re.search(r"host: 2 test\(s\), likely (\d+) s, at worst", known.stdout)[1])
    assert likely_s == pytest.approx(took_s, abs=1.5)


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--slo-plan"], "--devices is missing"),
        (["--devices=host", "-o", "addopts=--slo-plan"], "--slo-plan is in 'addopts'"),
        (["--devices=host", "--slo-budget=20"], "'20' is not a time"),
        (["--devices=host", "--slo-budget="], "--slo-budget is empty"),
    ],
)
def test_a_flag_that_would_mislead_is_refused(project, args, said):
    project.write("m.slo.yaml", CASES)
    run = project.pytest(*args)
    assert (run.status, said in run.stderr) == (4, True), run


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_run_ends_within_its_budget_and_every_test_has_a_result(project, workers):
    project.write("test_m.py", SLEEPS)
    started_s = time.monotonic()
    run = project.pytest("--devices=host", "--slo-budget=10s", "-n", workers, "--slo-allow=inconclusive")
    assert time.monotonic() - started_s < 10
    assert run.verdicts() == {
        "test_slow[host]": "pass",
        "test_slow[host]#2": "error/timeout",
        "test_later[host]": "error/timeout",
    }, run
    assert (run.status, "ran out before the test started" in run.records[-1]["message"]) == (1, True)
    assert project.junit()["test_plain"].find("error") is not None


def test_a_failure_that_was_found_stands_when_the_budget_ends_a_launch(project):
    project.write("m.slo.yaml", "model: m.onnx\nperiod_ms: 1000\nruns: 500\nmax: {model_size_mb: 0.001}\nxfail: big")
    run = project.pytest("--devices=host", "--slo-budget=8s")
    assert (run.status, run.record["verdict"], run.record["causes"]) == (1, "fail", ["slo"]), run
    assert "the --slo-budget of 8s ran out" in run.record["message"]


def test_changed_tests_go_first_under_a_budget(project):
    project.write("z.onnx", models.layers())
    project.write("m.slo.yaml", f"{BRIEF_YAML}cases: {{a: {{model: m.onnx}}, z: {{model: z.onnx}}}}")
    commit(project)
    project.write("z.onnx", models.layers(seed=1))
    run = project.pytest("--devices=host", "--slo-against=HEAD", "--slo-budget=1h30m", "--slo-plan")
    assert re.findall(r"::(\w)\[host-cpu\] +(yes)?", run.stdout) == [("z", "yes"), ("a", "")], run


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_log_gets_whole_lines_and_each_verdict_at_once(project, workers):
    project.write("m.slo.yaml", CASES)
    project.write("a_test.py", "def test_plain(): pass")
    with project.start_pytest("--devices=host", "-n", workers) as process:
        log = process.stdout.read()
    ours = [line for line in log.splitlines() if "[host]" in line]
    assert [re.sub(r"\d+ s$", "", line) for line in ours] == [
        f"[host] m.slo.yaml::{case}[host-cpu]: pass (quick) in " for case in "ab"
    ], log
    assert "\x1b" not in log


def test_a_terminal_gets_a_live_line_for_the_device(project):
    project.write("m.slo.yaml", "model: m.onnx\nthreads: 1\nbaseline: {model: m.onnx}\nmax: {latency_p50_ms: 900}")
    ours, theirs = pty.openpty()
    environment, screen = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen([*PYTEST, "--devices=host"], stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        while process.poll() is None:
            try:
                screen += os.read(ours, 4096)
            except OSError:  # the other end has closed
                break
    os.close(ours)
    live = re.findall(r"\x1b\[J\r\n(.*?)\x1b\[1A", screen.decode())
    assert any(re.match(r"\[host\] test 1 of 1 \| about \d+ s left \| latency_p50_ms ", line) for line in live), screen
    assert max(map(len, live)) < 80
