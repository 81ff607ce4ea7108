"""`phonerack limits`, on the results of scripted devices."""

import json
import re
from dataclasses import replace

import pytest

from phonerack.cli import main
from phonerack.kinds import load_cases
from phonerack.verdict.limits import limit_with, needed_headroom_percent
from tests import models
from tests.decoders import decoder
from tests.golden import FIRST
from tests.scripted import faults
from tests.scripted.device import RESTED

HEAD = "model: m.onnx\nproviders: [cpu]\n"


def run(lab, text=None, devices=("phone",)):
    """Leaves the results in the folder `out`, and returns their verdicts."""
    results = [result for device in devices for result in lab.run_file(text, device).values()]
    (lab.folder / "out").mkdir(exist_ok=True)
    (lab.folder / "out/results.jsonl").write_text("".join(json.dumps(one.as_dict()) + "\n" for one in results))
    return [result.verdict for result in results]


def maxima(lab):
    return {case.name: case.keys.max for case in load_cases(lab.folder / "m.slo.yaml")}


@pytest.mark.parametrize("launches", ["", "launches: 1\n", "launches: 10\n"])
@pytest.mark.parametrize("noise", [0.01, 0.05, 0.2])
def test_written_limits_pass_on_the_next_runs_and_fail_a_slow_model(lab, noise, launches):
    lab.phone.noise = lab.board.noise = noise
    lab.board.slowdown = 3
    text = f"# Why.\n{HEAD}max:\n  latency_p90_ms: 1000  # a guess\n# The end.\n"
    run(lab, text + launches, ("phone", "board"))
    (lab.folder / "m.slo.yaml").write_text(text)
    assert main(["limits", "out", "--write", "--headroom", "0"]) == 0
    assert re.findall("#.*", (lab.folder / "m.slo.yaml").read_text()) == re.findall("#.*", text)
    assert run(lab, None, ("phone", "board") * 3) == ["pass"] * 6
    lab.board.slowdown *= 5
    assert run(lab, None, ("board",)) == ["fail"]


def test_the_table_has_each_device_and_tag_and_changes_no_file(lab, project, capsys):
    project.write("devices.yaml", "devices: {phone: {serial: A, tags: [lab]}, board: {serial: B, tags: [lab]}}")
    lab.phone.noise = lab.board.noise = 0
    lab.board.slowdown = 2
    run(lab, HEAD, ("phone", "board"))
    assert main(["limits", "out", "--headroom", "50%"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "latency" in line]
    assert {row[1]: row[-1] for row in rows} == {"phone": "3.37", "board": "6.74", "lab": "6.74"}
    assert (project.dir / "m.slo.yaml").read_text() == HEAD


def test_a_limit_that_scatter_makes_very_loose_comes_with_a_warning(lab, capsys):
    for noise, is_warned in (0.02, False), (1, True):
        lab.phone.noise = noise
        run(lab, HEAD + "launches: 5\n")
        assert main(["limits", "out"]) == 0
        assert ("latency_p90_ms scatters so much on phone" in capsys.readouterr().err) == is_warned


def test_headroom_grows_with_scatter_and_with_fewer_launches():
    assert needed_headroom_percent([1] * 15, 0.15) == 10
    assert needed_headroom_percent([1], 0.15) > needed_headroom_percent([1, 1], 0.15) > 30
    assert needed_headroom_percent([0.8, 1, 1.2] * 5, 0.15) > 50
    assert (limit_with(10, 20, False), limit_with(1.001, 20, False), limit_with(10, 20, True)) == (12, 1.21, 8.33)


NEW = "latency_p90_ms: 3.37, model_memory_mb: 30"
EDITS = {
    "no limits": (
        "threads: 2 # x\n\n# y",
        "threads: 2 # x\nmax:\n  latency_p90_ms: 3.37\n  model_memory_mb: 30\n\n# y",
    ),
    "empty": ("max: {} # é😀\n", f"max: {{{NEW}}} # é😀\n"),
    "block": (
        "# é😀\nmax:\n    latency_p90_ms: '9' # x\n    # y\nthreads: 2\n",
        "# é😀\nmax:\n    latency_p90_ms: '3.37' # x\n    model_memory_mb: 30\n    # y\nthreads: 2\n",
    ),
    "flow over lines": ("max: {\n  latency_p90_ms: 9, # x\n}\n", f"max: {{\n  {NEW}, # x\n}}\n"),
    "after a block of text": (
        "xfail: |\n  slow\n# x\n",
        "xfail: |\n  slow\nmax:\n  latency_p90_ms: 3.37\n  model_memory_mb: 30\n# x\n",
    ),
    "other metrics": (
        "max: {latency_p50_ms: 9, model_memory_mb: 99, load_ms: 99}",
        "max: {latency_p50_ms: 3.37, model_memory_mb: 30, load_ms: 99}",
    ),
    "never looser": ("max: {latency_p90_ms: 1, peak_memory_mb: 60}", "max: {latency_p90_ms: 1, peak_memory_mb: 60}"),
    "shared": (
        "max: {latency_p90_ms: 3}\ncases:\n  a: # x\n  b: {max: {latency_p90_ms: 9}}\n  c: ~\n",
        "max: {latency_p90_ms: 3}\ncases:\n  a: {max: {model_memory_mb: 30}} # x\n"
        f"  b: {{max: {{{NEW}}}}}\n  c: {{max: {{model_memory_mb: 30}}}}\n",
    ),
    "an alias of limits": (
        "cases:\n  a: {max: &usual {latency_p90_ms: 9}}\n  b: {threads: 1, max: *usual}\n",
        f"cases:\n  a: {{max: &usual {{{NEW}}}}}\n"
        "  b: {threads: 1, max: {latency_p90_ms: 6.74, model_memory_mb: 30}}\n",
    ),
    "an alias of a number": (
        "cases:\n  a: {max: {latency_p90_ms: &n 5}}\n  b: {threads: 1, max: {latency_p90_ms: *n}}\n",
        "cases:\n  a: {max: {latency_p90_ms: &n 3.37, model_memory_mb: 30}}\n"
        "  b: {threads: 1, max: {latency_p90_ms: 5, model_memory_mb: 30}}\n",
    ),
    "a merged case": (
        "cases:\n  a: &a {max: {load_ms: 99}}\n  b:\n    <<: *a\n    threads: 1\n  c: *a\n",
        f"cases:\n  a: &a {{max: {{load_ms: 99, {NEW}}}}}\n  b:\n    <<: *a\n    threads: 1\n    max:\n"
        "      load_ms: 99\n      latency_p90_ms: 6.74\n      model_memory_mb: 30\n  c: *a\n",
    ),
}


def written(lab, content, status=0):
    lab.phone.noise = 0
    path = lab.folder / "m.slo.yaml"
    path.write_bytes(content)
    run(lab)
    assert main(["limits", "out", "--write", "--headroom", "50"]) == status
    assert not list(lab.folder.glob(".*.yaml"))
    return path.read_bytes()


@pytest.mark.parametrize("form", EDITS)
def test_only_the_limits_change(lab, form):
    before, after = (f"{HEAD}{text}".encode() for text in EDITS[form])
    assert written(lab, before) == after


@pytest.mark.parametrize("form", ["block", "no limits"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_from_windows_keeps_its_form(lab, encoding, form):
    before, after = (f"\ufeff{HEAD}{text}".replace("\n", "\r\n").encode(encoding) for text in EDITS[form])
    assert written(lab, before) == after


def test_an_edit_that_would_change_another_key_is_refused(lab, capsys):
    content = f"{HEAD}max: {{latency_p90_ms: &n 900}}\ntimeout_s: *n\n".encode()
    assert written(lab, content, status=2) == content
    assert "shares an anchor" in capsys.readouterr().err


def test_a_case_that_did_not_run_keeps_its_limits_and_one_that_is_gone_is_not_added(lab, project, capsys):
    run(lab, HEAD + "cases: {a: , gone: }")
    path = project.write("m.slo.yaml", HEAD + "cases:\n  a: &a {max: {latency_p90_ms: 9}}\n  new: *a\n")
    path.chmod(0o640)
    assert main(["limits", "out", "--write"]) == 1
    assert "not written: m.slo.yaml::gone" in capsys.readouterr().out
    assert maxima(lab).keys() == {"a", "new"}
    assert (maxima(lab)["a"]["latency_p90_ms"] < 4, maxima(lab)["new"]) == (True, {"latency_p90_ms": 9})
    assert path.stat().st_mode & 0o777 == 0o640


def test_wrong_outputs_and_a_fallback_set_no_limit(lab, capsys):
    lab.board.slowdown, lab.board.script = 9, lambda launch: faults.wrong_outputs
    lab.host.slowdown, lab.host.providers["xnnpack"] = 9, ("MatMul", "Relu", "Add", "Gemm")
    text = "model: m.onnx\nmax: {cpu_fallback_nodes: 0}\nproviders: [cpu]\n"
    assert run(lab, text, ("phone", "board")) == ["pass", "fail"]
    assert main(["limits", "out", "--write"]) == 0
    assert maxima(lab)["m"]["latency_p90_ms"] < 4
    assert "left out: m.slo.yaml::m[board-cpu] is fail (output)" in capsys.readouterr().err
    assert run(lab, text.replace("[cpu]", "[xnnpack]"), ("host",)) == ["fail"]
    assert main(["limits", "out", "--write"]) == 1
    assert "latency_p90_ms" not in maxima(lab)["m"]


def test_a_case_is_not_written_while_its_worst_device_may_be_one_that_was_waived(lab, capsys):
    lab.new_run(allow=["battery-saver"])
    lab.phone.state_at = lambda now_s: replace(RESTED, battery_saver=True)
    assert run(lab, HEAD, ("phone", "board")) == ["pass", "pass"]
    assert main(["limits", "out", "--write"]) == 1
    assert (maxima(lab), "phone-cpu was left out" in capsys.readouterr().out) == ({"m": {}}, True)


def test_a_device_that_was_not_in_the_run_is_named(lab, project, capsys):
    project.write("devices.yaml", "devices: {phone: {serial: A}, slow: {serial: B}}")
    run(lab, HEAD)
    assert main(["limits", "out", "--write"]) == 0
    assert "did not run on slow" in capsys.readouterr().out


def test_inits_starter_for_a_decoder_gets_limits_on_its_tokens(lab, project, capsys):
    project.write("d.onnx", decoder())
    assert main(["init", "d.onnx", "-o", "m.slo.yaml"]) == 0
    assert "phonerack limits" in capsys.readouterr().out
    run(lab)
    assert main(["limits", "out", "--write"]) == 0
    (case,) = load_cases(project.dir / "m.slo.yaml")
    assert (case.keys.max.keys(), case.keys.min.keys()) == ({"first_token_ms", "model_memory_mb"}, {"tokens_per_s"})
    assert set(run(lab)) <= {"pass", "skip"}


def test_the_first_releases_results_give_limits(project, capsys):
    assert main(["limits", str(FIRST)]) == 0
    table = capsys.readouterr().out
    assert "latency_p90_ms" in table
    assert "peak_memory_mb" in table


@pytest.mark.parametrize(
    ("today", "said"),
    [
        (HEAD.replace("m.onnx", "other.onnx"), "another model than today's other.onnx"),
        (HEAD.replace("m.onnx", "gone.onnx"), "gone.onnx does not exist"),
        (HEAD.replace("cpu", "xnnpack"), "on cpu, which it no longer names"),
        (HEAD + "threads: 1\n", "other inputs or settings"),
        (HEAD + "values: {x: 1}\n", "other inputs or settings"),
        (HEAD + "alongside: [{model: other.onnx}]\n", "other inputs or settings"),
    ],
)
def test_a_run_of_other_work_than_the_case_has_today_sets_no_limit(lab, project, capsys, today, said):
    project.write("other.onnx", models.layers(4, 16))
    run(lab, HEAD)
    path = project.write("m.slo.yaml", today)
    assert main(["limits", "out", "--write"]) == 1
    assert said in capsys.readouterr().out
    assert path.read_text() == today


def test_an_earlier_releases_run_sets_limits_until_the_model_is_retrained(lab, project):
    run(lab, HEAD)
    results = project.dir / "out/results.jsonl"
    results.write_text(results.read_text().replace('"work_sha256"', '"unknown"'))
    assert main(["limits", "out", "--write"]) == 0
    project.write("m.onnx", models.layers(2, 16, seed=1))
    assert main(["limits", "out", "--write"]) == 1


def test_bad_input_says_what_to_do(lab, project, capsys):
    run(lab, HEAD)
    (project.dir / "m.slo.yaml").unlink()
    project.write("bad/results.jsonl", '{"format": 1, "id": "x"}\n')
    for arguments, message in [
        (["out", "--headroom", "nan"], "give a percentage"),
        (["out", "--write"], "m.slo.yaml was not found"),
        (["bad"], "results.jsonl:1: this result is damaged"),
    ]:
        assert (main(["limits", *arguments]), message in capsys.readouterr().err) == (2, True)
