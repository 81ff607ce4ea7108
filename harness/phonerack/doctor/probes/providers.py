"""The probe of execution providers. Each gets the proof that a test would ask of it, in a process of its own."""

from __future__ import annotations

from dataclasses import asdict, replace

from phonerack.doctor.checks import Diagnosis
from phonerack.doctor.diagnosis.providers import Trial, diagnose_providers
from phonerack.doctor.exam import Exam
from phonerack.errors import Unavailable
from phonerack.measure.failures import Ended
from phonerack.measure.proof import proven_placement
from phonerack.measure.trail import Trail
from phonerack.spec.providers import default_providers, short_name


def providers(exam: Exam) -> Diagnosis:
    assert exam.first_launch is not None
    workload = exam.setup.workload
    built_in = set(map(short_name, exam.first_launch.runtime.get("providers", ())))
    # The check `files` has run the model on the CPU already.
    trials = [_trial(exam, name) for name in workload.backend.row.providers if name in built_in - {"cpu"}]
    absent = [name for name in default_providers(exam.device.kind, workload.model.name) if name not in built_in]
    return diagnose_providers([Trial("cpu", "ran"), *trials], absent)


def _trial(exam: Exam, provider: str) -> Trial:
    exam.go_on()
    setup = replace(exam.setup, subject=replace(exam.setup.subject, provider=provider), trail=Trail())
    try:
        proven_placement(setup, exam.references)
        trial = Trial(provider, "ran")
    except Ended as end:
        trial = Trial(provider, "refused" if end.refusal else "broke", str(end))
    except Unavailable as error:
        trial = Trial(provider, "unproven", str(error))
    if (tried := setup.trail.last) and tried.transcript:
        exam.keep(tried.transcript, tried.request)
    exam.answers.append(asdict(trial))
    return trial
