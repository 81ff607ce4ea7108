"""The history: each test's nights and accepts, in SQLite. docs/nightly.md describes the format."""

from __future__ import annotations

import getpass
import json
import math
import os
import sqlite3
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from phonerack.errors import InputError, Unavailable, refuse_if_full
from phonerack.history.database import Database
from phonerack.history.sides import Objects
from phonerack.support.files import not_ours
from phonerack.support.json_type import Json
from phonerack.support.paths import shown
from phonerack.support.progress import Clock, Progress, silent
from phonerack.verdict.regression import LEVEL_NIGHTS, accepted_level

FORMAT = 1
FILE_NAME = "history.sqlite3"

_SCHEMA = (
    """CREATE TABLE nights (
        id INTEGER PRIMARY KEY AUTOINCREMENT, test TEXT NOT NULL, at TEXT NOT NULL,
        accept INTEGER,                -- the accepted night that it was judged against, or itself
        is_valid INTEGER NOT NULL,     -- it may count towards the accepted level
        os_build TEXT, result TEXT NOT NULL,
        side TEXT                      -- what was run, if this night could be accepted
    )""",
    "CREATE TABLE tests (test TEXT PRIMARY KEY, accept INTEGER NOT NULL REFERENCES nights)",
    "CREATE INDEX nights_by_test ON nights (test, id)",
    "CREATE INDEX nights_in_reference ON nights (accept, is_valid, id)",
    f"PRAGMA user_version = {FORMAT}",
)

_LATEST = "SELECT max(id) FROM nights GROUP BY test"
_ACCEPTED = "accepted"
_FORGOTTEN = "forgotten"


def _field(name: str) -> str:
    """SQL for a field of a night's result, which may be damaged."""
    return f"CASE WHEN json_valid(result) THEN json_extract(result, '$.{name}') END"


# Nights that waited out the launch boost are not comparable with those that did not, so each wait has its own level.
_SETTLE_S = f"coalesce({_field('settle_s')}, 0)"


class DamagedHistory(Unavailable):
    def __init__(self, test: str, path: Path) -> None:
        super().__init__(
            f"the accepted night of {test} in {shown(path)} is damaged. Restore the history from a backup, or accept"
            " the test anew with --slo-accept."
        )


@dataclass(frozen=True)
class Night:
    id: int
    test: str
    at: str
    accept: int | None
    is_valid: bool
    os_build: str | None
    result: Json
    side: Json | None

    @classmethod
    def of(cls, row: tuple[Any, ...]) -> Night:
        """Raises ValueError, KeyError, TypeError or AttributeError if the row is damaged."""
        number, test, at, accept, is_valid, os_build, result, side = row
        night = cls(number, test, at, accept, bool(is_valid), os_build, json.loads(result), side and json.loads(side))
        if not all(math.isfinite(value) for value in night.result["metrics"].values()):
            raise ValueError("a metric is not a number")
        if night.side is not None and not all(isinstance(sha256, str) for sha256 in night.side["files"].values()):
            raise ValueError("a file has no digest")
        return night

    @property
    def is_forgotten(self) -> bool:
        return _FORGOTTEN in self.result


@dataclass(frozen=True)
class Accepted:
    """A test's accepted night, and the level that later nights are screened against."""

    night: Night
    nights: list[Night]
    """The first valid nights from the accepted one on, whose median is the level."""

    def values(self, metric: str) -> list[float]:
        return [night.result["metrics"][metric] for night in self.nights if metric in night.result["metrics"]]

    def level(self, metric: str) -> float | None:
        return accepted_level(self.values(metric))


class History:
    def __init__(self, folder: Path, create: bool = False, progress: Progress = silent, clock: Clock = time) -> None:
        self.folder, self.objects = folder, Objects(folder / "objects")
        self._path, self._progress = folder / FILE_NAME, progress
        self._database = Database(self._path, progress, clock)
        self._damaged: set[int] = set()
        if create:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                refuse_if_full(error, folder)
                raise InputError(
                    f"cannot make a history in {shown(folder)}: {error.strerror}. Name another folder."
                ) from None
        found = 0
        if create or self._path.is_file():
            with self._database.transaction(write=create) as db:
                found = db.execute("PRAGMA user_version").fetchone()[0]
                if create and not found:
                    if db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:  # another program's database
                        raise not_ours(self._path)
                    for statement in _SCHEMA:
                        db.execute(statement)
                    found = FORMAT
        if not found:  # or a lost volume would quietly accept whatever is running tonight
            raise InputError(f"there is no history in {shown(folder)}. Check the path, or start one with --slo-accept.")
        if found > FORMAT:
            raise InputError(f"{shown(self._path)} has format {found}, and this version reads {FORMAT}. Upgrade it.")

    def accepted(self, test: str, settle_s: float | None = None) -> Accepted | None:
        """Returns None if the test was never accepted. Raises DamagedHistory if its accepted night cannot be read.

        The level is that of the nights which waited for `settle_s`, or else for as long as the latest valid one did.
        """
        with self._database.transaction() as db:
            row = db.execute("SELECT accept FROM tests WHERE test = ?", (test,)).fetchone()
            if row is None:  # a damaged index gives the same answer as a test that is new
                if db.execute("PRAGMA integrity_check(tests)").fetchone()[0] != "ok":
                    raise DamagedHistory(test, self._path)
                return None
            accepted = self._nights(db, "id = ?", row[0])
            if not accepted:
                raise DamagedHistory(test, self._path)
            valid = "accept = ? AND is_valid = 1"
            latest_s = f"SELECT {_SETTLE_S} FROM nights WHERE {valid} ORDER BY id DESC LIMIT 1"
            in_level = f"{valid} AND {_SETTLE_S} = coalesce(?, ({latest_s})) ORDER BY id LIMIT ?"
            first = self._nights(db, in_level, accepted[0].id, settle_s, accepted[0].id, LEVEL_NIGHTS)
        return Accepted(accepted[0], first)

    def latest_with(self, accepted: Accepted, text: str) -> Night | None:
        """Returns the latest night that was judged against this accepted one, and whose result has `text` in it."""
        condition = "test = ? AND accept = ? AND instr(result, ?) ORDER BY id DESC LIMIT 1"
        with self._database.transaction() as db:
            nights = self._nights(db, condition, accepted.night.test, accepted.night.id, text)
        return nights[0] if nights else None

    def add(
        self,
        result: Json,
        side: Json | None,
        files: dict[str, Path],
        is_valid: bool,
        accept: bool,
        judged_against: int | None,
        reason: str | None = None,
    ) -> None:
        """`files` are the side's, by digest. The night stays under `judged_against`, even if that has been replaced."""
        self.keep_files(files)
        with self._database.transaction(write=True) as db:
            self.keep_files(files)  # again, now that no prune can come between them and their row
            os_build = result.get("device_info", {}).get("os_build")
            at = result.get("started") or datetime.now(UTC).isoformat(timespec="seconds")
            row = (result["id"], at, judged_against, is_valid, os_build, json.dumps(result), side and json.dumps(side))
            night = db.execute("INSERT INTO nights VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
            if accept:
                _accept(db, result["id"], night, result, reason)

    def accept_latest(self, test: str, reason: str | None = None) -> Night | None:
        """Returns the night that was accepted, or None if the latest cannot be."""
        with self._database.transaction(write=True) as db:
            latest = self._nights(db, "test = ? ORDER BY id DESC LIMIT 1", test)
            if not latest or latest[0].side is None:
                return None
            _accept(db, test, latest[0].id, latest[0].result, reason)
        return latest[0]

    def forget_accepted(self, test: str) -> None:
        with self._database.transaction(write=True) as db:
            db.execute("DELETE FROM tests WHERE test = ?", (test,))

    def tests(self) -> list[str]:
        with self._database.transaction() as db:
            return [test for (test,) in db.execute("SELECT DISTINCT test FROM nights ORDER BY test")]

    def accepted_nights(self, provider: str) -> list[Night]:
        with self._database.transaction() as db:
            return self._nights(db, f"id IN (SELECT accept FROM tests) AND {_field('provider')} IS ?", provider or None)

    def expected_nights(self) -> list[Night]:
        """Returns the latest night of each accepted test, unless its device has been forgotten since."""
        with self._database.transaction() as db:
            latest = self._nights(db, f"id IN ({_LATEST} HAVING test IN (SELECT test FROM tests))")
        return [night for night in latest if not night.is_forgotten]

    def forget_device(self, name: str) -> int:
        """Stops expecting a device until it runs again, and returns how many tests it has. Its nights stay."""
        with self._database.transaction(write=True) as db:
            nights = self._nights(db, f"id IN ({_LATEST}) AND {_field('device')} = ?", name)
            for night in nights:
                marked = json.dumps(night.result | {_FORGOTTEN: acceptance(None)})
                db.execute("UPDATE nights SET result = ? WHERE id = ?", (marked, night.id))
        return len(nights)

    def rename(self, old: str, new: str) -> None:
        """Gives a test's nights and its accepted side to its new id. Each night's result keeps the id that it had."""
        with self._database.transaction(write=True) as db:
            db.execute("UPDATE OR REPLACE tests SET test = ? WHERE test = ?", (new, old))
            db.execute("UPDATE nights SET test = ? WHERE test = ?", (new, old))

    def nights(self, test: str, last: int = -1) -> list[Night]:
        with self._database.transaction() as db:
            return self._nights(db, "test = ? ORDER BY id DESC LIMIT ?", test, last)[::-1]

    def prune(self, before: datetime) -> tuple[int, int]:
        """Returns the nights and bytes that went. A test's latest night stays, as do those of its accepted level."""
        with self._database.transaction(write=True) as db:
            needed = f"SELECT accept FROM tests UNION {_LATEST}"
            ranked = f"SELECT id, row_number() OVER (PARTITION BY accept, {_SETTLE_S} ORDER BY id) AS rank FROM nights"
            in_level = (
                f"SELECT id FROM ({ranked} WHERE is_valid AND accept IN (SELECT accept FROM tests)) WHERE rank <= ?"
            )
            old = (before.astimezone(UTC).isoformat(timespec="seconds"), LEVEL_NIGHTS)
            count = db.execute(
                f"DELETE FROM nights WHERE at < ? AND id NOT IN ({needed} UNION {in_level})", old
            ).rowcount
            kept = self._nights(db, f"id IN ({needed})")
            if len(kept) < len(db.execute(needed).fetchall()):  # it is not known which files a damaged night needs
                return count, 0
            sides = [night.side for night in kept if night.side]
            return count, self.objects.keep_only({sha256 for side in sides for sha256 in side["files"].values()})

    def keep_files(self, files: dict[str, Path]) -> None:
        """Copies files into the history, unless it has them. They are given by their SHA-256."""
        for sha256, path in files.items():
            self.objects.put(path, sha256)

    def _nights(self, db: sqlite3.Connection, condition: str, *values: object) -> list[Night]:
        """Leaves out a row that is damaged, and says so once."""
        nights = []
        for row in db.execute(f"SELECT * FROM nights WHERE {condition}", values):
            try:
                nights.append(Night.of(row))
            except (ValueError, KeyError, TypeError, AttributeError):
                if row[0] not in self._damaged:
                    self._damaged.add(row[0])
                    self._progress(damage_warning(row[0], row[1]))
        return nights


def damage_warning(night_id: int, test: str) -> str:
    return f"warning: night {night_id} of {test} is damaged in the history, and is left out"


def _accept(db: sqlite3.Connection, test: str, night: int | None, result: Json, reason: str | None) -> None:
    signed = json.dumps(result | {_ACCEPTED: acceptance(reason)})
    db.execute("UPDATE nights SET accept = id, is_valid = 1, result = ? WHERE id = ?", (signed, night))
    db.execute("INSERT OR REPLACE INTO tests VALUES (?, ?)", (test, night))


def acceptance(reason: str | None) -> Json:
    """Says who accepts a night now, and why. It is kept in that night's result."""
    return {"by": _who(), "at": datetime.now(UTC).isoformat(timespec="seconds"), "reason": reason or None}


def acceptance_text(result: Json) -> str:
    """Returns words such as `accepted by ana at ...: a larger vocabulary`. An older history knows only the first."""
    known = result.get(_ACCEPTED)
    if not isinstance(known, dict):
        return "accepted"
    words = {" by ": known.get("by"), " at ": known.get("at"), ": ": known.get("reason")}
    return "accepted" + "".join(before + " ".join(str(text).split()) for before, text in words.items() if text)


def _who() -> str | None:
    try:
        return os.environ.get("GITHUB_ACTOR") or getpass.getuser()  # all of a rack's workflows share one account
    except (KeyError, OSError):  # a container's user may have no name
        return None
