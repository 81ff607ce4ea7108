"""Files that are damaged on a device, in the cache or in a history never change a verdict to a wrong one."""

import fcntl
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

import phonerack
from phonerack.cli import main
from phonerack.support.cache import cache_dir, made_once
from phonerack.support.locks import locked
from tests import models
from tests.project import verdict_of, word
from tests.scripted import faults

OLD, SLOWER = models.layers(2, 16), models.layers(4, 16)
BY_SIZE = {"regression": {"model_size_mb": 3}}


@pytest.fixture
def cache(tmp_path_factory, monkeypatch, _in_process):
    folder = tmp_path_factory.mktemp("own-cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder / "phonerack"


@pytest.fixture
def night(lab, project):
    """Runs one night with a model, against a history that has accepted OLD."""

    def run(model, accept=False, **keys):
        project.write("m.onnx", model)
        lab.new_run(history="h", accept=accept)
        return lab.check(**keys)

    assert word(run(OLD, accept=True)) == "pass"
    return run


@pytest.mark.parametrize("effect", [faults.wrong_outputs, faults.crash, faults.refusal("load")])
def test_a_damaged_copy_on_the_phone_is_replaced_and_the_model_is_not_blamed(lab, effect):
    lab.phone.damaged[OLD.SerializeToString()] = effect
    result = lab.check()
    assert (word(result), "had a damaged copy of the model" in result.retries[0].message) == ("pass", True)


def test_a_damaged_old_side_on_the_phone_is_not_a_missing_baseline(lab, project):
    lab.new_run(against=lab.commit())
    project.write("m.onnx", SLOWER)
    lab.phone.damaged[OLD.SerializeToString()] = faults.refusal("load")
    result = lab.check()
    assert (word(result), result.notes) == ("fail/regression", [])


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9] + bytes(9), lambda data: data[:40]])
def test_every_damaged_entry_of_the_cache_is_made_again(cache, night, damage):
    assert word(night(SLOWER, outputs=["y", "h1"], **BY_SIZE)) == "fail/regression"
    entries = [path for path in cache.rglob("*") if path.is_file() and path.parent.name not in ("locks", "seals")]
    assert {"facts", "values", "references", "promoted", "accepted"} <= {
        path.relative_to(cache).parts[0] for path in entries
    }
    for path in entries:
        path.write_bytes(damage(path.read_bytes()))
    result = night(SLOWER, outputs=["y", "h1"])
    assert (word(result), result.retries) == ("fail/regression", [])


def test_inputs_that_are_damaged_in_mid_test_are_made_again(cache, lab):
    def damage(device, transcript):
        (path,) = (cache / "values").iterdir()
        path.write_bytes(path.read_bytes()[:-16] + bytes(16))

    lab.phone.script = faults.on_launch(1, damage)
    result = lab.check()
    assert (word(result), "was changed or damaged while" in result.retries[0].message) == ("pass", True)


def test_the_cache_drops_what_was_used_longest_ago_to_keep_under_its_cap(cache, monkeypatch):
    def entry(name):
        return made_once(cache_dir("values") / name, lambda path: path.write_bytes(bytes(400_000)))

    for days_ago, name in (3, "used-again"), (2, "oldest"), (1, "older"):
        before = set(cache.glob("seals/*"))
        entry(name)
        (seal,) = set(cache.glob("seals/*")) - before
        os.utime(seal, (time.time() - days_ago * 86400,) * 2)
    entry("used-again")
    users, left_by_a_kill = cache / "mine/model.onnx", cache / "work/tmpa1b2/classes/a.dex"
    for path in users, left_by_a_kill:
        path.parent.mkdir(parents=True)
        path.write_text("old")
        os.utime(path, (0, 0))
    (cache / "locks/evicted").unlink()
    monkeypatch.setenv("PHONERACK_CACHE_MB", "1")
    entry("new")
    assert sorted(path.name for path in (cache / "values").iterdir()) == ["new", "used-again"]
    assert users.exists()
    assert not left_by_a_kill.exists()


def test_a_cache_miss_does_not_wait_for_launches_on_this_machine_and_a_wait_has_a_deadline(cache):
    said = []
    with (cache_dir("locks") / "quiet.lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert made_once(cache_dir("values") / "x", lambda path: path.write_text("x"), said.append).read_text() == "x"
        assert said == []
        with (
            pytest.raises(phonerack.HarnessError, match="gave up after 0 s of waiting for a launch"),
            locked(cache / "locks/quiet.lock", "a launch", said.append, timeout_s=0),
        ):
            pass
    assert said == ["waiting for a launch"]


def test_a_bad_night_does_not_hide_a_slower_model(lab, night):
    lab.phone.slowdown = 6
    assert word(night(OLD)) == "pass"
    lab.phone.slowdown = 1
    assert word(night(SLOWER)) == "fail/regression"


@pytest.mark.parametrize(
    ("model", "verdict"), [(SLOWER, "fail/regression"), (models.layers(1, 16), "pass")], ids=["slower", "faster"]
)
def test_a_changed_subject_gets_one_ab_whose_verdict_is_remembered(night, model, verdict):
    results = [night(model, allow="new-outputs") for _ in range(3)]
    assert [(word(one), len(one.as_dict()["old_sides"])) for one in results] == [
        (verdict, 1),
        (verdict, 0),
        (verdict, 0),
    ]
    assert results[2].comparisons == results[0].comparisons
    assert "that night's A/B stands" in results[2].notes[0]
    assert night(model, regression={"latency_p50_ms": 500}).as_dict()["old_sides"], "another threshold asks anew"


def test_a_test_that_is_not_stored_says_so(lab):
    lab.new_run(history="h", accept=True)
    assert lab.check(test="brief", launches=1).notes == ["it is new to the history, and was accepted"]
    lab.new_run(history="h", quick=True)
    assert "not stored in the history, and no later night will be compared" in lab.check().warnings[0]


def test_the_history_keeps_the_model_that_was_measured_though_the_test_overwrites_it(lab, project):
    def export_and_check(*versions):
        with lab.open() as on_device:
            for model in versions:
                project.write("m.onnx", model)
                verdict_of(on_device.check, "m.onnx", **BY_SIZE)
        return [word(result) for result in lab.results[-2:]]

    lab.new_run(history="h", accept=True)
    assert export_and_check(OLD, SLOWER) == ["pass", "pass"]
    lab.new_run(history="h")
    assert export_and_check(SLOWER, SLOWER) == ["fail/regression", "pass"]


def test_a_damaged_index_does_not_make_a_test_new(night, project):
    path = project.dir / "h/history.sqlite3"
    with closing(sqlite3.connect(path)) as db:
        ((page,),) = db.execute("SELECT rootpage FROM sqlite_master WHERE type = 'index' AND tbl_name = 'tests'")
        ((page_bytes,),) = db.execute("PRAGMA page_size")
    whole = path.read_bytes()
    at = whole.index(b"test[", (page - 1) * page_bytes)
    path.write_bytes(whole[:at] + b"r" + whole[at + 1 :])
    assert word(night(SLOWER, **BY_SIZE)) == "error/unavailable"


def test_no_damaged_byte_of_a_history_lets_a_slower_model_pass_or_breaks_a_command(night, project):
    night(SLOWER, **BY_SIZE)  # so that there is an A/B to remember
    path, rng = project.dir / "h/history.sqlite3", random.Random(0)
    whole, objects = path.read_bytes(), shutil.copytree(project.dir / "h/objects", project.dir / "objects")
    stored = [at for at, byte in enumerate(whole) if byte]
    for at in rng.sample(stored, 60):
        path.write_bytes(whole[:at] + bytes([rng.choice([0, 0xFF, whole[at] ^ 1])]) + whole[at + 1 :])
        shutil.copytree(objects, project.dir / "h/objects", dirs_exist_ok=True)
        try:
            result = night(SLOWER, **BY_SIZE)
        except phonerack.HarnessError:  # it does not open at all, which the plugin says before any test
            continue
        assert word(result) in ("fail/regression", "error/unavailable"), (at, result.message)
        for command in ["show", "h"], ["show", "h", "test"], ["export", "h"], ["prune", "h", "--keep-days=9"]:
            assert main(["history", *command]) in (0, 1)


def test_accepting_anew_is_the_way_out_of_a_damaged_night_or_file(night, project):
    for path in (project.dir / "h/objects").iterdir():
        path.write_bytes(b"rot")
    assert word(night(models.layers(3, 16, seed=5))) in ("error/unavailable", "fail/regression")
    assert word(night(OLD)) == "pass"
    assert b"rot" not in [path.read_bytes() for path in (project.dir / "h/objects").iterdir()]

    with closing(sqlite3.connect(project.dir / "h/history.sqlite3")) as db, db:
        db.execute("UPDATE nights SET side = replace(side, 'cpu', 'qnn')")
    result = night(OLD)
    assert (word(result), "--slo-accept" in result.message) == ("error/unavailable", True)
    assert [word(night(OLD, accept=True)), word(night(SLOWER))] == ["pass", "fail/regression"]


def test_a_locked_history_costs_one_wait_and_says_so(lab, night, project):
    with closing(sqlite3.connect(project.dir / "h/history.sqlite3", isolation_level=None)) as db:
        lab.new_run(history="h")
        db.execute("BEGIN IMMEDIATE")
        began_s = lab.clock.monotonic()
        results = [lab.check(), lab.check()]
    assert [(word(one), "is locked by another program" in one.message) for one in results] == [
        ("error/unavailable", True)
    ] * 2
    assert 120 < lab.clock.monotonic() - began_s < 140
    assert lab.said == ["waiting up to 120 s for another program to unlock h/history.sqlite3"]


def test_timeout_s_bounds_every_launch_on_the_device(lab):
    lab.phone.providers["xnnpack"] = ("Tanh",)
    lab.check(provider="xnnpack", timeout_s=3, profile=True, baseline={"threads": 1})
    assert {launch.request["deadline_ms"] for launch in lab.phone.launches} == {3000}


def test_a_percentile_with_a_threshold_gets_as_many_runs_as_one_with_a_limit(lab):
    keys = {"regression": {"latency_p99_ms": 3}, "baseline": {"threads": 2}}
    lab.check(**keys)
    assert {launch.request["timed"]["min_runs"] for launch in lab.phone.launches if launch.is_timed} == {1000}
    assert "latency_p99_ms needs 1000 runs" in lab.check(**keys, runs=100).warnings[0]
