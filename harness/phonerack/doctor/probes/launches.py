"""Checks that ordinary launches work: that they read their files, come to the front and can run as a detached job."""

from __future__ import annotations

import re
import time
from contextlib import suppress

from phonerack.devices.android.front import MIUI_OP
from phonerack.doctor.diagnosis import Diagnosis, blocked
from phonerack.doctor.models import BULK_BYTES, bulk_negation, is_negation
from phonerack.doctor.probed_device import BRIEF, ProbedDevice
from phonerack.errors import HarnessError, NotReady
from phonerack.measure.series import LESSER_CPUSETS
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.subjects.model.detached import job_of
from phonerack.subjects.model.protocol.metrics import sample_metrics
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Samples
from phonerack.subjects.model.protocol.values import read_values

_JOB_NAME = "doctor"
_JOB_LAUNCHES = 2


def files(probed: ProbedDevice) -> Diagnosis:
    if probed.device.kind == "android":
        _put_screen_back_later(probed)
    try:
        transcript = probed.first_launch()
    except NotReady:  # the runner maps its inputs only once it is in front
        return blocked("front")
    except LaunchFailed as failure:
        if failure.kind != "unreadable" or probed.device.kind != "android":
            raise
        denials = probed.ask("reading its log", "logcat -d -v threadtime -t 2000 | grep 'avc: .*shell_data_file'")[0]
        return diagnose_unreadable(failure.message, denials)
    runtime = f"{probed.staged.workload.backend.row.title} {transcript.runtime.get('version', '')}"
    return Diagnosis("ok", f"the runner opened a model and its inputs, and ran them with {runtime.strip()}.")


def _put_screen_back_later(probed: ProbedDevice) -> None:
    """Every launch wakes the screen, so a phone that was found dark is darkened again at the end."""
    if re.search(r"mWakefulness=(Asleep|Dozing)", probed.ask("being asked", "dumpsys power | grep mWakefulness=")[0]):
        probed.undo.callback(probed.tidy, "input keyevent KEYCODE_SLEEP")


def diagnose_unreadable(message: str, denials: str) -> Diagnosis:
    """`denials` has the log's lines in which SELinux refused something in /data/local/tmp."""
    lines = [line[line.index("avc:") :] for line in denials.splitlines() if "avc:" in line]
    evidence = f" SELinux logged: {lines[-1]}" if lines else ""
    return Diagnosis(
        "fail",
        f"apps may not read /data/local/tmp, where models are pushed. Remove its work profile, or use a phone whose"
        f" SELinux policy is not hardened. The runner said: {message}.{evidence}",
    )


def front(probed: ProbedDevice) -> Diagnosis:
    if not probed.has_launched:  # it did not come to the front, and a second try raises the reason here
        probed.first_launch()
        return Diagnosis("fail", "the runner came to the front only at its second launch. Leave its screen alone.")
    miui_op = probed.ask("being asked", f"appops get {probed.staged.runner.address} {MIUI_OP}")[0]
    return diagnose_front(probed.first_launch().samples(), miui_op=miui_op)


def screen_off(probed: ProbedDevice) -> Diagnosis:
    pressed = probed.shell("input keyevent KEYCODE_SLEEP", "turning its screen off")
    if pressed.status or "Exception" in pressed.text:
        return Diagnosis(
            "fail",
            "the shell may not turn the screen off, so a launch in the dark was not tried. On Xiaomi's phones, turn on"
            f" the developer option 'USB debugging (Security settings)'. It said: {pressed.text[:200]}",
        )
    try:
        time.sleep(probed.durations.screen_off_s)
        return diagnose_front(probed.samples(BRIEF), is_from_dark=True)
    except NotReady as error:
        return Diagnosis("fail", f"turn on the developer option 'Stay awake', because with the screen off: {error}")
    finally:
        probed.tidy("input keyevent KEYCODE_WAKEUP")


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
    took = f"in {samples.as_sent['focus_ns'] / 1e9:.2f} s"
    if re.search(r"MIUIOP\(\d+\): ignore", miui_op):
        return Diagnosis(
            "warn",
            f"MIUI denied the activity, so the shell had to start it, and it came to the front {took}. Tests still run."
            " To save that wait, turn on the developer option 'USB debugging (Security settings)', and run again.",
        )
    facts = {"cpuset": cpuset, "cores": samples.cpus_allowed or None, "priority": samples.as_sent["priority"]}
    known = ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)
    return Diagnosis("ok", f"{when}the runner came to the front {took} ({known}).")


def memory(probed: ProbedDevice) -> Diagnosis:
    return diagnose_memory(probed.first_launch().samples())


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


def transfer(probed: ProbedDevice) -> Diagnosis:
    workload = bulk_negation(probed.runtime).workload
    started = time.monotonic()
    staged = probed.staged.with_files_of(workload)
    probed.remove_later(staged.paths)
    returned = probed.launch(staged.request(staged.session, BRIEF, captures=1), staged).outputs()
    took_s, size = time.monotonic() - started, f"{BULK_BYTES / BYTES_PER_MB:.0f} MB"
    if not is_negation(read_values(workload.inputs)[0], returned):
        return Diagnosis("fail", f"{size} of numbers came back changed. Check its cable and its storage.")
    return Diagnosis("ok", f"{size} went to the runner and came back whole, in {took_s:.1f} s with the launch.")


def job(probed: ProbedDevice) -> Diagnosis:
    staged, started = probed.staged, time.monotonic()
    request, jobs = probed.stamped_request(staged.session, BRIEF), probed.phone.jobs
    try:
        _give_up_job(probed)  # one that a killed doctor left
        marker = jobs.run(job_of(_JOB_NAME, "phonerack doctor", staged.runner.address, [request] * _JOB_LAUNCHES))
        for index in range(_JOB_LAUNCHES):
            transcript = staged.runner.collect(marker, index)
            if transcript:
                probed.keep(transcript, request)
            if not transcript or not staged.accepted(transcript, request).samples().in_front:
                return Diagnosis(
                    "fail",
                    f"launch {index + 1} of a detached job {'was not in front' if transcript else 'left no result'}."
                    " Leave its screen alone, and turn off its power saving for the app 'phonerack runner'.",
                )
    finally:
        with suppress(HarnessError):
            _give_up_job(probed)
        probed.tidy(f"rm -f {jobs.folder}/{_JOB_NAME}.json")
    took_s = time.monotonic() - started
    return Diagnosis("ok", f"a detached job of {_JOB_LAUNCHES} launches ran and was collected in {took_s:.0f} s.")


def _give_up_job(probed: ProbedDevice) -> None:
    if marker := probed.phone.jobs.uncollected.get(_JOB_NAME):
        probed.phone.jobs.release(marker)
