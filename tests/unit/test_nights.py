"""What a pull request and the nights after it make of a change: thresholds, `accept`, drifts and renames."""

import json
import shutil
from dataclasses import replace

import pytest

from phonerack.cli import main
from phonerack.history.store import History
from phonerack.interfaces.digest import case_digest
from phonerack.kinds import kind_of, load_cases
from phonerack.plugin.gone_devices import gone_devices, gone_from_pools
from phonerack.report import markdown
from phonerack.spec.runtime import Runtime
from tests import models
from tests.project import word

HEAD = "model: m.onnx\nproviders: cpu\n"
RETRAINED, RETRAINED_AGAIN = models.layers(3, 16, seed=1), models.layers(3, 16, seed=2)


def run(lab, text=None, device="phone", name="m.slo.yaml", **flags):
    lab.new_run(**flags)
    (result,) = lab.run_file(text, device, name).values()
    return result


def night(lab, text=None, **keys):
    return run(lab, text, history="h", **keys)


def padded(size_mb):
    proto = models.layers(2, 16)
    proto.doc_string = "-" * round(size_mb * 1e6)
    return proto


def failed(result):
    return {one["metric"] for one in result.comparisons if one["verdict"] == "fail"}


def test_thresholds_are_merged_over_the_defaults_and_over_the_files_own(lab, project):
    project.write("m.slo.yaml", HEAD + "regression: {load_ms: 5}\ncases: {m: {regression: {startup_ms: 1}}}")
    base = lab.commit()
    project.write("m.onnx", models.layers(4, 16))
    assert failed(run(lab, against=base)) == {"latency_p50_ms", "load_ms", "startup_ms"}
    text = HEAD + "regression: {load_ms: 5, latency_p50_ms: off}\ncases: {m: {regression: {load_ms: off}}}"
    assert failed(run(lab, text, against=base)) == set()


@pytest.mark.parametrize(
    ("old_mb", "new_mb", "keys", "verdict"),
    [
        (2, 2.9, "", "pass"),
        (2, 3.1, "", "fail/regression"),
        (12, 13.1, "", "pass"),
        (2, 2.9, "regression: {model_size_mb: 10}", "fail/regression"),
        (2, 3.1, "regression: {model_size_mb: off}", "pass"),
    ],
)
def test_size_is_gated_by_default_once_it_grows_by_a_megabyte_too(lab, project, old_mb, new_mb, keys, verdict):
    lab.phone.time_follows_size = False
    project.write("m.onnx", padded(old_mb))
    night(lab, HEAD + keys, accept=True)
    project.write("old.onnx", padded(old_mb))
    project.write("m.onnx", padded(new_mb))
    assert word(night(lab)) == verdict
    assert word(run(lab, HEAD + "baseline: {model: old.onnx}")) == "pass"


@pytest.mark.parametrize(("more_mb", "verdict"), [(4, "pass"), (6, "fail/regression")])
def test_memory_is_gated_by_default_once_it_grows_by_five_megabytes_too(lab, project, more_mb, verdict):
    def hungry(device, transcript):
        transcript.result["peak_rss_bytes"] += more_mb * 10**6

    project.write("m.slo.yaml", HEAD)
    base = lab.commit()
    lab.phone.script = lambda launch: hungry if launch.request["threads"] == 2 else None
    assert word(run(lab, HEAD + "threads: 2", against=base)) == verdict


def test_each_red_night_names_the_operators_that_the_first_one_found(lab, project):
    night(lab, HEAD, accept=True)
    project.write("m.onnx", RETRAINED)
    first, *later = (night(lab).as_dict() for _ in range(3))
    (line,) = (line for line in first["message"].splitlines() if "dense2 (MatMul) appeared" in line)
    for record in later:
        assert record["old_sides"] == []
        assert f"on {record['reused_ab']['date']}, {line}" in record["message"].splitlines()
        assert record["reused_ab"]["operators"] == first["old_sides"][0]["operators"]


def test_accept_takes_one_change_in_its_pull_request_and_the_next_night_and_nothing_after_it(lab, project):
    night(lab, HEAD, accept=True)
    base = lab.commit()
    project.write("m.onnx", RETRAINED)
    red = run(lab, against=base)
    (line, _) = red.as_dict()["lines_to_add"]
    assert word(red) == "fail/regression"
    assert line in markdown.summary([red.as_dict()]).partition("<details>")[0]

    green = run(lab, HEAD + line, against=base, history="h")
    assert word(green) == "pass"
    assert sum(note.startswith("accepted: ") for note in green.notes) == 4
    assert markdown.summary([green.as_dict()]).splitlines()[2].startswith("- loosened by a waiver")
    merged = lab.commit()
    assert "accepted in place of the earlier side" in night(lab).notes
    assert night(lab).notes == []

    project.write("m.onnx", RETRAINED_AGAIN)
    for result in run(lab, against=merged), night(lab):
        assert word(result) == "error/unavailable"
        assert "put this in place of 'accept'" in result.message


def accept_line(project, name="m.slo.yaml", runtime=None):
    (case,) = load_cases(project.dir / name)
    return f"\naccept: {case_digest(case, runtime or Runtime(), kind_of(case).sha256_of)[:19]}\n"


def test_accept_leaves_limits_and_a_baseline_in_force(lab, project):
    night(lab, HEAD, accept=True)
    project.write("old.onnx", models.layers(2, 16))
    project.write("m.onnx", RETRAINED)
    line = accept_line(project)
    assert word(night(lab, HEAD + line + "max: {model_size_mb: 0}")) == "fail/slo"
    assert word(night(lab, HEAD + line + "baseline: {model: old.onnx}")) == "fail/regression"


def test_accept_covers_neither_a_later_drift_nor_a_later_runtime(lab, project):
    project.write("m.slo.yaml", HEAD)
    night(lab, HEAD + accept_line(project), accept=True)
    lab.phone.slowdown = 2
    assert [word(night(lab)) for _ in range(3)] == ["pass", "pass", "fail/regression"]
    lab.phone.slowdown, lab.phone.runtime_version = 1, "2.0.0"
    assert word(night(lab)) == "error/unavailable"


def test_the_digest_covers_what_runs_and_is_the_same_anywhere(lab, project):
    project.write("other.onnx", RETRAINED)
    project.write("a.aar", "a")

    def digest(keys="", runtime=None):
        project.write("m.slo.yaml", "model: m.onnx\n" + keys)
        return accept_line(project, runtime=runtime)

    others = ["threads: 2", "values: {x: 1}", "runtime: {aar: 1.20.0}", "runtime: {aar: a.aar}", "period_ms: 9"]
    others += ["alongside: [{model: other.onnx}]", "alongside: [{model: m.onnx}]", "reference: other.onnx"]
    digests = [*map(digest, others), digest(runtime=Runtime(aar="1.20.0")), digest()]
    assert len(set(digests)) == len(digests)
    assert {digest(keys) for keys in ("providers: xnnpack", "runs: 7", "max: {load_ms: 1}", "devices: a")} == {digest()}
    project.write("elsewhere/renamed.slo.yaml", "model: renamed.onnx")
    shutil.copy(project.dir / "m.onnx", project.dir / "elsewhere/renamed.onnx")
    assert accept_line(project, "elsewhere/renamed.slo.yaml") == digest() == "\naccept: sha256:26a110f1f0b7\n"


@pytest.mark.parametrize("how", ["flag", "command"])
def test_a_night_with_new_outputs_can_be_accepted(lab, project, how):
    night(lab, HEAD, accept=True)
    project.write("m.onnx", models.layers(2, 16, seed=1))
    assert word(night(lab)) == "error/unavailable"
    if how == "flag":
        assert word(night(lab, accept=True)) == "pass"
    else:
        assert main(["history", "accept", "h", "::"]) == 0
    assert word(night(lab)) == "pass"


@pytest.mark.parametrize("keys", ["runs: 500", "warmup: 7", "sustain_s: 2", "tolerance: {atol: 0}"])
def test_an_ab_is_made_again_when_the_test_measures_otherwise(lab, keys):
    night(lab, HEAD, accept=True)
    texts = [HEAD + "threads: 2\n"] * 2 + [HEAD + "threads: 2\n" + keys] * 2
    assert [len(night(lab, text).as_dict()["old_sides"]) for text in texts] == [1, 0, 1, 0]


@pytest.mark.parametrize("since_a_change", [False, True])
def test_a_lasting_drift_fails_until_it_is_accepted(lab, since_a_change):
    night(lab, HEAD, accept=True)
    if since_a_change:
        night(lab, HEAD + "threads: 2")
    lab.phone.slowdown = 1.3
    results = [night(lab) for _ in range(4)]
    assert list(map(word, results)) == ["pass", "pass", "fail/regression", "fail/regression"]
    assert "a change of environment" in results[1].warnings[0]
    assert results[2].message.startswith("the environment has changed, and not the model: latency_p50_ms is +")
    assert "At fault: the environment" in markdown.summary([results[2].as_dict()])
    assert word(run(lab, history="h", against=lab.commit())) == "pass", "a pull request cannot mend the lab"
    assert main(["history", "accept", "h", "::"]) == 0
    assert word(night(lab)) == "pass"


def test_a_lasting_drift_names_a_new_os_build(lab):
    night(lab, HEAD, accept=True)
    lab.phone.slowdown, lab.phone.info = 1.3, replace(lab.phone.info, os_build="build-2")
    assert "from build-1 to build-2" in [night(lab) for _ in range(3)][-1].message


@pytest.mark.parametrize(
    ("device", "slowdowns"), [("phone", [1.3, 1.3, 1, 1.3, 1.3]), ("phone", [1.15] * 4), ("host", [2] * 4)]
)
def test_a_short_or_small_drift_passes_and_so_does_any_on_this_machine(lab, device, slowdowns):
    night(lab, HEAD, device=device, accept=True)
    for slowdown in slowdowns:
        getattr(lab, device).slowdown = slowdown
        assert word(night(lab, device=device)) == "pass"


def test_nights_on_which_the_model_was_slower_are_no_drift(lab):
    night(lab, HEAD, accept=True)
    assert [word(night(lab, HEAD + "threads: 1")) for _ in range(2)] == ["fail/regression"] * 2
    lab.phone.slowdown = 1.3
    assert word(night(lab, HEAD)) == "pass"


@pytest.mark.parametrize(("name", "keys"), [("new.slo.yaml", ""), ("m.slo.yaml", "cases: {renamed: {}}")])
def test_a_renamed_test_keeps_its_history(lab, project, name, keys):
    night(lab, HEAD, accept=True)
    (project.dir / "m.slo.yaml").unlink()
    project.write("m.onnx", models.layers(4, 16))
    assert [word(night(lab, HEAD + keys, name=name)) for _ in range(2)] == ["fail/regression"] * 2
    history = History(project.dir / "h")
    (test,) = history.tests()
    assert len(history.nights(test)) == 3


def test_a_new_case_beside_an_old_one_takes_nothing_from_it(lab):
    night(lab, HEAD, accept=True)
    lab.new_run(history="h")
    results = lab.run_file(HEAD + "cases: {one-thread: {threads: 1}, m: {}}")
    assert results["one-thread-cpu"].notes == ["it is new to the history, and was accepted"]
    assert results["m-cpu"].comparisons


def test_a_forgotten_device_keeps_its_nights_and_is_expected_again_once_it_runs(lab, project, capsys):
    history = History(project.dir / "h", create=True)

    def add(device, accept):
        result = {"id": f"m.slo.yaml::m[{device}-cpu]", "device": device, "metrics": {}}
        history.add(result, {"files": {}}, {}, True, accept, None)

    def gone():
        return [device.name for device in gone_devices(history, lab.inventory, "all")]

    for device in "pixel", "pixel8":
        add(device, accept=True)
    assert main(["history", "forget", "h", "--device", "pix"]) == 2
    assert "Did you mean 'pixel'?" in capsys.readouterr().err
    assert main(["history", "forget", "h", "--device", "pixel"]) == 0
    assert gone() == ["pixel8"]
    assert history.accepted("m.slo.yaml::m[pixel-cpu]")
    capsys.readouterr()
    assert main(["history", "export", "h"]) == 0
    assert len(list(map(json.loads, capsys.readouterr().out.splitlines()))) == 2
    add("pixel", accept=False)
    assert gone() == ["pixel", "pixel8"]


def test_a_pools_missing_phone_is_found_without_naming_its_serial(lab):
    targets, used = lab.inventory.select("pool"), {("pool", "FIRST")}
    assert list(gone_from_pools(lab.inventory, targets, used)) == []
    lab.pool[1].absent_until_s = 1e9
    (message,) = gone_from_pools(lab.inventory, targets, used)
    assert message.startswith("phone 2 of the pool pool was not found")
    assert list(gone_from_pools(lab.inventory, targets, set())) == [], "none of its tests was selected"
