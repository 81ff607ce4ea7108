import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phonerack
from phonerack.api import script_origin
from phonerack.spec.policy import Effort
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.launch.plan import adapted, first_plan, longer_warmup
from phonerack.subjects.model.subject import prepare
from phonerack.verdict.limits import dissent_allowed
from phonerack.verdict.numbers import beside
from phonerack.verdict.ranks import percentile

FINITE = st.floats(-1e9, 1e9)


@pytest.fixture
def workload(lab):
    return prepare(make_case("m", {"model": "m.onnx"}, script_origin()))


def judge(votes, **options):
    """`votes` has x for each launch over the limit of 10."""
    values = iter(11 if vote == "x" else 9 for vote in votes)
    return phonerack.judge_limit(lambda: next(values), 10, **options)


@pytest.mark.parametrize(
    ("votes", "verdict"),
    [
        (".....", "pass"),
        ("x.........", "pass"),
        ("xx........x....", "pass"),
        ("xx........xx...", "inconclusive"),
        ("xxxxx.xxxx", "fail"),
        ("xxxx..xxxx.xxxx", "fail"),
        ("xxxx..xxxx..xxx", "inconclusive"),
    ],
)
def test_the_vote_stops_as_soon_as_it_is_decided(votes, verdict):
    judged = judge(votes)
    assert (judged.verdict, judged.launches, judged.over) == (verdict, len(votes), votes.count("x"))


@pytest.mark.parametrize("higher_is_better", [False, True])
@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [
        ([0.4, 0.49], "pass"),
        ([0.4, 0.6, 0.76], "pass"),
        ([0.4, 0.4 * 2, 0.4, 0.4, 0.4], "pass"),
        ([2.6, 9, 2.6], "fail"),
        ([2.4, 9, 9, 9, 1.6], "fail"),
        ([9, 9, 1.4, *[9] * 7], "fail"),
    ],
)
def test_a_limit_that_is_far_from_every_launch_is_decided_early(ratios, verdict, higher_is_better):
    values = iter(10 / ratio if higher_is_better else 10 * ratio for ratio in ratios)
    judged = phonerack.judge_limit(values.__next__, 10, higher_is_better)
    assert (judged.verdict, judged.launches) == (verdict, len(ratios))


def test_a_value_at_the_limit_keeps_to_it():
    assert phonerack.judge_limit(lambda: 10, 10).verdict == "pass"
    assert phonerack.judge_limit(lambda: 10, 10, higher_is_better=True).verdict == "pass"


def test_nan_is_never_a_pass():
    with pytest.raises(ValueError, match="NaN"):
        phonerack.judge_limit(lambda: math.nan, 10)


@given(st.lists(FINITE, min_size=15, max_size=15), FINITE)
def test_a_minimum_mirrors_a_maximum(values, limit):
    upper = phonerack.judge_limit(iter(values).__next__, limit)
    lower = phonerack.judge_limit((-value for value in values).__next__, -limit, higher_is_better=True)
    assert (upper.verdict, upper.over) == (lower.verdict, lower.over)
    assert upper.verdict != "pass" or upper.value <= limit
    assert upper.verdict != "fail" or upper.value > limit


@given(st.integers(5, 200))
def test_a_fair_coin_rarely_wins_a_vote(launches):
    chances = list(itertools.accumulate(math.comb(launches, k) / 2**launches for k in range(launches)))
    assert chances[dissent_allowed(launches)] <= 1 / 32 < chances[dissent_allowed(launches) + 1]


@given(st.lists(st.integers(1, 10**12), min_size=1), st.sampled_from([50, 90, 95, 99]))
def test_percentiles_are_numpys(samples, rank):
    assert percentile(sorted(samples), rank) == pytest.approx(np.percentile(samples, rank))


@given(FINITE, FINITE)
def test_a_printed_value_is_on_the_right_side_of_its_limit(value, limit):
    assert (float(beside(value, limit)) > limit) == (value > limit)


@pytest.mark.parametrize(
    ("metric", "runs"), [("latency_p50_ms", 20), ("latency_p90_ms", 100), ("latency_p99_ms", 1000)]
)
def test_a_limited_percentile_gets_ten_samples_in_its_tail(workload, metric, runs):
    effort = Effort(judged_metrics=frozenset([metric]))
    plan = first_plan(effort, workload)
    assert plan.timed.min_runs == runs
    assert adapted(plan, effort, [10**10], 1, None).timed.min_runs == runs


def test_warm_up_grows_only_while_the_runs_still_get_faster(workload):
    random, effort = np.random.RandomState(0), Effort()
    plan = first_plan(effort, workload)
    steady = random.lognormal(14, 0.03, (200, 90)) * np.where(random.rand(200, 90) < 0.05, 3, 1)
    assert not any(longer_warmup(plan, effort, list(latencies)) for latencies in steady)
    settling = list(steady[0] * np.linspace(2, 1, 90))
    assert longer_warmup(plan, effort, settling).warmup.budget_ms > plan.warmup.budget_ms
    assert longer_warmup(plan, Effort(warmup=3), settling) is None
