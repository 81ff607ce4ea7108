"""A kind of subject that the package has never heard of gets all that a model gets."""

import csv
import io
import json
import re

import pytest

import tests.toy_kind  # noqa: F401 - it registers itself
from phonerack.cli import main
from phonerack.report import markdown, terminal
from tests.project import word

SLO = "scores: game.json\n"


@pytest.fixture
def scores(project):
    def write(name="game.json", **values):
        project.write(name, json.dumps({"frame_ms": 10, "frames_per_s": 100} | values))

    write()
    return write


def run(lab, keys="", device="phone"):
    return lab.run_file(SLO + keys, device)["m"]


def verdicts(result):
    return {(one["source"], one["metric"]): one["verdict"] for one in result.comparisons}


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ("max: {frame_ms: 20}\nmin: {frames_per_s: 50}", "pass"),
        ("max: {frame_ms: 5}", "fail/slo"),
        ("min: {frames_per_s: 200}", "fail/slo"),
    ],
)
def test_launches_vote_on_its_limits(lab, scores, limits, expected):
    result = run(lab, limits)
    assert word(result) == expected
    assert result.frame_ms == pytest.approx(10, rel=0.01)
    assert result.id == "m.slo.yaml::m[phone]"
    assert result.as_dict()["provider"] is None


@pytest.mark.parametrize("keys", ["max: {frme_ms: 20}", "baseline: {}\nregression: {frme_ms: 5}"])
def test_a_metric_that_no_launch_reports_is_an_error(lab, scores, keys):
    result = run(lab, keys)
    assert word(result) == "error/unavailable"
    assert "Did you mean 'frame_ms'?" in result.message


def test_its_own_check_and_its_crash_count(lab, scores):
    scores(frame_ms=-1)
    assert word(run(lab)) == "fail/output"
    scores(crash="it died")
    assert word(run(lab)) == "fail/crash"


def test_each_metric_has_a_default_threshold_against_a_baseline(lab, scores):
    scores("old.json", frames_per_s=120)
    result = run(lab, "baseline: {scores: old.json}")
    assert word(result) == "fail/regression"
    assert verdicts(result)["baseline", "frames_per_s"] == "fail"
    assert verdicts(result)["baseline", "frame_ms"] == "pass"


def test_a_pull_request_is_compared_with_its_merge_base_and_can_be_accepted(lab, project, scores):
    project.write("m.slo.yaml", SLO)
    lab.new_run(against=lab.commit())
    assert run(lab).notes == ["unchanged since the merge base, so no A/B was needed"]
    scores(frame_ms=12)
    slower = run(lab)
    assert word(slower) == "fail/regression"
    assert word(run(lab, next(iter(slower.lines_to_add)))) == "pass"


def test_reviewers_are_told_when_a_default_threshold_is_turned_off(lab, project, scores):
    project.write("m.slo.yaml", SLO)
    lab.new_run(against=lab.commit())
    assert run(lab, "regression: {frame_ms: 2}").warnings == []
    record = run(lab, "regression: {frame_ms: off}").as_dict()
    assert record["loosened"] == record["added_waivers"] == ["the regression threshold of frame_ms, 3, was turned off"]


def test_a_history_keeps_its_accepted_side_and_its_level(lab, scores, capsys):
    lab.new_run(history="h", accept=True)
    run(lab)
    lab.new_run(history="h")
    assert run(lab).as_dict()["old_sides"] == []
    scores(frame_ms=12)
    slower = run(lab)
    assert verdicts(slower)["history", "frame_ms"] == "fail"
    assert slower.as_dict()["old_sides"][0]["metrics"]["frame_ms"] == pytest.approx(10, rel=0.01)
    assert main(["history", "show", "h", "m", "--metric", "frame_ms"]) == 0
    assert "+20." in capsys.readouterr().out
    assert main(["export", "h", "--format", "csv"]) == 0
    nights = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert [round(float(night["frame_ms"])) for night in nights] == [10, 10, 12]


def test_a_test_that_changes_its_kind_is_not_compared_with_what_it_was(lab, scores):
    lab.new_run(history="h", accept=True)
    run(lab)
    lab.new_run(history="h")
    (result,) = lab.run_file("model: m.onnx\nproviders: cpu").values()
    assert result.notes == ["it is new to the history, and was accepted"]


def test_a_pools_second_phone_must_agree(lab, scores):
    lab.pool[0].slowdown = 3
    assert word(run(lab, "max: {frame_ms: 20}", "pool")) == "inconclusive/noise"
    lab.pool[1].slowdown = 3
    assert word(run(lab, "max: {frame_ms: 20}", "pool")) == "fail/slo"


def test_its_tables_have_its_own_columns_and_none_of_a_models(lab, scores):
    scores(**{"x": 1, "[b]a|b": 2})
    records = [run(lab, "max: {frame_ms: 5}").as_dict()]
    shown = terminal.summary(records, colour=False)
    header = shown[shown.index("Results:") + 1]
    assert header.split() == ["test", "device", "verdict", "[b]a|b", "frame_ms", "frames_per_s", "x"]
    summary = markdown.summary(records)
    assert r"| Test | Device | Verdict | \[b\]a\|b | frame\_ms | frames\_per\_s | X |" in summary
    assert not re.search("None|null", "\n".join([*shown, summary]))


def test_beside_a_model_each_result_fills_its_own_columns(lab, scores):
    shown = terminal.summary([run(lab).as_dict(), lab.check().as_dict()], colour=False)
    header = shown[shown.index("Results:") + 1]
    assert "p50 ms" in header
    assert "frame_ms" in header


def test_of_many_passing_devices_the_worst_by_its_first_column_is_shown(lab, scores):
    record = run(lab).as_dict()
    records = [record | {"id": f"m[d{n}]", "device": f"d{n}", "metrics": {"frame_ms": n}} for n in range(1, 21)]
    assert "d20 (worst of 20)" in "\n".join(terminal.summary(records, colour=False))


def test_each_export_has_its_metrics(lab, project, scores, capsys):
    result = run(lab)
    project.write("out/results.jsonl", json.dumps(result.as_dict()) + "\n")

    def exported(name):
        assert main(["export", "out", "--format", name]) == 0
        return capsys.readouterr().out

    (row,) = csv.DictReader(io.StringIO(exported("csv")))
    assert row["provider"] == ""
    assert list(row)[-4:] == ["dirty", "battery_temperature_c", "frame_ms", "frames_per_s"]
    labels = 'id="m.slo.yaml::m[phone]",case="m",device="phone",provider=""'
    assert f"phonerack_frames_per_s{{{labels}}} {result.frames_per_s}\n" in exported("openmetrics")
    entries = {one["name"].split()[-1]: one["value"] for one in json.loads(exported("github-benchmark"))}
    assert entries == {"frame_ms": result.frame_ms, "frames_per_s_inverse": 1 / result.frames_per_s}


def test_its_cases_take_the_keys_of_the_files_top(lab, scores):
    results = lab.run_file(SLO + "cases: {tight: {max: {frame_ms: 5}}, loose: {max: {frame_ms: 50}}}")
    assert {name: word(result) for name, result in results.items()} == {"tight": "fail/slo", "loose": "pass"}
