"""pytest itself, as a subprocess, on `host`."""

import signal
import sys

import pytest

from phonerack.history.store import History
from tests import models
from tests.project import BRIEF, BRIEF_YAML, PYTEST, junit_outcome
from tests.rack.virtual import wait_until

# Reports the load times that a test wrote into `loads`, so that a vote can be made to split.
SCRIPTED_RUNNER = f"""#!{sys.executable}
import base64, hashlib, json, pathlib, sys
sys.stdin.readline()
file = pathlib.Path(__file__).with_name("loads")
load_ms, *rest = file.read_text().split()
file.write_text(" ".join([*rest, load_ms]))
result = json.dumps(dict(load_ns=int(load_ms) * 10**6, first_inference_ns=1, latencies_ns=[1])).encode()
print(json.dumps(dict(event="chunk", blob="result", index=0, data=base64.b64encode(result).decode())))
print(json.dumps(dict(event="end", blobs=dict(result=dict(chunks=1, sha256=hashlib.sha256(result).hexdigest())))))
"""


@pytest.fixture(autouse=True)
def _model(project):
    project.write("m.onnx", models.square())


def test_three_lines_of_yaml_gate_a_model(project):
    project.write("kws.slo.yaml", "model: m.onnx\nmax:\n  latency_p90_ms: 100\n")
    run = project.run(*PYTEST, "--devices", "host")
    assert run.status == 0, run
    (folder,) = (project.dir / "slo-results").iterdir()
    (record,) = project.records(folder)
    assert [record[key] for key in ("format", "id", "case", "device", "provider", "verdict", "outcome")] == [
        *(1, "kws.slo.yaml::kws[host-cpu]", "kws", "host", "cpu", "pass", "passed")
    ]
    assert all(len(launch["latencies_ns"]) >= 100 for launch in record["launches"])
    assert record["runtime"]["version"]
    assert len(record["model"]["sha256"]) == 64
    assert "phonerack" in run.stdout
    assert f" 0 of {len(record['launches'])}" in run.stdout


def test_each_verdict_has_its_outcome_in_pytest_and_junit(project):
    project.write("python", SCRIPTED_RUNNER).chmod(0o755)
    project.write("loads", "5 15")
    cases = """
cases:
  good: {launches: 2}
  slow: {max: {latency_p50_ms: 0.000001, peak_memory_mb: 1}}
  known: {launches: 1, max: {load_ms: 0}, xfail: too slow for now}
  lab: {model: absent.onnx, xfail: never an excuse for the lab}
  close: {runtime: {python: ./python}, check_outputs: false, max: {load_ms: 10}}
"""
    project.write("m.slo.yaml", "model: m.onnx\n" + BRIEF_YAML + cases)
    run = project.pytest("--devices=host")
    assert run.status == 1
    assert list(run.verdicts().values()) == ["pass", "fail/slo", "fail/slo", "error/input", "inconclusive/noise"]
    assert [record["outcome"] for record in run.records] == ["passed", "failed", "xfailed", "error", "inconclusive"]
    assert [junit_outcome(case) for case in project.junit().values()] == [
        "passed",
        "failure",
        "skipped",
        "error",
        "skipped",
    ]
    assert "1 failed, 1 passed, 1 xfailed, 1 error, 1 inconclusive" in run.stdout
    slow = run.records[1]
    assert (
        f"latency_p50_ms is {slow['metrics']['latency_p50_ms']:.3g}, limit 1e-06 (3 of 3 launches over)" in run.stdout
    )
    assert "peak_memory_mb is" in slow["message"]
    assert "m.slo.yaml:10: the model absent.onnx does not exist" in run.stdout
    assert ".py" not in run.stdout
    properties = {item.get("name"): item.get("value") for item in project.junit()["slow[host-cpu]"].iter("property")}
    assert (properties["causes"], float(properties["load_ms"])) == ("slo", slow["metrics"]["load_ms"])

    for loads, flags, status, outcome in (
        ("5 15", [], 0, "skipped"),
        ("5 15", ["--slo-strict"], 1, "failure"),
        ("5 15", ["--slo-error-exit=125"], 125, "error"),
        ("15 5", [], 1, "error"),
    ):
        project.write("loads", loads)
        close = project.pytest("--devices=host", "-k", "close", *flags)
        assert (close.status, close.record["verdict"]) == (status, "inconclusive"), close
        assert junit_outcome(project.junit()["close[host-cpu]"]) == outcome
    assert "inconclusive (noise, counts as an error)" in close.stdout
    assert "allow: inconclusive" in close.stdout
    quick = project.pytest("--devices=host", "-k", "slow", "--slo-quick").record
    assert (quick["quick"], len(quick["launches"]), quick["verdict"]) == (True, 1, "fail")
    assert "quick" in quick["message"]


@pytest.mark.parametrize(
    "workers", [["-p", "xdist.plugin", "-n2"], pytest.param([], marks=pytest.mark.thorough)], ids=["xdist", "no-xdist"]
)
def test_the_fixture(project, workers):
    project.write("python", SCRIPTED_RUNNER).chmod(0o755)
    project.write("loads", "5 15")
    project.write(
        "sub/test_it.py",
        f"""
        import pytest
        BRIEF = {BRIEF}

        def test_twice(on_device):
            assert on_device.measure("../m.onnx", **BRIEF).latency_p90_ms < 1000
            assert on_device.check("../m.onnx", **BRIEF).verdict == "pass"

        def test_own_assertion(on_device):
            assert on_device.measure("../m.onnx", **BRIEF).load_ms < 0

        def test_limit(on_device):
            on_device.check("../m.onnx", max=dict(load_ms=0), **BRIEF)

        @pytest.mark.xfail
        def test_unavailable(on_device):
            on_device.measure("../m.onnx", **BRIEF).battery_temperature_c

        def test_misspelt(on_device):
            on_device.check("../m.onnx", thread=1)

        def test_close(on_device):
            scripted = dict(runtime=dict(python="../python"), check_outputs=False)
            result = on_device.check("../m.onnx", max=dict(load_ms=10), **scripted)
            assert result.verdict == "inconclusive"

        @pytest.mark.slo(devices=["android"])
        def test_elsewhere(on_device):
            raise AssertionError
        """,
    )
    run = project.run(
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "phonerack.plugin",
        *workers,
        "--devices=host",
        "--strict-markers",
        "--slo-results=out",
        "--junitxml=junit.xml",
    )
    assert {record["id"]: (record["verdict"], record["outcome"]) for record in project.records()} == {
        "sub/test_it.py::test_twice[host]": ("pass", "passed"),
        "sub/test_it.py::test_twice[host]#2": ("pass", "passed"),
        "sub/test_it.py::test_own_assertion[host]": ("pass", "failed"),
        "sub/test_it.py::test_limit[host]": ("fail", "failed"),
        "sub/test_it.py::test_unavailable[host]": ("pass", "error"),
        "sub/test_it.py::test_misspelt[host]": ("error", "error"),
        "sub/test_it.py::test_close[host]": ("inconclusive", "inconclusive"),
    }, run
    assert "sub/test_it.py:19: unknown key 'thread'. Did you mean 'threads'?" in run.stdout
    outcomes = [junit_outcome(case) for _, case in sorted(project.junit().items())]
    assert outcomes == ["skipped", "skipped", "failure", "error", "failure", "passed", "error"]
    assert "2 failed, 1 passed, 1 skipped, 2 errors, 1 inconclusive" in run.stdout


def test_without_devices_it_only_skips(project):
    project.write("broken.slo.yaml", "{{{")
    project.write(
        "test_it.py",
        """
        import sys

        def test_device(on_device): ...

        def test_nothing_heavy_was_imported():
            assert not {"numpy", "onnx", "pydantic", "yaml", "adbutils", "rich", "filelock"} & set(sys.modules)
        """,
    )
    before = set(project.dir.iterdir())
    run = project.run(*PYTEST, "-rs", "--slo-quick", "-o", "addopts=--slo-strict", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert "1 passed, 2 skipped" in run.stdout, run
    assert "needs --devices" in run.stdout
    assert "phonerack devices" not in run.stdout
    assert "--slo-strict, --slo-quick had no effect" in run.stdout
    assert set(project.dir.iterdir()) == before
    plain = project.run(*PYTEST, "-m", "not slo")
    assert ("1 passed, 2 deselected" in plain.stdout, "phonerack:" in plain.stdout) == (True, False)


def test_a_test_that_names_no_library_does_not_import_the_elf_reader(project):
    project.write(
        "test_it.py",
        """
        import sys

        def test_model(on_device):
            on_device.check("m.onnx", launches=1, warmup=1, runs=5)
            assert "elftools" not in sys.modules
        """,
    )
    run = project.pytest("--devices=host")
    assert "1 passed" in run.stdout, run


def test_a_warm_test_loads_neither_numpy_nor_onnx(project):
    project.write("conftest.py", "import atexit, sys; atexit.register(lambda: print('loaded:', *sorted(sys.modules)))")
    project.write("m.slo.yaml", "model: m.onnx\nlaunches: 1\nwarmup: 1\nruns: 5")
    project.pytest("--devices=host")
    run = project.pytest("--devices=host")
    assert "1 passed" in run.stdout, run
    loaded = run.stdout.partition("loaded:")[2].split()
    assert "phonerack.subjects.model.kind" in loaded
    assert not {"numpy", "onnx"} & set(loaded)


def test_a_run_that_measured_nothing_is_not_green(project):
    project.write("test_it.py", "def test_sum(): assert 1 + 1 == 2")
    project.write("m.slo.yaml", "model: m.onnx\ndevices: android")
    run = project.pytest("--devices=host")
    assert run.status == 5
    assert "nothing was measured" in run.stdout


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--devices=all"], "--devices host"),
        (["--devices="], "empty selector"),
        (["--devices=pixel"], "no device has the name, tag or serial 'pixel'"),
        (["--devices=host", "--devices-file=absent.yaml"], "absent.yaml: cannot read it"),
        (["--devices=host", "--slo-runtime=1.20.0"], "Write aar=VERSION"),
        (["--devices=host", "--slo-results="], "--slo-results is empty"),
        (["--devices=host", "--slo-results=m.onnx"], "cannot write results"),
    ],
)
def test_usage_errors(project, args, said):
    run = project.pytest(*args)
    assert (run.status, "Traceback" in run.output) == (4, False)
    assert said in run.stderr


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("m.slo.yaml", "model: m.onnx\nmax: {latency_p95: 1}", "m.slo.yaml:2: unknown metric"),
        ("m.slo.yaml", "model: m.onnx\ndevices: budgt", "m.slo.yaml:2: no device has the name, tag or serial 'budgt'"),
        ("m.slo.yaml", "model: m.onnx\nmarks: nightly", "m.slo.yaml:2: 'nightly' not found"),
        (
            "test_m.py",
            "import pytest\n@pytest.mark.slo(devices='budgt')\ndef test_m(on_device): ...",
            "test_m.py:2: no device",
        ),
    ],
)
def test_a_bad_file_is_a_collection_error_without_a_traceback(project, name, text, said):
    project.write(name, text)
    run = project.pytest("--devices=host", "--strict-markers")
    assert run.status == 2
    assert said in run.stdout
    assert "phonerack/" not in run.output


def test_host_runs_without_adb_and_the_summary_says_how_to_get_it_and_which_phone_is_gone(project):
    project.write("devices.yaml", "discover: true\ndevices: {host: {kind: host}}")
    project.write("m.slo.yaml", "model: m.onnx\n" + BRIEF_YAML)
    night = {"id": "m.slo.yaml::m[R58-cpu]", "device": "R58", "verdict": "pass", "metrics": {}}
    History(project.dir / "h", create=True).add(night, {"files": {}}, {}, True, True, None)
    run = project.pytest("--devices=all", "--slo-quick", "--slo-history=h")
    assert "warning: R58 has 1 accepted test(s) in the history" in run.stdout
    assert (run.status, run.verdicts()) == (0, {"m[host-cpu]": "pass"})
    assert "there is no adb on this machine. Install it: sudo apt install adb" in run.stdout


def test_marks_select_cases_and_listing_needs_no_adb(project):
    project.write("devices.yaml", "devices: {p8: {serial: X, tags: flagship}, a15: {serial: Y}}")
    project.write("m.slo.yaml", "model: m.onnx\ncases:\n  a: {}\n  b: {marks: nightly, devices: flagship}")
    project.write("out/results.jsonl", "{}\n")
    run = project.run(*PYTEST, "--devices=all", "--collect-only", "-q", "-m", "nightly", "--slo-results=out")
    providers = ("cpu", "xnnpack", "nnapi", "webgpu")
    assert run.stdout.splitlines()[:5] == [*(f"m.slo.yaml::b[p8-{name}]" for name in providers), ""]
    assert (run.status, project.records()) == (0, [{}])


def test_ids_and_the_devices_file_do_not_depend_on_rootdir_or_the_current_directory(project):
    project.write("devices.yaml", "devices: {laptop: {kind: host}}")
    project.write("deep/er/m.slo.yaml", "model: ../../m.onnx\n" + BRIEF_YAML)
    project.write("out/mine.txt", "kept")
    run = project.pytest("--devices=all", "--slo-quick", "--rootdir=.", cwd=project.dir / "deep/er")
    assert run.record["id"] == "deep/er/m.slo.yaml::m[laptop-cpu]"
    assert (project.dir / "out/mine.txt").read_text() == "kept"


def test_a_killed_run_keeps_what_it_finished(project):
    project.write("slow.onnx", models.layers(8, 256, rows=256))
    cases = "cases:\n  first: {}\n  second: {model: slow.onnx, runs: 1000000}"
    project.write("m.slo.yaml", "model: m.onnx\n" + BRIEF_YAML + cases)
    with project.start_pytest("--devices=host", "--slo-quick") as process:
        wait_until(project.records, "the first result", timeout_s=200)
        process.send_signal(signal.SIGKILL)
    assert [record["case"] for record in project.records()] == ["first"]


def test_launches_on_this_machine_never_overlap_even_across_runs(project):
    script = f'#!/bin/sh\necho begins >>"$0.log"\n{sys.executable} "$@"\necho ends >>"$0.log"\n'
    project.write("python", script).chmod(0o755)
    project.write("m.slo.yaml", "model: m.onnx\nlaunches: 4\nruntime: {python: ./python}\n" + BRIEF_YAML)
    runs = [project.start_pytest("--devices=host") for _ in range(2)]
    assert ["1 passed" in run.communicate(timeout=300)[0] for run in runs] == [True, True]
    assert (project.dir / "python.log").read_text().split() == ["begins", "ends"] * 8


def test_the_plugin_loads_once_however_it_is_named(project, monkeypatch):
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    project.write("conftest.py", "pytest_plugins = ['phonerack.plugin']")
    run = project.run(sys.executable, "-m", "pytest", "-p", "phonerack.plugin", "--help", "--devices=nowhere")
    assert run.status == 0
    assert run.stdout.count("--slo-quick") == 1
