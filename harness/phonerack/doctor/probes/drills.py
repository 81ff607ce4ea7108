"""Probes for which the runner dies or leaves a mark on purpose. Its side of them is in Drill.java."""

from __future__ import annotations

import time
import uuid
from dataclasses import asdict

from phonerack.devices.android.crash import why_it_died
from phonerack.devices.android.instrument import Instrumentation, parse_instrumentation
from phonerack.doctor.checks import Diagnosis
from phonerack.doctor.diagnosis.drills import DEATHS, diagnose_crashes, diagnose_log, diagnose_trace
from phonerack.doctor.exam import LAUNCH_DEADLINE_S, Exam
from phonerack.errors import DeviceFault
from phonerack.subjects.model.runners.phone import INSTRUMENTATION
from phonerack.support.process import Crash

_FIRST_TRACEABLE_API_LEVEL = 29


def log(exam: Exam) -> Diagnosis:
    mark = _new_mark()
    pid, _ = _drill(exam, "log", mark)
    for wait_s in 0, 1:  # the log's daemon takes a line a moment after it is written
        time.sleep(wait_s)
        text = exam.ask("reading its log", f"logcat -d -v threadtime --pid={pid}")[0]
        if mark in text:
            break
    return diagnose_log(text, mark)


def trace(exam: Exam) -> Diagnosis:
    if (exam.device.info.api_level or 0) < _FIRST_TRACEABLE_API_LEVEL:
        return Diagnosis("skip", "it does not apply before Android 10, where only a debuggable app can be traced.")
    mark = _new_mark()
    try:
        started = exam.shell(f"atrace --async_start -b 1024 -a {exam.staged.runner.address}", "starting a trace")
        _drill(exam, "trace", mark)
        # Other apps' events are none of our business.
        events = exam.shell(f"atrace --async_stop | grep {mark}", "reading its trace", LAUNCH_DEADLINE_S).stdout
    except BaseException:
        exam.tidy("atrace --async_stop >/dev/null")
        raise
    return diagnose_trace(events, mark, started.stderr)


def crashes(exam: Exam) -> Diagnosis:
    seen: dict[str, Crash | None] = {}
    for name in DEATHS:
        pid, run = _drill(exam, name, _new_mark())
        said = (run.result.get("longMsg") or run.result.get("shortMsg", "")).strip()
        crash = why_it_died(exam.link, pid, exam.staged.runner.address, said) if run.outcome == "crashed" else None
        exam.answers.append({"drill": name, "crash": crash and asdict(crash)})
        seen[name] = crash
    return diagnose_crashes(seen, exam.device.info.api_level or 0)


def _new_mark() -> str:
    return f"phonerack-drill-{uuid.uuid4().hex[:12]}"


def _drill(exam: Exam, name: str, mark: str) -> tuple[int, Instrumentation]:
    """Returns the runner's pid, and what `am` said."""
    package = exam.staged.runner.address
    script = f"am instrument -w -r -e drill {name} -e mark {mark} {package}/{INSTRUMENTATION}"
    if name == "force-stop":
        stop = f"case $line in *INSTRUMENTATION_STATUS_CODE*) am force-stop {package} </dev/null ;; esac"
        script += f' | while IFS= read -r line; do print -r -- "$line"; {stop}; done'
    try:
        done = exam.shell(script, f"performing the drill '{name}'", LAUNCH_DEADLINE_S)
    except BaseException:  # the app outlives the shell that started it
        exam.end_launch()
        raise
    run = parse_instrumentation(done.stdout + done.stderr)
    told = {key: value.strip() for _, status in run.statuses for key, value in status.items()}
    if told.get("drill_pid", "").isdecimal():
        return int(told["drill_pid"]), run
    raise DeviceFault(f"the runner did not start. Unlock the phone once. It said: {done.text[-400:]}")
