"""`phonerack limits`, on the history of scripted devices."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from phonerack.cli import main
from phonerack.history.store import History
from tests import models
from tests.scripted.device import RESTED
from tests.unit.test_limits_command import HEAD, maxima


@pytest.fixture
def lab(lab, project):
    lab.phone.noise = lab.board.noise = 0
    project.write("m.slo.yaml", HEAD)
    History(project.dir / "h", create=True)
    return lab


def nights(lab, count=1, device="phone", name="m.slo.yaml", **options):
    """Returns the verdicts of the last night."""
    for _ in range(count):
        lab.new_run(history="h", **options)
        results = lab.run_file(None, device, name)
    return [result.verdict for result in results.values()]


def table(capsys):
    """Returns the value, the nights and the headroom of each row of latency, by its case and device."""
    capsys.readouterr()
    assert main(["limits", "h"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "latency_p90_ms" in line]
    return {(row[0], row[1]): (float(row[3]), int(row[4]), int(row[5])) for row in rows}


def only_row(capsys):
    (row,) = table(capsys).values()
    return row


def alter(lab, statement, *values):
    with closing(sqlite3.connect(lab.folder / "h/history.sqlite3")) as db, db:
        db.execute(statement, values)


def test_headroom_follows_the_scatter_between_nights_and_the_written_limit_holds(lab, project, capsys):
    project.write("m.slo.yaml", f"{HEAD}max:\n  latency_p90_ms: 1000  # a guess\n")
    nights(lab, 5)
    assert only_row(capsys) == (pytest.approx(2.25, abs=0.01), 5, 20)
    for lab.phone.slowdown in 0.7, 1.4, 0.8, 1.3:
        nights(lab)
    value, count, headroom = only_row(capsys)
    assert (value, count) == (pytest.approx(2.25, abs=0.01), 9)
    assert headroom > 50
    assert main(["limits", "h", "--write"]) == 0
    assert "# a guess" in (project.dir / "m.slo.yaml").read_text()
    for lab.phone.slowdown, verdict in (1.4, "pass"), (3, "fail"):
        assert nights(lab) == [verdict]


def test_only_the_recent_nights_count(lab, capsys):
    nights(lab, 32)
    assert only_row(capsys)[1] == 30


def test_nights_with_an_error_a_waiver_or_a_regression_are_left_out(lab, project, capsys):
    nights(lab, 3)
    lab.phone.state_at = lambda now_s: replace(RESTED, battery_saver=True)
    assert nights(lab) == ["error"]
    assert nights(lab, allow=["battery-saver"]) == ["pass"]
    lab.phone.state_at = lambda now_s: RESTED
    project.write("m.onnx", models.layers(4, 16))
    assert nights(lab, 2) == ["fail"]
    assert only_row(capsys)[:2] == (pytest.approx(2.25, abs=0.01), 3)
    assert main(["limits", "h", "--write"]) == 1
    assert "phone measured another model than today's" in capsys.readouterr().out

    assert main(["history", "accept", "h", "::"]) == 0
    value, count, _ = only_row(capsys)
    assert (value > 4, count) == (True, 1)


@pytest.mark.parametrize("change", ["os", "threads", "model"])
def test_nights_of_other_work_or_another_os_are_left_out(lab, project, capsys, change):
    nights(lab, 3)
    if change == "os":
        alter(lab, "UPDATE nights SET os_build = 'older'")
    elif change == "threads":
        project.write("m.slo.yaml", HEAD + "threads: 4\n")
    else:
        project.write("m.onnx", models.layers(2, 16, seed=1))
    nights(lab, 2, accept=True)
    assert only_row(capsys)[1] == 2


def test_an_empty_history_says_what_to_do_and_one_night_gets_more_headroom(lab, capsys):
    assert main(["limits", "h", "--write"]) == 1
    assert "no result in h can set a limit. Run some tests first." in capsys.readouterr().err
    assert main(["limits", "."]) == 2
    assert "Name the folder of a run or of a history" in capsys.readouterr().err
    nights(lab)
    assert only_row(capsys)[2] > 100
    assert main(["limits", "h", "--write"]) == 0
    assert "one or two nights hide the scatter" in capsys.readouterr().err


@pytest.mark.parametrize("night", [1, 3])
@pytest.mark.parametrize(
    "result",
    [
        "'{'",
        "json_remove(result, '$.verdict')",
        "json_set(result, '$.device', json('[]'))",
        "json_set(result, '$.limits', 7)",
        "json_set(result, '$.model', 'x')",
    ],
)
def test_a_damaged_night_is_named_and_left_out(lab, capsys, night, result):
    nights(lab, 3)
    alter(lab, f"UPDATE nights SET result = {result} WHERE id = ?", night)
    assert main(["limits", "h", "--write"]) == 0
    assert f"night {night} of m.slo.yaml::m[phone-cpu] is damaged" in capsys.readouterr().err
    assert only_row(capsys)[1] == 2


def test_a_renamed_test_keeps_its_nights(lab, project, capsys):
    nights(lab, 3)
    (project.dir / "m.slo.yaml").rename(project.dir / "new.slo.yaml")
    assert main(["limits", "h", "--write"]) == 2
    assert "m.slo.yaml was not found" in capsys.readouterr().err
    nights(lab, name="new.slo.yaml")
    assert table(capsys)["new.slo.yaml::new", "phone"][1] == 4
    assert main(["limits", "h", "--write"]) == 0


def test_tests_that_are_gone_or_forgotten_do_not_stand_in_the_way(lab, project, capsys):
    project.write("m.slo.yaml", "model: m.onnx\nproviders: [cpu, xnnpack]\ncases: {a: , gone: }")
    project.write("gone.slo.yaml", HEAD)
    lab.board.slowdown = 9
    for device, name in ("phone", "m.slo.yaml"), ("board", "m.slo.yaml"), ("phone", "gone.slo.yaml"):
        nights(lab, 3, device, name)
    (project.dir / "gone.slo.yaml").unlink()
    project.write("m.slo.yaml", HEAD + "cases: {a: }")
    assert main(["history", "forget", "h", "--device", "board"]) == 0
    assert main(["limits", "h", "--write"]) == 0
    said = capsys.readouterr()
    assert "left out: m.slo.yaml::gone no longer exists" in said.out
    assert "left out: m.slo.yaml::a[board-cpu], which the history no longer expects" in said.err
    assert maxima(lab)["a"]["latency_p90_ms"] < 4


def test_a_case_is_not_written_while_one_of_its_devices_has_no_good_night(lab, capsys):
    nights(lab, device="board")
    lab.phone.state_at = lambda now_s: replace(RESTED, battery_saver=True)
    nights(lab)
    assert main(["limits", "h", "--write"]) == 1
    assert "its worst device is not known, because phone-cpu was left out" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["\x1b[2J\n::error::x", "\0", "x" * 5000, "../m"], ids=range(4))
def test_a_hostile_name_stays_text(lab, capsys, name):
    nights(lab, 2)
    alter(lab, "UPDATE nights SET test = ?, accept = NULL WHERE id = 2", f"{name}.slo.yaml::m[phone-cpu]")
    assert main(["limits", "h", "--write"]) == 0
    said = "".join(capsys.readouterr())
    assert "no longer exists" in said or "\n" in name
    assert not any(sign in said for sign in ("\x1b", "\0", "\n::"))
