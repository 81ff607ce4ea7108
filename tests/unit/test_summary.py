"""What the terminal and summary.md show of limits, requested metrics, comparisons and problems."""

import json
import re

import pytest

from phonerack.report import markdown, terminal
from phonerack.report.reports import Reports
from phonerack.report.results_file import read_records
from phonerack.report.standing import short_names, whose_fault
from tests.unit.test_golden import FIRST
from tests.unit.test_reports import record


def shown(records, **options):
    return [" ".join(line.split()) for line in terminal.summary(records, colour=False, **options)]


def limited(case, device, value):
    verdict, over = ("fail", 10) if value > 30 else ("pass", 0)
    limit = {"metric": "latency_p90_ms", "max": 30, "value": value, "verdict": verdict, "over": over, "launches": 10}
    return record(case, verdict, device, limits=[limit], causes=["slo"] if over else [], message=f"it is {value}")


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"verdict": "fail", "causes": ["crash"]}, "the model"),
        ({"verdict": "error", "causes": ["not-ready"]}, "the lab"),
        ({"verdict": "error", "causes": ["input"]}, "the test's set-up"),
        ({"verdict": "error", "causes": ["internal"]}, "phonerack"),
        ({"outcome": "failed"}, "the test's own code"),
        ({"verdict": "inconclusive", "causes": ["noise"]}, ""),
    ],
)
def test_whose_fault_it_is(fields, fault):
    assert whose_fault(record("a") | fields) == fault


def test_one_finding_on_two_phones_comes_first_and_once_and_each_limit_has_its_headroom():
    records = [limited("kws", "a", 20), limited("kws", "b", 40), limited("kws", "c", 60)]
    lines = shown(records)
    assert lines[2:5] == [
        "fail (slo). At fault: the model",
        "latency_p90_ms is over its limit",
        "in kws on b-cpu, c-cpu",
    ]
    assert "kws a-cpu latency_p90_ms pass 20 max 30 +50 % 0 of 10" in lines
    assert r"| kws | b-cpu | latency\_p90\_ms | fail | 40 | max 30 | -25 % | 10 of 10 |" in markdown.summary(records)


def test_no_serial_reaches_the_posted_summary(tmp_path):
    unlisted = limited("kws", "192.0.2.7_5555", 40) | {"serial": "192.0.2.7:5555", "device_info": {"model": "Pixel 8"}}
    pooled = record("vad", "error", "pool", causes=["device"], serial="AAA111")
    pooled |= {
        "message": "pool (BBB222) was lost. adb: device 'CCC333' not found",
        "retries": [{"serial": "BBB222", "message": "x" * 1190 + " BBB222"}],
    }
    reports = Reports()
    reports.remarks = ["note: DDD444 was not found", "error: no device has the name, tag or serial '3A171FDJH00123'."]
    reports.names_by_serial = {"CCC333": "pool", "DDD444": "DDD444"}
    for one in unlisted, pooled:
        reports.add(one, None)
    reports.write_summary(tmp_path)
    (tmp_path / "results.jsonl").write_text(
        "".join(json.dumps({"format": 1} | one) + "\n" for one in (unlisted, pooled))
    )
    text = (tmp_path / "summary.md").read_text()
    assert re.findall("192|AAA|BBB|CCC|DDD|3A17", text) == []
    assert r"| kws | Pixel\_8-1-cpu |" in text
    assert "pool (pool-2) was lost. adb: device 'pool-3' not found" in text
    assert Reports.of(tmp_path, print).summary() == text


def test_a_requested_metric_is_shown_without_a_limit_and_a_missing_one_is_not_zero():
    unavailable = {"battery_drain_percent_per_hour": "no capacity", "tokens_per_s": "it needs 'generate'"}
    lines = shown([record("a", metrics={"power_mw": 812.0}, unavailable=unavailable)])
    assert "a p-cpu power_mw - 812 - - -" in lines
    assert "a p-cpu battery_drain_percent_per_hour - unavailable - - -" in lines
    assert not any("tokens" in line for line in lines)


def test_names_keep_parameters_and_calls_and_tell_files_apart():
    ids = ["t.py::test_a[p-int8]#2", "t.py::test_a[8-p]", "t.py::test_b[p]", "u.py::test_b[p]"]
    names = short_names([record("x", id=one) for one in ids])
    assert list(names.values()) == ["test_a[int8]#2", "test_a[8]", "t.py::test_b", "u.py::test_b"]


def test_a_large_green_run_is_short_and_keeps_the_tightest_limit():
    records = [limited(f"c{n}", f"p{phone}", 5 + n / 2 + phone) for n in range(40) for phone in range(5)]
    lines = shown(records)
    assert len(lines) < 40
    assert "c39 p4-cpu (worst of 5) latency_p90_ms pass 28.5 max 30 +5.3 % 0 of 10" in lines
    assert sum("max 30" in line for line in shown(records, is_verbose=True)) == 200
    assert markdown.summary(records).count("max 30") == 40


def test_the_first_releases_results_show_old_and_new_values_in_about_100_columns():
    records = [one for _, one in read_records(FIRST, print)]
    assert "grown phone-cpu model_size_mb fail 0.00116 0.00225 +93.7 % -" in shown(records)
    lines = terminal.summary(records, colour=False)
    assert max(len(line) for line in lines if "-cpu" in line) <= 110  # one row has the longest name of any metric


def test_a_table_lines_up_wide_characters_and_colours_only_verdicts():
    rows = [("模型", "fail (latency)", "1.5"), ("pass\n1", "pass", "12")]
    assert terminal.render_table(("test", "verdict"), ("ms",), rows, colour=True).splitlines() == [
        "test    verdict          ms",
        "---------------------------",
        "模型    \x1b[31mfail (latency)\x1b[0m  1.5",
        "pass 1  \x1b[32mpass\x1b[0m             12",
    ]
