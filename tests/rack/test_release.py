"""Each release's own code, taken from git, stores things that today's code then uses."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.golden import COMMITS, FIRST, SECOND
from tests.project import BRIEF_YAML
from tests.rack import assets
from tests.rack.virtual import wait_until

SLO = f"model: m.onnx\nproviders: cpu\nlaunches: 2\n{BRIEF_YAML}"


@pytest.fixture(params=[FIRST, pytest.param(SECOND, marks=pytest.mark.thorough)], ids=["0.1", "0.2"])
def released(request, project, tmp_path_factory):
    """The environment in which `python -m pytest` runs the release."""
    folder = tmp_path_factory.mktemp("release")
    argv = [
        "git",
        "-C",
        assets.ROOT,
        "archive",
        "-o",
        folder / "code.tar",
        COMMITS[request.param],
        "harness",
        "device_apps",
    ]
    if subprocess.run(argv, capture_output=True, check=False).returncode:
        pytest.skip("this clone does not have the release's commit. Run `git fetch --unshallow`")
    shutil.unpack_archive(folder / "code.tar", folder)
    # The tests load the plugin by today's name, which here stands for the release's.
    (folder / "phonerack").mkdir()
    (folder / "phonerack/__init__.py").touch()
    (folder / "phonerack/plugin.py").write_text("pytest_plugins = ['harness.plugin']")
    environment = {"PYTHONPATH": str(folder)}
    loaded = project.run(sys.executable, "-c", "import phonerack; print(phonerack.__file__)", env=environment)
    assert str(folder) in loaded.stdout
    return environment


def test_its_history_results_and_waiting_job_still_work_and_its_apk_is_refused(project, phone, released):
    build = "import sys; from harness.cli import main; sys.exit(main())", "build-runner", "-o", "old.apk"
    assert project.run(sys.executable, "-c", *build, env=released).status == 0
    (project.dir / "devices.yaml").write_text(f"devices: {{a: {{serial: '{phone.serial}'}}}}")  # it knows no settle_s
    project.write("m.slo.yaml", SLO)
    flags = "m.slo.yaml", "--devices=a,host", "-n0", "--slo-history=h", "--slo-runtime=apk=old.apk"
    assert project.pytest(*flags, "--slo-accept", env=released).status == 0
    (project.dir / "out/report.html").unlink()
    assert project.phonerack("report", "out").status == 0
    assert "m[a-cpu]" in (project.dir / "out/report.html").read_text()

    run = project.pytest(*flags)
    assert run.verdicts() == {"m[a-cpu]": "error/input", "m[host-cpu]": "pass"}, run
    assert "speaks protocol 1, and this version 3. Make it with this version's `phonerack build" in run.stdout
    (on_host,) = (record for record in run.records if record["device"] == "host")
    assert on_host["comparisons"]
    assert on_host["old_sides"] == []

    # The accepted side has the old APK too, so the new one has to be accepted.
    assert project.phonerack("build-runner", "-o", "new.apk").status == 0
    flags = *flags[:-1], "--slo-runtime=apk=new.apk"
    message = project.pytest(*flags, "-k", "a-cpu").record["message"]
    assert "the accepted side cannot be run" in message
    assert "--slo-accept" in message
    assert project.pytest(*flags, "-k", "a-cpu", "--slo-accept").status == 0

    # The job is staged with the release's runner, whose package is not today's.
    project.write("job.slo.yaml", SLO + "detached: true")
    for count, runtime in enumerate([(), ("--slo-runtime=apk=old.apk",)], 1):
        flags = "job.slo.yaml", "--devices=a", *runtime
        with project.start_pytest(*flags, env=os.environ | released) as process:
            wait_until(lambda: list(phone.peek("/data/media/Android").rglob("*.part")), "the job", 300)
            os.killpg(process.pid, signal.SIGKILL)
        phone.shell("echo gone 1 someone >/data/local/tmp/phonerack.lease")  # as it is once it has lapsed
        record = project.pytest(*flags).record
        assert record["verdict"] == "pass", record["message"]
        assert record["detached"]["launches"] == 4
        assert sum(call.startswith("am start") for call in phone.calls()) == count
