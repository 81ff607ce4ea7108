"""Several runs that want the same phones."""

import os
import signal
import threading

import pytest

import phonerack
from tests import models
from tests.project import BRIEF, BRIEF_YAML, Project, verdict_of, word
from tests.rack.virtual import wait_until

LEASE = "/data/local/tmp/phonerack.lease"
SLO = f"model: m.onnx\nproviders: cpu\nlaunches: 2\n{BRIEF_YAML}"
LOG_LAUNCHES = {"on_launch": "called launch begins", "on_exit": "called launch ends"}


@pytest.fixture
def other(project, rack):
    """A second project, for the same phones."""
    second = Project(project.dir / ".other")
    for name in "devices.yaml", "m.onnx":
        second.write(name, (project.dir / name).read_bytes())
    return second


def launch_log(phone):
    return [call.split()[1] for call in phone.calls() if call.startswith("launch ")]


def assert_no_overlap(phone, launches):
    assert launch_log(phone) == ["begins", "ends"] * launches


def test_two_runs_share_two_phones_and_both_pass(project, other, rack, recording):
    for phone in rack.phones:
        phone.set(**LOG_LAUNCHES)
    for one in project, other:
        one.write("m.slo.yaml", SLO + "cases: {x: {}, y: {}}")
    # Two builds of the runner, because starting one stops its own kind, which would hide an overlap.
    runs = [
        project.start_pytest("--devices=all"),
        other.start_pytest("--devices=all", f"--slo-runtime=aar={recording['aar']}"),
    ]
    outputs = [run.communicate(timeout=300)[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    for phone in rack.phones:
        assert_no_overlap(phone, 8)
        assert phone.shell(f"ls {LEASE}*", check=False).startswith("ls:")


def test_a_killed_runs_lease_lapses_and_its_runner_is_stopped(project, other, phone, recording):
    phone.set(**LOG_LAUNCHES)
    project.write("m.slo.yaml", SLO + "sustain_s: 200")
    other.write("m.slo.yaml", SLO)
    with project.start_pytest("--devices=a", f"--slo-runtime=aar={recording['aar']}") as first:
        wait_until(lambda: len(launch_log(phone)) == 5, "the sustained run", timeout_s=120)
        first.kill()
    run = other.pytest("--devices=a")
    assert run.record["verdict"] == "pass"
    assert f"pid {first.pid}, which has a" in run.stderr
    assert_no_overlap(phone, 5)


def test_a_wait_is_bounded_names_the_holder_and_is_not_repeated(project, phone):
    phone.shell(f"echo theirs $(($(date +%s) + 55)) ci@rack-b pid 7 >{LEASE}")
    project.write("devices.yaml", (project.dir / "devices.yaml").read_text() + "lease_wait_s: 1")
    with phonerack.Rack().open("a") as device:
        first, second = (verdict_of(device.check, "m.onnx", **BRIEF) for _ in range(2))
    assert (word(first), word(second), phone.calls()) == ("error/device", "error/device", [])
    assert "in use by ci@rack-b pid 7" in first.message
    assert "quarantine" in second.message


def test_a_launch_that_lost_its_lease_is_discarded(phone, check):
    phone.set(
        on_exit=f"change on_exit=; echo theirs $(($(date +%s) + 2)) another run >{LEASE}",
        on_launch="called launch begins",
    )
    result = check()
    assert (word(result), len(result.launches), len(launch_log(phone))) == ("pass", 1, 2)
    assert "lost its lease" in result.as_dict()["retries"][0]["message"]


@pytest.mark.parametrize(
    ("stop", "devices"),
    [
        (lambda pid: os.killpg(pid, signal.SIGINT), "all"),
        pytest.param(lambda pid: os.kill(pid, signal.SIGTERM), "all", marks=pytest.mark.thorough),
        pytest.param(lambda pid: os.kill(pid, signal.SIGTERM), "a", marks=pytest.mark.thorough),
    ],
    ids=["ctrl-c", "sigterm", "sigterm-without-workers"],
)
def test_an_interrupted_run_stops_its_runners_frees_its_phones_and_keeps_its_results(project, rack, stop, devices):
    phones = rack.phones if devices == "all" else rack.phones[:1]
    for phone in phones:
        phone.set(**LOG_LAUNCHES)
    project.write("m.slo.yaml", SLO + "cases: {short: {}, long: {sustain_s: 200}}")
    # A shell that runs this suite in the background has it ignore Ctrl-C, and a child would inherit that.
    with project.start_pytest(
        f"--devices={devices}", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as run:
        wait_until(lambda: all(len(launch_log(phone)) == 9 for phone in phones), "the sustained runs", timeout_s=120)
        threading.Event().wait(1)
        stop(run.pid)
        output = run.communicate(timeout=60)[0]
    assert run.returncode == pytest.ExitCode.INTERRUPTED, output
    assert [record["case"] for record in project.records()] == ["short"] * len(phones)
    for phone in phones:
        assert phone.shell(f"pidof java; ls {LEASE}", check=False).startswith("ls:")


def test_storage_has_a_cap_and_clean_removes_everything(project, own_rack):
    phone = own_rack.add()
    project.write("devices.yaml", "discover: true\nmax_stored_mb: 2.5")
    markers = " ".join(f"/data/local/tmp/phonerack/installed/dev.phonerack.runner.h{n}" for n in range(7))
    phone.shell(f"mkdir -p /data/local/tmp/phonerack/installed; touch {markers}")
    pushed = []
    for seed in 1, 2, 1, 3, 1, 2:
        project.write("m.onnx", models.layers(4, 256, seed=seed))  # 1.05 MB
        with phonerack.Rack().open(phone.serial) as device:
            pushed.append(device.check("m.onnx", **BRIEF).as_dict()["pushed_bytes"] > 10**6)
    assert pushed == [True, True, False, True, False, True]
    assert len(phone.shell("ls /data/local/tmp/phonerack/installed").split()) == 6
    assert project.phonerack("devices", "--clean").status == 0
    assert phone.shell("pm list packages; ls -A /data/local/tmp") == "package:android\n"
