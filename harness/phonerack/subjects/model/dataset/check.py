"""The check of a test's dataset: its three metrics, their intervals, and the words for a loss of accuracy."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterator
from dataclasses import asdict, replace

from phonerack.errors import HarnessError, InputError
from phonerack.interfaces.kind import ComparingCheck, DeviceTest, Draft, OldSideUnfit, Sides
from phonerack.measure.launcher import EarlyVerdict
from phonerack.measure.series import Series
from phonerack.spec.doubts import Warn
from phonerack.spec.metrics import ACCURACY, AGREEMENT, DROP, Topic, metrics_needing
from phonerack.subjects.model.dataset.changed_samples import (
    ChangedSample,
    changed_samples,
    changed_text,
    wrong_layer_of,
)
from phonerack.subjects.model.dataset.evaluation import Evaluation, ReferenceRun, ScoredDataset, Scores
from phonerack.subjects.model.dataset.own_scorer import OwnScorer
from phonerack.subjects.model.dataset.runs import OutputSink
from phonerack.subjects.model.dataset.scoring import TOP, Scorer, TopK
from phonerack.subjects.model.inputs.dataset import LABELS, Dataset, looks_like_labels
from phonerack.subjects.model.keys.test import ModelCase, ModelKeys
from phonerack.subjects.model.launch.launcher import ModelLauncher
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.subject import ModelSubject
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.cache import digest
from phonerack.support.json_type import Json
from phonerack.verdict.accuracy import Estimate, is_chance, mean_percent, paired_points
from phonerack.verdict.limits import on_one_value
from phonerack.verdict.regression import worsening

_RECORDED_SAMPLES = 100
_NAMED_EXTRAS = 5


class AccuracyCheck(ComparingCheck[ModelKeys, ModelLauncher]):
    names = ("the run of the dataset",)

    def __init__(
        self,
        test: DeviceTest[ModelKeys],
        workload: Workload,
        reference: Workload | None,
        references: References,
        sink: OutputSink | None,
        draft: Draft,
    ) -> None:
        """Runs and scores the reference, so that a bad sample or scorer is refused before a device is used.

        `reference` is the workload of that key, if the test has it. `sink` gets the outputs of a call of `run`.
        """
        super().__init__(test, draft)
        case, self._sink = test.case, sink
        self._references = references
        self._given_reference, self._main, self.is_for_caller = reference, workload, sink is not None
        # A call of `run` is for its outputs, and its samples may have labels of any kind.
        self._is_scored = not sink or bool(
            case.keys.gates_on(metrics_needing("dataset")) or case.keys.scorer or reference
        )
        dataset = Dataset(case.path(case.keys.dataset or ""), case.origin.where("dataset"))
        scorer = _scorer_for(case, dataset, workload) if self._is_scored else None
        self.scored = ScoredDataset(dataset, scorer, workload, case.keys.tolerance)
        _refuse_self_comparison(case)
        if self._is_scored and not self._has_scores:
            _refuse_empty_gates(case, dataset, workload)
        self._no_scores, self._no_reference = _why_no_scores(dataset, workload), "it is not measured"
        self._evaluation: Evaluation | None = None
        self._old_evaluation: Evaluation | None = None

        self.scored.files_for(workload, references)
        self._reference = self._run_reference(workload, references)
        is_drop_gated = DROP in test.effort.judged_metrics
        if is_drop_gated and reference and self._reference and self._is_chance(self._reference.scores):
            raise InputError(self._at_chance(reference.model.name, self._reference.scores))
        self.identity = digest(dataset.sha256(), scorer and scorer.identity, reference and reference.model.sha256)

    @property
    def is_gated(self) -> bool:
        """Whether a loss of accuracy fails the test in a comparison."""
        return self._has_scores and ACCURACY in self.test.effort.judged_metrics

    @property
    def scored_outputs(self) -> set[str]:
        """The outputs that the dataset's metrics depend on. It is complete once some samples have been scored."""
        workload, read = self._main, self.scored.scorer.read if self.scored.scorer else set()
        names = {workload.model.facts.output_aliases.get(name, name) for name in read}
        return (names or set(workload.outputs)) | set(workload.state.values())

    @contextlib.contextmanager
    def around(self, main: Series[ModelLauncher]) -> Iterator[None]:
        launcher, references, right = main.launcher, main.launcher.references, self._reference
        if right and right.session != references.session_for(right.workload):  # the device has another kind of CPU
            self._reference = self._run_reference(self._main, references)
        self._evaluation = self.scored.on_device(launcher.staged, references, self._reference, self._sink)
        estimates = self._add_metrics(launcher, self._evaluation)
        scorer, reference = self.scored.scorer, self._given_reference
        self.code_sha256 = scorer.imports_sha256() if scorer else None
        record = {
            "samples": len(self.scored.dataset.labelled),
            "dataset_sha256": self.scored.dataset.sha256(),
            "scorer": scorer and scorer.name,
            "reference": reference and reference.model.name,
            "identity": self.identity,
            "intervals": {name: [one.low, one.high] for name, one in estimates.items()},
        }
        self.draft.subject_details |= {"accuracy": record} | _changed_field(self._changed_from_reference())
        self.draft.add(self.names[0])
        self._explain_limits(estimates, launcher)
        yield

    def old_subject(self, old: ModelSubject, source: str) -> ModelSubject:
        """If the first sample is what is timed, the old side must time it too, or a new dataset could move latency."""
        if self.test.case.keys.inputs or source == "baseline":  # a baseline has today's dataset already
            return old
        try:
            inputs = self.scored.files_for(old.workload, self._references).first_inputs()
        except InputError:  # `compare` says so, unless the test has turned that comparison off
            return old
        shapes = replace(old.workload.shapes, dimensions=self._main.shapes.dimensions)
        return replace(old, workload=replace(old.workload, inputs=inputs, shapes=shapes))

    def compare(self, sides: Sides[ModelLauncher]) -> dict[str, Estimate]:
        """Runs today's dataset and scorer on the old side."""
        gated = {one.metric.name: one for one in sides.thresholds if one.metric.topic is Topic.ACCURACY}
        self._old_evaluation = None
        if not gated:
            return {}
        sides.patiently(functools.partial(self._evaluate_old_side, sides, needs_reference=gated.keys() != {ACCURACY}))
        old, new = self._old_evaluation, self._evaluation
        assert old is not None
        assert new is not None
        if gated.keys() - {AGREEMENT} and self._is_chance(old.scores) and self._is_chance(new.scores):
            raise InputError(self._at_chance("the old side", old.scores))
        pairs = {name: (_per_sample(name, new), _per_sample(name, old)) for name in metrics_needing("dataset")}
        intervals = {name: paired_points(*pair) for name, pair in pairs.items() if all(pair)}
        for name, threshold in gated.items():
            if name in intervals:
                worst = worsening(threshold.percent, threshold.metric.higher_is_better, is_difference=True)
                self._warn_if_too_small(f"the change in {name}", intervals[name], worst)
        return intervals

    def explain(self, sides: Sides[ModelLauncher], failed: Collection[Topic]) -> None:
        if self._old_evaluation and self._evaluation:
            changed = changed_samples(self.scored, self._old_evaluation.scores, self._evaluation.scores)
            sides.record.update(_changed_field(changed))
            if Topic.ACCURACY in failed:
                self._explain(changed, sides.new.launcher, (sides.old_name, sides.old.launcher.staged.workload))

    @property
    def _has_scores(self) -> bool:
        scorer = self.scored.scorer
        return scorer is not None and (scorer.needs_inputs or self.scored.dataset.has_labels())

    def _explain_limits(self, estimates: dict[str, Estimate], launcher: ModelLauncher) -> None:
        """Warns of the dataset's limits, and explains one that failed. This does not change a verdict."""
        judged = on_one_value(self.test.limits, {name: estimate.value for name, estimate in estimates.items()})
        for limit in (one.limit for one in judged):
            self._warn_if_too_small(limit.metric.name, estimates[limit.metric.name], limit.value)
        if not (self.is_for_caller or self._has_scores or AGREEMENT in self.test.effort.judged_metrics):
            text = f"the dataset's accuracy is not measured: {self._no_scores}"
            self.draft.warnings.append(Warn.NOT_SHOWN.of(text))
        if failed := dict.fromkeys(one.limit.metric.name for one in judged if one.judgement.verdict == "fail"):
            self.draft.explanation += [self._interval_text(name, estimates[name]) for name in failed]
            if self._reference:
                name = self._given_reference.model.name if self._given_reference else "this machine's CPU"
                self._explain(self._changed_from_reference(), launcher, (name, self._reference.workload))

    def _evaluate_old_side(self, sides: Sides[ModelLauncher], needs_reference: bool) -> None:
        old, references = sides.old.launcher, sides.new.launcher.references
        try:
            reference = self._run_reference(old.staged.workload, references) if needs_reference else None
            self._old_evaluation = self.scored.on_device(old.staged, references, reference)
        except (InputError, EarlyVerdict) as error:
            if isinstance(error, EarlyVerdict) and error.finding.cause != "model":
                raise
            raise OldSideUnfit(
                f"the old side cannot run today's dataset, so its accuracy is not known. {error}\n"
                f"To compare without it, add the line 'regression: {{{ACCURACY}: off}}'."
            ) from None
        self._add_metrics(old, self._old_evaluation)

    def _is_chance(self, found: Scores) -> bool:
        return bool(found.scores and self.scored.scorer and is_chance(found.scores, self.scored.scorer.chance()))

    def _at_chance(self, name: str, found: Scores) -> str:
        return (
            f"{self.scored.dataset.where}: {name} scores {mean_percent(found.scores).value:.3g} % on it, which is no"
            " better than chance, so no loss of accuracy could show. Check that the labels number the classes as the"
            " model does, and that the samples are scaled as its training data was."
        )

    def _run_reference(self, own: Workload, references: References) -> ReferenceRun | None:
        if not self._is_scored:
            return None
        workload = self._given_reference or own
        try:
            return self.scored.on_reference(workload, references)
        except LaunchFailed as failure:
            self._no_reference = f"this machine cannot run {workload.model.name}: {failure.summary}"
            if self._given_reference:
                raise InputError(f"{self.test.case.origin.where('reference')}: {self._no_reference}") from None
            return None

    def _add_metrics(self, launcher: ModelLauncher, found: Evaluation) -> dict[str, Estimate]:
        estimates = {}
        if found.scores.scores:
            estimates[ACCURACY] = mean_percent(found.scores.scores)
        if found.scores.scores and found.reference:
            estimates[DROP] = paired_points(found.reference.scores.scores, found.scores.scores)
        if found.agrees:
            estimates[AGREEMENT] = mean_percent(found.agrees)
        reasons = {ACCURACY: self._no_scores, DROP: self._no_reference if found.scores.scores else self._no_scores}
        values = {name: one.value for name, one in estimates.items()}
        launcher.add_metrics(values, reasons | {AGREEMENT: self._no_reference})
        return estimates

    def _changed_from_reference(self) -> list[ChangedSample]:
        found = self._evaluation
        if found is None or found.reference is None:
            return []
        return changed_samples(self.scored, found.reference.scores, found.scores, found.agrees)

    def _explain(self, changed: list[ChangedSample], launcher: ModelLauncher, right: tuple[str, Workload]) -> None:
        """Only the first search that finds a wrong layer is made."""
        draft = self.draft
        draft.explanation.append(changed_text(changed, len(self.scored.dataset.labelled), right[0]))
        if changed and "first_wrong_layer" not in draft.subject_details:
            with draft.explaining(), contextlib.suppress(HarnessError, LaunchFailed):
                line, record = wrong_layer_of(changed[0], self.scored, launcher.staged, right, launcher.references)
                draft.explanation += [line] if line else []
                draft.subject_details |= {"first_wrong_layer": record} if record else {}

    def _warn_if_too_small(self, what: str, estimate: Estimate, limit: float) -> None:
        if estimate.covers(limit):
            text = f"the dataset is too small to tell the limit of {limit:g} from chance"
            self.draft.warnings.append(
                Warn.SMALL_DATASET.of(f"{text}: {self._interval_text(what, estimate)}. Add samples.")
            )

    def _interval_text(self, what: str, estimate: Estimate) -> str:
        interval = f"{estimate.low:.2f} to {estimate.high:.2f}"
        return f"on {len(self.scored.dataset.labelled)} samples, the 95 % interval of {what} is {interval}"


def _per_sample(metric: str, found: Evaluation) -> list[float]:
    """Returns the values whose mean the metric is, or none if it is not one of a dataset's."""
    if metric == DROP and found.reference:
        return [right - own for right, own in zip(found.reference.scores.scores, found.scores.scores, strict=True)]
    return {ACCURACY: found.scores.scores, AGREEMENT: list(map(float, found.agrees))}.get(metric, [])


def _changed_field(changed: list[ChangedSample]) -> Json:
    return {"changed_samples": {"count": len(changed), "worst": list(map(asdict, changed[:_RECORDED_SAMPLES]))}}


def _scorer_for(case: ModelCase, dataset: Dataset, workload: Workload) -> Scorer | None:
    name = case.keys.scorer or ("top1" if dataset.has_labels() else None)
    if name is None:
        return None
    if name not in TOP:
        return OwnScorer(name, case.path, case.origin.where("scorer"))
    aliases, state = workload.model.facts.output_aliases, set(workload.state.values())
    state |= {alias for alias in aliases if aliases[alias] in state}
    return TopK(name, ignored=state, takes_first=case.keys.outputs is not None)


def _refuse_self_comparison(case: ModelCase) -> None:
    """Without a reference, the drop and the agreement are those of the model with itself, however bad it is."""
    in_use = {*case.keys.maxima(), *case.keys.min, *(threshold.metric.name for threshold in case.keys.thresholds())}
    gates = [(key, metric) for key, metric in case.keys.gates_on([DROP, AGREEMENT]) if metric in in_use]
    if gates and not case.keys.reference:
        raise InputError(
            f"{case.origin.where(*gates[0])}: without a 'reference', {gates[0][1]} compares the model with itself, so"
            " any model would pass. Add the line 'reference: ORIGINAL_MODEL'. To gate only the error that the device"
            f" adds, write 'reference: {case.keys.model}'."
        )


def _refuse_empty_gates(case: ModelCase, dataset: Dataset, workload: Workload) -> None:
    """Raises InputError if the user seems to count on scores from a dataset that gives none."""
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


def _why_no_scores(dataset: Dataset, workload: Workload) -> str:
    extras = ", ".join(map(repr, _extras(dataset, workload)[:_NAMED_EXTRAS]))
    found = f". Besides the inputs, it has {extras}" if extras else ""
    return f"it needs '{LABELS}' in the dataset, or a 'scorer' of your own{found}"


def _extras(dataset: Dataset, workload: Workload) -> list[str]:
    facts = workload.model.facts
    return dataset.besides({*facts.inputs, *facts.defaults, *facts.input_aliases})
