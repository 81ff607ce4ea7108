"""Comparisons with a baseline, a merge base and a history, and the A/B behind them."""

import json
import re
from dataclasses import replace

import pytest

from phonerack.cli import main
from tests import models
from tests.project import word
from tests.scripted import faults
from tests.scripted.device import RESTED
from tests.scripted.faults import on_model

OLD, SLOWER, FASTER = (models.layers(count, 16) for count in (2, 4, 1))
BY_SIZE = {"regression": {"model_size_mb": 3, "latency_p50_ms": "off"}}


@pytest.fixture(params=["baseline", "against", "history"])
def compare(request, lab, project):
    """Replaces the model OLD, and compares the two through each source of an old side in turn."""
    source = request.param

    def run(new, script=None, **keys):
        project.write("old.onnx", OLD)
        if source == "history":
            lab.new_run(history="h", accept=True)
            lab.check(**keys)
        lab.new_run(**{"baseline": {}, "against": {"against": lab.commit()}, "history": {"history": "h"}}[source])
        project.write("m.onnx", new)
        lab.phone.launches.clear()
        lab.phone.script = script or lab.phone.script
        return lab.check(**keys, **({"baseline": {"model": "old.onnx"}} if source == "baseline" else {}))

    run.source = source
    return run


def judged(result):
    return [(one["source"], one["metric"], one["verdict"]) for one in result.comparisons if one["verdict"]]


def test_a_slower_model_fails_after_four_pairs_in_turn(lab, compare):
    result = compare(SLOWER)
    assert word(result) == "fail/regression"
    assert [one for one in judged(result) if one[2] != "pass"] == [(compare.source, "latency_p50_ms", "fail")]
    assert (result.comparisons[0]["pairs"], result.comparisons[0]["change_percent"]) == (4, pytest.approx(97, abs=3))
    timed = [launch for launch in lab.phone.launches if launch.is_timed][1:]
    assert "".join("o" if one.model_bytes == OLD.SerializeToString() else "n" for one in timed) == "onno"
    assert len({json.dumps([one.request["warmup"], one.request["timed"]]) for one in timed}) == 1
    assert re.search(r"operators: \d nodes appeared, at .* led by .*dense[23] \(MatMul\)", result.message)


def test_a_faster_model_passes(compare):
    assert word(compare(FASTER, allow="new-outputs")) == "pass"


@pytest.mark.parametrize("fault", [faults.low_memory_kill, faults.crash, faults.hang])
@pytest.mark.parametrize("times", [1, 2])
def test_a_passing_failure_of_the_old_side_does_not_drop_the_comparison(compare, fault, times):
    assert word(compare(SLOWER, on_model(OLD, fault, times))) == "fail/regression"


@pytest.mark.parametrize(
    ("fault", "in_a_pull_request"), [(faults.crash, "pass"), (faults.low_memory_kill, "inconclusive/noise")]
)
def test_only_a_pull_request_may_go_without_an_old_side_that_never_runs(compare, fault, in_a_pull_request):
    result = compare(SLOWER, on_model(OLD, fault))
    verdicts = {"baseline": "error/input", "against": in_a_pull_request, "history": "error/unavailable"}
    assert word(result) == verdicts[compare.source]
    if compare.source == "against":
        assert (result.message or result.notes[0]).startswith("no baseline: the merge base does not run")
        assert result.decision.blocks == (fault is faults.low_memory_kill)


def test_an_old_side_that_ran_and_then_keeps_failing_is_an_error(lab, compare):
    always = on_model(OLD, faults.crash)
    assert word(compare(SLOWER, lambda launch: always(launch) if launch.number > 4 else None)) == "error/device"


def test_an_old_side_is_not_blamed_if_the_new_one_fails_too(compare):
    assert word(compare(SLOWER, lambda launch: faults.low_memory_kill if launch.number > 3 else None)) == "fail/crash"


def test_a_regression_stands_if_the_phone_is_lost_afterwards(compare):
    result = compare(SLOWER, lambda launch: None if launch.is_timed else faults.cut_connection)
    assert (word(result), result.retries) == ("fail/regression", [])


def test_a_wrong_output_in_the_ab_fails_the_test(compare):
    wrong = on_model(SLOWER, faults.wrong_outputs)
    assert "output" in compare(SLOWER, lambda launch: wrong(launch) if launch.number > 4 else None).causes


def test_a_threshold_on_a_metric_that_is_unavailable_is_an_error(compare):
    assert word(compare(FASTER, regression={"tokens_per_s": 3})) == "error/unavailable"


def test_a_quick_comparison_can_fail_only_on_a_metric_without_noise(lab):
    lab.new_run(quick=True)
    keys = {"threads": 1, "baseline": {"threads": 2}}
    assert word(lab.check(**keys)) == "inconclusive/noise"
    assert word(lab.check(**keys, **BY_SIZE)) == "pass"


def test_an_unchanged_test_needs_no_ab_with_the_merge_base_and_a_new_one_has_none(lab):
    text = "model: m.onnx\nproviders: cpu\ncases:\n  old: {}\n"
    lab.run_file(text)
    lab.new_run(against=lab.commit())
    results = lab.run_file(text + "  new: {}\nruns: 7")
    assert {name: (word(one), one.notes, one.comparisons) for name, one in results.items()} == {
        "old-cpu": ("pass", ["unchanged since the merge base, so no A/B was needed"], []),
        "new-cpu": ("pass", ["no baseline: it is new since 0123456789"], []),
    }


@pytest.mark.parametrize(
    ("fault", "times", "verdict"),
    [
        (None, 0, "fail/fallback"),
        (faults.low_memory_kill, 2, "fail/fallback"),
        (faults.low_memory_kill, 3, "error/unavailable"),
    ],
)
def test_a_default_provider_that_ran_on_the_old_side_is_not_skipped(lab, project, fault, times, verdict):
    lab.phone.providers["xnnpack"] = ("MatMul", "Relu")
    project.write("m.slo.yaml", "model: m.onnx\nruns: 3\nregression: {}")
    lab.new_run(against=lab.commit())
    project.write("m.onnx", models.layers(2, 16, activation="Relu"))
    on_old = on_model(OLD, fault, times)
    lab.phone.script = lambda launch: on_old(launch) if launch.request["provider"] == "xnnpack" else None
    results = lab.run_file()
    assert (word(results["m-xnnpack"]), word(results["m-nnapi"])) == (verdict, "skip")


def exported(capsys):
    capsys.readouterr()
    assert main(["history", "export", "h"]) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_only_an_accept_moves_the_accepted_side(lab, project, capsys):
    def night(layer_count, limits=None, **flags):
        project.write("m.onnx", models.layers(layer_count, 16))
        lab.new_run(history="h", **flags)
        return word(lab.check(**BY_SIZE, max=limits or {}))

    assert night(4, accept=True) == "pass"
    assert [night(6), night(6)] == ["fail/regression"] * 2
    assert night(4, quick=True) == "pass"
    assert night(6, {"model_size_mb": 0.001}, accept=True) == "fail/slo"
    assert main(["history", "accept", "h", "test"]) == 1
    assert night(6) == "fail/regression"
    assert [one["is_valid"] for one in exported(capsys)] == [True, False, False, False, False]

    assert main(["history", "accept", "h", "test"]) == 0
    assert [night(6), night(8, accept=True), night(8)] == ["pass"] * 3
    capsys.readouterr()
    main(["history", "show", "h", "test[phone", "--metric=model_size_mb"])
    nights = capsys.readouterr().out.partition("--\n")[2]
    assert (nights.count("accepted"), nights.count("fail (regression)")) == (3, 3)
    lab.clock.sleep(1)
    assert main(["history", "prune", "h", "--keep-days=0"]) == 0
    assert night(9) == "fail/regression"  # what is left still runs


def test_a_missing_history_is_an_error_and_is_not_made(project, capsys):
    assert main(["history", "show", "h"]) == 2
    assert "there is no history in h" in capsys.readouterr().err
    assert not (project.dir / "h").exists()


def test_a_new_os_build_is_the_environment_and_waived_nights_do_not_count(lab, capsys):
    lab.new_run(history="h", accept=True)
    lab.check()
    lab.new_run(history="h", allow=["battery-saver"])
    lab.phone.state_at = lambda now_s: replace(RESTED, battery_saver=True)
    lab.check()
    lab.phone.state_at = lambda now_s: RESTED
    lab.phone.info, lab.phone.slowdown = replace(lab.phone.info, os_build="build-2"), 2
    result = lab.check()
    assert (word(result), "the environment changed" in result.notes[0]) == ("pass", True)
    assert "a change of environment, not of the model" in "".join(result.warnings)
    assert [night["is_valid"] for night in exported(capsys)] == [True, False, False]


def test_a_faster_os_cannot_hide_a_slower_model(lab, project):
    lab.new_run(history="h", accept=True)
    lab.check()
    lab.new_run(history="h")
    lab.phone.info, lab.phone.slowdown = replace(lab.phone.info, os_build="build-2"), 0.4
    project.write("m.onnx", SLOWER)
    assert word(lab.check()) == "fail/regression"


def test_a_quick_night_compares_a_metric_that_has_no_level_yet(lab, project):
    lab.new_run(history="h", accept=True)
    lab.check()
    lab.new_run(history="h", quick=True)
    project.write("m.onnx", SLOWER)
    assert word(lab.check(regression={"energy_per_inference_mj": 3}, allow="new-outputs")) == "inconclusive/noise"
