"""A run or a history, as the rows that every format is made from."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from phonerack.errors import InputError
from phonerack.history import store
from phonerack.report import results_file
from phonerack.report.results_file import Record
from phonerack.report.standing import standing, was_rerun
from phonerack.spec.metrics import Metric, metrics_of
from phonerack.support.paths import shown
from phonerack.support.progress import Progress


@dataclass(frozen=True)
class Row:
    texts: dict[str, str]
    """What describes the result, by the name of its column. What is not known is empty."""
    metrics: dict[str, float]
    """Only those that were measured."""
    table: dict[str, Metric]
    night_unix_s: float | None
    """When a night of a history began. The results of a single run have none."""


def read_rows(folder: Path, progress: Progress) -> list[Row]:
    """A test's nights come oldest first."""
    if (folder / results_file.FILE_NAME).is_file():
        records = results_file.read_records(folder, progress)
        return [_row(where, record) for where, record in records if not was_rerun(record)]
    if (folder / store.FILE_NAME).is_file():
        history = store.History(folder, progress=progress)
        nights = (night for test in history.tests() for night in history.nights(test))
        return [_row(f"night {night.id} of {night.test}", night.result, night.at) for night in nights]
    raise InputError(
        f"{shown(folder)} has neither {results_file.FILE_NAME} nor {store.FILE_NAME}. Name the folder of one run, as"
        " its summary prints it, or the one given to --slo-history."
    )


TEXT_COLUMNS = (
    *("id", "case", "device", "provider", "serial", "started", "verdict", "causes", "waived"),
    *("soc", "os_build", "runtime_version", "commit", "branch", "dirty"),
)


def _row(where: str, record: Record, night_at: str | None = None) -> Row:
    try:
        found = record | (record.get("device_info") or {}) | (record.get("git") or {})
        found |= {"id": record["id"], "verdict": standing(record), "started": night_at or record.get("started")}
        found["runtime_version"] = (record.get("runtime") or {}).get("version")
        table = metrics_of([record])
        measured = {name: record["metrics"].get(name) for name in table}
        return Row(
            {column: _text(found.get(column)) for column in TEXT_COLUMNS},
            {name: value for name, value in measured.items() if value is not None and math.isfinite(value)},
            table,
            datetime.fromisoformat(night_at).timestamp() if night_at else None,
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{where}: this result is damaged ({error}). Restore it, or delete it.") from None


def _text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
