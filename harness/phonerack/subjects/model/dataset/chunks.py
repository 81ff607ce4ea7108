"""A dataset as values files that one model can take. They are chunks, so that no device needs all of it at once."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.inputs.dataset import Dataset
from phonerack.subjects.model.inputs.fitting import as_inputs, fitted, following
from phonerack.subjects.model.protocol.values import Tensor, ValueSet, read_values, values_sha256, write_values
from phonerack.subjects.model.workloads.base import cached_values
from phonerack.support.cache import cache_dir, code_sha256, digest, file_sha256, made_once
from phonerack.support.progress import Progress


@dataclass(frozen=True)
class Chunk:
    path: Path
    """A values file with one set of inputs for each sample."""
    start: int
    count: int


CHUNK_BYTES = 8_000_000
CHUNK_SAMPLES = 128  # small inputs can have large outputs, and a chunk's outputs come back in one piece
T = TypeVar("T")


@dataclass(frozen=True)
class SampleFiles:
    chunks: list[Chunk]
    shapes: dict[str, list[int]] | None
    """The shape of each input, if all samples have the same."""

    @classmethod
    def of(
        cls, dataset: Dataset, facts: Facts, fixed: ValueSet, known_as: Mapping[str, str] | None, progress: Progress
    ) -> SampleFiles:
        """Checks every sample against the model. `fixed` has the inputs that are the same for all of them."""
        types = {name: [str(kind), facts.scales.get(name)] for name, kind in (facts.inputs | facts.defaults).items()}
        # The model's weights are not in the key, so two versions of a model share their chunks.
        key = digest(code_sha256(), dataset.sha256(), types, facts.input_aliases, values_sha256([fixed]), known_as)
        folder = cache_dir("datasets") / key
        groups = functools.partial(_groups, dataset, facts, fixed, known_as)

        def write_index(target: Path) -> None:
            progress("reading the dataset")
            counts, shapes = [], set()
            for number, group in enumerate(groups()):
                made_once(folder / f"{number}.values", functools.partial(write_values, sets=group))
                counts.append(len(group))
                shapes |= {json.dumps(shapes_of(values), sort_keys=True) for values in group}
            common = json.loads(shapes.pop()) if len(shapes) == 1 else None
            target.write_text(json.dumps({"counts": counts, "shapes": common}), encoding="utf-8")

        index = json.loads(made_once(folder / "index.json", write_index, progress).read_bytes())
        group_at, chunks, start = _in_order(groups()), [], 0
        for number, count in enumerate(index["counts"]):
            path = made_once(folder / f"{number}.values", functools.partial(_write_group, group_at, number))
            chunks.append(Chunk(path, start, count))
            start += count
        return cls(chunks, index["shapes"])

    def first_inputs(self) -> Path:
        """Returns a values file with only the first sample."""
        return cached_values(lambda: [self.inputs_of(0)], file_sha256(self.chunks[0].path), "first sample")

    def inputs_of(self, index: int) -> ValueSet:
        chunk = next(chunk for chunk in self.chunks if index < chunk.start + chunk.count)
        return read_values(chunk.path)[index - chunk.start]


def _in_order(items: Iterator[T]) -> Callable[[int], T]:
    """Returns a function that gives the item of a number, for numbers that only ever rise."""
    numbered = enumerate(items)
    return lambda wanted: next(item for number, item in numbered if number == wanted)


def _write_group(group_at: Callable[[int], list[ValueSet]], number: int, target: Path) -> None:
    write_values(target, group_at(number))


def _groups(
    dataset: Dataset, facts: Facts, fixed: ValueSet, known_as: Mapping[str, str] | None
) -> Iterator[list[ValueSet]]:
    group: list[ValueSet] = []
    size_bytes = 0
    for sample in dataset.samples():
        arrays = fitted(sample.arrays, facts, fixed, f"{dataset.where}: {sample.name}", known_as)
        values = as_inputs(arrays, facts) | following(fixed, arrays, facts)
        sample_bytes = sum(len(value.data) for value in values.values() if isinstance(value, Tensor))
        if group and (size_bytes + sample_bytes > CHUNK_BYTES or len(group) == CHUNK_SAMPLES):
            yield group
            group, size_bytes = [], 0
        group.append(values)
        size_bytes += sample_bytes
    yield group


def shapes_of(values: ValueSet) -> dict[str, list[int]]:
    return {name: list(value.shape) for name, value in values.items() if isinstance(value, Tensor)}
