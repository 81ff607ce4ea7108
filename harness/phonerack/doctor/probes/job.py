"""The probe of detached jobs."""

from __future__ import annotations

import time
from contextlib import suppress

from phonerack.doctor.checks import Diagnosis
from phonerack.doctor.exam import BRIEF, Exam
from phonerack.errors import HarnessError
from phonerack.subjects.model.detached import job_of

_NAME = "doctor"
_LAUNCHES = 2


def job(exam: Exam) -> Diagnosis:
    staged, started = exam.staged, time.monotonic()
    request, jobs = exam.stamped_request(staged.session, BRIEF), exam.phone.jobs
    try:
        _give_up(exam)  # one that a killed doctor left
        marker = jobs.run(job_of(_NAME, "phonerack doctor", staged.runner.address, [request] * _LAUNCHES))
        for index in range(_LAUNCHES):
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
            _give_up(exam)
        exam.tidy(f"rm -f {jobs.folder}/{_NAME}.json")
    took_s = time.monotonic() - started
    return Diagnosis("ok", f"a detached job of {_LAUNCHES} launches ran and was collected in {took_s:.0f} s.")


def _give_up(exam: Exam) -> None:
    if marker := exam.phone.jobs.uncollected.get(_NAME):
        exam.phone.jobs.release(marker)
