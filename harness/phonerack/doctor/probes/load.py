"""Probes that load a phone from the moment that the runner is in front, while the shell watches its clocks."""

from __future__ import annotations

import threading
import time
from contextlib import suppress

from phonerack.doctor.checks import Diagnosis
from phonerack.doctor.diagnosis.boost import diagnose_boost, needs_another_load
from phonerack.doctor.diagnosis.heat import diagnose_heat, is_capped_at_end
from phonerack.doctor.diagnosis.timeline import Load, Reading, load_of, parse_reading
from phonerack.doctor.exam import LAUNCH_DEADLINE_S, Exam
from phonerack.errors import HarnessError, NotReady
from phonerack.measure.launch import Monitor
from phonerack.subjects.model.protocol.request import Phase, RunPlan, Session

_SAMPLE_MS = 100
_BOOST_POLL_S, _HEAT_POLL_S = 0.15, 0.4
_LIFT_S = 15  # a Galaxy S26 Ultra lifts the cap for its die's heat in about 6 s
_FILES = "scaling_cur_freq,scaling_max_freq,cpuinfo_max_freq"
# The shell's own variable, because `date` on Android 7 has no fractions of a second.
_CLOCKS = f"echo time $EPOCHREALTIME; grep -sH . /sys/devices/system/cpu/cpu[0-9]*/cpufreq/{{{_FILES}}}"


def boost(exam: Exam) -> Diagnosis:
    loads: list[Load] = []
    while not loads or needs_another_load(loads):
        loads.append(_watched_load(exam, exam.staged.session, exam.durations.boost_s, _CLOCKS, _BOOST_POLL_S))
    return diagnose_boost(loads, exam.readiness.settle_s)


def heat(exam: Exam) -> Diagnosis:
    script = f"{_CLOCKS}; dumpsys thermalservice; dumpsys battery"
    # The runtime's own number of threads warms the phone as a test that names none would.
    load = _watched_load(exam, Session(), exam.durations.heat_s, script, _HEAT_POLL_S)
    at_rest: list[Reading] = []
    deadline = time.monotonic() + min(_LIFT_S, exam.durations.heat_s)
    while is_capped_at_end([*load.readings, *at_rest]) and time.monotonic() < deadline:
        time.sleep(_HEAT_POLL_S)
        if reading := parse_reading(exam.shell(script, "reporting its clocks").stdout, 0):
            at_rest.append(reading)
    return diagnose_heat(load.readings, exam.readiness, at_rest)


def _watched_load(exam: Exam, session: Session, load_s: float, script: str, poll_s: float) -> Load:
    plan = RunPlan(Phase(0, 0), Phase(1, 1), LAUNCH_DEADLINE_S, monitor=Monitor(0, round(load_s * 1000), _SAMPLE_MS))
    polls: list[str] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(poll_s):
            with suppress(HarnessError):  # the launch says what happened to the link
                polls.append(exam.link.shell(script, "reporting its clocks").stdout)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        samples = exam.launch(exam.stamped_request(session, plan)).samples()
    finally:
        done.set()
        watcher.join()
        exam.answers.append({"command": script, "polls": polls})
    if not samples.in_front:
        raise NotReady("the runner was not the top app throughout the load. Leave its screen alone, and run again.")
    return load_of(samples.as_sent, polls)
