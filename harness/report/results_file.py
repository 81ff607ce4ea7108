"""results.jsonl: one line per result, written as each test ends."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.spec.paths import shown

Record = dict[str, Any]
FILE_NAME = "results.jsonl"
SUMMARY_NAME = "summary.md"


class ResultsFile:
    def __init__(self, folder: Path | None) -> None:
        """Without a folder, a new one is made when the first result comes."""
        self.folder = folder
        self._default_parent = Path.cwd() / "slo-results"
        if folder is not None:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                (folder / FILE_NAME).write_bytes(b"")
                (folder / SUMMARY_NAME).unlink(missing_ok=True)  # a killed run must not leave the last one's
            except OSError as error:
                raise InputError(
                    f"cannot write results to {shown(folder)}: {error.strerror}. Name another folder."
                ) from None

    def append(self, record: Record) -> None:
        if self.folder is None:
            self.folder = _new_folder(self._default_parent)
        with (self.folder / FILE_NAME).open("ab") as file:
            file.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")


def _new_folder(parent: Path) -> Path:
    stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H-%M-%SZ")
    parent.mkdir(parents=True, exist_ok=True)
    copy = 1
    while True:
        folder = parent / (stamp if copy == 1 else f"{stamp}-{copy}")
        try:
            folder.mkdir()
        except FileExistsError:
            copy += 1
        else:
            return folder
