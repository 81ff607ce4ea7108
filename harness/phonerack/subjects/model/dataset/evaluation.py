"""A dataset's samples on a device and on the reference, scored on this machine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from phonerack.errors import InputError, Unavailable
from phonerack.measure.launcher import EarlyVerdict
from phonerack.subjects.model.dataset.chunks import Chunk, SampleFiles, shapes_of
from phonerack.subjects.model.dataset.runs import OutputSink, SampleFailed, reference_outputs, run_samples
from phonerack.subjects.model.dataset.scoring import BadSample, Label, Scorer, as_arrays
from phonerack.subjects.model.inputs.dataset import Dataset, Sample
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.launch.failures import blaming
from phonerack.subjects.model.launch.placement import proven_placement
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.outputs.judge import precision_of
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import brief
from phonerack.subjects.model.protocol.values import ValueSet, read_values
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.counterparts import as_expected, paired_inputs
from phonerack.verdict.evidence import Finding


@dataclass
class Scores:
    """One model's results, with an entry for each sample. A list is empty if the scorer does not give it."""

    scores: list[float] = field(default_factory=list)
    classes: list[Label] = field(default_factory=list)


@dataclass(frozen=True)
class ReferenceRun:
    workload: Workload
    session: Session
    outputs: list[Path]
    """A values file for each of its chunks."""
    scores: Scores

    def each(self) -> Iterator[ValueSet]:
        for path in self.outputs:
            yield from read_values(path)


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    reference: ReferenceRun | None
    agrees: list[bool]
    """For each sample, whether the device gave the reference's answer. Empty without a reference."""


class ScoredDataset:
    """A test's dataset and scorer. Any version of its model can be scored with them."""

    def __init__(self, dataset: Dataset, scorer: Scorer | None, main: Workload, tolerance: Tolerance) -> None:
        self.dataset, self.scorer, self._main, self._tolerance = dataset, scorer, main, tolerance
        self._files: dict[tuple[str, Path], SampleFiles] = {}

    def files_for(self, workload: Workload, references: References) -> SampleFiles:
        """Raises InputError if a sample does not fit the model."""
        key = workload.model.sha256, workload.inputs
        if key not in self._files:
            self._files[key] = self._write_files(workload, references)
        return self._files[key]

    def _write_files(self, workload: Workload, references: References) -> SampleFiles:
        facts, main = workload.model.facts, self._main
        pairs = paired_inputs(facts, main.model.facts)
        own, todays = read_values(workload.inputs)[0], read_values(main.inputs)[0]
        # Another version of the model keeps its own `values`, and gets today's for the inputs that it had none for.
        fixed = {name: todays[other] for name, other in pairs.items() if other in main.constant}
        fixed |= {name: own[name] for name in workload.constant}
        known_as = {name: main.model.facts.input_label(other) for name, other in pairs.items() if name != other}
        is_alike = (facts.inputs, facts.scales) == (main.model.facts.inputs, main.model.facts.scales)
        is_as_given = is_alike and not known_as and fixed.keys() == set(main.constant)
        return SampleFiles.of(self.dataset, facts, fixed, None if is_as_given else known_as, references.progress)

    def on_reference(self, workload: Workload, references: References) -> ReferenceRun:
        """Raises InputError for a bad sample or scorer, and LaunchFailed if this machine cannot run the model."""
        try:
            outputs = reference_outputs(references, workload, self.files_for(workload, references).chunks)
        except SampleFailed as failure:
            raise InputError(
                f"{self.dataset.where}: {workload.model.name} rejects {self.dataset.labelled[failure.index].name}:"
                f" {brief(failure.message)}\nCorrect that sample, or leave it out."
            ) from None
        run, samples = ReferenceRun(workload, references.session_for(workload), outputs, Scores()), self._samples()
        if self.scorer:
            for outputs_of_one in run.each():
                self._score(outputs_of_one, workload, next(samples), run.scores)
        return run

    def on_device(
        self,
        staged: StagedModel,
        references: References,
        reference: ReferenceRun | None,
        sink: OutputSink | None = None,
    ) -> Evaluation:
        """Raises EarlyVerdict if the model fails there."""
        workload, samples, found = staged.workload, self._samples(), Evaluation(Scores(), reference, [])
        right = reference.each() if reference else None
        size_bytes = (
            sum(path.stat().st_size for path in reference.outputs) / len(self.dataset.labelled) if reference else None
        )
        files = self.files_for(workload, references)
        staged = _fit_for(files, staged, references)
        runs = run_samples(staged, staged.session, files.chunks, references.progress, size_bytes)
        for chunk, outputs in self._blaming(runs, staged, references):
            if sink:
                sink(chunk, outputs, workload)
            for of_one in outputs:
                if self.scorer:
                    self._score(of_one, workload, next(samples), found.scores)
                if reference and right and not reference.scores.classes:
                    found.agrees.append(self._is_within_tolerance(of_one, next(right), staged, reference.workload))
        if reference and reference.scores.classes:
            found.agrees.extend(
                one == other for one, other in zip(found.scores.classes, reference.scores.classes, strict=True)
            )
        return found

    def _blaming(
        self, runs: Iterator[tuple[Chunk, list[ValueSet]]], staged: StagedModel, references: References
    ) -> Iterator[tuple[Chunk, list[ValueSet]]]:
        with blaming(staged, references):
            try:
                yield from runs
            except SampleFailed as failure:
                if failure.kind != "run":
                    raise
                what = (
                    f"{staged.workload.model.name} failed on {self.dataset.labelled[failure.index].name} of the dataset"
                )
                raise EarlyVerdict(
                    Finding("fail", "model", f"{staged.device.name}: {what}: {brief(failure.message)}")
                ) from None

    def _samples(self) -> Iterator[Sample]:
        return self.dataset.samples() if self.scorer and self.scorer.needs_inputs else iter(self.dataset.labelled)

    def _score(self, outputs: ValueSet, workload: Workload, sample: Sample, into: Scores) -> None:
        assert self.scorer is not None
        # A scorer knows the outputs by the names that the tested model gives them.
        arrays = as_arrays(as_expected(outputs, workload, self._main), self._main.model.facts)
        try:
            score, top_class = self.scorer.score(arrays, sample), self.scorer.top_class(arrays)
        except BadSample as problem:
            raise InputError(f"{self.dataset.where}: {sample.name} {problem}") from None
        if score is not None:
            into.scores.append(score)
        if top_class is not None:
            into.classes.append(top_class)

    def _is_within_tolerance(
        self, outputs: ValueSet, right: ValueSet, staged: StagedModel, reference: Workload
    ) -> bool:
        expected, precision = as_expected(right, reference, staged.workload), precision_of(staged, reference.model)
        return not staged.workload.differences(outputs, expected, self._tolerance, precision).problems


def _fit_for(files: SampleFiles, staged: StagedModel, references: References) -> StagedModel:
    """The timed session fixes the model's free dimensions. Samples of other shapes need one that leaves them free."""
    workload = staged.workload
    if not staged.session.dimensions or files.shapes == shapes_of(read_values(workload.inputs)[0]):
        return staged
    free = staged.with_files_of(replace(workload, shapes=replace(workload.shapes, dimensions={})))
    if free.subject.provider != "cpu":  # an accelerator may take nothing now, and the CPU's accuracy is not its own
        try:
            proven_placement(free, references)
        except EarlyVerdict as end:
            if not end.refusal:
                raise
            raise Unavailable(
                f"the dataset's samples need free dimensions, and with those {end.refusal}\nPad the samples to the"
                " shape of the timed inputs, or leave this provider out."
            ) from None
    return free
