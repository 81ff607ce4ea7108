"""Probes that are made of ordinary launches."""

from __future__ import annotations

import re
import time

from phonerack.doctor.checks import Diagnosis, blocked
from phonerack.doctor.diagnosis.launch import diagnose_front, diagnose_memory, diagnose_unreadable
from phonerack.doctor.diagnosis.noise import diagnose_noise
from phonerack.doctor.exam import BRIEF, LAUNCH_DEADLINE_S, Exam
from phonerack.doctor.models import BULK_BYTES, bulk_negation, is_negation
from phonerack.errors import NotReady
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.subjects.model.protocol.request import Phase, RunPlan
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.protocol.values import read_values

_MIUI_OP = 10021


def files(exam: Exam) -> Diagnosis:
    staged = exam.staged
    if exam.device.kind == "android":
        _put_screen_back_later(exam)
    try:
        exam.first_launch = exam.launch(staged.request(staged.session, BRIEF))
    except NotReady:  # the runner maps its inputs only once it is in front
        return blocked("front")
    except LaunchFailed as failure:
        if failure.kind != "unreadable" or exam.device.kind != "android":
            raise
        denials = exam.ask("reading its log", "logcat -d -v threadtime -t 2000 | grep 'avc: .*shell_data_file'")[0]
        return diagnose_unreadable(failure.message, denials)
    runtime = f"{staged.workload.backend.row.title} {exam.first_launch.runtime.get('version', '')}"
    return Diagnosis("ok", f"the runner opened a model and its inputs, and ran them with {runtime.strip()}.")


def front(exam: Exam) -> Diagnosis:
    if exam.first_launch is None:  # it did not come to the front, and a second try raises the reason here
        exam.first_launch = exam.launch(exam.staged.request(exam.staged.session, BRIEF))
        return Diagnosis("fail", "the runner came to the front only at its second launch. Leave its screen alone.")
    miui_op = exam.ask("being asked", f"appops get {exam.staged.runner.address} {_MIUI_OP}")[0]
    return diagnose_front(exam.first_launch.samples(), miui_op=miui_op)


def screen_off(exam: Exam) -> Diagnosis:
    pressed = exam.shell("input keyevent KEYCODE_SLEEP", "turning its screen off")
    if pressed.status or "Exception" in pressed.text:
        return Diagnosis(
            "fail",
            "the shell may not turn the screen off, so a launch in the dark was not tried. On Xiaomi's phones, turn on"
            f" the developer option 'USB debugging (Security settings)'. It said: {pressed.text[:200]}",
        )
    try:
        time.sleep(exam.durations.screen_off_s)
        return diagnose_front(exam.samples(BRIEF), is_from_dark=True)
    except NotReady as error:
        return Diagnosis("fail", f"turn on the developer option 'Stay awake', because with the screen off: {error}")
    finally:
        exam.tidy("input keyevent KEYCODE_WAKEUP")


def _put_screen_back_later(exam: Exam) -> None:
    """Every launch wakes the screen, so a phone that was found dark is darkened again at the end."""
    if re.search(r"mWakefulness=(Asleep|Dozing)", exam.ask("being asked", "dumpsys power | grep mWakefulness=")[0]):
        exam.undo.callback(exam.tidy, "input keyevent KEYCODE_SLEEP")


def memory(exam: Exam) -> Diagnosis:
    assert exam.first_launch is not None
    return diagnose_memory(exam.first_launch.samples())


def noise(exam: Exam) -> Diagnosis:
    durations = exam.durations
    timed = Phase(10, 1000, round(durations.noise_timed_s * 1000))
    plan = RunPlan(Phase(3, 20_000, 200), timed, LAUNCH_DEADLINE_S, settle_s=exam.readiness.settle_s)
    return diagnose_noise([exam.samples(plan) for _ in range(durations.noise_launches)])


def transfer(exam: Exam) -> Diagnosis:
    workload = bulk_negation(exam.runtime).workload
    started = time.monotonic()
    staged = exam.staged.with_files_of(workload)
    exam.remove_later(staged.paths)
    returned = exam.launch(staged.request(staged.session, BRIEF, captures=1), staged).outputs()
    took_s, size = time.monotonic() - started, f"{BULK_BYTES / BYTES_PER_MB:.0f} MB"
    if not is_negation(read_values(workload.inputs)[0], returned):
        return Diagnosis("fail", f"{size} of numbers came back changed. Check its cable and its storage.")
    return Diagnosis("ok", f"{size} went to the runner and came back whole, in {took_s:.1f} s with the launch.")
