"""The steps of a history and the health of its rack, as `phonerack history show` gives them."""

import json
import random

import pytest

from phonerack.cli import main
from tests.nights import FIRST_NIGHT, write_history

NIGHTS = 30


@pytest.fixture
def shown(project, capsys):
    def show(nights, view, *flags):
        write_history(project.dir / "h", nights)
        assert main(["history", "show", "h", f"--{view}", "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)[view]

    return show


def nights_of(level_of, case="m", device="a", seed=0, fields_of=lambda night: {}):
    chance = random.Random(seed)
    for night in range(NIGHTS):
        metrics = {"latency_p50_ms": level_of(night) * chance.lognormvariate(0, 0.015)}
        yield case, device, night, {"metrics": metrics} | fields_of(night)


def slower_from(first):
    return lambda night: 12 if night >= first else 10


def day_of(step):
    return (FIRST_NIGHT.fromisoformat(step["first_night"]) - FIRST_NIGHT).days


@pytest.mark.parametrize("seed", range(10))
def test_a_step_is_found_where_it_is_and_bad_nights_are_none(shown, seed):
    chance = random.Random(seed)
    first, ratio, bad = chance.randrange(5, 26), chance.choice([0.5, 0.85, 1.15, 3]), chance.randrange(NIGHTS - 1)
    stepped = nights_of(lambda night: 10 * (ratio if night >= first else 1), seed=seed)
    steady = nights_of(lambda night: 20 if night in (bad, bad + 1) else 10, case="steady", seed=seed)
    (step,) = shown([*stepped, *steady], "steps")
    assert (step["test"], day_of(step), step["is_worse"]) == ("m.slo.yaml::m[a-cpu]", first, ratio > 1)
    assert step["change_percent"] == pytest.approx(100 * (ratio - 1), rel=0.2)
    assert (step["commit_before"][:4], step["commit"][:4]) == (f"c{first - 1:03}", f"c{first:03}")


def test_a_step_says_what_came_with_it_and_who_moved(shown, capsys):
    def from_10(**fields):
        return lambda night: fields if night >= 10 else {}

    nights = []
    for device in "ab":
        nights += nights_of(slower_from(10), "new", device, fields_of=from_10(model={"sha256": "another"}))
        nights += nights_of(slower_from(20 if device == "b" else 99), "odd", device)
    nights += nights_of(slower_from(10), "os", fields_of=from_10(os_build="build-2", work_sha256="first known now"))
    found = {
        step["test"][12:]: (step["came_with"], step["devices_moved"], step["devices"])
        for step in shown(nights, "steps")
    }
    assert found == {
        "new[a-cpu]": (["test"], 2, 2),
        "new[b-cpu]": (["test"], 2, 2),
        "odd[b-cpu]": ([], 1, 2),
        "os[a-cpu]": (["OS"], 1, 1),
    }
    assert main(["history", "show", "h", "odd[b", "--steps"]) == 0
    assert "no known change  1 of 2 devices  c019000000..c020000000  +" in capsys.readouterr().out


def test_a_gated_metric_that_can_be_zero_steps_by_its_difference(shown):
    def fields_of(night):
        metrics = {"latency_p50_ms": 10, "cpu_fallback_nodes": 3 * (night >= 12), "load_ms": 1 + (night >= 5)}
        return {"metrics": metrics, "limits": [{"metric": "cpu_fallback_nodes", "max": 5}]}

    (step,) = shown(nights_of(slower_from(99), fields_of=fields_of), "steps")
    assert (step["metric"], day_of(step), step["old"], step["new"]) == ("cpu_fallback_nodes", 12, 0, 3)


def test_health_counts_each_kind_of_trouble_and_ranks_the_flaky_phone_first(shown):
    trouble = {
        3: {"verdict": "error", "causes": ["device"], "metrics": {}},
        4: {"verdict": "error", "causes": ["input"], "metrics": {}},
        5: {"retries": [{}, {}], "waited_s": 90},
        6: {"notes": ["the load made the phone cap its clocks in 2 launch(es)"]},
    }
    flaky = nights_of(slower_from(99), device="z", fields_of=lambda night: trouble.get(night, {}))
    late = (one for one in nights_of(slower_from(99), device="late") if one[2] >= 10)
    retired = nights_of(slower_from(99), device="old", fields_of=lambda night: {"forgotten": {}} if night == 5 else {})
    nights = [*(one for one in flaky if one[2] not in (12, 29)), *late, *(one for one in retired if one[2] <= 5)]
    first, second, last = shown(nights, "devices")
    assert first.pop("scatter_percent") == pytest.approx(1.5, rel=0.5)
    assert first == {
        "device": "z",
        "is_forgotten": False,
        "nights": 28,
        "missed_nights": 2,
        "results": 28,
        "lab_errors": 1,
        "retries": 2,
        "waited_s": 90,
        "capped_results": 1,
    }
    assert [(one["device"], one["missed_nights"]) for one in (second, last)] == [("late", 0), ("old", 0)]


def test_json_needs_a_view_and_a_metric_must_exist(project, capsys):
    write_history(project.dir / "h", nights_of(slower_from(9)))
    assert main(["history", "show", "h", "--json"]) == main(["history", "show", "h", "--steps", "--metric=p5"]) == 2
    said = capsys.readouterr().err
    assert ("--json goes with" in said, "unknown metric 'p5'" in said) == (True, True)
