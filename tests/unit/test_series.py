"""The launch loop: votes, warm-up, readiness, spoiled launches, outputs and the proof of a provider."""

from dataclasses import replace

import pytest

from phonerack.devices.state import Battery, Thermal
from tests.project import word
from tests.scripted import faults
from tests.scripted.device import RESTED
from tests.scripted.faults import on_launch

HOT = replace(RESTED, thermal=Thermal(2, 31.0))
ANY_PROVIDER = "model: m.onnx\nruns: 3\nlaunches: 3\n"


def scaled(factor):
    def scale(device, transcript):
        transcript.result["latencies_ns"] = [round(factor * one) for one in transcript.result["latencies_ns"]]

    return scale


@pytest.mark.parametrize(
    ("keys", "verdict", "launches"),
    [
        ({}, "pass", 3),
        ({"max": {"latency_p50_ms": 3}}, "pass", 3),
        ({"max": {"latency_p50_ms": 2.5}}, "pass", 5),
        ({"max": {"latency_p50_ms": 2}}, "fail/slo", 10),
        ({"min": {"latency_p50_ms": 3}, "launches": 2}, "fail/slo", 2),
        ({"max": {"model_size_mb": 0.001}}, "fail/slo", 3),
        ({"max": {"tokens_per_s": 1}}, "error/unavailable", 1),
    ],
)
def test_a_test_takes_as_many_launches_as_its_limits_need(lab, keys, verdict, launches):
    result = lab.check(**keys)
    assert (word(result), len(result.launches)) == (verdict, launches)


def test_a_decided_limit_stays_decided_while_another_is_open(lab):
    def script(launch):
        def change(device, transcript):
            scaled(2 if launch.number <= 10 else 0.5)(device, transcript)
            transcript.result["load_ns"] = 10**6 * (20 if launch.number % 2 else 5)

        return change if launch.is_timed else None

    lab.phone.script = script
    result = lab.check(max={"latency_p50_ms": 3, "load_ms": 10})
    assert (word(result), len(result.launches)) == ("fail/slo", 15)
    assert "(10 of 10 launches over)" in result.message
    assert "too close to call: load_ms" in result.message


def test_a_failed_limit_is_not_lost_to_a_later_fault(lab):
    lab.phone.script = lambda launch: faults.cut_connection if launch.request["monitor"] else None
    result = lab.check(max={"latency_p50_ms": 1}, sustain_s=1)
    assert (word(result), result.retries) == ("fail/slo", [])
    assert "was lost while running" in result.message


def test_a_launch_that_is_still_warming_up_is_left_out_and_the_warm_up_grows(lab):
    def settle(device, transcript):
        transcript.result["latencies_ns"] = [(30 - run) * 10**6 for run in range(20)]

    lab.phone.script = on_launch(1, settle)
    assert [launch["left_out"] for launch in lab.check().launches] == ["it was still warming up", None, None, None]
    assert [launch.request["warmup"]["budget_ms"] for launch in lab.phone.launches] == [200, 800, 800, 800]


@pytest.mark.parametrize(("fault", "reason"), [(faults.throttle, "rose to 3"), (faults.leave_front, "not the top app")])
def test_a_spoiled_launch_is_repeated_but_not_for_ever(lab, fault, reason):
    lab.phone.script = on_launch(1, fault)
    result = lab.check(launches=1, max={"latency_p50_ms": 3})
    assert (word(result), result.launches[1]["left_out"]) == ("pass", None)
    assert reason in result.launches[0]["left_out"]

    lab.phone.script = lambda launch: fault
    result = lab.check()
    assert (word(result), len(result.launches), "latency_p50_ms" in result.metrics) == ("error/not-ready", 4, False)
    assert reason in result.message


def test_a_hot_phone_is_measured_once_it_has_cooled(lab):
    cools_at_s = lab.clock.monotonic() + 100
    lab.phone.state_at = lambda now_s: HOT if now_s < cools_at_s else RESTED
    result = lab.check()
    assert (word(result), result.as_dict()["waited_s"]) == ("pass", 100)


def test_a_phone_that_never_cools_costs_one_wait(lab):
    lab.phone.state_at = lambda now_s: HOT
    results = [lab.check() for _ in range(3)]
    assert [(word(one), one.as_dict()["waited_s"]) for one in results] == [
        ("error/not-ready", seconds) for seconds in (300, 0, 0)
    ]
    assert lab.phone.launches == []


def test_a_phone_that_drains_is_refused_between_launches(lab):
    lab.phone.state_at = lambda now_s: replace(RESTED, battery=Battery(80 - 30 * len(lab.phone.launches)))
    result = lab.check(launches=5)
    assert (word(result), len(result.launches)) == ("error/not-ready", 2)


def test_a_sustained_run_gives_its_slowdown(lab):
    lab.phone.gauge.slows_by = 0.5
    result = lab.check(sustain_s=10, max={"sustained_slowdown_percent": 30})
    assert (word(result), result.sustained_slowdown_percent) == ("fail/slo", pytest.approx(44, abs=2))


def test_the_outputs_of_every_launch_are_checked(lab):
    lab.phone.script = on_launch(3, faults.wrong_outputs)
    assert word(lab.check()) == "fail/output"


def test_a_runner_that_sends_no_outputs_never_passes(lab):
    lab.phone.script = lambda launch: faults.drop_outputs
    result = lab.check()
    assert (word(result), "sent no outputs" in result.message) == ("error/device", True)
    lab.new_run()
    assert word(lab.check(check_outputs=False)) == "pass"


def test_a_provider_that_nobody_named_is_skipped_only_before_it_is_proved(lab):
    lab.phone.providers |= {"xnnpack": (), "nnapi": ("MatMul", "Tanh")}

    def script(launch):
        is_later = launch.is_timed and launch.request["known_outputs"]
        return faults.refusal("provider") if launch.request["provider"] == "xnnpack" and is_later else None

    lab.phone.script = script
    verdicts = {name: word(result) for name, result in lab.run_file(ANY_PROVIDER).items()}
    assert verdicts == {"m-cpu": "pass", "m-xnnpack": "fail/fallback", "m-nnapi": "skip", "m-webgpu": "skip"}


def test_a_provider_without_proof_is_an_error(lab):
    lab.phone.providers["xnnpack"] = ()
    lab.phone.script = lambda launch: faults.drop_profile
    assert word(lab.check(provider="xnnpack")) == "error/unavailable"


def test_a_bug_of_ours_is_an_error_with_a_record(lab):
    lab.phone.script = on_launch(2, lambda device, transcript: transcript.result.update(latencies_ns=None))
    result = lab.check()
    assert (word(result), "This is a bug in phonerack" in result.message) == ("error/internal", True)
