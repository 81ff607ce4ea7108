"""Checks that the runner can be installed, and that it is compiled ahead of time."""

from __future__ import annotations

import re
import time
from shlex import quote

from phonerack.devices.android.install import discard
from phonerack.devices.android.phone import ROOT
from phonerack.doctor.checks import Diagnosis
from phonerack.doctor.exam import LAUNCH_DEADLINE_S, Exam
from phonerack.doctor.models import small_cnn
from phonerack.subjects.model.apk.runner_apk import runner_apk
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.runners.install import install_runner
from phonerack.subjects.model.subject import ModelSubject

_DUMP_TIMEOUT_S = 60
_COMPILED_AHEAD = ("speed", "everything")


def install(exam: Exam) -> Diagnosis:
    subject = small_cnn(exam.runtime)
    took_s = _install_anew(exam, subject) if exam.device.kind == "android" else None
    exam.installed = StagedModel.on(exam.device, subject, LAUNCH_DEADLINE_S)
    exam.remove_later(exam.staged.paths)
    exam.answers.append({"runner": exam.staged.runner.address, "install_s": took_s})
    if took_s is None:
        return Diagnosis("ok", f"the runner is in place, and will be started with {exam.staged.runner.address}.")
    return Diagnosis("ok", f"the runner was installed in {took_s:.1f} s.")


def _install_anew(exam: Exam, subject: ModelSubject) -> float:
    """Returns the seconds that it took. A phone that has this runner may still refuse the next, so it is replaced."""
    runner_apk(subject.workload.backend, subject.runtime, exam.references.progress)  # the build is not to be timed
    started = time.monotonic()
    runner = install_runner(exam.device, subject.runtime, subject.workload)
    if runner.was_installed:
        return time.monotonic() - started
    note = f"{ROOT}/installed/{runner.address}"
    before = exam.link.shell(f"cat {note}", "looking for the runner").stdout
    discard(exam.link, ROOT, runner.address, kept=[runner.address])
    started = time.monotonic()
    try:
        install_runner(exam.device, subject.runtime, subject.workload)
    except BaseException:  # tests may go on using the runner that it has
        exam.tidy(f"echo -n {quote(before)} >{note}")
        raise
    return time.monotonic() - started


def compiled(exam: Exam) -> Diagnosis:
    package = exam.staged.runner.address
    script = f"pm dump {package} | grep -E 'compilation_filter=|\\[status='"
    return diagnose_compilation(exam.shell(script, "describing the runner", _DUMP_TIMEOUT_S).text, package)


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
