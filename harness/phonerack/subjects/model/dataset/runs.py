"""Runs a dataset's samples on a device, in launches that are not timed."""

from __future__ import annotations

import functools
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from phonerack.devices.base import StoredFile
from phonerack.errors import DeviceFault
from phonerack.subjects.model.dataset.chunks import Chunk
from phonerack.subjects.model.dataset.scoring import as_arrays
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.launch.plan import samples_plan
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.protocol.values import ValueSet, decode, read_values, values_sha256, write_values
from phonerack.subjects.model.workloads.base import Workload, cached_values
from phonerack.support.cache import cache_dir, file_sha256, made_once
from phonerack.support.progress import Progress

_MAX_SAMPLES = 1024  # in one launch, so that there is progress to show
_MAX_OUTPUT_BYTES = 24_000_000

OutputSink = Callable[[Chunk, list[ValueSet], Workload], None]
"""Gets each chunk's outputs. After a fault of the lab it may get a chunk again."""


class SampleFailed(LaunchFailed):
    """The model ran, and then refused one sample."""

    def __init__(self, failure: LaunchFailed, index: int, message: str) -> None:
        super().__init__(failure.transcript)
        self.index, self.message = index, message


def run_samples(
    staged: StagedModel,
    session: Session,
    chunks: Sequence[Chunk],
    progress: Progress,
    bytes_per_output: float | None = None,
) -> Iterator[tuple[Chunk, list[ValueSet]]]:
    """Yields each chunk with its samples' outputs. Raises LaunchFailed.

    Unless the size of one sample's outputs is known, the first launch has only one chunk, and shows it.
    """
    waiting, total = list(chunks), chunks[-1].start + chunks[-1].count
    while waiting:
        batch = _next_batch(waiting, staged.device.max_batch_bytes, bytes_per_output)
        del waiting[: len(batch)]
        first, count = batch[0].start, sum(chunk.count for chunk in batch)
        progress(
            f"{staged.workload.model.name} on {staged.device.name}: samples {first + 1} to {first + count} of {total}"
        )
        outputs, size_bytes = _launch(staged, session, batch, count)
        bytes_per_output = size_bytes / count
        if waiting and staged.workload.state:
            staged = staged.with_files_of(_continued(staged.workload, outputs[-1]))
        for chunk in batch:
            yield chunk, outputs[chunk.start - first :][: chunk.count]


def _continued(workload: Workload, last_outputs: ValueSet) -> Workload:
    """Returns the workload of the next launch, which starts from the state that the last sample left."""
    state = {name: last_outputs[output] for name, output in workload.state.items()}
    sets = [read_values(workload.inputs)[0] | state]
    return replace(workload, inputs=cached_values(lambda: sets, values_sha256(sets), "continued"))


def _next_batch(waiting: Sequence[Chunk], max_input_bytes: float, bytes_per_output: float | None) -> list[Chunk]:
    batch: list[Chunk] = []
    count = input_bytes = 0
    for chunk in waiting:
        count += chunk.count
        input_bytes += chunk.path.stat().st_size
        has_room_for_outputs = bytes_per_output is not None and count * bytes_per_output <= _MAX_OUTPUT_BYTES
        if batch and not (has_room_for_outputs and count <= _MAX_SAMPLES and input_bytes <= max_input_bytes):
            break
        batch.append(chunk)
    return batch


def _launch(staged: StagedModel, session: Session, batch: list[Chunk], count: int) -> tuple[list[ValueSet], int]:
    request = staged.request(session, samples_plan(staged.workload, staged.timeout_s, count))
    files = [StoredFile(file_sha256(one.path), one.path, "a part of the dataset", is_evictable=True) for one in batch]
    request["samples"] = staged.files.put(files)
    try:
        content = staged.launch(request).outputs_file()
    except LaunchFailed as failure:
        if found := re.match(r"sample (\d+): (.*)", failure.message, re.DOTALL):
            raise SampleFailed(failure, batch[0].start + int(found[1]), found[2]) from None
        raise
    outputs = decode(content)
    if len(outputs) != count:
        raise DeviceFault(
            f"{staged.device.name}: the runner sent outputs for {len(outputs)} of {count} samples. Run again."
        )
    return outputs, len(content)


class KeptOutputs:
    """The outputs of a call of `run`. They wait in a temporary file, so that they need not fit in memory."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=cache_dir("work")))
        self._remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._facts: dict[int, Facts] = {}

    def keep(self, chunk: Chunk, outputs: list[ValueSet], workload: Workload) -> None:
        write_values(self._folder / str(chunk.start), outputs)
        self._facts[chunk.start] = workload.model.facts

    def each(self) -> Iterator[dict[str, Any]]:
        for start, facts in sorted(self._facts.items()):
            for outputs in decode((self._folder / str(start)).read_bytes()):
                yield as_arrays(outputs, facts)
        self._remove()


def reference_outputs(references: References, workload: Workload, chunks: Sequence[Chunk]) -> list[Path]:
    """Returns a values file of outputs for each chunk of a dataset. Raises LaunchFailed."""
    staged = functools.cache(lambda: references.staged(workload))
    runs: Iterator[tuple[Chunk, list[ValueSet]]] | None = None

    def compute(number: int, target: Path) -> None:
        nonlocal runs  # one launch runs many chunks, so the next call may find its outputs here
        first = 0 if workload.state else number
        runs = runs or run_samples(staged(), references.session_for(workload), chunks[first:], references.progress)
        write_values(target, next(outputs for chunk, outputs in runs if chunk == chunks[number]))
        staged().files.require_unchanged()

    paths, before = [], [file_sha256(workload.inputs)] if workload.state else []
    for number, chunk in enumerate(chunks):
        path = references.cache_path(workload, chunk.path, "samples", *before)
        paths.append(made_once(path, functools.partial(compute, number), references.progress))
        before = before and [path.stem]  # a stream's outputs depend on all that came before them
    return paths
