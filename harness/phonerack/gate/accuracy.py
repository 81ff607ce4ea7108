"""A test's dataset: its three metrics, their intervals, and the words for a loss of accuracy."""

from __future__ import annotations

import functools
from dataclasses import asdict, replace

from phonerack.errors import InputError
from phonerack.explain.explanation import Explanation
from phonerack.explain.samples import ChangedSample, changed_samples, changed_text, wrong_layer_of
from phonerack.gate.ab import AB, OldSideUnfit
from phonerack.gate.dataset_keys import refuse_empty_gates, refuse_self_comparison, scorer_for, why_no_scores
from phonerack.gate.options import DeviceTest
from phonerack.measure.evaluation import Evaluation, Exam, ReferenceRun, Scores
from phonerack.measure.failures import Ended
from phonerack.measure.measurement import Measurement
from phonerack.measure.reference import References
from phonerack.spec.metrics import ACCURACY, AGREEMENT, DROP, METRICS, metrics_needing
from phonerack.spec.policy import Threshold
from phonerack.spec.slo import gates_on
from phonerack.spec.warnings import Warn, Warned
from phonerack.subjects.model.inputs.dataset import Dataset
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.subject import Subject
from phonerack.support.cache import digest
from phonerack.support.json_type import Json
from phonerack.verdict.accuracy import Estimate, is_chance, mean_percent, paired_points
from phonerack.verdict.changes import Change
from phonerack.verdict.limits import JudgedLimit

_RECORDED_SAMPLES = 100


class Accuracy:
    def __init__(
        self, test: DeviceTest, subject: Subject, reference: Workload | None, explanation: Explanation
    ) -> None:
        """Reads the dataset and the scorer. `reference` is the workload of the `reference` key, if there is one."""
        case, self._test, self._explanation = test.case, test, explanation
        self._given_reference, self._main = reference, subject.workload
        judged = bool(gates_on(case.keys, metrics_needing("dataset")))
        # A call of `run` is for its outputs, and its samples may have labels of any kind.
        self._is_scored = test.sink is None or judged or bool(case.keys.scorer or reference)
        dataset = Dataset(case.path(case.keys.dataset or ""), case.origin.where("dataset"))
        scorer = scorer_for(case, dataset, self._main) if self._is_scored else None
        self.exam = Exam(dataset, scorer, self._main, test.policy.tolerance)
        refuse_self_comparison(case, test.policy)
        if self._is_scored and not self.has_scores:
            refuse_empty_gates(case, dataset, self._main)
        self._no_scores = why_no_scores(dataset, self._main)
        self.warnings: list[Warned] = []
        self.details: Json = {}
        self._no_reference = "it is not measured"
        self._reference: ReferenceRun | None = None
        self._evaluation: Evaluation | None = None
        self._old_evaluation: Evaluation | None = None
        self._estimates: dict[str, Estimate] = {}

    @property
    def has_scores(self) -> bool:
        return self.exam.scorer is not None and (self.exam.scorer.needs_inputs or self.exam.dataset.has_labels())

    @property
    def identity(self) -> str:
        """Changes whenever the metrics could, for the same model on the same device."""
        scorer, reference = self.exam.scorer, self._given_reference
        return digest(self.exam.dataset.sha256(), scorer and scorer.identity, reference and reference.model.sha256)

    @property
    def is_gated(self) -> bool:
        """Whether a loss of accuracy fails the test in a comparison."""
        return self.has_scores and ACCURACY in self._test.policy.judged_metrics

    @property
    def scored_outputs(self) -> set[str]:
        """The outputs that the dataset's metrics depend on. It is complete once some samples have been scored."""
        workload, read = self._main, self.exam.scorer.read if self.exam.scorer else set()
        names = {workload.model.facts.output_aliases.get(name, name) for name in read}
        return (names or set(workload.outputs)) | workload.state_outputs

    def check_here(self, references: References) -> None:
        """Runs and scores the reference, so that a bad sample or scorer is refused before a device is used."""
        self.exam.files_for(self._main, references)
        self._reference = self._run_reference(self._main, references)
        is_drop_gated = DROP in self._test.policy.judged_metrics
        if is_drop_gated and self._given_reference and self._reference and self._is_chance(self._reference.scores):
            raise InputError(self._at_chance(self._given_reference.model.name, self._reference.scores))

    def measure(self, main: Measurement) -> None:
        references, right = main.rig.references, self._reference
        if right and right.session != references.session_for(right.workload):  # the device has another kind of CPU
            self._reference = self._run_reference(self._main, references)
        found = self._evaluation = self.exam.on_device(main.setup, references, self._reference, self._test.sink)
        self._estimates = self._add_metrics(main, found)
        scorer, reference, changed = self.exam.scorer, self._given_reference, self._changed_from_reference()
        record: Json = {
            "samples": len(self.exam.dataset.labelled),
            "dataset_sha256": self.exam.dataset.sha256(),
            "scorer": scorer and scorer.name,
            "reference": reference and reference.model.name,
            "identity": self.identity,
            "intervals": {name: [one.low, one.high] for name, one in self._estimates.items()},
        }
        self.details = {"accuracy": record} | _changed_field(changed)

    def explain(self, own: list[JudgedLimit], main: Measurement) -> None:
        """Adds warnings about the dataset's limits, and explains one that failed. It does not change a verdict."""
        for judged in own:
            limit, estimate = judged.limit, self._estimates[judged.limit.metric]
            self._warn_if_too_small(limit.metric, estimate, limit.value)
        is_for_outputs = self._test.sink is not None
        if not (is_for_outputs or self.has_scores or AGREEMENT in self._test.policy.judged_metrics):
            self.warnings.append(Warn.NOT_SHOWN.of(f"the dataset's accuracy is not measured: {self._no_scores}"))
        if failed := [judged.limit.metric for judged in own if judged.judgement.verdict == "fail"]:
            self._explanation.lines += [
                self._interval_text(name, self._estimates[name]) for name in dict.fromkeys(failed)
            ]
            if self._reference:
                name = self._given_reference.model.name if self._given_reference else "this machine's CPU"
                self._explain(self._changed_from_reference(), main, (name, self._reference.workload))

    def timing_todays_sample(self, old: Subject, references: References) -> Subject:
        """If the first sample is what is timed, the old side must time it too, or a new dataset could move latency."""
        if self._test.case.keys.inputs:
            return old
        try:
            inputs = self.exam.files_for(old.workload, references).first_inputs()
        except InputError:  # `compared` says so, unless the test has turned that comparison off
            return old
        shapes = replace(old.workload.shapes, dimensions=self._main.shapes.dimensions)
        return replace(old, workload=replace(old.workload, inputs=inputs, shapes=shapes))

    def compared(self, ab: AB, thresholds: list[Threshold]) -> list[Change]:
        """Runs today's dataset and scorer on the old side, and returns all of the A/B's changes."""
        named = {threshold.metric for threshold in thresholds} & set(metrics_needing("dataset"))
        self._old_evaluation = None
        if not named:
            return ab.changes()
        old = ab.with_old_side(functools.partial(self._evaluate_old_side, needs_reference=named != {ACCURACY}))
        self._old_evaluation = old
        assert self._evaluation is not None
        if named - {AGREEMENT} and self._is_chance(old.scores) and self._is_chance(self._evaluation.scores):
            raise InputError(self._at_chance("the old side", old.scores))
        return [self._with_interval(change, old) for change in ab.changes()]

    def describe(self, ab: AB, old_name: str, has_failed: bool) -> Json:
        """Returns fields for the record of the A/B that was just compared, and explains a loss of accuracy."""
        if self._old_evaluation is None or self._evaluation is None:
            return {}
        changed = changed_samples(self.exam, self._old_evaluation.scores, self._evaluation.scores)
        if has_failed:
            self._explain(changed, ab.new, (old_name, ab.old.setup.workload))
        return _changed_field(changed)

    def _evaluate_old_side(self, old: Measurement, needs_reference: bool) -> Evaluation:
        references = old.rig.references
        try:
            reference = self._run_reference(old.setup.workload, references) if needs_reference else None
            found = self.exam.on_device(old.setup, references, reference)
        except (InputError, Ended) as error:
            if isinstance(error, Ended) and error.finding.cause != "model":
                raise
            raise OldSideUnfit(
                f"the old side cannot run today's dataset, so its accuracy is not known. {error}\n"
                f"To compare without it, add the line 'regression: {{{ACCURACY}: off}}'."
            ) from None
        self._add_metrics(old, found)
        return found

    def _with_interval(self, change: Change, old: Evaluation) -> Change:
        assert self._evaluation is not None
        pairs = _per_sample(change.metric, self._evaluation), _per_sample(change.metric, old)
        if not all(pairs):
            return change
        estimate = paired_points(*pairs)
        if threshold := change.threshold:
            worst = -threshold.percent if threshold.higher_is_better else threshold.percent
            self._warn_if_too_small(f"the change in {change.metric}", estimate, worst)
        missable = max(-estimate.low if METRICS[change.metric].higher_is_better else estimate.high, 0)
        interval = estimate.low, estimate.high
        return replace(
            change, judgement=replace(change.judgement, interval_percent=interval, could_miss_percent=missable)
        )

    def _is_chance(self, found: Scores) -> bool:
        return bool(found.scores and self.exam.scorer and is_chance(found.scores, self.exam.scorer.chance()))

    def _at_chance(self, name: str, found: Scores) -> str:
        return (
            f"{self.exam.dataset.where}: {name} scores {mean_percent(found.scores).value:.3g} % on it, which is no"
            " better than chance, so no loss of accuracy could show. Check that the labels number the classes as the"
            " model does, and that the samples are scaled as its training data was."
        )

    def _run_reference(self, own: Workload, references: References) -> ReferenceRun | None:
        if not self._is_scored:
            return None
        workload = self._given_reference or own
        try:
            return self.exam.on_reference(workload, references)
        except LaunchFailed as failure:
            self._no_reference = f"this machine cannot run {workload.model.name}: {failure.summary}"
            if self._given_reference:
                raise InputError(f"{self._test.case.origin.where('reference')}: {self._no_reference}") from None
            return None

    def _add_metrics(self, measurement: Measurement, found: Evaluation) -> dict[str, Estimate]:
        estimates = {}
        if found.scores.scores:
            estimates[ACCURACY] = mean_percent(found.scores.scores)
        if found.scores.scores and found.reference:
            estimates[DROP] = paired_points(found.reference.scores.scores, found.scores.scores)
        if found.agrees:
            estimates[AGREEMENT] = mean_percent(found.agrees)
        reasons = {ACCURACY: self._no_scores, DROP: self._no_reference if found.scores.scores else self._no_scores}
        measurement.add_metrics(
            {name: one.value for name, one in estimates.items()}, reasons | {AGREEMENT: self._no_reference}
        )
        return estimates

    def _changed_from_reference(self) -> list[ChangedSample]:
        found = self._evaluation
        if found is None or found.reference is None:
            return []
        return changed_samples(self.exam, found.reference.scores, found.scores, found.agrees)

    def _explain(self, changed: list[ChangedSample], main: Measurement, right: tuple[str, Workload]) -> None:
        self._explanation.lines.append(changed_text(changed, len(self.exam.dataset.labelled), right[0]))
        if changed:
            search = functools.partial(wrong_layer_of, changed[0], self.exam, main.setup, right, main.rig.references)
            self._explanation.add_wrong_layer(search)

    def _warn_if_too_small(self, what: str, estimate: Estimate, limit: float) -> None:
        if estimate.covers(limit):
            text = f"the dataset is too small to tell the limit of {limit:g} from chance"
            self.warnings.append(Warn.SMALL_DATASET.of(f"{text}: {self._interval_text(what, estimate)}. Add samples."))

    def _interval_text(self, what: str, estimate: Estimate) -> str:
        interval = f"{estimate.low:.2f} to {estimate.high:.2f}"
        return f"on {len(self.exam.dataset.labelled)} samples, the 95 % interval of {what} is {interval}"


def _per_sample(metric: str, found: Evaluation) -> list[float]:
    """Returns the values whose mean the metric is, or none if it is not one of a dataset's."""
    if metric == DROP and found.reference:
        return [right - own for right, own in zip(found.reference.scores.scores, found.scores.scores, strict=True)]
    return {ACCURACY: found.scores.scores, AGREEMENT: list(map(float, found.agrees))}.get(metric, [])


def _changed_field(changed: list[ChangedSample]) -> Json:
    return {"changed_samples": {"count": len(changed), "worst": list(map(asdict, changed[:_RECORDED_SAMPLES]))}}
