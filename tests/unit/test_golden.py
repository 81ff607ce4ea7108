"""The two promises: the names that a release documented keep working, and what it stored still opens."""

import base64
import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from phonerack.cli import main
from tests import models
from tests.golden import FIRST, SECOND, scenes
from tests.golden.surface import surface
from tests.project import word

each_release = pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda release: release.name)
only_the_second = pytest.mark.parametrize("release", [SECOND], ids=[SECOND.name])
# A result is given these by pytest, which these tests do not run. tests/plugin checks them.
FROM_PYTEST = {"outcome"}


@pytest.fixture
def lab(lab, project):
    scenes.write_files(project)
    scenes.equip(lab)
    return lab


@pytest.fixture
def history(lab, project, release):
    """The release's history, as the folder `released`."""
    objects = project.dir / "released/objects"
    contents = [path.read_bytes() for path in project.dir.rglob("*.*")]
    contents += map(base64.b64decode, json.loads((release / "history-objects.json").read_text()).values())
    objects.mkdir(parents=True)
    for content in contents:
        (objects / hashlib.sha256(content).hexdigest()).write_bytes(content)
    with closing(sqlite3.connect(objects.with_name("history.sqlite3"))) as db:
        db.executescript((release / "history.sql").read_text())
    return objects.parent


def stored_records(release):
    return [json.loads(line) for line in (release / "results.jsonl").read_text().splitlines()]


def fields(value, path=""):
    """Yields the path and the JSON type of everything in a record, but for the runner's own request."""
    if isinstance(value, dict):
        for key in value.keys() - {"request"}:
            yield from fields(value[key], f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")
    elif value is not None:
        yield f"{path} is {type(value).__name__.replace('int', 'float')}"


@each_release
def test_no_public_name_flag_or_key_is_lost(release):
    assert set((release / "surface.txt").read_text().splitlines()) - set(surface()) == set()


@each_release
def test_fingerprints_and_stored_sides_are_the_releases(lab, project, history, release):
    lab.new_run(history="today", accept=True)
    tests, stored = scenes.run_subjects(lab, release), scenes.stored_sides(history)
    assert scenes.stored_sides(project.dir / "today") == {test: stored[test] for test in tests}


@each_release
def test_an_unchanged_test_needs_no_ab_against_a_releases_history(lab, history, release):
    for device in lab.inventory.devices.values():
        device.slowdown = 2  # which would call for an A/B if the test looked changed
    lab.new_run(history="released")
    for test, result in scenes.run_subjects(lab, release).items():
        assert word(result) == "pass", result.message
        assert result.as_dict()["old_sides"] == [], test
        assert {comparison["source"] for comparison in result.comparisons} == {"history"}, test


@pytest.mark.parametrize(("release", "name"), [(one, name) for one, names in scenes.SUBJECTS.items() for name in names])
def test_each_side_that_a_release_stored_still_runs(lab, history, release, name):
    lab.phone.slowdown = 4
    lab.new_run(history="released")
    result = lab.check(test=name, **scenes.FIXED | scenes.SUBJECTS[release][name] | {"threads": 4})
    (old_side,) = result.as_dict()["old_sides"]
    assert old_side["source"] == "history"
    assert len(old_side["launches"]) >= 4
    assert all(change["identical"] for change in old_side["outputs"].values())


@pytest.mark.parametrize(("release", "name"), [(FIRST, "onnx"), (SECOND, "values")])
def test_a_slower_model_fails_against_a_releases_history(lab, project, history, release, name):
    project.write("m.onnx", models.layers(4, 16))
    lab.new_run(history="released")
    assert word(lab.check(test=name, **scenes.FIXED | scenes.SUBJECTS[release][name])) == "fail/regression"


@only_the_second
def test_a_retrained_model_that_a_release_passed_stays_green_without_another_ab(lab, project, history):
    scenes.retrain(project)
    for _night in range(2):
        lab.new_run(history="released")
        results = lab.run_file(scenes.RETRAINED)
        assert len(results) == 3
        for name, result in results.items():
            assert word(result) == "pass", result.message
            assert result.as_dict()["old_sides"] == [], name


@each_release
def test_every_night_of_a_releases_history_is_exported(history, capsys):
    with closing(sqlite3.connect(history / "history.sqlite3")) as db:
        stored = [json.loads(result) for (result,) in db.execute("SELECT result FROM nights ORDER BY test, id")]
    assert main(["history", "export", "released"]) == 0
    assert [json.loads(line)["result"] for line in capsys.readouterr().out.splitlines()] == stored


@each_release
def test_a_releases_nights_give_limits_together_with_todays(lab, history, release, capsys):
    name = next(iter(scenes.SUBJECTS[release]))

    def nights_in_table():
        assert main(["limits", "released"]) == 0
        said = capsys.readouterr()
        assert "damaged" not in said.err
        return int(next(line for line in said.out.splitlines() if f"::{name} " in line).split()[4])

    stored = nights_in_table()
    lab.new_run(history="released")
    scenes.run_subjects(lab, release)
    assert nights_in_table() == stored + 1


@each_release
def test_a_detached_job_has_the_name_that_a_release_gave_it(lab, release):
    stored = {title: job["name"] for title, job in json.loads((release / "jobs.json").read_text()).items()}
    assert {title: scenes.job_name(lab, title, keys) for title, keys in scenes.JOBS[release].items()} == stored


def test_a_job_that_a_releases_runner_finished_is_collected(lab):
    job = json.loads((SECOND / "finished-job.json").read_text())
    name = scenes.job_name(lab, "job", scenes.FINISHED_JOB)
    lab.phone.jobs.hold(job["marker"] | {"name": name, "package": lab.phone.package}, job["launches"])
    lab.phone.launches.clear()
    result = lab.check(test="job", **scenes.FINISHED_JOB)
    assert word(result) == "pass", result.message
    assert len(result.launches) == 2
    assert lab.phone.launches == []
    assert lab.phone.jobs.uncollected == {}


@each_release
def test_results_have_every_field_that_a_releases_had(lab, release):
    stored = [{key: record[key] for key in record.keys() - FROM_PYTEST} for record in stored_records(release)]
    assert set(fields(stored)) - set(fields(scenes.run_records(lab))) == set()


@pytest.mark.parametrize(("release", "passes"), [(FIRST, 7), (SECOND, 10)])
def test_a_releases_results_make_a_report(project, release, passes):
    folder = project.write("run/run.json", '{"format": 1, "other_problems": 0}').parent
    for path in release.glob("r*.json*"):
        shutil.copy(path, folder)
    assert main(["report", "run"]) == 0
    assert (folder / "summary.md").read_text().startswith(f"## phonerack: 4 fail, 1 error, {passes} pass")
    page = (folder / "report.html").read_text()
    assert [record["id"] for record in stored_records(release) if record["id"] not in page] == []
