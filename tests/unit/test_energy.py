"""The search for a source of energy readings and for a window that suits it."""

import random
from dataclasses import asdict

import pytest

from phonerack.measure.launch import Monitor
from phonerack.measure.power import from_gauge, from_rails
from tests import models
from tests.decoders import decoder
from tests.project import word
from tests.scripted.battery import CAPACITY_MAH, IDLE_MW, LOAD_MW, VOLTS, Gauge

LIMIT = {"launches": 1, "max": {"power_mw": 3000}}


@pytest.mark.parametrize(
    "gauge",
    [{}, {"units_per_ma": -1}, {"units_per_ma": 1000}, {"cells": 2}, {"period_ms": 1000}, {"period_ms": 5000}],
    ids=["microamps", "milliamps", "inverted", "dual-cell", "slow", "slowest"],
)
def test_energy_is_within_5_percent_of_the_truth(lab, gauge):
    truth = lab.phone.gauge = Gauge(wobble_mw=10, **gauge)
    lab.phone.battery_cells = truth.cells
    result = lab.check(**LIMIT)
    true_drain = 100 * (IDLE_MW + LOAD_MW) / VOLTS / truth.cells / CAPACITY_MAH
    assert result.power_mw == pytest.approx(LOAD_MW, rel=0.05)
    assert result.energy_per_inference_mj == pytest.approx(LOAD_MW * result.latency_p50_ms / 1000, rel=0.05)
    assert result.battery_drain_percent_per_hour == pytest.approx(true_drain, rel=0.05)
    assert result.as_dict()["energy"]["window_s"] >= 5 * truth.period_ms / 1000


@pytest.mark.parametrize(("sag_mv", "uncertain_mw"), [(0, 65), (100, 0)])
def test_a_voltage_that_is_not_refreshed_under_load_has_an_uncertainty(lab, sag_mv, uncertain_mw):
    def sag(device, transcript):
        monitor = transcript.result["monitor"]
        for sample in monitor["samples"]:
            sample["voltage_mv"] -= sag_mv if sample["t_ns"] > monitor["load_start_ns"] else 0

    lab.phone.script = lambda launch: sag
    (reading,) = lab.check(**LIMIT).as_dict()["energy"]["launches"]
    assert reading["voltage_uncertainty_mw"] == pytest.approx(uncertain_mw, abs=1)


@pytest.mark.parametrize("count", [31, 32])
def test_as_many_rails_as_perfetto_reads_are_noted(lab, count):
    def more_rails(device, transcript):
        rails = transcript.result["monitor"]["rails"]
        rails |= {f"rail {index}": next(iter(rails.values())) for index in range(count - len(rails))}

    lab.phone.gauge.has_rails, lab.phone.script = True, lambda launch: more_rails
    assert any("may lack some" in note for note in lab.check(launches=1, energy=True).notes) == (count == 32)


def test_the_window_that_a_gauge_needs_is_found_once(lab):
    lab.phone.gauge.period_ms = 1000
    assert [len(lab.check(**LIMIT).launches) for _ in range(2)] == [2, 1]


def test_rails_need_no_unplugging_unless_the_drain_has_a_limit(lab):
    lab.phone.gauge = Gauge(is_plugged=True, has_rails=True)
    result = lab.check(**LIMIT)
    assert (result.power_mw, lab.phone.times_unplugged) == (pytest.approx(LOAD_MW, rel=0.05), 0)
    result = lab.check(launches=1, max={"battery_drain_percent_per_hour": 50})
    assert (word(result), lab.phone.times_unplugged) == ("error/unavailable", 1)


def lose_the_trace(device, transcript):
    transcript.result.get("monitor", {}).pop("rails", None)


def source_of(result):
    return result.as_dict()["energy"]["source"]


@pytest.mark.parametrize(("failing", "source", "times_unplugged"), [(1, "rails", 0), (2, "gauge", 1)])
def test_a_lost_trace_is_tried_again_before_the_gauge_is_used(lab, failing, source, times_unplugged):
    lab.phone.gauge = Gauge(has_rails=True, failing_traces=failing)
    result = lab.check(max={"power_mw": 3000})
    assert (word(result), source_of(result), lab.phone.times_unplugged) == ("pass", source, times_unplugged)
    assert {launch["source"] for launch in result.as_dict()["energy"]["launches"]} == {source}
    assert any("comes from the battery's gauge" in warning for warning in result.warnings) == (source == "gauge")


def test_rails_that_fail_in_mid_test_are_not_replaced_by_the_gauge(lab):
    lab.phone.gauge = Gauge(has_rails=True)
    lab.phone.script = lambda launch: lambda device, transcript: setattr(device.gauge, "failing_traces", 1)
    result = lab.check(max={"power_mw": 3000})
    assert (word(result), "cut short or damaged" in result.message) == ("error/unavailable", True)


def test_both_sides_of_a_comparison_use_one_source(lab, project):
    old_model = project.write("old.onnx", models.layers(2, 16, seed=1)).read_bytes()
    lab.phone.gauge = Gauge(has_rails=True)
    lab.phone.script = lambda launch: lose_the_trace if launch.model_bytes == old_model else None
    lab.check(baseline={"model": "old.onnx"}, regression={"power_mw": 10})
    monitors = [launch.request["monitor"] for launch in lab.phone.launches if launch.request["monitor"]]
    assert [monitor["counters"] for monitor in (monitors[0], *monitors[-6:-2])] == [True] + [False] * 4


def test_a_new_side_without_rails_is_not_compared_with_an_old_side_that_has_them(lab, project):
    old_model = project.write("old.onnx", models.layers(2, 16, seed=1)).read_bytes()
    lab.phone.gauge = Gauge(has_rails=True)
    lab.phone.script = lambda launch: None if launch.model_bytes == old_model else lose_the_trace
    result = lab.check(baseline={"model": "old.onnx"}, regression={"power_mw": 10})
    assert word(result) == "error/unavailable"
    assert "its power rails could not be read" in result.message


def test_a_sustained_run_on_a_charging_phone_gets_its_power_from_the_rails(lab):
    lab.phone.gauge = Gauge(is_plugged=True, has_rails=True)
    points = lab.check(**LIMIT, sustain_s=20).as_dict()["sustained"]
    powers_mw = [point["rails_power_mw"] for point in points if point["rails_power_mw"] is not None]
    assert len(powers_mw) >= len(points) - 4 > 100
    assert powers_mw == pytest.approx([IDLE_MW + LOAD_MW] * len(powers_mw))
    assert {point["total_power_mw"] for point in points} == {None}
    assert "rails_power_mw" not in lab.check(sustain_s=20).as_dict()["sustained"][0]


def test_a_sustained_run_that_loses_its_trace_is_an_error(lab):
    def lose_the_next(device, transcript):
        device.gauge.failing_traces = 1

    lab.phone.gauge = Gauge(is_plugged=True, has_rails=True)
    lab.phone.script = lambda launch: lose_the_next
    result = lab.check(**LIMIT, sustain_s=20)
    assert (word(result), "no power for its sustained run" in result.message) == ("error/unavailable", True)


def test_a_detached_job_uses_the_gauge_even_on_a_phone_with_rails(lab):
    lab.phone.gauge = Gauge(has_rails=True)
    assert source_of(lab.check(**LIMIT, detached=True)) == "gauge"


@pytest.mark.parametrize("whole_volts", [3, 4])
def test_a_voltage_in_whole_volts_leaves_the_drain_exact_and_the_power_assumed(lab, whole_volts):
    lab.phone.gauge = Gauge(voltage_mv=whole_volts)
    result = lab.check(**LIMIT, sustain_s=5)
    true_drain = 100 * (IDLE_MW + LOAD_MW) / VOLTS / CAPACITY_MAH
    assert result.battery_drain_percent_per_hour == pytest.approx(true_drain, rel=0.005)
    assert result.power_mw == pytest.approx(LOAD_MW * 3.85 / VOLTS, rel=0.005)
    record = result.as_dict()
    assert record["energy"]["assumed_voltage_v"] == record["sustained"][-1]["assumed_voltage_v"] == 3.85
    assert any("assume 3.85 V" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("gauge", "said"), [({"is_plugged": True}, "charging over USB"), ({"period_ms": 0}, "its battery gauge is frozen")]
)
def test_a_gauge_that_cannot_be_trusted_is_unavailable(lab, gauge, said):
    lab.phone.gauge = Gauge(**gauge)
    result = lab.check(**LIMIT)
    assert (word(result), "power_mw" in result.metrics, said in result.message) == ("error/unavailable", False, True)


def test_a_gauge_that_fails_in_mid_test_is_not_passed_on_its_earlier_readings(lab):
    def plug_in(device, transcript):
        device.gauge.is_plugged = True

    lab.phone.script = lambda launch: plug_in
    result = lab.check(max={"power_mw": 3000})
    assert (word(result), "gave no energy reading" in result.message) == ("error/unavailable", True)


def test_energy_is_measured_only_when_asked_for(lab):
    result = lab.check()
    assert "monitor" not in result.launches[0]
    assert "'energy: true'" in result.unavailable["power_mw"]
    assert lab.check(energy=True).power_mw == pytest.approx(LOAD_MW, rel=0.05)


def test_a_decoder_gives_its_energy_with_its_token_metrics(lab, project):
    project.write("m.onnx", decoder())
    result = lab.check(**LIMIT, generate={"prompt_tokens": 5, "new_tokens": 4})
    assert result.energy_per_inference_mj == pytest.approx(LOAD_MW * result.latency_p50_ms / 1000, rel=0.05)
    assert result.tokens_per_s == pytest.approx(3 * 2000 / result.latency_p50_ms)


ADDED = "added_drain_percent_per_hour"
MW_PER_PERCENT = VOLTS * CAPACITY_MAH / 100
SOURCES = pytest.mark.parametrize("has_rails", [False, True], ids=["gauge", "rails"])


def feature(lab, percent_per_hour, detached=False, **gauge):
    """A model of 1 ms whose pace gives it this drain, with a limit of 2. The phone rests at 3.75 % an hour."""
    lab.phone.time_follows_size, lab.phone.noise = False, 0
    lab.phone.gauge = Gauge(**{"noise_mw": 40} | gauge)
    lab.new_run()
    return lab.check(period_ms=LOAD_MW / MW_PER_PERCENT / percent_per_hour, max={ADDED: 2}, detached=detached)


@SOURCES
@pytest.mark.parametrize(
    ("truth", "verdict"), [(1.1, "pass"), (3, "fail/slo"), (0.02, "pass"), (2, "inconclusive/noise")]
)
def test_a_feature_pays_only_for_what_it_adds(lab, has_rails, truth, verdict):
    result = feature(lab, truth, has_rails=has_rails)
    energy = result.as_dict()["energy"]
    assert (word(result), energy["source"]) == (verdict, "rails" if has_rails else "gauge")
    assert getattr(result, ADDED) == pytest.approx(truth, abs=energy["uncertainties"][ADDED])
    assert (energy["window_s"] == 60) == (truth == 2)
    assert "+/-" in result.message or verdict == "pass"


@pytest.mark.parametrize(("truth", "verdict"), [(1.1, "pass"), (3, "fail/slo"), (0.02, "pass")])
def test_with_only_a_cable_one_job_gives_the_same_verdict(lab, truth, verdict):
    assert word(feature(lab, truth, detached=True)) == verdict
    assert sum(launch.request.get("ready", {}).get("unplugged", 0) for launch in lab.phone.launches) == 1


@pytest.mark.parametrize(
    "gauge",
    [
        {"load_mw": 0, "detached": True},
        {"period_ms": 0},
        {"load_mw": 0},
        {"load_mw": -2000},
        {"load_mw": 0, "has_rails": True, "is_plugged": True},
        {"has_charge": False},
    ],
)
def test_a_source_that_is_blind_never_passes(lab, gauge):
    for seed in range(5):
        assert word(feature(lab, 1.1, chance=random.Random(seed), **gauge)) == "error/unavailable"


@SOURCES
def test_the_uncertainty_covers_the_truth_9_times_in_10(has_rails):
    gauge, asked = Gauge(has_rails=has_rails, noise_mw=40), asdict(Monitor(3000, 3000, 100, counters=True))
    readings = [(from_rails if has_rails else from_gauge)(gauge.monitor(asked, 1, 10), 1) for _ in range(200)]
    assert sum(abs(one.added_mw - LOAD_MW / 10) <= one.uncertainty_mw for one in readings) >= 180


ENERGY_AB = {"detached": True, "regression": {"energy_per_inference_mj": 20, "latency_p50_ms": "off"}}


@pytest.mark.parametrize(("layers", "verdict"), [(5, "pass"), (8, "fail/regression")])
@pytest.mark.parametrize("source", ["against", "history"])
@pytest.mark.parametrize("period_ms", [200, 3000], ids=["quick gauge", "slow gauge"])
def test_one_job_compares_the_energy_of_both_sides(lab, project, source, layers, verdict, period_ms):
    project.write("m.onnx", models.layers(5, 16))
    lab.phone.gauge.period_ms = period_ms
    lab.new_run(history="h", accept=True)
    lab.check(**ENERGY_AB)
    lab.new_run(allow=["new-outputs"], **{"history": "h"} if source == "history" else {"against": lab.commit()})
    project.write("m.onnx", models.layers(layers, 16, seed=1))
    lab.phone.launches.clear()
    lab.phone.jobs.leaves_for_s = 100
    result = lab.check(**ENERGY_AB)
    energy = result.comparisons[0]
    assert (word(result), energy["metric"], energy["pairs"]) == (verdict, "energy_per_inference_mj", 4)
    assert energy["change_percent"] == pytest.approx(100 * (layers / 5 - 1), abs=3)
    with_window = [launch.request for launch in lab.phone.launches if launch.request["monitor"]]
    assert (len(with_window), sum(one["ready"]["unplugged"] for one in with_window)) == (5 + 18, 1)


def test_two_runners_are_refused_before_the_unplugging(lab):
    class Renaming(list):
        def append(self, install):
            lab.phone.package += "x"

    lab.phone.installs = Renaming()
    result = lab.check(**ENERGY_AB, baseline={"threads": 1})
    assert (word(result), "need different runners" in result.message, lab.phone.jobs.staged) == (
        "error/input",
        True,
        {},
    )
