"""`period_ms`: lateness, energy at a pace, and how many calls a launch makes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from device_apps.linux.runner.pace import Pace
from phonerack.errors import InputError
from phonerack.report.launch_votes import launch_votes
from phonerack.subjects.model.protocol.metrics import paced_metrics
from phonerack.subjects.model.protocol.transcript import Samples
from tests import models
from tests.project import word
from tests.scripted import faults
from tests.scripted.battery import LOAD_MW, Gauge

MS = 10**6


def late_percent(period_ms, *calls_ms):
    lags_ns, latencies_ns = ([round(ms * MS) for ms in column] for column in zip(*calls_ms, strict=True))
    sent = {"load_ns": 1, "first_inference_ns": 1, "warmup_runs": 0, "latencies_ns": latencies_ns, "lags_ns": lags_ns}
    return paced_metrics(Samples.of(sent), period_ms)["late_percent"]


def test_a_call_is_late_if_it_ends_after_the_next_fell_due_and_that_one_is_dropped():
    assert late_percent(10, (0, 10), (1, 9), (0, 1)) == 0
    assert late_percent(10, (0, 1), (0, 1), (2, 9)) == 50
    assert late_percent(10, (0, 1), (0, 35)) == 80


@given(st.integers(1, 50), st.lists(st.tuples(st.integers(0, 30), st.integers(1, 120)), min_size=1, max_size=30))
def test_lateness_agrees_with_a_walk_along_the_runners_grid(period_ms, calls_ms):
    pace = Pace(period_ms * MS)
    first_ns, on_time = pace.due_ns, 0
    for lag_ms, latency_ms in calls_ms:
        end_ns = pace.due_ns + (lag_ms + latency_ms) * MS
        on_time += end_ns <= pace.due_ns + period_ms * MS
        pace.ended(end_ns)
        assert end_ns <= pace.due_ns < end_ns + period_ms * MS
    due, off_grid = divmod(pace.due_ns - first_ns, period_ms * MS)
    assert off_grid == 0
    assert late_percent(period_ms, *calls_ms) == pytest.approx(100 * (due - on_time) / due)


def test_a_model_that_keeps_its_pace_passes_and_a_note_compares_it_with_one_unpaced_launch(lab):
    result = lab.check(period_ms=200, max={"late_percent": 0})
    assert (word(result), result.late_percent) == ("pass", 0)
    assert result.real_time_factor == pytest.approx(result.latency_mean_ms / 200)
    assert [launch.request.get("period_ns") for launch in lab.phone.launches][-2:] == [200 * MS, None]
    assert any("times as long as in one launch unpaced" in note for note in result.notes)


def test_a_model_that_is_slower_than_its_period_is_always_late(lab):
    result = lab.check(period_ms=1, max={"late_percent": 1})
    assert (word(result), result.late_percent) == ("fail/slo", 100)


@pytest.mark.parametrize(("limit", "calls"), [(5, 60), (1, 300), (0.1, 3000), (0, 300)])
def test_a_limit_on_lateness_gets_enough_calls(lab, limit, calls):
    result = lab.check(period_ms=200, launches=1, max={"late_percent": limit})
    assert len(result.launches[0]["latencies_ns"]) == calls


def test_too_few_runs_for_a_limit_on_lateness_are_a_warning(lab):
    result = lab.check(period_ms=200, runs=20, max={"late_percent": 1})
    assert "late_percent needs 300 runs a launch to be steady, and 'runs' is 20" in result.warnings


@pytest.mark.parametrize("gauge", [{}, {"period_ms": 1000}, {"has_rails": True}], ids=["gauge", "slow", "rails"])
def test_power_at_a_tenth_of_full_load_is_within_5_percent_of_the_truth(lab, gauge):
    lab.phone.gauge, lab.phone.noise = Gauge(wobble_mw=4, **gauge), 0
    inference_ms = lab.check(launches=1).latency_p50_ms
    result = lab.check(period_ms=10 * inference_ms, launches=1, max={"power_mw": 400})
    assert (word(result), result.power_mw) == ("pass", pytest.approx(LOAD_MW / 10, rel=0.05))
    assert result.energy_per_inference_mj == pytest.approx(LOAD_MW * inference_ms / 1000, rel=0.05)


def test_the_sleeps_of_a_sustained_run_are_not_latency(lab):
    result = lab.check(period_ms=200, launches=1, sustain_s=60)
    points = result.as_dict()["sustained"]
    assert [point["latency_ms"] for point in points] == pytest.approx([result.latency_p50_ms] * len(points), rel=0.05)


def test_lateness_is_compared_by_difference(lab, project):
    project.write("old.onnx", models.layers(1, 16))
    project.write("m.onnx", models.layers(8, 16))
    result = lab.check(period_ms=5, baseline={"model": "old.onnx"}, regression={"late_percent": 2})
    (judged,) = [one for one in result.comparisons if one["metric"] == "late_percent"]
    assert (word(result), judged["old"], judged["new"]) == ("fail/regression", 0, 100)
    assert "+100.00 points" in result.message


def stalling(is_stalled=lambda launch: True):
    """A script by which every tenth call of a long load overruns, and drops the next."""

    def stall(device, transcript):
        if monitor := transcript.result.get("monitor"):
            monitor["overruns"] = monitor["dropped"] = monitor["runs"] // 10

    return lambda launch: stall if is_stalled(launch) else None


@pytest.mark.parametrize("keys", [{}, {"launches": 1}, {"detached": True}], ids=str)
def test_a_sustained_launch_that_breaks_a_limit_on_lateness_fails_it(lab, keys):
    lab.phone.script = stalling()
    result = lab.check(period_ms=200, sustain_s=60, max={"late_percent": 5}, **keys)
    assert word(result) == "fail/slo"
    assert result.message.startswith("late_percent is 18.1 in the sustained launch, limit 5\n")
    assert [judged.judgement.value for judged in result.limits] == [result.late_percent]


def test_a_limit_that_the_sustained_launch_keeps_to_shows_its_headroom(lab):
    lab.phone.script = stalling()
    result = lab.check(period_ms=200, sustain_s=60, max={"late_percent": 20})
    (limit,) = launch_votes(result.as_dict())
    assert (word(result), limit["value"], limit["values"]) == ("pass", pytest.approx(18.1, abs=0.1), [0] * 5)


def test_the_calls_of_an_energy_window_count_as_late_too(lab):
    lab.phone.script = stalling()
    assert word(lab.check(period_ms=10, energy=True, max={"late_percent": 5})) == "fail/slo"


def test_an_ab_of_lateness_compares_the_sustained_launches_too(lab, project):
    project.write("old.onnx", models.layers(1, 16))
    lab.phone.script = stalling(lambda launch: launch.request["model"].endswith("m.onnx"))
    keys = {"period_ms": 200, "sustain_s": 60, "baseline": {"model": "old.onnx"}}
    assert word(lab.check(**keys, regression={"late_percent": 2})) == "fail/regression"


@pytest.mark.parametrize(("fault", "verdict"), [(faults.throttle, "fail/slo"), (faults.leave_front, "pass")])
def test_a_launch_that_is_left_out_counts_as_late_unless_the_lab_spoiled_it(lab, fault, verdict):
    def late(device, transcript):
        fault(device, transcript)
        transcript.result["lags_ns"] = [300 * MS] * len(transcript.result["lags_ns"])

    lab.phone.script = lambda launch: late if launch.number % 2 and launch.request.get("period_ns") else None
    result = lab.check(period_ms=200, max={"late_percent": 5})
    (limit,) = launch_votes(result.as_dict())
    assert (word(result), set(limit["values"])) == (verdict, {0 if verdict == "pass" else 100})


def test_a_history_keeps_the_pace_of_its_accepted_side(lab, project):
    project.write("m.onnx", models.layers(2, 16))
    lab.new_run(history="h", accept=True)
    lab.check(period_ms=50)
    lab.new_run(history="h")
    project.write("m.onnx", models.layers(4, 16))
    lab.phone.launches.clear()
    assert word(lab.check(period_ms=50)) == "fail/regression"
    old = [one for one in lab.phone.launches if one.model_bytes == models.layers(2, 16).SerializeToString()]
    assert {one.request["period_ns"] for one in old if one.is_timed} == {50 * MS}


def test_a_detached_job_keeps_the_pace(lab):
    result = lab.check(period_ms=200, detached=True, max={"late_percent": 1})
    (requests,) = lab.phone.jobs.staged.values()
    assert (word(result), {request["period_ns"] for request in requests}) == ("pass", {200 * MS})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("period_ms: 0", "m.slo.yaml:2: period_ms: 0 is not from"),
        ("period_ms: -32", "m.slo.yaml:2: period_ms: -32 is not from"),
        ("max: {late_percent: 1}", "m.slo.yaml:2: this limit needs calls at a pace"),
    ],
)
def test_bad_input_names_its_line(lab, line, message):
    with pytest.raises(InputError, match=message):
        lab.run_file(f"model: m.onnx\n{line}\n")
