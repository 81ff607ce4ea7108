import functools
import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import phonerack
from phonerack.report import markdown
from phonerack.spec.metrics import METRICS
from phonerack.verdict.ranks import most_losses
from phonerack.verdict.regression import confirm, exactly


class Sides:
    """Two noisy sides that note the order of their launches."""

    def __init__(self, factor, noise=0.01, seed=0):
        self.order, self._factor, self._noise, self._random = "", factor, noise, random.Random(seed)

    def _launch(self, letter, level):
        self.order += letter
        return level * self._random.lognormvariate(0, self._noise)

    def judge(self, **options):
        return phonerack.judge_regression(
            lambda: self._launch("B", 10 * self._factor), lambda: self._launch("A", 10), **options
        )


def test_a_night_that_is_level_with_its_history_costs_three_launches():
    sides = Sides(1)
    assert (sides.judge(history=[10, 10.1, 9.9]).verdict, sides.order) == ("pass", "BBB")


def test_history_only_picks_suspects_and_the_ab_decides():
    slower_phone, slower_model = Sides(1, noise=0.003), Sides(1.1)
    assert (slower_phone.judge(history=[8]).verdict, slower_phone.order) == ("pass", "BBB" + "ABBA" * 2)
    judged = slower_model.judge(history=[10])
    assert (judged.verdict, judged.pairs) == ("fail", 8)
    assert judged.interval_percent[0] < judged.change_percent == pytest.approx(10, abs=2)


def test_the_reference_is_frozen_so_that_creep_adds_up():
    creeping = [10] * 20 + [10 * 1.002**night for night in range(60)]
    assert Sides(1.002**60).judge(history=creeping).verdict == "fail"


def test_direction_and_improvements():
    assert (Sides(0.8).judge().verdict, round(Sides(0.8).judge().change_percent, -1)) == ("pass", -20)
    assert Sides(0.8).judge(higher_is_better=True).verdict == "fail"
    assert Sides(1.3).judge(history=[10], higher_is_better=True).verdict == "pass"


def test_a_change_that_noise_hides_is_inconclusive_after_24_pairs():
    old, new = itertools.cycle([10, 20]), itertools.cycle([10.5, 21])
    judged = phonerack.judge_regression(new.__next__, old.__next__)
    assert (judged.verdict, judged.pairs) == ("inconclusive", 24)


@pytest.mark.parametrize(("max_pairs", "pairs"), [(4, 4), (9, 9), (48, 48), (500, 48)])
def test_max_pairs_cuts_the_rule_off(max_pairs, pairs):
    old, new = itertools.cycle([10, 20, 40]), itertools.cycle([10.5, 21, 42])
    assert phonerack.judge_regression(new.__next__, old.__next__, max_pairs=max_pairs).pairs == pairs


def test_too_few_pairs_for_any_verdict_are_refused():
    with pytest.raises(ValueError, match="at least 4 pairs"):
        Sides(1).judge(max_pairs=3)


@pytest.mark.parametrize(("factor", "verdict"), [(1.5, "fail"), (0.9, "pass")])
def test_a_glaring_change_is_decided_after_four_pairs(factor, verdict):
    sides = Sides(factor)
    assert (sides.judge().verdict, sides.order) == (verdict, "ABBA" * 2)


@given(st.integers(0, 10**6), st.floats(0.9, 1.15), st.floats(0.001, 0.2), st.booleans())
def test_a_pass_has_ruled_out_a_large_worsening_and_says_what_it_has_not(seed, factor, noise, higher_is_better):
    judged = Sides(factor, noise, seed).judge(higher_is_better=higher_is_better)
    low, high = judged.interval_percent
    assert judged.could_miss_percent == pytest.approx(max(100 / (1 + low / 100) - 100 if higher_is_better else high, 0))
    assert judged.verdict != "pass" or judged.could_miss_percent < 7.5


def test_a_history_that_scatters_widely_lets_no_night_pass_without_an_ab():
    steady, scattered = Sides(1), Sides(1)
    assert steady.judge(history=[9.9, 10, 10.1] * 4).could_miss_percent < 5
    scattered.judge(history=[9, 10, 11] * 4)
    assert (steady.order, scattered.order[:7]) == ("BBB", "BBBABBA")


@pytest.mark.parametrize("value", [math.nan, math.inf, -1])
def test_a_value_that_is_no_amount_is_never_a_pass(value):
    with pytest.raises(ValueError, match="cannot be judged"):
        phonerack.judge_regression(lambda: value, lambda: 1)


@pytest.mark.parametrize("pairs", [4, 8, 12, 24])
@pytest.mark.parametrize("chance", [0.0002, 0.025])
def test_the_critical_values_are_exact(pairs, chance):
    @functools.cache
    def orders(n, m, at_most):
        if at_most < 0 or not n or not m:
            return int(at_most >= 0)
        return orders(n - 1, m, at_most - m) + orders(n, m - 1, at_most)

    losses, total = most_losses(pairs, chance), math.comb(2 * pairs, pairs)
    assert orders(pairs, pairs, losses) / total <= chance < orders(pairs, pairs, losses + 1) / total


def test_the_interval_holds_the_truth_95_times_in_100():
    intervals = [Sides(1.2, noise=0.03, seed=seed).judge().interval_percent for seed in range(600)]
    assert 0.92 <= sum(low <= 20 <= high for low, high in intervals) / 600 <= 0.98


@given(st.lists(st.floats(0.001, 1000), min_size=8, max_size=8), st.randoms())
def test_a_side_never_fails_against_its_own_values(values, chance):
    assert confirm(values, chance.sample(values, 8), 0, METRICS["load_ms"]).verdict != "fail"


def test_exact_metrics():
    verdicts = [
        exactly(*case, False).verdict for case in [(103, 100, 3), (102, 100, 3), (1, 0, 50), (0, 0, 0), (0, 4, 0)]
    ]
    assert verdicts == ["fail", "pass", "fail", "pass", "pass"]


def record(name, verdict, message=""):
    fields = {"case": name, "device": "d", "provider": "cpu", "causes": [], "metrics": {}}
    return {"id": name, "verdict": verdict, "message": message, **fields}


def test_users_text_stays_text_in_the_summary():
    from markdown_it import MarkdownIt

    name = "<script>|a_b_ *x* [l](u) @team #1\n"
    html = MarkdownIt().enable("table").render(markdown.summary([record(name, "fail", "````\n<b>bold</b>")]))
    assert not any(tag in html for tag in ("<script", "<em", "<a ", "<b>", "@team"))
    assert "<td>&lt;script&gt;|a_b_ *x* [l](u)" in html


def test_a_long_night_fits_in_a_comment_with_its_failures_first():
    records = [record(f"suite/test{n}", "pass" if n % 9 else "fail", f"{n} " * 900) for n in range(5000)]
    text = markdown.summary(records)
    assert text.startswith("## phonerack: 556 fail, 4444 pass")
    assert len(text) < 65_536
