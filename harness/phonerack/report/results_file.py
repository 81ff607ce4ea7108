"""A run's results folder: the names of its files, and results.jsonl, which gets a line as each test ends."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from phonerack.errors import InputError, MachineError
from phonerack.support.cache import digest
from phonerack.support.files import is_replaceable, not_ours, require_replaceable, require_room
from phonerack.support.paths import shown
from phonerack.support.progress import Progress
from phonerack.verdict.result import RESULTS_FORMAT

Record = dict[str, Any]
FILE_NAME = "results.jsonl"
SUMMARY_NAME = "summary.md"
PAGE_NAME = "report.html"
RUN_NAME = "run.json"
TRACES = "traces/*.trace.json"
REPRODUCE = "reproduce"
_ANY_STEM = "*-" + "[0-9a-f]" * 8
# What shows that a file of a results folder is ours. These must match what every release wrote.
PAGE_SIGNATURE = rb"\A<!doctype html>(?s:.{,1000})<title>phonerack: "
_SIGNATURES = {
    FILE_NAME: rb'\A\{"format": ?\d+, ?"id": ?"(.*"case": ?"|.*\Z)',  # a killed run may leave half a line
    SUMMARY_NAME: rb"\A## phonerack: (\d|nothing)",
    PAGE_NAME: PAGE_SIGNATURE,
    RUN_NAME: rb'\A\{"format": \d+, "other_problems": ',
    TRACES: rb'\A\{"displayTimeUnit": "ms", "traceEvents": \[\{"ph": "M", "pid": 1, "name": "process_name"',
    "repeat.sh": rb'\A# phonerack: |<"\$\(dirname "\$0"\)/request.json"\n\Z',
}
_COMPARISON = {"verdict": None, "interval_percent": None, "pairs": 0, "could_miss_percent": None}


class ResultsFile:
    def __init__(self, folder: Path | None) -> None:
        """Without a folder, a new one is made when the first result comes."""
        self.folder = folder
        self._default_parent = Path.cwd() / "slo-results"

    def prepare(self) -> None:
        """Removes an earlier run's files, and raises InputError unless results can be written in their place."""
        folder = self.folder or self._default_parent
        try:
            if self.folder:
                folder.mkdir(parents=True, exist_ok=True)
                _remove_earlier_run(folder)
                (folder / FILE_NAME).touch()
            require_room(folder if folder.exists() else folder.parent)
        except OSError as error:
            raise InputError(self._cannot_write(error)) from None

    def create(self) -> None:
        """Makes the folder and an empty file, unless a result has done so."""
        self.folder = self.folder or _new_folder(self._default_parent)
        (self.folder / FILE_NAME).touch()

    def append(self, record: Record) -> None:
        """Writes a whole line, or else leaves the file as it was and raises MachineError."""
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        try:
            if self.folder is None:
                self.folder = _new_folder(self._default_parent)
            _append_whole(self.folder / FILE_NAME, line)
        except OSError as error:
            raise MachineError(f"{self._cannot_write(error)} {FILE_NAME} lacks some results of this run.") from None

    def _cannot_write(self, error: OSError) -> str:
        folder = shown(self.folder or self._default_parent)
        return (
            f"cannot write results to {folder}: {error.strerror}. Mend that, or name another folder with --slo-results."
        )


def file_stem(record: Record) -> str:
    """Names a result's files. A digest tells apart ids that differ only in what a file's name cannot have."""
    words = re.sub(r"[^A-Za-z0-9_]+", "-", record["id"].rpartition("::")[2]).strip("-")[:80]
    return f"{words}-{digest(record['id'])[:8]}"


def reproduce_files(record: Record) -> dict[str, str]:
    """Returns the files with which a person repeats a launch that failed, by their path in the results folder."""
    launch = record.get("reproduce")
    if not launch:
        return {}
    folder = f"{REPRODUCE}/{file_stem(record)}"
    files = {"repeat.sh": f"# phonerack: this repeats a launch that failed.\n{launch['command']}\n"}
    if launch["request"] is not None:
        files["repeat.sh"] = f'{launch["command"]} <"$(dirname "$0")/request.json"\n'
        files["request.json"] = json.dumps(launch["request"]) + "\n"
    files["log.txt"] = f"{record['message']}\n\n{launch['log']}\n"
    return {f"{folder}/{name}": text for name, text in files.items()}


def require_ours(path: Path) -> None:
    """Raises InputError if a file of the user's has this place in a results folder."""
    if path.parent.match(f"{REPRODUCE}/{_ANY_STEM}"):  # the script stands for the files beside it
        path = path.with_name("repeat.sh")
    require_replaceable(path, _signature(path))


def _signature(path: Path) -> bytes:
    return next(signature for name, signature in _SIGNATURES.items() if path.match(name))


def _remove_earlier_run(folder: Path) -> None:
    """Removes what is ours, so that it is not taken for this run's. Then raises if another file is in the way."""
    fixed = [folder / name for name in (FILE_NAME, SUMMARY_NAME, PAGE_NAME, RUN_NAME)]
    scripts = list(folder.glob(f"{REPRODUCE}/{_ANY_STEM}/repeat.sh"))
    for path in *fixed, *folder.glob(TRACES.replace("*", _ANY_STEM)), *scripts:
        if is_replaceable(path, _signature(path)):
            path.unlink(missing_ok=True)
    for script in filter(lambda script: not os.path.lexists(script), scripts):
        for name in "request.json", "log.txt":
            script.with_name(name).unlink(missing_ok=True)
        with suppress(OSError):
            script.parent.rmdir()
    if in_the_way := next(filter(os.path.lexists, fixed), None):
        raise not_ours(in_the_way)


def _append_whole(path: Path, line: bytes) -> None:
    size_bytes = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(line)
    except OSError:
        with suppress(OSError):
            os.truncate(path, size_bytes)
        raise


def read_records(folder: Path, progress: Progress) -> Iterator[tuple[str, Record]]:
    """Yields each result of a run, after its place in the file."""
    path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(f"{shown(folder)} has no {FILE_NAME}. Name the folder of one run, as its summary prints it.")
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            where = f"{shown(path)}:{number}"
            try:
                if line.strip():
                    yield where, _completed(json.loads(line), where)
            except (ValueError, KeyError, TypeError, RecursionError):
                if line.endswith(b"\n"):
                    raise InputError(f"{where}: this is not a result. Restore the file, or delete the line.") from None
                progress(f"note: {where} is cut short, as a killed run leaves it, and is left out")


@contextmanager
def refusing_damage(where: str) -> Iterator[None]:
    """Turns an error in reading a stored result into an InputError that names its place."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError, IndexError) as error:
        raise InputError(f"{where}: this result is damaged ({error}). Restore it, or delete it.") from None


def _completed(record: Record, where: str) -> Record:
    if record["format"] > RESULTS_FORMAT:
        raise InputError(
            f"{where}: it has format {record['format']}, and this version reads {RESULTS_FORMAT}. Upgrade it."
        )
    record = {"causes": [], "message": "", "metrics": {}} | record
    return record | {"comparisons": [one | _COMPARISON | one for one in record.get("comparisons", ())]}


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
