"""Choosing a provider fairly, keeping that choice with `better`, and saying what differs between two sides."""

import random

import pytest

from phonerack.cli.bench import text
from phonerack.errors import InputError
from phonerack.report.notices import problems
from tests import models
from tests.project import word
from tests.scripted.choosing import BETTER, bench, give_providers


@pytest.fixture
def speeds(lab):
    return lambda seed=None, **shares: give_providers(lab.phone, shares, None if seed is None else random.Random(seed))


def test_fixed_dimensions_are_no_win_of_a_provider(lab, project, speeds):
    project.write("m.onnx", models.square(("batch", 3)))
    speeds(xnnpack=1)
    benched = bench(lab, shapes={"batch": 2})
    assert sorted(place["place"] for place in benched.places().values()) == ["best", "tie"]
    assert "It is a tie between" in text(benched)
    assert 'options.setSymbolicDimensionValue("batch", 2);' in text(benched)


def test_against_another_provider_the_cpus_launches_do_not_vote(lab, project, speeds):
    project.write("m.onnx", models.square(("batch", 3)))
    speeds(xnnpack=1)
    alone = lab.check(shapes={"batch": 2})
    result = lab.check(shapes={"batch": 2}, baseline={"providers": "xnnpack"})
    assert (word(result), result.comparisons[0]["change_percent"]) == ("pass", pytest.approx(0, abs=3))
    assert result.latency_p50_ms == pytest.approx(alone.latency_p50_ms, rel=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_on_a_noisy_phone_a_real_gain_wins_and_a_small_one_is_red(lab, speeds, seed):
    speeds(seed, xnnpack=0.7)
    benched = bench(lab)
    assert {name: one["place"] for name, one in benched.places().items()} == {"xnnpack": "best", "cpu": "behind"}
    assert "options.addXnnpack(providerOptions);" in benched.tuned.app_code
    assert word(lab.check(**BETTER)) == "pass"
    speeds(seed, xnnpack=0.9)
    assert lab.check(**BETTER).decision.blocks


def test_better_holds_against_each_provider_of_the_baseline(lab, speeds):
    speeds(xnnpack=0.55, webgpu=0.5)
    result = lab.check(**BETTER | {"provider": "webgpu", "baseline": {"providers": ["cpu", "xnnpack"]}})
    judged = [(one["old_provider"], one["verdict"]) for one in result.comparisons if "better_percent" in one]
    assert (word(result), judged) == ("fail/regression", [("cpu", "pass"), ("xnnpack", "fail")])
    assert result.comparisons[0]["change_percent"] == pytest.approx(-50, abs=2)
    assert "against its baseline on xnnpack" in result.message
    assert "and 'better' asks for a gain of 20 %" in result.message


def test_a_baseline_that_cannot_run_is_an_error(lab, speeds):
    speeds(xnnpack=0.5)
    assert word(lab.check(**BETTER | {"baseline": {"providers": ["cpu", "nnapi"]}})) == "error/input"


@pytest.mark.parametrize(("gain", "verdict"), [(45, "pass"), (55, "fail/regression")])
@pytest.mark.parametrize("metric", ["model_size_mb", "latency_p50_ms"])
def test_better_works_in_turns_and_for_a_size(lab, project, metric, gain, verdict):
    project.write("old.onnx", models.layers(4, 16))
    assert word(lab.check(baseline={"model": "old.onnx"}, better={metric: gain})) == verdict


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("better: {latency_p50_ms: 20}", ":2: 'better' needs something to be better than"),
        ("better: {latency_p50_ms: 200}\nbaseline: {threads: 1}", "write 50 for twice as fast"),
        ("devices: !flagship", ":2: .*put it in quotes"),
        ("devices: [a, !flagship]", ":2: .*put it in quotes"),
    ],
)
def test_a_bad_key_names_its_cause(lab, keys, said):
    with pytest.raises(InputError, match=said):
        lab.run_file(f"model: m.onnx\n{keys}")


@pytest.mark.parametrize(
    ("selector", "chosen"),
    [
        ("all+!android", ["board", "host"]),
        ("!pool+!linux", ["phone", "host"]),
        ("pool+!FIRST", ["pool:SECOND"]),
        ("!android+!host,phone", ["phone", "board"]),
    ],
)
def test_a_selector_can_leave_devices_out(lab, selector, chosen):
    names = [
        one.name + (f":{one.units[0].serial}" if one.name == "pool" else "") for one in lab.inventory.select(selector)
    ]
    assert names == chosen


def test_a_selector_that_leaves_nothing_says_so(lab):
    with pytest.raises(Exception, match="no device is left after '!android'"):
        lab.inventory.select("phone+!android")


def test_a_failure_is_laid_on_what_changed(lab):
    result = lab.check(threads=1, baseline={"threads": 2})
    (problem,) = problems([result.as_dict()])
    assert (problem.heading, "operators" in result.message) == ("fail (regression). At fault: 'threads'", False)
    assert "'threads' went from 2 to 1" in problem.reason
