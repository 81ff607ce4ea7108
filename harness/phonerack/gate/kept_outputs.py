"""The outputs of a call of `run`. They wait in a temporary file, so that a large dataset's need not fit in memory."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.protocol.values import ValueSet, decode, write_values
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.chunk import Chunk
from phonerack.support.cache import cache_dir


class KeptOutputs:
    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=cache_dir("work")))
        self._remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._facts: dict[int, Facts] = {}

    def keep(self, chunk: Chunk, outputs: list[ValueSet], workload: Workload) -> None:
        write_values(self._folder / str(chunk.start), outputs)
        self._facts[chunk.start] = workload.model.facts

    def each(self) -> Iterator[dict[str, Any]]:
        from phonerack.subjects.model.tolerance.scoring import as_arrays

        for start, facts in sorted(self._facts.items()):
            for outputs in decode((self._folder / str(start)).read_bytes()):
                yield as_arrays(outputs, facts)
        self._remove()
