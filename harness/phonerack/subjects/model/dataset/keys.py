"""Chooses a dataset's scorer, and refuses keys with which its accuracy would be measured on nothing."""

from __future__ import annotations

from phonerack.errors import InputError
from phonerack.spec.metrics import AGREEMENT, DROP
from phonerack.subjects.model.dataset.own_scorer import OwnScorer
from phonerack.subjects.model.dataset.scoring import TOP, Scorer, TopK
from phonerack.subjects.model.inputs.dataset import LABELS, Dataset, looks_like_labels
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.workloads.base import Workload

_NAMED_EXTRAS = 5


def scorer_for(case: ModelCase, dataset: Dataset, workload: Workload) -> Scorer | None:
    name = case.keys.scorer or ("top1" if dataset.has_labels() else None)
    if name is None:
        return None
    if name not in TOP:
        return OwnScorer(name, case.path, case.origin.where("scorer"))
    aliases, state = workload.model.facts.output_aliases, set(workload.state.values())
    state |= {alias for alias in aliases if aliases[alias] in state}
    return TopK(name, ignored=state, takes_first=case.keys.outputs is not None)


def refuse_self_comparison(case: ModelCase) -> None:
    """Without a reference, the drop and the agreement are those of the model with itself, however bad it is."""
    in_use = {*case.keys.maxima(), *case.keys.min, *(threshold.metric.name for threshold in case.keys.thresholds())}
    gates = [(key, metric) for key, metric in case.keys.gates_on([DROP, AGREEMENT]) if metric in in_use]
    if gates and not case.keys.reference:
        raise InputError(
            f"{case.origin.where(*gates[0])}: without a 'reference', {gates[0][1]} compares the model with itself, so"
            " any model would pass. Add the line 'reference: ORIGINAL_MODEL'. To gate only the error that the device"
            f" adds, write 'reference: {case.keys.model}'."
        )


def refuse_empty_gates(case: ModelCase, dataset: Dataset, workload: Workload) -> None:
    """For a dataset that gives no scores. Raises InputError if the user seems to count on some."""
    if meant := list(filter(looks_like_labels, _extras(dataset, workload))):
        raise InputError(
            f"{dataset.where} has '{meant[0]}', which is not read as its labels. Save them beside each sample's inputs,"
            f" as an array named '{LABELS}', or give a 'scorer' of your own."
        )
    keys = case.keys
    if keys.reference and not {DROP, AGREEMENT} & {*keys.max, *keys.min}:
        raise InputError(
            f"{case.origin.where('reference')}: the dataset has no '{LABELS}', so only a limit can say how far the"
            f" model may be from its reference. Add a line such as 'min: {{{AGREEMENT}: 99}}'."
        )


def why_no_scores(dataset: Dataset, workload: Workload) -> str:
    extras = ", ".join(map(repr, _extras(dataset, workload)[:_NAMED_EXTRAS]))
    found = f". Besides the inputs, it has {extras}" if extras else ""
    return f"it needs '{LABELS}' in the dataset, or a 'scorer' of your own{found}"


def _extras(dataset: Dataset, workload: Workload) -> list[str]:
    facts = workload.model.facts
    return dataset.besides({*facts.inputs, *facts.defaults, *facts.input_aliases})
