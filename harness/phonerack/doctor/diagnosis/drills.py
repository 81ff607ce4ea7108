"""What it means that a phone did or did not keep the record of a drill."""

from __future__ import annotations

from collections.abc import Mapping

from phonerack.doctor.checks import Diagnosis
from phonerack.support.process import Crash

DEATHS = {"abort": "native", "exception": "java", "force-stop": "stopped"}
"""Each way in which the runner dies on purpose, with the kind of crash that a test should report for it."""
_FIRST_API_LEVEL_WITH_EXIT_RECORDS = 30
_TURN_LOG_ON = "Choose a size under the developer option 'Logger buffer sizes', and turn on any logging switch there."


def diagnose_log(log: str, mark: str) -> Diagnosis:
    if mark in log:
        return Diagnosis("ok", "a line that the runner logged was read back.")
    return Diagnosis(
        "warn",
        "logcat is turned off, or drops apps' lines. A crash will have no backtrace, and a .tflite model's provider"
        f" may go unproven. {_TURN_LOG_ON}",
    )


def diagnose_trace(events: str, mark: str, complaint: str) -> Diagnosis:
    if mark in events:
        return Diagnosis("ok", "a section that the runner traced was read back.")
    said = f" atrace said: {complaint[:200]}" if complaint.strip() else ""
    return Diagnosis(
        "warn",
        "atrace did not record the runner's section, so a .tflite model cannot be profiled operator by operator."
        f" Stop any other tracing, and restart the phone.{said}",
    )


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
