"""What the trials of the providers mean."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from phonerack.doctor.checks import Diagnosis, Status


@dataclass(frozen=True)
class Trial:
    provider: str
    outcome: Literal["ran", "refused", "broke", "unproven"]
    said: str = ""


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
