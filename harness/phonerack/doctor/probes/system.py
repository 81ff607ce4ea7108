"""Probes of the device itself, which need no runner."""

from __future__ import annotations

from dataclasses import asdict

from phonerack.devices.android.dumps import parse_getprop
from phonerack.devices.android.install import PACKAGE_PREFIX
from phonerack.doctor.checks import Diagnosis
from phonerack.doctor.diagnosis.system import AndroidAnswers, diagnose_readiness, diagnose_shell
from phonerack.doctor.exam import Exam

_APPLETS = "cat chmod date df du flock grep ls md5sum mkdir mv rm stat tail timeout touch"
_PROGRAMS = {
    "android": f"{_APPLETS} am cmd dumpsys find getprop logcat pidof pm settings",
    "linux": f"{_APPLETS} pkill uname",
}


def shell(exam: Exam) -> Diagnosis:
    kind = exam.device.kind
    folder = "/data/local/tmp" if kind == "android" else '"${HOME:-/var/tmp}"'
    racer = f"( flock 0; echo in; sleep 0.3; echo out ) <{folder}"
    found, race = exam.ask(
        "trying its shell",
        f"for name in {_PROGRAMS[kind]}; do ! command -v $name >/dev/null || echo $name; done",
        f"{racer} & {racer}; wait",
    )
    missing = [name for name in _PROGRAMS[kind].split() if name not in found.split()]
    return diagnose_shell(missing, race, _android_answers(exam) if kind == "android" else None)


def _android_answers(exam: Exam) -> AndroidAnswers:
    getprop, selinux, user, packages, _ = exam.ask(
        "describing its system",
        "getprop",
        "getenforce",
        "am get-current-user",
        f"pm list packages {PACKAGE_PREFIX}",
        "pm list users",  # only for a bug report
    )
    return AndroidAnswers(parse_getprop(getprop).get("ro.build.type", ""), selinux, user, packages)


def readiness(exam: Exam) -> Diagnosis:
    if exam.device.kind == "android":  # only for a bug report
        exam.ask("reporting its state", "dumpsys battery", "dumpsys thermalservice", "cat /proc/cpuinfo")
    state = exam.device.state()
    exam.answers.append({"state": asdict(state)})
    return diagnose_readiness(state, exam.readiness)
