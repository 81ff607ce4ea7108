"""Holding a device: retries, quarantine, pools and detached jobs."""

import math

import pytest

from phonerack.report.notices import slow_phones
from tests.project import word
from tests.scripted import faults
from tests.scripted.faults import on_launch


def always(fault):
    return lambda launch: fault


@pytest.mark.parametrize("fault", [faults.cut_connection, faults.freeze, faults.force_stop, faults.unplug(60)])
def test_a_lab_fault_is_tried_again(lab, fault):
    lab.phone.script = on_launch(2, fault)
    result = lab.check()
    assert (word(result), [retry.serial for retry in result.retries]) == ("pass", ["PHONE"])


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [(faults.crash, "fail/crash"), (faults.low_memory_kill, "fail/crash"), (faults.hang, "error/timeout")],
)
def test_a_verdict_is_never_tried_again(lab, fault, verdict):
    lab.phone.script = on_launch(1, fault)
    assert (word(lab.check()), len(lab.phone.launches)) == (verdict, 1)


def test_a_phone_that_spoils_three_tests_is_left_alone_for_terms_that_double(lab):
    def launches_of_a_test():
        before = len(lab.phone.launches)
        assert word(lab.check()) == "error/device"
        return len(lab.phone.launches) - before

    lab.phone.script = always(faults.cut_connection)
    assert [launches_of_a_test() for _ in range(4)] == [3, 3, 3, 0]
    assert "is in quarantine" in lab.results[-1].message
    lab.clock.sleep(301)
    assert launches_of_a_test() == 3
    lab.clock.sleep(301)
    assert launches_of_a_test() == 0
    lab.clock.sleep(301)
    lab.phone.script = always(None)
    assert word(lab.check()) == "pass"


def test_a_phone_that_is_gone_costs_one_wait(lab):
    lab.phone.script = on_launch(1, faults.unplug(math.inf))
    began_s = lab.clock.monotonic()
    assert [word(lab.check()) for _ in range(3)] == ["error/device"] * 3
    assert lab.clock.monotonic() - began_s == pytest.approx(lab.inventory.file.recovery_wait_s, abs=2)


def test_a_pool_is_missing_only_when_all_its_phones_are(lab):
    first, second = lab.pool
    first.absent_until_s = math.inf
    result = lab.check(device="pool")
    assert (word(result), result.serial) == ("pass", "SECOND")
    second.absent_until_s = math.inf
    assert lab.run_file("model: m.onnx\nproviders: cpu", "pool")["m-cpu"].causes == ["device"]


def test_a_failed_limit_needs_a_second_phone_to_agree(lab):
    lab.pool[0].slowdown = 5
    disputed, agreed = (lab.check(device="pool", max={"latency_p50_ms": ms}) for ms in (9, 1e-6))
    assert (word(disputed), word(agreed)) == ("inconclusive/noise", "fail/slo")
    assert "on FIRST: latency_p50_ms is" in disputed.message
    assert "on SECOND: latency_p50_ms is" in disputed.message
    assert "on SECOND, a second phone of the pool: latency_p50_ms is" in agreed.message


def test_a_second_phone_that_disagrees_does_not_excuse_an_error(lab):
    lab.pool[0].slowdown = 5
    assert word(lab.check(device="pool", max={"latency_p50_ms": 9, "tokens_per_s": 1})) == "error/unavailable"


def test_a_failed_limit_stands_if_no_second_phone_can_be_asked(lab):
    lab.pool[1].script = always(faults.cut_connection)
    result = lab.check(device="pool", max={"latency_p50_ms": 1})
    assert (word(result), "no second phone could confirm it" in result.message) == ("fail/slo", True)


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [(faults.wrong_outputs, "fail/output"), (faults.crash, "fail/crash"), (faults.cut_connection, "pass")],
)
def test_what_a_spot_check_finds_of_the_model_reaches_the_verdict(lab, fault, verdict):
    lab.pool[1].script = always(fault)
    result = lab.check(device="pool")
    assert word(result) == verdict
    assert verdict == "pass" or result.message.startswith("on SECOND, a second phone of the pool: ")


def test_a_phone_that_is_always_slower_is_named(lab):
    lab.pool[0].slowdown = 2
    records = [lab.check(device="pool").as_dict() for _ in range(5)]
    (warning,) = slow_phones(records)
    assert "FIRST was slower than the rest of the pool pool in all 3 shared tests" in warning


def test_a_job_is_collected_once_its_phone_is_back(lab):
    lab.phone.jobs.leaves_for_s = 100
    result = lab.check(detached=True, max={"latency_p50_ms": 1})
    assert (word(result), result.retries, len(lab.phone.jobs.staged)) == ("fail/slo", [], 1)
    assert lab.phone.jobs.uncollected == {}


def leave_a_job(lab, test="test"):
    lab.phone.jobs.leaves_for_s = 10_000
    assert word(lab.check(test=test, detached=True)) == "error/device"
    lab.clock.sleep(10_000)
    lab.new_run()


def test_a_changed_test_measures_again_and_replaces_only_its_own_job(lab):
    leave_a_job(lab)
    leave_a_job(lab, "other")
    assert word(lab.check(detached=True, max={"latency_p50_ms": 50})) == "pass"
    assert len(lab.phone.jobs.staged) == 3
    assert [marker.title for marker in lab.phone.jobs.uncollected.values()] == ["other[phone]"]


def test_a_later_run_collects_a_job_even_after_an_upgrade(lab):
    leave_a_job(lab)
    launches = len(lab.phone.launches)
    lab.phone.package += "0"
    result = lab.check(detached=True)
    assert (word(result), len(lab.phone.launches), lab.phone.jobs.uncollected) == ("pass", launches, {})
    assert result.notes == ["it was measured by a detached job, 3 h ago"]
