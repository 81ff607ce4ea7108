"""Probes of the runner's installation."""

from __future__ import annotations

import time
from shlex import quote

from phonerack.devices.android.install import discard
from phonerack.devices.android.phone import ROOT
from phonerack.doctor.checks import Diagnosis
from phonerack.doctor.diagnosis.system import diagnose_compilation
from phonerack.doctor.exam import LAUNCH_DEADLINE_S, Exam
from phonerack.doctor.models import small_cnn
from phonerack.subjects.model.apk.runner_apk import runner_apk
from phonerack.subjects.model.launch.staged import StagedModel, install_runner
from phonerack.subjects.model.subject import ModelSubject

_DUMP_TIMEOUT_S = 60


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
