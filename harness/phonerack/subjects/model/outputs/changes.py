"""Says how the outputs of an A/B's two sides differ."""

from __future__ import annotations

from phonerack.errors import InputError
from phonerack.interfaces.checks import OutputChanges
from phonerack.subjects.model.files.facts import Precision
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.outputs.judge import FINEST_FIRST, session_precision
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.protocol.values import ValueSet
from phonerack.subjects.model.workloads.base import Workload

ALL_OUTPUTS = "*"
_NAMED_OUTPUTS = 3


def output_changes(
    old: StagedModel, new: StagedModel, tolerance: Tolerance, old_name: str, after: ValueSet | None
) -> OutputChanges:
    """Launches the old side once more on the new side's inputs, and the new side too unless `after` has its outputs."""
    from phonerack.subjects.model.files.scaling import in_terms_of
    from phonerack.subjects.model.tolerance.compare import distances  # here, because it needs numpy
    from phonerack.subjects.model.workloads.counterparts import as_expected

    is_same_model = [one.sha256 for one in old.workload.models] == [one.sha256 for one in new.workload.models]

    def unknown(why: str) -> OutputChanges:
        sentence = f"the outputs could not be compared with those of {old_name}{why}"
        return OutputChanges({}, [sentence], [] if is_same_model else [ALL_OUTPUTS])

    try:
        alike = old.workload.on_inputs_of(new.workload, old_name)
    except InputError:
        return unknown(", which takes other inputs")
    try:
        before = _outputs(old if alike is old.workload else old.with_files_of(alike))
        after = after or _outputs(new)
    except LaunchFailed as failure:  # such as outputs that are too large for the runner to return
        return unknown(f": {failure.summary}")
    before = as_expected(before, alike, new.workload)
    if not before:
        return unknown(", which has other outputs")
    moved = distances(in_terms_of(before, after, new.workload.model.facts), before)
    problems = dict(new.workload.differences(after, before, tolerance, _precision(old, new)).problems)
    if not is_same_model:
        problems |= _unpaired(alike, new.workload)
    sentences = [f"against {old_name}, output '{name}' {problem}" for name, problem in problems.items()]
    if len(sentences) > _NAMED_OUTPUTS:
        sentences[_NAMED_OUTPUTS:] = [f"against {old_name}, {len(sentences) - _NAMED_OUTPUTS} more outputs changed"]
    return OutputChanges(dict(moved), sentences, list(problems))


def _unpaired(old: Workload, new: Workload) -> dict[str, str]:
    from phonerack.subjects.model.workloads.counterparts import paired_outputs

    pairs = paired_outputs(old, new)
    gone = {name: "is gone" for name in old.outputs if name not in pairs.values()}
    return gone | {name: "is new" for name in new.outputs if name not in pairs}


def _outputs(staged: StagedModel) -> ValueSet:
    return staged.untimed(staged.session, captures=1).outputs()


def _precision(old: StagedModel, new: StagedModel) -> Precision:
    """The finer of the two models counts. Quantising a model must not widen the tolerance that it is held to."""
    stored = min((side.workload.coarsest_model.facts.precision for side in (old, new)), key=FINEST_FIRST.index)
    return max(stored, session_precision(old), session_precision(new), key=FINEST_FIRST.index)
