"""The probe of execution providers. Each gets the proof that a test would ask of it, in a process of its own."""

from __future__ import annotations

from dataclasses import asdict, replace

from phonerack.doctor.checks import Diagnosis
from phonerack.doctor.diagnosis.providers import Trial, diagnose_providers
from phonerack.doctor.exam import Exam
from phonerack.errors import Unavailable
from phonerack.measure.launcher import EarlyVerdict, LastLaunches
from phonerack.subjects.model.keys.work import default_providers, provider_name
from phonerack.subjects.model.launch.placement import proven_placement
from phonerack.subjects.model.launch.staged import Tried


def providers(exam: Exam) -> Diagnosis:
    assert exam.first_launch is not None
    workload = exam.staged.workload
    built_in = set(map(provider_name, exam.first_launch.runtime.get("providers", ())))
    # The check `files` has run the model on the CPU already.
    trials = [_trial(exam, name) for name in workload.backend.row.providers if name in built_in - {"cpu"}]
    absent = [name for name in default_providers(exam.device.kind, workload.model.name) if name not in built_in]
    return diagnose_providers([Trial("cpu", "ran"), *trials], absent)


def _trial(exam: Exam, provider: str) -> Trial:
    exam.go_on()
    staged = replace(exam.staged, subject=replace(exam.staged.subject, provider=provider), launched=LastLaunches())
    try:
        proven_placement(staged, exam.references)
        trial = Trial(provider, "ran")
    except EarlyVerdict as end:
        trial = Trial(provider, "refused" if end.refusal else "broke", str(end))
    except Unavailable as error:
        trial = Trial(provider, "unproven", str(error))
    if isinstance(tried := staged.launched.last, Tried) and tried.transcript:
        exam.keep(tried.transcript, tried.request)
    exam.answers.append(asdict(trial))
    return trial
