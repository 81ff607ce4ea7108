"""Checks for which the runner dies or leaves a mark on purpose. Its side of them is in Drill.java."""

from __future__ import annotations

import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict

from phonerack.devices.android.instrument import Instrumentation, parse_instrumentation, why_it_died
from phonerack.doctor.diagnosis import Diagnosis
from phonerack.doctor.probed_device import LAUNCH_DEADLINE_S, ProbedDevice
from phonerack.errors import DeviceFault
from phonerack.subjects.model.runners.phone import INSTRUMENTATION
from phonerack.support.process import Crash

DEATHS = {"abort": "native", "exception": "java", "force-stop": "stopped"}
"""Each way in which the runner dies on purpose, with the kind of crash that a test should report for it."""
_FIRST_API_LEVEL_WITH_EXIT_RECORDS = 30
_FIRST_TRACEABLE_API_LEVEL = 29
_TURN_LOG_ON = "Choose a size under the developer option 'Logger buffer sizes', and turn on any logging switch there."


def log(probed: ProbedDevice) -> Diagnosis:
    mark = _new_mark()
    pid, _ = _drill(probed, "log", mark)
    for wait_s in 0, 1:  # the log's daemon takes a line a moment after it is written
        time.sleep(wait_s)
        text = probed.ask("reading its log", f"logcat -d -v threadtime --pid={pid}")[0]
        if mark in text:
            break
    return diagnose_log(text, mark)


def diagnose_log(log: str, mark: str) -> Diagnosis:
    if mark in log:
        return Diagnosis("ok", "a line that the runner logged was read back.")
    return Diagnosis(
        "warn",
        "logcat is turned off, or drops apps' lines. A crash will have no backtrace, and a .tflite model's provider"
        f" may go unproven. {_TURN_LOG_ON}",
    )


def trace(probed: ProbedDevice) -> Diagnosis:
    if (probed.device.info.api_level or 0) < _FIRST_TRACEABLE_API_LEVEL:
        return Diagnosis("skip", "it does not apply before Android 10, where only a debuggable app can be traced.")
    mark = _new_mark()
    try:
        started = probed.shell(f"atrace --async_start -b 1024 -a {probed.staged.runner.address}", "starting a trace")
        _drill(probed, "trace", mark)
        # Other apps' events are none of our business.
        events = probed.shell(f"atrace --async_stop | grep {mark}", "reading its trace", LAUNCH_DEADLINE_S).stdout
    except BaseException:
        probed.tidy("atrace --async_stop >/dev/null")
        raise
    return diagnose_trace(events, mark, started.stderr)


def diagnose_trace(events: str, mark: str, complaint: str) -> Diagnosis:
    if mark in events:
        return Diagnosis("ok", "a section that the runner traced was read back.")
    said = f" atrace said: {complaint[:200]}" if complaint.strip() else ""
    return Diagnosis(
        "warn",
        "atrace did not record the runner's section, so a .tflite model cannot be profiled operator by operator."
        f" Stop any other tracing, and restart the phone.{said}",
    )


def crashes(probed: ProbedDevice) -> Diagnosis:
    seen: dict[str, Crash | None] = {}
    for name in DEATHS:
        pid, run = _drill(probed, name, _new_mark())
        said = (run.result.get("longMsg") or run.result.get("shortMsg", "")).strip()
        crash = why_it_died(probed.link, pid, probed.staged.runner.address, said) if run.outcome == "crashed" else None
        probed.answers.append({"drill": name, "crash": crash and asdict(crash)})
        seen[name] = crash
    return diagnose_crashes(seen, probed.device.info.api_level or 0)


def diagnose_crashes(seen: Mapping[str, Crash | None], api_level: int) -> Diagnosis:
    """`seen` has what a test would report for each of DEATHS, or None if the runner lived."""
    if survived := [name for name, crash in seen.items() if crash is None]:
        return Diagnosis(
            "fail",
            f"`am` reported no death for the runner's {' or '.join(survived)}, so a crash may look like a hang."
            " Restart the phone, and report this with the file from -o if it stays.",
        )
    wrong = {name: crash.kind for name, crash in seen.items() if crash and crash.kind != DEATHS[name]}
    score = f"crashes are told apart: {len(seen) - len(wrong)} of {len(seen)}."
    if not wrong:
        return Diagnosis("ok", score)
    if wrong == {"force-stop": "unknown"} and api_level < _FIRST_API_LEVEL_WITH_EXIT_RECORDS:
        return Diagnosis("ok", f"{score} Before Android 11 a force-stop leaves no record, so its cause stays unknown.")
    mistakes = " ".join(f"The {name} was reported as '{kind}'." for name, kind in wrong.items())
    return Diagnosis("warn", f"{score} {mistakes} {_TURN_LOG_ON}")


def _new_mark() -> str:
    return f"phonerack-drill-{uuid.uuid4().hex[:12]}"


def _drill(probed: ProbedDevice, name: str, mark: str) -> tuple[int, Instrumentation]:
    """Returns the runner's pid, and what `am` said."""
    package = probed.staged.runner.address
    script = f"am instrument -w -r -e drill {name} -e mark {mark} {package}/{INSTRUMENTATION}"
    if name == "force-stop":
        stop = f"case $line in *INSTRUMENTATION_STATUS_CODE*) am force-stop {package} </dev/null ;; esac"
        script += f' | while IFS= read -r line; do print -r -- "$line"; {stop}; done'
    try:
        done = probed.shell(script, f"performing the drill '{name}'", LAUNCH_DEADLINE_S)
    except BaseException:  # the app outlives the shell that started it
        probed.end_launch()
        raise
    run = parse_instrumentation(done.stdout + done.stderr)
    told = {key: value.strip() for _, status in run.statuses for key, value in status.items()}
    if told.get("drill_pid", "").isdecimal():
        return int(told["drill_pid"]), run
    raise DeviceFault(f"the runner did not start. Unlock the phone once. It said: {done.text[-400:]}")
