"""Checks that the runner can be installed, and that it is compiled ahead of time."""

from __future__ import annotations

import re
import time
from shlex import quote

from phonerack.devices.android.install import NOTES, discard
from phonerack.doctor.diagnosis import Diagnosis
from phonerack.doctor.models import small_cnn
from phonerack.doctor.probed_device import ProbedDevice
from phonerack.subjects.model.apk.runner_apk import runner_apk
from phonerack.subjects.model.launch.staged import install_runner
from phonerack.subjects.model.subject import ModelSubject

_DUMP_TIMEOUT_S = 60
_COMPILED_AHEAD = ("speed", "everything")


def install(probed: ProbedDevice) -> Diagnosis:
    subject = small_cnn(probed.runtime)
    took_s = _install_anew(probed, subject) if probed.device.kind == "android" else None
    probed.stage(subject)
    probed.answers.append({"runner": probed.staged.runner.address, "install_s": took_s})
    if took_s is None:
        return Diagnosis("ok", f"the runner is in place, and will be started with {probed.staged.runner.address}.")
    return Diagnosis("ok", f"the runner was installed in {took_s:.1f} s.")


def _install_anew(probed: ProbedDevice, subject: ModelSubject) -> float:
    """Returns the seconds that it took. A phone that has this runner may still refuse the next, so it is replaced."""
    runner_apk(subject.workload.backend, subject.runtime, probed.references.progress)  # the build is not to be timed
    started = time.monotonic()
    runner = install_runner(probed.device, subject.runtime, subject.workload)
    if runner.was_installed:
        return time.monotonic() - started
    note = f"{NOTES}/{runner.address}"
    before = probed.link.shell(f"cat {note}", "looking for the runner").stdout
    discard(probed.link, runner.address, kept=[runner.address])
    started = time.monotonic()
    try:
        install_runner(probed.device, subject.runtime, subject.workload)
    except BaseException:  # tests may go on using the runner that it has
        probed.tidy(f"echo -n {quote(before)} >{note}")
        raise
    return time.monotonic() - started


def compiled(probed: ProbedDevice) -> Diagnosis:
    package = probed.staged.runner.address
    script = f"pm dump {package} | grep -E 'compilation_filter=|\\[status='"
    return diagnose_compilation(probed.shell(script, "describing the runner", _DUMP_TIMEOUT_S).text, package)


def diagnose_compilation(dump: str, package: str) -> Diagnosis:
    """`dump` is from `pm dump`. Android 7 and 8 call the filter `compilation_filter`, and later ones `status`."""
    found = re.search(r"(?:compilation_filter=|\[status=(?!kOat))([\w-]+)", dump)
    command = f"`adb shell cmd package compile -m speed -f {package}`"
    if found is None:
        return Diagnosis("fail", f"`pm dump` does not say how the runner is compiled. See what {command} says.")
    if found[1] not in _COMPILED_AHEAD:
        return Diagnosis(
            "warn",
            f"the runner's compile filter is {found[1]}, so its Java starts interpreted in each launch, which adds to"
            f" the time of a very small model. Run {command}.",
        )
    return Diagnosis("ok", f"the runner is compiled ahead of time, with the filter {found[1]}.")
