"""A test launches no more, and no longer, than its answer needs."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from device_apps.linux.runner.steady import is_steady
from phonerack.report import terminal
from tests import models
from tests.project import word
from tests.scripted import faults

OLD, SLOWER = models.layers(2, 16), models.layers(4, 16)
BASELINE = {"baseline": {"model": "old.onnx"}}


@pytest.fixture(autouse=True)
def _models(lab, project):
    project.write("old.onnx", OLD)
    project.write("m.onnx", SLOWER)


def timed(lab):
    return [launch for launch in lab.phone.launches if launch.is_timed]


def order(lab):
    return "".join("o" if one.model_bytes == OLD.SerializeToString() else "n" for one in timed(lab))


@pytest.mark.parametrize(("limit_ms", "verdict", "launches"), [(100, "pass", 2), (1, "fail/slo", 3)])
def test_a_far_limit_needs_few_launches(lab, limit_ms, verdict, launches):
    assert (word(lab.check(max={"latency_p50_ms": limit_ms})), len(timed(lab))) == (verdict, launches)


def test_a_metric_that_can_be_zero_always_gets_a_whole_vote(lab):
    assert len(lab.check(period_ms=100, max={"late_percent": 50}).launches) == 5


def test_a_night_in_a_history_has_three_launches(lab):
    lab.new_run(history="h", accept=True)
    assert len(lab.check(max={"latency_p50_ms": 100}).launches) == 3


def test_the_launches_of_an_ab_vote_on_the_limits_too(lab):
    result = lab.check(**BASELINE, max={"latency_p50_ms": 1.1 * SLOWER.ByteSize() / 1000})
    assert (word(result), order(lab)) == ("fail/regression", "n" + "onno" + "nn")
    assert [(one["verdict"], one["launches"]) for one in result.as_dict()["limits"]] == [("pass", 5)]
    assert len(result.launches) == 5


def test_a_limit_that_is_still_open_after_the_ab_gets_more_launches(lab):
    result = lab.check(**BASELINE, max={"latency_p50_ms": 0.9 * SLOWER.ByteSize() / 1000})
    assert (set(result.causes), order(lab)) == ({"slo", "regression"}, "n" + "onno" + "n" * 7)


def test_energy_votes_with_the_abs_launches(lab):
    result = lab.check(**BASELINE, max={"power_mw": 2200})
    assert (order(lab), len(result.as_dict()["energy"]["launches"])) == ("n" + "onno" + "nn", 5)


def test_an_old_side_that_cannot_run_does_not_hide_a_failed_limit(lab):
    lab.phone.script = faults.on_model(OLD, faults.crash)
    result = lab.check(**BASELINE, max={"latency_p50_ms": 1})
    assert (result.verdict, "slo" in result.causes, "does not run" in result.message) == ("fail", True, True)


@pytest.mark.parametrize(
    ("keys", "percentiles", "min_runs"),
    [
        ({"max": {"latency_p50_ms": 100}}, (50,), 20),
        ({"max": {"latency_p99_ms": 100}}, (50, 99), 1000),
        ({}, (50,), 100),
        ({"runs": 500}, None, 500),
        ({"max": {"latency_mean_ms": 100}}, None, 100),
        ({"period_ms": 10}, None, 100),
    ],
)
def test_later_launches_may_end_once_they_are_steady(lab, keys, percentiles, min_runs):
    lab.check(**keys)
    first, second = (launch.request for launch in timed(lab)[:2])
    assert first["steady"] is None
    assert (second["steady"] and second["steady"]["percentiles"], second["timed"]["min_runs"]) == (
        percentiles,
        min_runs,
    )


@pytest.mark.parametrize(("keys", "warmup_ms"), [({}, 30), ({"provider": "xnnpack"}, 200), ({"period_ms": 5}, 200)])
def test_later_launches_on_the_host_are_brief(lab, keys, warmup_ms):
    lab.host.providers["xnnpack"] = ()
    lab.check(device="host", **keys)
    first, second, *_ = (launch.request for launch in lab.host.launches if launch.is_timed)
    assert (first["warmup"]["budget_ms"], second["warmup"]["budget_ms"]) == (200, warmup_ms)
    assert bool(first["steady"]) == (not keys)


def noisy(runs, noise, seed=0, drift=0):
    chance = random.Random(seed)
    return [round(1e6 * chance.lognormvariate(drift * run / runs, noise)) for run in range(runs)]


def test_times_are_steady_only_without_drift_scatter_or_a_thin_tail():
    assert is_steady(noisy(100, 0.01), [50, 90], 1)
    assert not is_steady(noisy(99, 0.001), [50, 90], 1)
    assert not is_steady(noisy(100, 0.2), [50], 1)
    assert not is_steady(noisy(5000, 0.001, drift=0.05), [50], 1)


def test_a_steady_median_is_close_to_the_truth():
    outcomes = Counter()

    @given(st.integers(0, 10**6), st.integers(1, 1200), st.floats(0.001, 0.1))
    def look(seed, runs, noise):
        times = noisy(runs, noise, seed)
        has_steady_median = is_steady(times, [50], 1)
        outcomes[has_steady_median] += 1
        assert has_steady_median or not is_steady(times, [50, 90, 95, 99], 1)
        assert not has_steady_median or sorted(times)[runs // 2] == pytest.approx(1e6, rel=0.03)

    look()
    assert min(outcomes[True], outcomes[False]) > 10


def latency_row(result):
    return [line for line in terminal.summary([result.as_dict()], False) if "  latency_p50_ms  " in line][-1]


def test_each_comparison_says_what_it_could_have_missed(lab, project):
    project.write("m.onnx", models.layers(2, 16, seed=1))
    result = lab.check(**BASELINE)
    by_metric = {one["metric"]: one for one in result.comparisons}
    latency = by_metric["latency_p50_ms"]
    assert latency["could_miss_percent"] == max(latency["interval_percent"][1], 0) < 3
    assert by_metric["model_size_mb"]["could_miss_percent"] == 0
    assert latency_row(result).endswith(f" {latency['could_miss_percent']:.1f} %")
    lab.new_run(quick=True)
    quick = lab.check(**BASELINE)
    assert latency_row(quick).endswith(" any")


def test_a_night_says_what_it_could_have_missed_once_enough_nights_show_their_scatter(lab):
    lab.new_run(history="h", accept=True)
    lab.check()
    lab.new_run(history="h")
    missable = [lab.check().comparisons[0]["could_miss_percent"] for _ in range(5)]
    assert missable[:4] == [None] * 4
    assert 0 <= missable[4] < 5


def test_an_open_ab_gives_way_once_it_has_had_its_share_of_the_budget(lab):
    lab.new_run(is_over_share=lambda: True, allow=["inconclusive"])
    assert word(lab.check(**BASELINE)) == "fail/regression"
    lab.phone.noise_in_turns = 5
    assert word(lab.check(**BASELINE)) == "error/timeout"
    result = lab.check(**BASELINE, max={"latency_p50_ms": 0.1})
    assert word(result) == "fail/slo"
    assert "the A/B was still open after 4 launches" in result.message
