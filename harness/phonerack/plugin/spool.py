"""Holds each finished call's result until pytest reports it.

pytest reports nothing for a test that is interrupted, and xdist's controller stops listening to its workers. So the
results also wait in a temporary folder, where the controller finds those that never arrived.
"""

from __future__ import annotations

import json
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from phonerack.report.results_file import Record
from phonerack.support.cache import replacing


@dataclass(frozen=True)
class Spool:
    folder: Path

    def put(self, record: Record) -> str:
        """Returns the name under which the record waits."""
        name = f"{time.time_ns()}-{uuid.uuid4().hex}.json"
        # This is only a spare copy, and a worker on another machine has no such folder.
        with suppress(OSError), replacing(self.folder / name) as partial:
            partial.write_text(json.dumps(record), encoding="utf-8")
        return name

    def discard(self, names: list[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)

    def left_over(self) -> dict[str, Record]:
        """Returns the records that still wait, by their names, oldest first."""
        return {path.name: json.loads(path.read_bytes()) for path in sorted(self.folder.glob("[0-9]*.json"))}
