"""Scores one sample's outputs with top-1 or top-5. own_scorer.py does it with the user's own function."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from phonerack.subjects.model.files.arrays import Array, as_real, to_array
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.inputs.dataset import LABELS, Sample
from phonerack.subjects.model.protocol.values import Map, Tensor, Value, ValueSet

Label = int | str
TOP = {"top1": 1, "top5": 5}
_OWN = "Give a 'scorer' of your own, as FILE.py:FUNCTION."


class BadSample(Exception):
    """A sample cannot be scored. The message continues a sentence that begins with the sample's name."""


class Outputs(dict[str, Any]):
    """One sample's outputs, by the signature's names where the model has them. The tensors' own names work too."""

    def __init__(self, arrays: dict[str, Any], aliases: dict[str, str]) -> None:
        self._labels = {name: alias for alias, name in aliases.items()}
        super().__init__({self._labels.get(name, name): array for name, array in arrays.items()})
        self.read: set[str] = set()
        """The keys that have been asked for by name."""

    def __getitem__(self, name: str) -> Any:
        key = name if name in self else self._labels.get(name, name)
        value = super().__getitem__(key)
        self.read.add(key)
        return value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self or self._labels.get(name) in self else default


def as_arrays(outputs: ValueSet, facts: Facts) -> Outputs:
    """Returns outputs as a user's code gets them. Quantised ones become real numbers, and maps become dicts."""
    return Outputs({name: _plain(value) for name, value in as_real(outputs, facts).items()}, facts.output_aliases)


def _plain(value: Value) -> Any:
    if isinstance(value, Tensor):
        return to_array(value).copy()
    if isinstance(value, Map):
        return dict(zip(to_array(value.keys).tolist(), to_array(value.values).tolist(), strict=True))
    return None if value is None else [_plain(item) for item in value]


class Scorer(ABC):
    name: str
    identity: str
    """Changes whenever its scores could."""
    needs_inputs = False
    """Whether it looks at more of a sample than its labels."""

    def __init__(self) -> None:
        self.read: set[str] = set()
        """The outputs that it has looked at. It is empty if that is not known."""

    @abstractmethod
    def score(self, outputs: Outputs, sample: Sample) -> float | None:
        """Returns 0 to 1, or None if the sample has no label. Raises BadSample."""

    def top_class(self, outputs: Outputs) -> Label | None:
        """Returns the class that a classifier chose. Other scorers know of no classes."""
        return None

    def chance(self) -> float:
        """Returns the mean score of guessing, as far as the samples that it has scored show."""
        return 0

    def imports_sha256(self) -> str | None:
        """Returns a digest of the user's modules that it has imported."""
        return None


@dataclass(frozen=True)
class _Row:
    """An output that has a score for each class."""

    classes: list[Label] | range
    scores: Array

    @property
    def best(self) -> Label:
        return "NaN" if np.isnan(self.scores).any() else self.classes[int(np.argmax(self.scores))]


class TopK(Scorer):
    def __init__(self, name: str, ignored: Collection[str], takes_first: bool) -> None:
        """`ignored` outputs are never the classes. `takes_first` means that the user has put the others in order."""
        super().__init__()
        self.name = self.identity = name
        self._k, self._ignored, self._takes_first = TOP[name], ignored, takes_first
        self._classes = 0
        self._labels: set[Label] = set()

    def score(self, outputs: Outputs, sample: Sample) -> float | None:
        if LABELS not in sample.arrays:
            return None
        label, (chosen, row) = label_of(sample), self._answer(outputs)
        self._labels.add(label)
        if row and chosen not in (None, row.best):
            row = None  # the model's classes are not the positions of its scores
        if row and label not in row.classes:
            first, last = row.classes[0], row.classes[-1]
            raise BadSample(
                f"has the label {label!r}, but the model's classes go from {first!r} to {last!r}. Correct it."
            )
        if self._k == 1:
            return float(self.top_class(outputs) == label)
        if row is None:
            raise BadSample(f"gives no score for each class, which {self.name} needs. Use top1.")
        if len(row.classes) <= self._k:
            raise BadSample(
                f"has {len(row.classes)} classes, so any answer is among the {self.name}. Write 'scorer: top1'."
            )
        best = np.argsort(row.scores, kind="stable")[::-1][: self._k]
        return float(not np.isnan(row.scores).any() and any(row.classes[index] == label for index in best))

    def top_class(self, outputs: Outputs) -> Label:
        chosen, row = self._answer(outputs)
        if chosen is not None:
            return chosen
        if row is None:
            raise BadSample(f"gives no output that is one class, or one row of class scores. {_OWN}")
        return row.best

    def chance(self) -> float:
        return self._k / (self._classes or max(len(self._labels), 2))

    def _answer(self, outputs: Outputs) -> tuple[Label | None, _Row | None]:
        """Some classifiers, such as scikit-learn's, give the class itself before the scores."""
        chosen: dict[str, Label] = {}
        rows: dict[str, _Row] = {}
        for name, value in outputs.items():
            if name in self._ignored or (rows and self._takes_first):
                continue
            if row := _as_row(value):
                rows[name] = row
            elif not rows and isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "iuO":
                chosen[name] = value.item()
        classes, answers = set(chosen.values()), {(len(row.classes), row.best) for row in rows.values()}
        if not self._takes_first and max(len(classes), len(answers)) > 1:
            names = list(chosen if len(classes) > 1 else rows)
            raise BadSample(
                f"gives several outputs that could be the classes: {', '.join(map(repr, names))}. List the model's"
                f" outputs with the classes first, as in 'outputs: [{', '.join(reversed(names))}]'."
            )
        self.read |= {*chosen, *rows}
        row = next(iter(rows.values()), None)
        self._classes = len(row.classes) if row else 0
        return next(iter(chosen.values()), None), row


def label_of(sample: Sample) -> Label:
    """Takes a number, a name, or a one-hot row."""
    labels = sample.arrays[LABELS]
    if labels.size == 1:
        label = labels.item()
        if isinstance(label, bytes | str):
            return label.decode(errors="replace") if isinstance(label, bytes) else label
        if isinstance(label, int | float) and math.isfinite(label) and label == int(label):
            return int(label)
    elif labels.dtype.kind in "biuf" and labels.size == max(labels.shape) and labels.sum() == labels.max() == 1:
        return int(np.argmax(labels))
    raise BadSample(f"has the label {np.array2string(labels, threshold=8)}, which is not one class. {_OWN}")


def _as_row(value: Any) -> _Row | None:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        return _Row(list(value[0]), np.array(list(value[0].values())))
    if isinstance(value, np.ndarray) and value.dtype.kind not in "Oc" and value.size == max(value.shape or (0,)) > 1:
        return _Row(range(value.size), value.reshape(-1).astype(np.float64))
    return None
