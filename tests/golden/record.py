"""Stores what the code in this checkout writes. Run it once for each release: python -m tests.golden.record FOLDER"""

import base64
import contextlib
import hashlib
import json
import os
import signal
import sqlite3
import sys
import tempfile
from pathlib import Path

import yaml

from phonerack.report.reports import Reports
from tests.golden import scenes
from tests.golden.surface import surface
from tests.project import Project
from tests.rack.virtual import VirtualRack, wait_until
from tests.scripted.lab import ScriptedLab


def record(project, release):
    scenes.write_files(project)
    lab = ScriptedLab(project.dir)
    scenes.equip(lab)
    record_history(project, lab, release)
    lab.new_run()
    jobs = {title: {"name": scenes.job_name(lab, title, keys)} for title, keys in scenes.JOBS[release].items()}
    (release / "jobs.json").write_text(json.dumps(jobs, indent=1) + "\n")
    record_results(project, lab, release)
    record_finished_job(project, release)
    (release / "surface.txt").write_text("\n".join(surface()) + "\n")


def record_history(project, lab, release):
    """The objects that `write_files` makes again are left out."""
    users_files = {hashlib.sha256(path.read_bytes()).hexdigest() for path in project.dir.rglob("*.*")}
    lab.new_run(history="h", accept=True)
    results = [*scenes.run_subjects(lab, release).values(), *lab.run_file(scenes.RETRAINED).values()]
    scenes.retrain(project)
    lab.new_run(history="h")
    results += lab.run_file().values()
    assert not (problems := [result.message for result in results if result.verdict != "pass"]), problems
    with contextlib.closing(sqlite3.connect(project.dir / "h/history.sqlite3")) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        dump = "\n".join([*db.iterdump(), f"PRAGMA user_version = {version};\n"])
    (release / "history.sql").write_text(_portable(dump, project))
    made = {path.name: path.read_bytes() for path in (project.dir / "h/objects").iterdir()}
    objects = {name: base64.b64encode(made[name]).decode() for name in sorted(made.keys() - users_files)}
    (release / "history-objects.json").write_text(json.dumps(objects, indent=1) + "\n")


def record_results(project, lab, release):
    outcomes = {"pass": "passed", "fail": "failed", "error": "error"}
    records = [one | {"outcome": outcomes[one["verdict"]]} for one in scenes.run_records(lab)]
    lines = "".join(json.dumps(one, separators=(",", ":")) + "\n" for one in records)
    (release / "results.jsonl").write_text(_portable(lines, project))
    reports = Reports()
    reports.remarks = ["loosened: the case 'old' of m.slo.yaml was removed or renamed"]
    reports.write_summary(release)
    (release / "summary.md").unlink()


def record_finished_job(project, release):
    """Kills the run once its job has begun, and copies what the phone then holds."""
    with VirtualRack(phones=1) as rack:
        (phone,) = rack.phones
        project.write("devices.yaml", f"devices: {{a: {{serial: '{phone.serial}', settle_s: 0}}}}")
        project.write("job.slo.yaml", yaml.safe_dump(scenes.FINISHED_JOB | {"providers": "cpu"}))
        results = phone.peek("/data/media/Android")
        environment = os.environ | rack.environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        with project.start_pytest("job.slo.yaml", "--devices=a", env=environment) as process:
            wait_until(lambda: list(results.rglob("*.part")) or process.poll() is not None, "the job", 300)
            assert process.poll() is None, process.stdout.read()
            os.killpg(process.pid, signal.SIGKILL)
        (path,) = phone.peek("/data/local/tmp/phonerack/jobs").glob("*.running")
        marker = json.loads(path.read_text())
        wait_until(lambda: len(list(results.rglob("*.jsonl"))) == marker["launches"], "the job's end", 120)
        launches = [path.read_text().splitlines() for path in sorted(results.rglob("*.jsonl"))]
    (release / "finished-job.json").write_text(json.dumps({"marker": marker, "launches": launches}, indent=1) + "\n")


def _portable(text, project):
    return text.replace(str(project.dir), "/project")


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir()
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        os.environ["XDG_CACHE_HOME"] = str(Path(name, ".cache"))
        record(Project(Path(name)), folder)
