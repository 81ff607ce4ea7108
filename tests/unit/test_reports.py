"""What the reports and the command say of a run, from its records."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phonerack.cli import main
from phonerack.history.store import History
from phonerack.plugin.gone_devices import gone_devices
from phonerack.report import terminal
from phonerack.support.printable import printable
from phonerack.support.progress import Routine, progress_lines

HOSTILE = "n\x1b[2J\x07\r\x9b\u202e\n  ::error::forged ##[error]too"


def record(case, verdict="pass", device="p", **fields):
    names = {"id": f"k.slo.yaml::{case}[{device}-cpu]", "case": case, "device": device, "provider": "cpu"}
    return {"format": 1, "verdict": verdict, "causes": [], "message": "", "metrics": {}, **names, **fields}


def reports(project, records):
    """The terminal's lines, summary.md, and the part of report.html that needs no script."""
    project.write("out/results.jsonl", "".join(json.dumps(one) + "\n" for one in records))
    project.write("out/run.json", '{"format": 1, "other_problems": 0}')
    assert main(["report", "out"]) == 0
    summary, page = ((project.dir / "out" / name).read_text(encoding="utf-8") for name in ("summary.md", "report.html"))
    return "\n".join(terminal.summary(records, colour=False)), summary, page.partition("<script")[0]


def is_harmless(text):
    has_command = "##[" in text or any(line.lstrip().startswith("::") for line in text.splitlines())
    return not has_command and not set(text) & set("\x1b\x07\r\x9b\u202e")


def test_each_loosened_limit_is_named_once_with_its_tests_before_any_table(project):
    loosened = ["the maximum of x went from 30 to 40"]
    records = [record(case, device=device, loosened=loosened) for case in "ab" for device in "pq"]
    line = "loosened (k.slo.yaml::a, k.slo.yaml::b): the maximum of x went from 30 to 40"
    shown, summary, page = reports(project, [*records, record("c", "fail")])
    assert [text.count(line) for text in (shown, summary, page)] == [1, 1, 1]
    assert summary.index(line) < summary.index("| Test")
    assert page.index(line) < page.index("Needs attention")


def test_very_many_loosened_limits_still_fit_in_a_comment(project):
    records = [record(f"c{n}", loosened=[f"the maximum of x went from {n} to 9999"]) for n in range(1500)]
    _, summary, page = reports(project, records)
    assert (len(summary) < 65_536, "more are in report.html" in summary, page.count("went from")) == (True, True, 1500)


def test_a_result_counts_as_pytest_counted_its_test(project):
    records = [
        record("flaky", "fail", outcome="rerun"),
        record("flaky", outcome="passed"),
        record("own", outcome="failed", outcome_message="assert 3 is 2"),
        record("known", outcome="xfailed"),
    ]
    shown, summary, page = reports(project, records)
    assert summary.startswith("## phonerack: 2 fail, 1 pass\n")
    assert "<title>phonerack: 2 fail, 1 pass</title>" in page
    assert [line.split()[2] for line in shown.splitlines() if "  p-cpu " in line] == ["fail", "fail", "pass"]
    assert all("an earlier attempt was fail" in text for text in (shown, summary, page))
    assert all("assert 3 is 2" in text for text in (summary, page))


def test_no_text_of_a_model_can_steer_a_terminal_or_a_workflow(project, capsys):
    shown, summary, _ = reports(project, [record(HOSTILE, "fail", message=HOSTILE, warnings=[HOSTILE])])
    progress = []
    progress_lines("p", progress.append)(HOSTILE)
    assert main(["report", HOSTILE]) == 2
    for text in shown, summary, *progress, capsys.readouterr().err:
        assert ("forged" in text, is_harmless(text)) == (True, True), text


@given(st.text(":#[ \n\r\x1b\x85\\a唤"))
def test_any_text_is_made_harmless_and_json_keeps_its_meaning(text):
    assert is_harmless(printable(text))
    assert json.loads(printable(json.dumps(text))) == text


def test_an_unexpected_exception_in_a_command_is_one_line_that_calls_it_our_bug(project, capsys):
    assert main(["devices", "--devices-file=a\0b"]) == 1  # no command line can hold a null, so nothing expects one
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("phonerack: This is a bug in phonerack")


@pytest.mark.parametrize(
    ("selector", "named"),
    [("all", ["gone", "old-board"]), ("host,android", ["gone"]), ("phone", []), ("host", [])],
)
def test_a_device_that_the_history_knows_is_named_unless_it_was_left_out_on_purpose(lab, project, selector, named):
    history = History(project.dir / "h", create=True)
    phone = {"device_info": {"api_level": 34}}
    for night in (
        record("a", device="phone", serial="PHONE", **phone),
        record("a", device="since-renamed", serial="FIRST", **phone),
        record("a", device="gone", serial="GONE", **phone),
        record("b", device="gone", serial="GONE", **phone),
        record("a", device="old-board", serial=None, device_info={"api_level": None}),
    ):
        history.add(night, {"files": {}}, {}, True, True, None)
    assert [device.name for device in gone_devices(history, lab.inventory, selector)] == named


def test_a_short_tests_launches_are_not_counted_aloud():
    lines = []
    progress = progress_lines("p", lines.append)
    progress(Routine("m.onnx: launch 1"))
    progress("installing the runner")
    assert lines == ["[p] installing the runner"]
