"""A user's project in a temporary folder, driven as a user would drive it."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx

BRIEF = {"warmup": 1, "runs": 5, "launches": 1, "threads": 1}
BRIEF_YAML = "warmup: 1\nruns: 5\nthreads: 1\n"
# Only ours and xdist, so that whatever else is installed neither slows nor changes a run.
PYTEST = (sys.executable, "-m", "pytest", "-p", "phonerack.plugin", "-p", "xdist.plugin", "-p", "no:cacheprovider")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    records: list

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def record(self):
        assert len(self.records) == 1, self.output
        return self.records[0]

    def verdicts(self):
        """By the test's own name."""
        return {r["id"].partition("::")[2]: "/".join([r["verdict"], *r["causes"]]) for r in self.records}

    def __repr__(self):
        return f"exit {self.status}\n{self.output}"


class Project:
    def __init__(self, folder):
        self.dir = folder

    def write(self, name, content):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, onnx.ModelProto):
            content = content.SerializeToString()
        if isinstance(content, dict):
            np.savez(path, **content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def run(self, *argv, cwd=None, env=None, timeout_s=600):
        done = subprocess.run(
            list(map(str, argv)),
            cwd=cwd or self.dir,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout_s,
            check=False,
        )
        return Outcome(done.returncode, done.stdout, done.stderr, [])

    def pytest(self, *args, **options):
        (self.dir / "out/results.jsonl").unlink(missing_ok=True)
        outcome = self.run(*self._pytest_argv(args), **options)
        outcome.records = self.records()
        return outcome

    def start_pytest(self, *args, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(self._pytest_argv(args), cwd=self.dir, start_new_session=True, **streams, **options)

    def _pytest_argv(self, args):
        return [*PYTEST, f"--slo-results={self.dir / 'out'}", f"--junitxml={self.dir / 'junit.xml'}", *map(str, args)]

    def records(self, folder="out"):
        path = self.dir / folder / "results.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def phonerack(self, *args, **options):
        return self.run(Path(sys.executable).with_name("phonerack"), *args, **options)

    def junit(self):
        """Each test's name, with its element."""
        return {case.get("name"): case for case in ElementTree.parse(self.dir / "junit.xml").iter("testcase")}


def junit_outcome(case):
    return next((child.tag for child in case if child.tag in ("failure", "error", "skipped")), "passed")


def verdict_of(call, *args, **keys):
    """The result of a call, whether it returns or raises."""
    import phonerack

    try:
        return call(*args, **keys)
    except (phonerack.CheckFailed, phonerack.HarnessError) as error:
        return error.result


def word(result):
    return "/".join([result.verdict, *result.causes])
