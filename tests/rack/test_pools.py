"""A device that is several like phones."""

import pytest

import harness
from tests.project import BRIEF, verdict_of, word

SLO = "model: m.onnx\nproviders: cpu\nthreads: 1\nwarmup: 50\nruns: 5\nlaunches: 2\n"


@pytest.fixture
def pool(project, rack):
    def write(*more):
        serials = [phone.serial for phone in rack.phones] + list(more)
        project.write("devices.yaml", f"devices:\n  a15: {{serials: {serials}}}")
        return serials

    return write


def cases(count):
    return f"cases: {{{', '.join(f'c{number}: {{}}' for number in range(count))}}}"


def test_a_pool_shares_its_tests_and_a_dead_phones_move_to_the_others(project, pool):
    *alive, dead = pool("GONE")
    project.write("m.slo.yaml", SLO + cases(6))
    run = project.pytest("--devices=a15", "--slo-quick")
    assert run.verdicts() == {f"c{number}[a15-cpu]": "pass" for number in range(6)}
    assert {record["serial"] for record in run.records} == set(alive)
    assert [retry["serial"] for record in run.records for retry in record["retries"]] == [dead] * 2
    only = project.pytest(f"--devices={alive[1]}", "--slo-quick", "-k", "c0")
    assert only.record["serial"] == alive[1]


def test_a_pool_is_missing_only_when_all_its_phones_are(project, rack):
    project.write("devices.yaml", "devices:\n  a15: {serials: [GONE1, GONE2]}")
    project.write("m.slo.yaml", SLO)
    assert project.pytest("--devices=a15", "-n0").record["causes"] == ["device"]


def test_a_failed_limit_needs_a_second_phone_to_agree(pool, rack, recording):
    slow, quick = pool()
    rack.phones[0].set(fault="throttle")  # 10 ms more for each run
    keys = BRIEF | {"launches": 2, "runtime": recording}
    with harness.Rack().open("a15") as device:
        disputed, agreed = (verdict_of(device.check, "m.onnx", **keys, max={"latency_p50_ms": ms}) for ms in (9, 1e-6))
    assert (word(disputed), word(agreed)) == ("inconclusive/noise", "fail/slo")
    assert f"On {slow}: latency_p50_ms is" in disputed.message
    assert f"On {quick}: latency_p50_ms is" in disputed.message
    assert f"confirmed on {quick}" in agreed.message


def test_a_phone_that_is_always_slower_is_named(project, pool, rack, recording):
    slow, quick = pool()
    rack.phones[0].set(fault="throttle")
    project.write("m.slo.yaml", SLO + cases(4))
    run = project.pytest("--devices=a15", f"--slo-runtime=aar={recording['aar']}")
    assert run.status == 0, run
    assert f"{slow} was slower than the rest of the pool a15 in all 4 shared tests" in run.stdout
    assert f"{quick} was slower" not in run.stdout
