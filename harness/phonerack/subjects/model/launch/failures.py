"""Decides whose problem a failed launch is: the model's, the provider's, the test's or the lab's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from phonerack.errors import DeviceFault
from phonerack.measure.launcher import EarlyVerdict
from phonerack.subjects.model.backends.base import RunsOnPhones
from phonerack.subjects.model.backends.models import explain_load
from phonerack.subjects.model.custom_ops.libraries import clashing_libraries, lacking_operator
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript, brief
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.process import Crash, CrashKind
from phonerack.verdict.evidence import Finding

_DURING = {
    "start": "as it started",
    "load": "while loading the model",
    "first-inference": "in the first inference",
    "timing": "during the timed runs",
    "outputs": "while returning the outputs",
}
_CRASHES = {
    "native": "crashed in native code",
    "java": "died of a Java exception",
    "low-memory": "was killed for lack of memory",
    "unknown": "died",
}


@contextmanager
def blaming(staged: StagedModel, references: References) -> Iterator[None]:
    """Turns LaunchFailed into EarlyVerdict, or into DeviceFault if another try may go well."""
    try:
        yield
    except LaunchFailed as failure:
        raise replace(_ending(failure, staged, references), stage=failure.transcript.stage) from None


def not_on_provider(refusal: str, transcript: Transcript, staged: StagedModel) -> EarlyVerdict:
    fix = "Nothing was measured in its place. Use a runtime and device that have it, or narrow 'devices'."
    message = f"{refusal}\n{fix}\n{staged.runner.log(transcript)}".strip()
    return EarlyVerdict(Finding("fail", "fallback", message), refusal=refusal)


def _ending(failure: LaunchFailed, staged: StagedModel, references: References) -> EarlyVerdict:
    transcript, name, said = failure.transcript, staged.device.name, failure.message
    during = _DURING.get(transcript.stage, transcript.stage)
    crash = transcript.crash
    match crash.kind if crash else failure.kind:
        case "timeout" | "hang":
            fix = "If the model is that slow, raise 'timeout_s' or lower 'runs'."
            return _crashed("hang", f"hung {during}: {crash.summary if crash else said}. {fix}", failure, staged)
        case "stopped":
            raise DeviceFault(f"{name}: the runner was stopped {during}: {failure.summary}. Run again.")
        case "unreadable":
            return _error(
                "device",
                f"{name}: the file is there, but the runner may not read it: {said}. This system keeps apps out of"
                " that folder; check for a work profile or a hardened SELinux policy.",
            )
        case "request":
            return _error("input", f"{staged.subject.origin.where()}: the runner refused the request: {said}")
        case "runtime":
            fix = "Check that the 'runtime' was built for this device."
            return _error("input", f"{name}: the runtime did not load: {said}. {fix}")
        case "custom_ops":
            fix = "Check that it was built for this device and this runtime, and that what it links to is there."
            where = staged.workload.custom_ops.where
            return _error("input", f"{where}: {name} cannot register {brief(said).rstrip('.')}. {fix}")
        case "type":
            fix = "Change the type in the model, or leave the value out."
            return _error("unavailable", f"{name}: the runtime's API cannot carry this: {said}. {fix}")
        case "heap" if transcript.stage == "outputs":
            fix = "Fetch fewer 'outputs', or set 'check_outputs: false'."
            return _error("unavailable", f"{name}: the outputs are too large: {said}. {fix}")
        case "heap":
            what = f"ran out of its own heap {during}, and was not killed by the system: {said}"
            return _crashed("heap", what, failure, staged)
        case "provider":
            return not_on_provider(
                f"{staged.subject.provider} is not available on {name}: {brief(said)}", transcript, staged
            )
        case "api":  # as a refusal, so that a provider which nobody named is skipped
            refusal = f"{staged.subject.provider} cannot be used from Java on {name}: {brief(said)}"
            return EarlyVerdict(Finding("error", "unavailable", refusal), refusal=refusal)
        case "alongside":
            index, _, reason = said.partition(": ")
            other = staged.subject.others[int(index)].workload.model.name
            what = f"{other} runs alone, but failed alongside {staged.workload.model.name}: {brief(reason)}"
            return EarlyVerdict(Finding("fail", "model", f"{name}: {what}"))
        case "load" | "run":
            return _model_or_provider(failure, staged, references)
    if crash and crash.kind == "low-memory" and transcript.stage == "start":
        raise DeviceFault(f"{name}: the runner was killed before it saw the model: {crash.summary}. Run again.")
    if crash:
        return _crashed(crash.kind, f"{_CRASHES[crash.kind]} {during}: {crash.summary}", failure, staged)
    kind: CrashKind = "java" if staged.device.kind == "android" else "unknown"
    return _crashed(kind, f"{_CRASHES[kind]} {during}: {said}", failure, staged)


def _error(cause: str, message: str) -> EarlyVerdict:
    return EarlyVerdict(Finding("error", cause, message))


def _crashed(kind: CrashKind, what: str, failure: LaunchFailed, staged: StagedModel) -> EarlyVerdict:
    transcript, device = failure.transcript, staged.device
    log = (transcript.crash and transcript.crash.log) or staged.runner.log(transcript)
    version = transcript.runtime.get("version")
    runtime = f"{staged.workload.backend.row.title} {version}" if version else "runtime not started"
    heading = f"{device.name}: the runner {what.strip()}"
    facts = f"SoC {device.info.soc or 'unknown'}, {runtime}\n{log}".strip()
    if kind == "hang":
        finding = Finding("error", "timeout", f"{heading}\n{facts}")
    elif transcript.stage == "start":
        fix = "It had not seen the model yet. Check that the 'runtime' works on this device."
        finding = Finding("error", "device", f"{heading}\n{fix}\n{facts}")
    else:
        finding = Finding("fail", "crash", f"{heading}\n{facts}")
    summary = transcript.crash.summary if transcript.crash else failure.message
    return EarlyVerdict(finding, Crash(kind, summary, log))


def _model_or_provider(failure: LaunchFailed, staged: StagedModel, references: References) -> EarlyVerdict:
    provider, transcript = staged.subject.provider, failure.transcript
    if provider == "cpu" or transcript.stage not in ("load", "first-inference"):
        return EarlyVerdict(_models_fault(failure, staged, references))
    model, said = staged.workload.blamed(failure.message)
    refusal = f"{provider} refused {model.name} on {staged.device.name}: {brief(said)}"
    try:
        staged.untimed(Session(session_config=staged.subject.settings.session_config))
    except LaunchFailed as on_cpu:
        if on_cpu.kind in ("load", "run"):  # a model that the CPU cannot run either is not the provider's fault
            return EarlyVerdict(_models_fault(on_cpu, staged, references), refusal=refusal)
        return _ending(on_cpu, staged, references)  # nothing shows that the provider is to blame, so it is not skipped
    return not_on_provider(refusal, transcript, staged)


def _models_fault(failure: LaunchFailed, staged: StagedModel, references: References) -> Finding:
    workload, name = staged.workload, staged.device.name
    model, said = workload.blamed(failure.message)
    if failure.kind == "load" and (clash := clashing_libraries(workload.custom_ops, staged.device, failure.message)):
        return Finding("error", "input", clash)
    if failure.kind == "load" and (lacking := lacking_operator(workload.custom_ops, staged.device, model, said)):
        if staged.device.kind != "host" and _runs_here(workload, references):
            lacking += " The library for this machine has it."
        return Finding("fail", "model", f"{name}: {lacking}")
    if failure.kind == "load":
        if limit := _java_limit(failure, staged, references):
            return Finding("error", "unavailable", f"{name}: {limit}")
        version = failure.transcript.runtime.get("version", "")
        return Finding("fail", "model", f"{name}: {explain_load(model, said, version)}")
    if advice := workload.rejection_advice():
        inputs = "seeded inputs" if workload.is_seeded else "test's inputs"
        try:
            references.outputs(workload)
        except LaunchFailed as on_host:
            if on_host.transcript.crash and on_host.transcript.stage == "start":
                return Finding(
                    "error",
                    "device",
                    f"{name}: {model.name} failed to run: {brief(said)}\nThe {inputs} may be"
                    f" to blame, but the runner that would show it died on this machine: {on_host.summary}.",
                )
            if on_host.kind == "run":
                return Finding(
                    "error",
                    "input",
                    f"{staged.subject.origin.where('model')}: {model.name} rejects the {inputs}:"
                    f" {brief(said)}\n{advice}",
                )
    return Finding("fail", "model", f"{name}: {model.name} failed to run: {brief(said)}")


def _java_limit(failure: LaunchFailed, staged: StagedModel, references: References) -> str | None:
    """A limit of the Java API is named only if the model runs on this machine, where there is no such limit."""
    workload = staged.workload
    if staged.device.kind != "android":
        return None
    backend = RunsOnPhones.of(workload.backend)
    problem = backend.phone_load_problem(workload.model, workload.shapes.by_input, failure.message)
    return problem if problem and _runs_here(workload, references) else None


def _runs_here(workload: Workload, references: References) -> bool:
    try:
        references.outputs(workload)
    except LaunchFailed:
        return False
    return True
