"""Shows that a provider did the work, before any of its timings are believed."""

from __future__ import annotations

from dataclasses import replace

from phonerack.errors import Unavailable
from phonerack.subjects.model.backends.base import HasStandIns, ProvesPlacement
from phonerack.subjects.model.backends.profile import Placement
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.launch.failures import blaming, not_on_provider
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.protocol.transcript import Transcript

_NAMED_OPERATORS = 8
_MOST_ON_CPU_PERCENT = 50


def proven_placement(staged: StagedModel, references: References) -> Placement:
    """Uses a launch of its own, because profiling makes a small model several times slower. Raises EarlyVerdict."""
    with blaming(staged, references):
        profiled = staged.traced(staged.session)
    found = _placement_of(staged.workload.model, profiled, staged)
    if encoder := staged.workload.encoder:
        found = found.joined(_placement_of(encoder, profiled.of_encoder(), staged))
    return replace(found, accelerators=_proven_accelerators(profiled, staged))


def _placement_of(model: Model, profiled: Transcript, staged: StagedModel) -> Placement:
    provider, device = staged.subject.provider, staged.device.name
    try:
        found = ProvesPlacement.of(staged.workload.backend).placement(profiled, model, provider)
    except ValueError as error:
        raise Unavailable(f"{device}: nothing shows that {provider} runs the model: {error}.") from None
    if not found.provider_nodes:
        what = f"{provider} took no node of {model.name} on {device}: {_operators_text(found) or 'all'} ran on the CPU"
        raise not_on_provider(what, profiled, staged)
    # A provider may fuse its share into one node, so the file's own nodes are what the CPU's are set against.
    by_nodes = 100 * found.cpu_nodes / max(model.facts.nodes, found.cpu_nodes + found.provider_nodes)
    by_time = None if found.only_queues else found.cpu_time_percent
    return replace(found, cpu_work_percent=by_time or by_nodes)


def _proven_accelerators(profiled: Transcript, staged: StagedModel) -> list[str] | None:
    provider, device = staged.subject.provider, staged.device.name
    if not isinstance(staged.workload.backend, HasStandIns):
        return None
    try:
        accelerators = staged.workload.backend.accelerators(profiled, provider)
    except ValueError as error:
        raise Unavailable(f"{device}: nothing shows that {provider} has an accelerator: {error}.") from None
    if accelerators == []:
        what = f"{device} has no accelerator for {provider}, which would run the model on the CPU instead"
        raise not_on_provider(what, profiled, staged)
    return accelerators


def split_text(found: Placement, staged: StagedModel, ratio_to_cpu: float | None) -> str:
    ratio = "" if ratio_to_cpu is None else f" It takes {ratio_to_cpu:.2g} times as long as one launch on cpu."
    partitions = f"{found.partitions} partitions" if found.partitions > 1 else f"{found.partitions} partition"
    left = _operators_text(found) or f"{found.cpu_nodes} of its nodes"
    return f"{staged.subject.provider} on {staged.device.name} has {partitions}, and leaves {left} on the CPU.{ratio}"


def mostly_on_cpu(found: Placement | None, staged: StagedModel) -> str | None:
    """Says so if the provider leaves over half of the work to the CPU."""
    if found is None or found.cpu_work_percent <= _MOST_ON_CPU_PERCENT:
        return None
    return (
        f"{split_text(found, staged, None)} That is {found.cpu_work_percent:.0f} % of the work, so it hardly runs the"
        f" model.\nIf that is meant, add the limit 'max: {{cpu_fallback_nodes: {found.cpu_nodes}}}'."
    )


def _operators_text(found: Placement) -> str:
    names = [f"{count} {op}" for op, count in found.cpu_operators.items()]
    return ", ".join(names[:_NAMED_OPERATORS]) + (", ..." if len(names) > _NAMED_OPERATORS else "")
