"""Names the samples of a dataset that changed, and takes the worst to the search for the first wrong layer."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from phonerack.subjects.model.dataset.evaluation import ScoredDataset, Scores
from phonerack.subjects.model.dataset.scoring import Label, label_of
from phonerack.subjects.model.inputs.dataset import LABELS
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.outputs.judge import precision_of
from phonerack.subjects.model.outputs.layers import Truth, first_wrong_layer, has_searchable_layers
from phonerack.subjects.model.protocol.values import write_values
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.counterparts import as_expected
from phonerack.support.cache import cache_dir
from phonerack.support.json_type import Json

_NAMED = 8


@dataclass(frozen=True)
class ChangedSample:
    """A sample on which the tested model and an earlier one differ. What the scorer does not give is None."""

    index: int
    name: str
    label: Label | None
    old_class: Label | None
    new_class: Label | None
    old_score: float | None
    new_score: float | None

    @property
    def loss(self) -> float:
        return (self.old_score or 0) - (self.new_score or 0)

    def __str__(self) -> str:
        if self.new_class is not None:
            label = "" if self.label is None else f", labelled {self.label!r}"
            return f"{self.name} (class {self.old_class!r} to {self.new_class!r}{label})"
        if self.loss:
            return f"{self.name} (score {self.old_score:.3g} to {self.new_score:.3g})"
        return self.name


def changed_samples(
    scored: ScoredDataset, old: Scores, new: Scores, agrees: Sequence[bool] = ()
) -> list[ChangedSample]:
    """Returns them with the largest loss of score first."""
    found = []
    for sample in scored.dataset.labelled:
        at = sample.index
        old_class, new_class = (old.classes[at], new.classes[at]) if new.classes else (None, None)
        old_score, new_score = (old.scores[at], new.scores[at]) if new.scores else (None, None)
        if (old_class, old_score) != (new_class, new_score) or (agrees and not agrees[at]):
            label = label_of(sample) if new.classes and LABELS in sample.arrays else None
            found.append(ChangedSample(at, sample.name, label, old_class, new_class, old_score, new_score))
    return sorted(found, key=lambda sample: -sample.loss)


def changed_text(changed: list[ChangedSample], count: int, other: str) -> str:
    if not changed:
        return f"all {count} samples give what they give on {other}"
    more = f"; and {len(changed) - _NAMED} more" if len(changed) > _NAMED else ""
    return f"{len(changed)} of {count} samples differ from {other}: {'; '.join(map(str, changed[:_NAMED]))}{more}"


def wrong_layer_of(
    sample: ChangedSample,
    scored: ScoredDataset,
    staged: StagedModel,
    right: tuple[str, Workload],
    references: References,
) -> tuple[str, Json | None]:
    """Returns a line for the message, and its record. `right` is the name of a model that was right, and that model."""
    name, earlier = right
    if not (has_searchable_layers(staged.workload) and has_searchable_layers(earlier)):
        return "", None
    references.progress(f"looking for the first wrong layer on {sample.name}")
    with tempfile.TemporaryDirectory(dir=cache_dir("work")) as folder:

        def on_sample(workload: Workload, file_name: str) -> Workload:
            write_values(Path(folder, file_name), [scored.files_for(workload, references).inputs_of(sample.index)])
            return replace(workload, inputs=Path(folder, file_name), shapes=replace(workload.shapes, dimensions={}))

        tested, truth = staged.with_files_of(on_sample(staged.workload, "new")), on_sample(earlier, "old")
        expected = as_expected(references.outputs(truth)[0], earlier, staged.workload)
        actual = tested.untimed(tested.session, captures=1).outputs()
        wrong = {output: actual[output] for output in expected if actual[output] != expected[output]}
        if not wrong:
            return "", None
        precision = precision_of(staged, earlier.model)
        line, record = first_wrong_layer(tested, Truth.computed(name, references, truth), wrong, expected, precision)
    return line and f"on {sample.name}, {line}", record and record | {"sample": sample.index}
