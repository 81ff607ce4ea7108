"""Checks each execution provider, with the proof that a test would ask of it, in a process of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from phonerack.doctor.checks import Diagnosis, Status
from phonerack.doctor.exam import Exam
from phonerack.errors import Unavailable
from phonerack.measure.launcher import EarlyVerdict, LastLaunches
from phonerack.subjects.model.keys.work import default_providers, provider_name
from phonerack.subjects.model.launch.placement import proven_placement
from phonerack.subjects.model.launch.staged import Tried


@dataclass(frozen=True)
class Trial:
    provider: str
    outcome: Literal["ran", "refused", "broke", "unproven"]
    said: str = ""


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


def diagnose_providers(trials: Sequence[Trial], absent: Sequence[str]) -> Diagnosis:
    """`absent` are the usual providers that this build of the runtime lacks, which is no fault of the device."""
    sentences = [f"the model ran on {', '.join(trial.provider for trial in trials if trial.outcome == 'ran')}."]
    if absent:
        sentences.append(f"This build of the runtime has no {', '.join(absent)}.")
    status: Status = "ok"
    if unusable := [trial for trial in trials if trial.outcome != "ran"]:
        status = "warn" if all(trial.outcome == "refused" for trial in unusable) else "fail"
        sentences += map(_why_unusable, unusable)
        sentences.append(f"Leave {', '.join(trial.provider for trial in unusable)} out of 'providers' for this device.")
    return Diagnosis(status, " ".join(sentences))


def _why_unusable(trial: Trial) -> str:
    reason = trial.said.partition("\n")[0].rstrip(".")
    if trial.outcome == "broke":
        return f"The launch on {trial.provider} failed: {reason}."
    if trial.outcome == "unproven":
        return f"The proof of {trial.provider} failed: {reason}."
    if trial.provider == "nnapi" and "has no accelerator" in reason:
        return "NNAPI has no accelerator here, and would run models on the CPU."
    return f"It did not run on {trial.provider}: {reason}."
