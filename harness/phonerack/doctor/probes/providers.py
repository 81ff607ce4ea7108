"""Checks each execution provider, with the proof that a test would ask of it, in a process of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from phonerack.doctor.diagnosis import Diagnosis, Status
from phonerack.doctor.probed_device import ProbedDevice
from phonerack.errors import Unavailable
from phonerack.measure.launcher import EarlyVerdict, LastLaunches
from phonerack.subjects.model.keys.work import default_providers, provider_name
from phonerack.subjects.model.launch.placement import proven_placement
from phonerack.subjects.model.launch.staged import Tried


@dataclass(frozen=True)
class ProviderRun:
    """How the small model fared on one provider."""

    provider: str
    outcome: Literal["ran", "refused", "broke", "unproven"]
    said: str = ""


def providers(probed: ProbedDevice) -> Diagnosis:
    workload = probed.staged.workload
    built_in = set(map(provider_name, probed.first_launch().runtime.get("providers", ())))
    # The check `files` has run the model on the CPU already.
    runs = [_run_on(probed, name) for name in workload.backend.row.providers if name in built_in - {"cpu"}]
    absent = [name for name in default_providers(probed.device.kind, workload.model.name) if name not in built_in]
    return diagnose_providers([ProviderRun("cpu", "ran"), *runs], absent)


def _run_on(probed: ProbedDevice, provider: str) -> ProviderRun:
    probed.raise_if_stopped()
    staged = replace(probed.staged, subject=replace(probed.staged.subject, provider=provider), launched=LastLaunches())
    try:
        proven_placement(staged, probed.references)
        run = ProviderRun(provider, "ran")
    except EarlyVerdict as end:
        run = ProviderRun(provider, "refused" if end.refusal else "broke", str(end))
    except Unavailable as error:
        run = ProviderRun(provider, "unproven", str(error))
    if isinstance(tried := staged.launched.last, Tried) and tried.transcript:
        probed.keep(tried.transcript, tried.request)
    probed.answers.append(asdict(run))
    return run


def diagnose_providers(runs: Sequence[ProviderRun], absent: Sequence[str]) -> Diagnosis:
    """`absent` are the usual providers that this build of the runtime lacks, which is no fault of the device."""
    sentences = [f"the model ran on {', '.join(run.provider for run in runs if run.outcome == 'ran')}."]
    if absent:
        sentences.append(f"This build of the runtime has no {', '.join(absent)}.")
    status: Status = "ok"
    if unusable := [run for run in runs if run.outcome != "ran"]:
        status = "warn" if all(run.outcome == "refused" for run in unusable) else "fail"
        sentences += map(_why_unusable, unusable)
        sentences.append(f"Leave {', '.join(run.provider for run in unusable)} out of 'providers' for this device.")
    return Diagnosis(status, " ".join(sentences))


def _why_unusable(run: ProviderRun) -> str:
    reason = run.said.partition("\n")[0].rstrip(".")
    if run.outcome == "broke":
        return f"The launch on {run.provider} failed: {reason}."
    if run.outcome == "unproven":
        return f"The proof of {run.provider} failed: {reason}."
    if run.provider == "nnapi" and "has no accelerator" in reason:
        return "NNAPI has no accelerator here, and would run models on the CPU."
    return f"It did not run on {run.provider}: {reason}."
