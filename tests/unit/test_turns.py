"""The two sides of an A/B in one process: when they take turns, when they must not, and who is blamed."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phonerack.spec.metrics import METRICS
from phonerack.spec.policy import Threshold
from phonerack.verdict.alternation import Alternation, Sample
from phonerack.verdict.paired import judge_pairs, t_quantile, trimmed_mean
from tests import models
from tests.decoders import decoder
from tests.project import word
from tests.scripted import faults

SLOWER = models.layers(4, 16)
OLD = {"baseline": {"model": "old.onnx"}}


@pytest.fixture(autouse=True)
def _old(lab, project):
    project.write("old.onnx", models.layers(2, 16, seed=1))


def compared(result, metric="latency_p50_ms"):
    (found,) = (one for one in result.comparisons if one["metric"] == metric)
    return found


def as_second(name, fault):
    return lambda launch: fault if launch.is_second and launch.request["model"].endswith(name) else None


def why_apart(result):
    (note,) = (note for note in result.notes if "separate launches" in note)
    assert compared(result)["method"] == "launches"
    return note.partition(", because ")[2]


def test_an_equal_model_passes_in_four_processes_on_a_phone_whose_launches_scatter(lab):
    lab.phone.noise = 0.08
    result = lab.check(**OLD)
    latency = compared(result)
    assert (word(result), latency["method"], latency["pairs"], result.notes) == ("pass", "turns", 4, [])
    assert latency["could_miss_percent"] < 1
    assert latency["new"] / latency["old"] == pytest.approx(1 + latency["change_percent"] / 100)
    first_sides = [one.request["model"][-8:] == "old.onnx" for one in lab.phone.launches if "turns" in one.request]
    assert first_sides == [True, False, False, True]


def test_each_comparison_names_its_method(lab):
    methods = {one["metric"]: one["method"] for one in lab.check(**OLD).comparisons}
    assert {name for name, method in methods.items() if method == "turns"} == {"latency_p50_ms", "latency_p90_ms"}
    assert set(methods.values()) == {"turns", "launches"}


def test_the_times_of_turns_do_not_vote_on_a_limit(lab):
    lab.phone.in_turns = lambda time_ms: 10 * time_ms
    result = lab.check(**OLD, max={"latency_p50_ms": 2.6})
    assert (word(result), result.latency_p50_ms < 2.6 < compared(result)["new"]) == ("pass", True)


def test_a_token_loop_takes_turns(lab, project):
    project.write("d.onnx", decoder())
    result = lab.check("d.onnx", generate={"prompt_tokens": 3, "new_tokens": 4}, baseline={"model": "d.onnx"})
    methods = [compared(result, metric)["method"] for metric in ("first_token_ms", "tokens_per_s")]
    assert (word(result), methods) == ("pass", ["turns"] * 2)
    fewer = {"generate": {"prompt_tokens": 3, "new_tokens": 7}}
    result = lab.check("d.onnx", generate={"prompt_tokens": 3, "new_tokens": 4}, baseline=fewer)
    assert compared(result, "tokens_per_s")["change_percent"] == pytest.approx(-50, abs=1)


def test_a_state_gets_as_long_in_turns_as_alone(lab, project):
    project.write("s.onnx", models.running_sum())
    result = lab.check("s.onnx", state={"sum": "next"}, runs=700, baseline={"model": "s.onnx"})
    assert (word(result), compared(result)["method"]) == ("pass", "turns")
    assert {one.request["turns"]["total"]["min_runs"] for one in lab.phone.launches if "turns" in one.request} == {700}


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"threads": 2, "baseline": {"threads": 4}}, "they differ in threads"),
        ({"baseline": {"session_config": {"session.intra_op.allow_spinning": 0}}}, "they differ in session_config"),
        ({"baseline": {"providers": "xnnpack"}}, "they differ in provider"),
        ({**OLD, "period_ms": 50, "turns": True}, "turns cannot keep the pace"),
        ({**OLD, "alongside": [{"model": "old.onnx"}], "turns": True}, "the models of 'alongside'"),
    ],
)
def test_sides_that_turns_could_not_judge_get_separate_launches(lab, keys, why):
    lab.phone.providers["xnnpack"] = ()
    assert why_apart(lab.check(**keys)).startswith(why)
    assert not any("turns" in one.request for one in lab.phone.launches)


def test_the_key_asks_for_turns_or_forbids_them(lab):
    asked, forbidden = lab.check(threads=1, baseline={"threads": 2}, turns=True), lab.check(**OLD, turns=False)
    assert (word(asked), compared(asked)["method"]) == ("fail/regression", "turns")
    assert (word(forbidden), compared(forbidden)["method"], forbidden.notes) == ("pass", "launches", [])


def swapping(device, transcript):
    transcript.result["swap_bytes"] = 200_000_000


def capping(device, transcript):
    transcript.result["clocks"] = {"after": {"cpu7": {"limit_khz": 1_500_000, "max_khz": 2_900_000}}}


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        (faults.low_memory_kill, "do not fit in memory together"),
        (faults.refusal("heap", stage="timing"), "do not fit in memory together"),
        (swapping, "so the device swapped"),
        (faults.refusal("load", "std::bad_alloc"), "did not load beside the other: std::bad_alloc"),
    ],
)
@pytest.mark.parametrize("second", ["m.onnx", "old.onnx"])
@pytest.mark.parametrize(("model", "verdict"), [(None, "pass"), (SLOWER, "fail/regression")], ids=["equal", "slower"])
def test_two_that_cannot_share_a_process_are_judged_apart(lab, project, fault, why, second, model, verdict):
    if model:
        project.write("m.onnx", model)
    lab.phone.script = as_second(second, fault)
    result = lab.check(**OLD)
    assert (word(result), why in why_apart(result)) == (verdict, True)


def test_a_cap_during_turns_ends_them(lab):
    top = {"start": {"cpu7": {"limit_khz": 2_900_000, "max_khz": 2_900_000}}}
    lab.phone.script = lambda launch: capping if launch.is_second else lambda _, sent: sent.result.update(clocks=top)
    assert "was capped at 1500 of 2900 MHz while they took turns" in why_apart(lab.check(**OLD))


def test_a_launch_that_throttles_with_turns_is_made_again_without(lab):
    lab.phone.script = lambda launch: faults.throttle if "turns" in launch.request else None
    result = lab.check(**OLD)
    assert (word(result), why_apart(result)) == ("pass", "the device throttled while they took turns")


def test_a_change_that_sharing_hides_still_fails(lab, project):
    project.write("m.onnx", SLOWER)
    lab.phone.in_turns = lambda time_ms: 3.0
    result = lab.check(**OLD)
    assert (word(result), "level in turns, but over 25 % apart" in why_apart(result)) == ("fail/regression", True)


def test_one_slow_launch_alone_does_not_end_the_turns(lab):
    def slow(device, transcript):
        transcript.result["latencies_ns"] = [3 * time_ns for time_ns in transcript.result["latencies_ns"]]

    lab.phone.script = faults.on_launch(3, slow)
    result = lab.check(**OLD)
    assert (word(result), compared(result)["method"], result.notes) == ("pass", "turns", [])


@pytest.mark.parametrize(("fault", "verdict"), [(faults.crash, "fail/crash"), (faults.wrong_outputs, "fail/output")])
def test_a_fault_in_turns_is_laid_on_the_side_that_had_it(lab, fault, verdict):
    lab.phone.script = as_second("m.onnx", fault)
    assert word(lab.check(**OLD)) == verdict
    lab.phone.script = as_second("old.onnx", fault)
    assert word(lab.check(**OLD)) == "pass"


def growing_by(name, extra_bytes):
    def grow(device, transcript):
        transcript.result["peak_rss_bytes"] += extra_bytes + device.random.randrange(100_000)

    return lambda launch: grow if launch.request["model"].endswith(name) else None


@pytest.mark.parametrize(("extra_mb", "verdict", "pairs"), [(0, "pass", 2), (8, "fail/regression", 3)])
def test_memory_comes_from_the_launches_alone_and_needs_few(lab, extra_mb, verdict, pairs):
    lab.phone.script = growing_by("m.onnx", extra_mb * 10**6)
    result = lab.check(**OLD, regression={"peak_memory_mb": 10})
    memory = compared(result, "peak_memory_mb")
    assert (word(result), memory["method"], memory["pairs"]) == (verdict, "launches", pairs)
    assert (compared(result)["method"], compared(result)["pairs"]) == ("turns", 4)


@pytest.mark.parametrize(("limit_mb", "verdict", "launches"), [(52, "pass", 2), (48, "fail/slo", 3)])
def test_a_close_limit_on_memory_needs_few_launches(lab, limit_mb, verdict, launches):
    lab.phone.script = growing_by("m.onnx", 0)
    result = lab.check(max={"peak_memory_mb": limit_mb})
    assert (word(result), len(result.launches)) == (verdict, launches)


def test_only_timed_launches_wait_to_settle(lab, project):
    lab = type(lab)(project.dir, readiness={"settle_s": 3})
    lab.phone.providers["xnnpack"] = ()
    lab.check(provider="xnnpack", profile=True, **OLD)
    waits = {(one.is_timed, one.request["settle_ms"]) for one in lab.phone.launches}
    assert waits == {(True, 3000), (False, 0)}


@pytest.mark.parametrize(
    ("chance", "freedom", "value"),
    [(0.025, 1, 12.706), (0.025, 3, 3.182), (0.025, 4, 2.776), (0.0005, 5, 6.869), (0.025, 30, 2.042)],
)
def test_the_quantiles_are_those_of_the_tables(chance, freedom, value):
    assert t_quantile(chance, freedom) == pytest.approx(value, abs=0.001)


@given(st.lists(st.floats(0.1, 10), min_size=4, max_size=48), st.floats(0.5, 2), st.booleans())
def test_a_pass_rules_out_the_threshold_and_the_sides_mirror_each_other(new, scale, is_last):
    old = [scale] * len(new)
    judged, mirrored = judge_pairs(old, new, 3, False, is_last), judge_pairs(new, old, 3, True, is_last)
    low, high = judged.interval_percent
    assert low <= judged.change_percent <= high
    assert (judged.verdict == "pass") == (high < 3)
    assert judged.verdict != "fail" or judged.change_percent >= 3
    assert (mirrored.verdict, mirrored.could_miss_percent) == (judged.verdict, pytest.approx(judged.could_miss_percent))


def test_the_interval_covers_the_truth_19_times_in_20():
    chance, covered = random.Random(0), 0
    for _ in range(2000):
        mean, error, freedom = trimmed_mean([chance.gauss(0, 1) for _ in range(chance.choice([4, 6, 8, 16]))])
        covered += abs(mean) <= t_quantile(0.025, freedom) * error
    assert 0.93 < covered / 2000 < 0.97


def test_more_metrics_ask_for_more_evidence():
    names = [name for name, metric in METRICS.items() if metric.takes_turns and not metric.higher_is_better]

    def pairs_to_fail(gated):
        chance = random.Random(1)

        def sample(own, others):
            shift = math.exp(chance.gauss(0, 0.015))
            return Sample(*(dict.fromkeys(gated, value) for value in (own, own * shift, others)))

        sides = Alternation(lambda _: sample(1.1, 1), lambda _: sample(1, 1.1))
        _, judged = next(sides.judge([Threshold(METRICS[name], 3) for name in gated]))
        assert judged.verdict == "fail"
        return judged.pairs

    assert pairs_to_fail(names[:1]) < pairs_to_fail(names)
