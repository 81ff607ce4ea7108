"""`phonerack export`, read back as each format's consumer reads it."""

import csv
import io
import json
import sqlite3
from contextlib import closing

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from phonerack.cli import main
from phonerack.history.store import History
from tests.golden import FIRST

GIT = {"commit": "a" * 40, "branch": None, "dirty": False}


def record(name="t", **fields):
    basics = {"format": 1, "id": name, "case": name, "device": "phone", "provider": "cpu", "verdict": "pass"}
    return basics | {"metrics": {"latency_p50_ms": 2.5}} | fields


@pytest.fixture
def export(project, capsys):
    def exported(form, *records, folder="out"):
        if records:
            project.write("out/results.jsonl", "".join(json.dumps(one) + "\n" for one in records))
        assert main(["export", str(folder), "--format", form]) == 0
        text = capsys.readouterr().out
        if form == "csv":
            return list(csv.DictReader(io.StringIO(text), strict=True))
        if form == "openmetrics":
            return {family.name: family.samples for family in text_string_to_metric_families(text)}
        return json.loads(text)

    return exported


def test_csv_has_a_row_for_each_result_and_nothing_for_what_was_not_measured(export):
    measured = record(git=GIT, metrics={"latency_p50_ms": 2.5, "memory_growth_mb": -1.5, "cpu_fallback_nodes": 0})
    broken = record("u", git=None, verdict="error", causes=["device"], metrics={})
    one, other = export("csv", record(outcome="rerun"), measured, broken)
    assert [one[key] for key in ("latency_p50_ms", "memory_growth_mb", "cpu_fallback_nodes")] == ["2.5", "-1.5", "0"]
    assert [one[key] for key in ("power_mw", "commit", "branch", "dirty")] == ["", "a" * 40, "", "false"]
    assert [other[key] for key in ("latency_p50_ms", "commit", "verdict", "causes")] == ["", "", "error", "device"]


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "\t", "\r", " ="])
def test_a_name_stays_text_in_a_spreadsheet(export, start):
    (row,) = export("csv", record(f'{start}SUM(1,"é")', git=GIT | {"branch": f"{start}1"}))
    assert [row[key][0] for key in ("id", "case", "branch")] == ["'"] * 3
    assert row["id"].endswith('SUM(1,"é")')


def test_every_value_for_github_is_better_when_smaller(export):
    metrics = {"load_ms": 3, "tokens_per_s": 50, "accuracy_percent": 97.1, "memory_growth_mb": -1, "partitions": 2}
    entries = export("github-benchmark", record(metrics=metrics, git=GIT))
    assert {(entry["name"], entry["value"], entry["unit"]) for entry in entries} == {
        ("t load_ms", 3, "ms"),
        ("t per_token_ms", 20, "ms"),
        ("t error_percent", 2.9, "%"),
        ("t partitions", 2, "count"),
    }
    assert entries[0]["extra"] == f"verdict: pass\ncommit: {'a' * 40}"


def test_openmetrics_keeps_odd_names_and_leaves_out_what_was_not_measured(export):
    name = 'a"b\\c\né'
    families = export("openmetrics", record(name, git=GIT), record("u\x1b", verdict="error", metrics={}))
    assert families.keys() == {"phonerack_latency_p50_ms", "phonerack_passed", "phonerack_git"}
    (sample,) = families["phonerack_latency_p50_ms"]
    assert (sample.labels["id"], sample.value, sample.timestamp) == (name, 2.5, None)
    assert [sample.value for sample in families["phonerack_passed"]] == [1, 0]
    assert families["phonerack_git"][0].labels["commit"] == "a" * 40


def test_a_history_has_every_night_and_for_github_the_latest(export, project):
    history = History(project.dir / "h", create=True)
    for day, value in (2, 20), (1, 10), (3, 31), (3, 30):
        for name in "t", "u":
            night = record(name, started=f"2026-01-0{day}T00:00:00+00:00", metrics={"load_ms": value})
            history.add(night, None, {}, True, False, None)
    assert len(export("csv", folder="h")) == 8
    assert [entry["value"] for entry in export("github-benchmark", folder="h")] == [30, 30]
    samples = export("openmetrics", folder="h")["phonerack_load_ms"]
    assert [sample.value for sample in samples] == [10, 20, 30] * 2
    assert float(samples[0].timestamp) == 1767225600


def test_the_first_releases_run_and_history_export(export, project):
    with closing(sqlite3.connect(project.dir / "history.sqlite3")) as db:
        db.executescript((FIRST / "history.sql").read_text())
        (nights,) = db.execute("SELECT count(*) FROM nights").fetchone()
    for folder, count in (FIRST, 12), (project.dir, nights):
        assert len(export("csv", folder=folder)) == count
        names = [entry["name"] for entry in export("github-benchmark", folder=folder)]
        assert len(names) == len(set(names)) > 0
        assert export("openmetrics", folder=folder)["phonerack_latency_p50_ms"]


def test_bad_input_says_what_to_do_and_prints_nothing(project, capsys):
    project.write("bad/results.jsonl", json.dumps(record(metrics={"load_ms": "slow"})) + "\n")
    for folder, message in {"absent": "has neither", "bad": "results.jsonl:1: this result is damaged"}.items():
        assert main(["export", folder, "--format", "csv"]) == 2
        out, err = capsys.readouterr()
        assert (out, message in err) == ("", True)
