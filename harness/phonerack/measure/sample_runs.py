"""Runs a dataset's samples on a device, in launches that are not timed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from phonerack.errors import DeviceFault
from phonerack.measure.plan import samples_plan
from phonerack.measure.setup import Setup
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.protocol.values import ValueSet, decode
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.chunk import Chunk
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
    setup: Setup, session: Session, chunks: Sequence[Chunk], progress: Progress, bytes_per_output: float | None = None
) -> Iterator[tuple[Chunk, list[ValueSet]]]:
    """Yields each chunk with its samples' outputs. Raises LaunchFailed.

    Unless the size of one sample's outputs is known, the first launch has only one chunk, and shows it.
    """
    waiting, total = list(chunks), chunks[-1].start + chunks[-1].count
    while waiting:
        batch = _next_batch(waiting, setup.device.max_sample_bytes, bytes_per_output)
        del waiting[: len(batch)]
        first, count = batch[0].start, sum(chunk.count for chunk in batch)
        progress(
            f"{setup.workload.model.name} on {setup.device.name}: samples {first + 1} to {first + count} of {total}"
        )
        outputs, size_bytes = _launch(setup, session, batch, count)
        bytes_per_output = size_bytes / count
        if waiting and setup.workload.has_state:
            setup = setup.with_workload(setup.workload.continued(outputs[-1]))
        for chunk in batch:
            yield chunk, outputs[chunk.start - first :][: chunk.count]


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


def _launch(setup: Setup, session: Session, batch: list[Chunk], count: int) -> tuple[list[ValueSet], int]:
    request = setup.request(session, samples_plan(setup.workload, setup.timeout_s, count))
    request["samples"] = setup.stage_samples([chunk.path for chunk in batch])
    request["requires"].append("samples")
    try:
        content = setup.launch(request).outputs_file()
    except LaunchFailed as failure:
        if found := re.match(r"sample (\d+): (.*)", failure.message, re.DOTALL):
            raise SampleFailed(failure, batch[0].start + int(found[1]), found[2]) from None
        raise
    outputs = decode(content)
    if len(outputs) != count:
        raise DeviceFault(
            f"{setup.device.name}: the runner sent outputs for {len(outputs)} of {count} samples. Run again."
        )
    return outputs, len(content)
