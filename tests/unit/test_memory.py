"""`startup_ms` and `memory_growth_mb`, and the paced calls that the report draws."""

import gc
import weakref

import pytest

from device_apps.linux.runner.memory import Memory
from phonerack.errors import InputError
from phonerack.report.views import MAX_DRAWN_CALLS, paced_calls
from phonerack.subjects.model.launch.sustain import memory_growth_mb
from tests import models
from tests.project import word
from tests.scripted.device import RUNTIME_START_NS

AT_PACE = {"period_ms": 100, "sustain_s": 20}  # 100 calls in the second half
OLD = models.layers(2, 16, seed=1)


def leaking_unless_old(model_bytes):
    return 0 if model_bytes == OLD.SerializeToString() else 50_000


def test_start_up_is_the_library_the_load_and_the_first_call_and_launches_vote_on_it(lab):
    result = lab.check(max={"startup_ms": 1})
    assert (word(result), "launches over" in result.message) == ("fail/slo", True)
    assert result.startup_ms == pytest.approx(RUNTIME_START_NS / 1e6 + result.load_ms + result.first_inference_ms)


@pytest.mark.parametrize("keys", [{}, {"detached": True}, {"alongside": [{"model": "m.onnx"}]}], ids=str)
@pytest.mark.parametrize(("leak_bytes", "verdict"), [(0, "pass"), (50_000, "fail/slo"), (-10_000, "pass")])
def test_growth_is_the_second_halfs(lab, keys, leak_bytes, verdict):
    lab.phone.leak_bytes = lambda model_bytes: leak_bytes
    result = lab.check(**AT_PACE, **keys, max={"memory_growth_mb": 2})
    assert (word(result), result.memory_growth_mb) == (verdict, pytest.approx(100 * leak_bytes / 1e6, abs=0.01))


@pytest.mark.parametrize(
    ("rss_and_swap_mb", "peak_mb", "model_mb"),
    [
        ([(30, 0), (45, 0)], 50, 20),
        ([(30, 0), (48, 200), (20, 100)], 248, 218),
        ([(30, 10), (35, 10)], 50, 20),
        ([], 50, 20),
    ],
    ids=["in RAM", "swapped out", "swap from before the runtime", "no readings"],
)
def test_memory_that_is_swapped_out_counts(lab, rss_and_swap_mb, peak_mb, model_mb):
    readings = [{"rss_bytes": rss * 10**6, "swap_bytes": swap * 10**6} for rss, swap in rss_and_swap_mb]
    lab.phone.script = lambda launch: lambda device, transcript: transcript.result.update(memory=readings)
    result = lab.check(max={"model_memory_mb": 100})
    assert word(result) == ("pass" if model_mb < 100 else "fail/slo")
    assert (result.peak_memory_mb, result.model_memory_mb) == (peak_mb, model_mb)


def test_only_the_sustained_run_pays_for_reading_memory(lab):
    points = lab.check(sustain_s=600, energy=True, launches=1).as_dict()["sustained"]
    assert [one.request["monitor"]["memory_steps"] for one in lab.phone.launches if one.request["monitor"]] == [0, 60]
    assert [round(point["memory_mb"]) for point in points if point["memory_mb"]] == [40] + [48] * 60


@pytest.mark.parametrize(("threshold_mb", "verdict"), [(3, "fail/regression"), (10, "pass")])
def test_growth_is_compared_by_difference(lab, project, threshold_mb, verdict):
    project.write("old.onnx", OLD)
    lab.phone.leak_bytes = leaking_unless_old
    result = lab.check(
        **AT_PACE,
        baseline={"model": "old.onnx"},
        regression={"memory_growth_mb": threshold_mb, "latency_p50_ms": "off"},
    )
    (judged,) = [one for one in result.comparisons if one["metric"] == "memory_growth_mb"]
    assert (word(result), judged["unit"], judged["change_percent"]) == (verdict, "MB", pytest.approx(5, abs=0.01))


def test_a_history_finds_a_new_leak_and_a_slower_start(lab, project):
    keys = AT_PACE | {"regression": {"memory_growth_mb": 3, "startup_ms": 10}}
    lab.phone.leak_bytes = leaking_unless_old
    project.write("m.onnx", OLD)
    for accept in True, False:
        lab.new_run(history="h", accept=accept)
        assert word(lab.check(**keys)) == "pass"
    project.write("m.onnx", models.layers(8, 16))
    lab.new_run(history="h")
    result = lab.check(**keys)
    assert word(result) == "fail/regression"
    assert {one["metric"] for one in result.comparisons if one["verdict"] == "fail"} == {
        *keys["regression"],
        "latency_p50_ms",
    }


@pytest.mark.parametrize("runs_at", [{0: 0, 10: 9}, {0: 0, 5: 1, 10: 2}, {0: 0, 9: 9, 10: 9}], ids=str)
def test_a_run_without_calls_on_both_sides_of_a_reading_has_no_growth(runs_at):
    readings = [{"elapsed_ns": at, "runs": runs, "rss_bytes": 10**6 * (1 + runs)} for at, runs in runs_at.items()]
    assert memory_growth_mb({"runs": readings[-1]["runs"], "memory": readings}) is None


def test_a_limit_on_growth_needs_a_sustained_run(lab):
    with pytest.raises(InputError, match=r"m\.slo\.yaml:2: this limit needs a sustained run"):
        lab.run_file("model: m.onnx\nmax: {memory_growth_mb: 2}\n")


def test_the_python_runner_collects_garbage_before_it_reads_once_in_each_step():
    class Cycle:
        def __init__(self):
            self.itself = self

    memory, garbage = Memory(steps=4, load_ns=100), weakref.ref(Cycle())
    gc.disable()
    try:
        for runs, elapsed_ns in enumerate([10, 26, 30, 80, 90, 104], 1):
            memory.passed(elapsed_ns, runs)
    finally:
        gc.enable()
    assert ([reading["runs"] for reading in memory.readings], garbage()) == ([2, 4], None)


def test_thinning_the_calls_of_a_chart_keeps_every_one_that_was_late():
    count = 3 * MAX_DRAWN_CALLS + 3
    launch = {"lags_ns": [0] * count, "latencies_ns": [10**6] * count}
    launch["latencies_ns"][999:1002] = [25 * 10**6] * 3
    (entry,) = paced_calls({"period_ms": 10, "launches": [launch, launch | {"left_out": "it was throttled"}]})
    assert (entry["made"], len(entry["calls"])) == (count, MAX_DRAWN_CALLS + 3)
    assert [call for call in entry["calls"] if call[-1]] == [[number, 0, 25, 2] for number in (1000, 1001, 1002)]
