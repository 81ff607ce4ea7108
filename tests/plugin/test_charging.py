"""However a process ends, a phone whose charging it stopped charges again. The hub is only a script."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from phonerack.devices.charging import resume_abandoned
from phonerack.devices.inventory import Inventory
from phonerack.spec.devices import load_devices_file
from tests.project import PYTEST
from tests.rack.virtual import wait_until

# Turning on waits for the file `go`, so that a test can send a signal in the middle of it.
HUB = """#!/bin/sh
echo $1 >>hub.log
[ $1 = off ] || { for _ in $(seq 2000); do [ -e go ] || sleep 0.02; done; [ ! -e broken ] && echo charging >>hub.log; }
"""
MEASURE = """
import threading, time
from phonerack.devices.inventory import Inventory

def test_measure():
    with Inventory.open().chargers()[0].stopped(print):
        print("measuring", file=open("hub.log", "a"), flush=True)
        time.sleep(200)

def in_a_thread():
    Inventory.open()
    threading.Thread(target=test_measure, daemon=True).start()
    time.sleep(200)
"""
SCRIPT = sys.executable, "-c", "import test_it; test_it.test_measure()"
THREADED = sys.executable, "-c", "import test_it; test_it.in_a_thread()"


@pytest.fixture(autouse=True)
def _rack(project):
    project.write("hub", HUB).chmod(0o755)
    project.write("test_it.py", MEASURE)
    project.write("devices.yaml", "devices: {a: {serial: A, charging: {stop: [./hub, 'off'], resume: [./hub, 'on']}}}")


def hub_log(folder):
    return (folder / "hub.log").read_text().split() if (folder / "hub.log").exists() else []


def ended(project, argv, number):
    """Sends the signal to the job as it measures, and again as the hub turns on. Returns its status and stderr."""

    def as_in_a_terminal():
        for handled in signal.SIGINT, signal.SIGHUP, signal.SIGQUIT:
            signal.signal(handled, signal.SIG_DFL)

    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, start_new_session=True, preexec_fn=as_in_a_terminal, **streams) as job:
        try:
            for word in "measuring", "on":
                wait_until(lambda word=word: word in hub_log(project.dir), word, timeout_s=100)
                os.killpg(job.pid, number)
        finally:
            project.write("go", "")
        job.stdout.close()
        stderr = job.stderr.read()
    return job.returncode, stderr


@pytest.mark.parametrize(
    ("argv", "number"),
    [(SCRIPT, signal.SIGTERM), (THREADED, signal.SIGINT), ((*PYTEST, "--devices=host", "-n1"), signal.SIGHUP)],
    ids=["script", "thread", "xdist"],
)
def test_no_signal_keeps_a_phone_from_charging_again(project, argv, number):
    status, stderr = ended(project, argv, number)
    assert hub_log(project.dir) == ["off", "measuring", "on", "charging"], stderr
    assert status == -number if "-c" in argv else status != 0
    assert not Inventory.open().chargers()[0].note.exists()


def test_a_resume_that_fails_is_said_and_a_run_in_another_folder_resumes_with_its_own_command(project):
    project.write("broken", "")
    status, stderr = ended(project, (*PYTEST, "--devices=host", "-n0"), signal.SIGQUIT)
    assert status != 0
    assert "a: the command to resume charging, ['./hub', 'on'], failed" in stderr
    shutil.copytree(project.dir, project.dir / "next", ignore=shutil.ignore_patterns("broken", "hub.log"))
    today = Inventory(load_devices_file(project.dir / "next/devices.yaml"), project.dir / "next")
    assert resume_abandoned(today.chargers())[0] == ["A"]
    assert hub_log(project.dir / "next") == ["on", "charging"]
