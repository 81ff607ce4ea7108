"""Checks that ordinary launches work: that they read their files, come to the front and can run as a detached job."""

from __future__ import annotations

import re
import time
from contextlib import suppress

from phonerack.doctor.checks import Diagnosis, blocked
from phonerack.doctor.exam import BRIEF, Exam
from phonerack.doctor.models import BULK_BYTES, bulk_negation, is_negation
from phonerack.errors import HarnessError, NotReady
from phonerack.measure.series import LESSER_CPUSETS
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.subjects.model.detached import job_of
from phonerack.subjects.model.protocol.metrics import sample_metrics
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Samples
from phonerack.subjects.model.protocol.values import read_values

_MIUI_OP = 10021
_JOB_NAME = "doctor"
_JOB_LAUNCHES = 2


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


def _put_screen_back_later(exam: Exam) -> None:
    """Every launch wakes the screen, so a phone that was found dark is darkened again at the end."""
    if re.search(r"mWakefulness=(Asleep|Dozing)", exam.ask("being asked", "dumpsys power | grep mWakefulness=")[0]):
        exam.undo.callback(exam.tidy, "input keyevent KEYCODE_SLEEP")


def diagnose_unreadable(message: str, denials: str) -> Diagnosis:
    """`denials` has the log's lines in which SELinux refused something in /data/local/tmp."""
    lines = [line[line.index("avc:") :] for line in denials.splitlines() if "avc:" in line]
    evidence = f" SELinux logged: {lines[-1]}" if lines else ""
    return Diagnosis(
        "fail",
        f"apps may not read /data/local/tmp, where models are pushed. Remove its work profile, or use a phone whose"
        f" SELinux policy is not hardened. The runner said: {message}.{evidence}",
    )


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


def diagnose_front(samples: Samples, is_from_dark: bool = False, miui_op: str = "") -> Diagnosis:
    """`miui_op` is what `appops` says of Xiaomi's permission to start an activity from the background."""
    when = "with the screen off, " if is_from_dark else ""
    fix = "Turn on the developer option 'Stay awake'." if is_from_dark else "Leave its screen alone."
    if not samples.in_front:
        return Diagnosis(
            "fail",
            f"{when}the runner was not the top app throughout its launch. {fix} Let the runner show windows from the"
            " background and over the lock screen.",
        )
    cpuset = samples.cpuset or None
    if cpuset in LESSER_CPUSETS:
        return Diagnosis(
            "warn",
            f"{when}the runner is in front, but in the cpuset {cpuset} and not /top-app, so it may lack the biggest"
            " cores. Turn off the phone's power saving for the app 'phonerack runner'.",
        )
    focus_ns = samples.as_sent.get("focus_ns")
    took = "" if focus_ns is None else f" in {focus_ns / 1e9:.2f} s"
    if re.search(r"MIUIOP\(\d+\): ignore", miui_op):
        return Diagnosis(
            "warn",
            f"MIUI denied the activity, so the shell had to start it, and it came to the front{took}. Tests still run."
            " To save that wait, turn on the developer option 'USB debugging (Security settings)', and run again.",
        )
    facts = {"cpuset": cpuset, "cores": samples.cpus_allowed or None, "priority": samples.as_sent.get("priority")}
    known = ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)
    return Diagnosis("ok", f"{when}the runner came to the front{took}{f' ({known})' if known else ''}.")


def memory(exam: Exam) -> Diagnosis:
    assert exam.first_launch is not None
    return diagnose_memory(exam.first_launch.samples())


def diagnose_memory(samples: Samples) -> Diagnosis:
    if not samples.peak_rss_bytes:
        return Diagnosis("fail", "the runner cannot read its own memory use. Set no limits on memory for this device.")
    peak = f"a tiny model peaks at {sample_metrics(samples)['peak_memory_mb']:.0f} MB"
    advice = "so no lower limit on peak_memory_mb can pass"
    if not samples.rss_before_runtime_bytes:
        return Diagnosis("ok", f"{peak}, {advice}.")
    floor_mb = samples.rss_before_runtime_bytes / BYTES_PER_MB
    floor = f"the memory floor is {floor_mb:.0f} MB before the runtime loads"
    return Diagnosis("ok", f"{floor}, and {peak}, {advice}. A limit on model_memory_mb leaves the floor out.")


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


def job(exam: Exam) -> Diagnosis:
    staged, started = exam.staged, time.monotonic()
    request, jobs = exam.stamped_request(staged.session, BRIEF), exam.phone.jobs
    try:
        _give_up_job(exam)  # one that a killed doctor left
        marker = jobs.run(job_of(_JOB_NAME, "phonerack doctor", staged.runner.address, [request] * _JOB_LAUNCHES))
        for index in range(_JOB_LAUNCHES):
            transcript = staged.runner.collect(marker, index)
            if transcript:
                exam.keep(transcript, request)
            if not transcript or not staged.accepted(transcript, request).samples().in_front:
                return Diagnosis(
                    "fail",
                    f"launch {index + 1} of a detached job {'was not in front' if transcript else 'left no result'}."
                    " Leave its screen alone, and turn off its power saving for the app 'phonerack runner'.",
                )
    finally:
        with suppress(HarnessError):
            _give_up_job(exam)
        exam.tidy(f"rm -f {jobs.folder}/{_JOB_NAME}.json")
    took_s = time.monotonic() - started
    return Diagnosis("ok", f"a detached job of {_JOB_LAUNCHES} launches ran and was collected in {took_s:.0f} s.")


def _give_up_job(exam: Exam) -> None:
    if marker := exam.phone.jobs.uncollected.get(_JOB_NAME):
        exam.phone.jobs.release(marker)
