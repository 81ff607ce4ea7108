"""The check of a model's outputs: against `expected`, its `reference` or itself, and against an A/B's old side."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol, cast

from phonerack.errors import HarnessError, InputError
from phonerack.interfaces.kind import DeviceTest, Draft, OutputChanges, OutputsCheck, Sides
from phonerack.measure.series import Series
from phonerack.subjects.model.backends.models import find_model
from phonerack.subjects.model.files.facts import FINEST_FIRST, Precision
from phonerack.subjects.model.keys.test import ModelCase, ModelKeys
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.launch.launcher import ModelLauncher
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.outputs.judge import OutputJudge, Right, session_precision
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.protocol.values import ValueSet
from phonerack.subjects.model.subject import ModelSubject
from phonerack.subjects.model.workloads.base import Workload
from phonerack.verdict.evidence import CouldNotCheck, Finding

_NOTHING_JUDGED = (
    "Nothing checked whether the new outputs are right. For that, add real samples with 'dataset: eval.npz', and give"
    " them labels or a 'scorer', or name the original model as 'reference'."
)
_NOT_SCORED = "The scorer does not read that output. To have it checked, name the original model as 'reference'."
_ALL_OUTPUTS = "*"
_NAMED_OUTPUTS = 3


class Scoring(Protocol):
    """What judges some of the outputs on a dataset."""

    is_for_caller: bool

    @property
    def is_gated(self) -> bool: ...

    @property
    def scored_outputs(self) -> set[str]: ...


class ModelOutputsCheck(OutputsCheck[ModelKeys, ModelLauncher]):
    def __init__(
        self,
        test: DeviceTest[ModelKeys],
        workload: Workload,
        reference: Workload | None,
        references: References,
        scoring: Scoring | None,
        draft: Draft,
    ) -> None:
        super().__init__(test, draft)
        keys = test.case.keys
        self._tolerance, self._scoring, self._right = keys.tolerance, scoring, None
        has_other_reference = reference is not None and reference.model.sha256 != workload.model.sha256
        self._is_judged_otherwise = bool(not keys.check_outputs or keys.expected or has_other_reference)
        if keys.check_outputs:
            scored = scoring.scored_outputs if scoring else None
            self._right = _right_outputs(test.case, workload, reference, references, scored)
            self.names = ["the check of the outputs"]

    @contextlib.contextmanager
    def around(self, main: Series[ModelLauncher]) -> Iterator[None]:
        """Outputs that were wrong stay wrong, whatever ends the test later."""
        if self._right is None:
            yield
            return
        judge = OutputJudge(main.launcher.staged, main.launcher.references, self._tolerance, self._right)
        main.launcher.add(judge)
        try:
            yield
        finally:
            self.draft.doubts += judge.doubts
            if judge.problems:
                self._report_wrong(judge)
            elif judge.last is not None:
                self.draft.add(self.names[0])

    def changes(self, sides: Sides[ModelLauncher]) -> OutputChanges:
        old, new = sides.old.launcher, sides.new.launcher
        checked = judge.last if (judge := new.feature(OutputJudge)) else None
        return _output_changes(old.staged, new.staged, self._tolerance, sides.old_name, checked)

    def why_unjudged(self, names: list[str]) -> str | None:
        if self._is_judged_otherwise or (self._scoring and self._scoring.is_for_caller):
            return None
        if not (self._scoring and self._scoring.is_gated):
            return _NOTHING_JUDGED
        return _NOT_SCORED if set(names) - {_ALL_OUTPUTS, *self._scoring.scored_outputs} else None

    def _report_wrong(self, judge: OutputJudge) -> None:
        # These need numpy, which a test that passes may never load.
        from phonerack.subjects.model.outputs.blame import too_sensitive, why_wrong

        draft, lines = self.draft, judge.problem_lines()
        if reason := too_sensitive(judge):
            draft.evidence.append((self.names[0], CouldNotCheck("input", reason)))
            return
        older = ((name, cast(ModelSubject, subject()).workload) for name, subject in draft.old_subjects.items())
        try:
            with draft.explaining(), contextlib.suppress(HarnessError, LaunchFailed):
                for line in why_wrong(judge, older, draft.subject_details):
                    lines.append(line)
        finally:  # they are wrong even if we never learn why, or run out of time
            draft.add(self.names[0], [Finding("fail", "output", "\n".join(lines))])


def reference_of(test: DeviceTest[ModelKeys], workload: Workload) -> Workload | None:
    """Returns the same work for the `reference` model, if the test names one. Raises InputError."""
    case = test.case
    if case.keys.reference is None:
        return None
    where = case.origin.where("reference")
    model = find_model(case.keys.reference, where, case.path, test.progress)
    return replace(workload.counterpart(model, case, where), custom_ops=workload.custom_ops)


def _right_outputs(
    case: ModelCase, workload: Workload, reference: Workload | None, references: References, scored: set[str] | None
) -> Right:
    """`scored` are the outputs that the dataset judges, if it has been read. The reference is for the other ones."""
    if case.keys.expected:
        return Right(file=workload.read_expected(case.path(case.keys.expected), case.origin.where("expected")))
    if case.keys.dataset and scored is None:  # a pool's second phone does not run it
        scored = set(workload.outputs)
    if reference is None or (scored or set()) >= set(workload.outputs):
        return Right(scored=frozenset(scored or ()))
    try:
        references.outputs(reference.for_reference())
    except LaunchFailed as failure:
        raise InputError(
            f"{case.origin.where('reference')}: this machine cannot run {reference.model.name}: {failure.summary}\n"
            "Name a model that it can run, or give 'inputs' and 'expected'."
        ) from None
    return Right(model=reference, scored=frozenset(scored or ()))


def _output_changes(
    old: StagedModel, new: StagedModel, tolerance: Tolerance, old_name: str, after: ValueSet | None
) -> OutputChanges:
    """Launches the old side once more on the new side's inputs, and the new side too unless `after` has its outputs."""
    from phonerack.subjects.model.files.arrays import in_terms_of
    from phonerack.subjects.model.tolerance.compare import distances  # here, because it needs numpy
    from phonerack.subjects.model.workloads.counterparts import as_expected

    is_same_model = [one.sha256 for one in old.workload.models] == [one.sha256 for one in new.workload.models]

    def unknown(why: str) -> OutputChanges:
        sentence = f"the outputs could not be compared with those of {old_name}{why}"
        return OutputChanges({}, [sentence], [] if is_same_model else [_ALL_OUTPUTS])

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
