"""`phonerack doctor` on this machine."""

import pytest

from phonerack.devices.inventory import Inventory
from phonerack.doctor.examine import examine
from phonerack.doctor.probed_device import Durations
from phonerack.spec.runtime import Runtime


def test_this_machine_passes_what_applies_to_it(project):
    inventory = Inventory.open()
    durations = Durations(noise_launches=2, noise_timed_s=0.01, gauge_window_s=0.1)
    (report,) = examine(inventory, inventory.select("host"), Runtime(), durations)
    del report.checks["energy"]  # whether it has counters, and what they show, depends on the machine
    ran = {name: check.status for name, check in report.checks.items() if check.status != "skip"}
    assert ran == dict.fromkeys(("connection", "install", "files", "memory", "noise", "transfer", "providers"), "ok")
    assert report.checks["boost"].message == "it does not apply to this machine."


@pytest.mark.parametrize(("path", "said"), [("doctor.txt", "not the name of a zip file"), ("no/d.zip", "cannot write")])
def test_a_bad_output_is_refused_before_any_probe(project, path, said):
    run = project.phonerack("doctor", "--devices=host", "-o", path)
    assert run.status == 2
    assert run.stdout == ""
    assert said in run.stderr
    assert "checking" not in run.stderr
