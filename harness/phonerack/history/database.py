"""Transactions on a history's SQLite file, which other runs and other programs may hold too."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from phonerack.errors import FolderFull, Unavailable
from phonerack.support.paths import shown
from phonerack.support.progress import Clock, Progress

MAX_WAIT_S = 120
_SILENT_WAIT_S = 2
_SQLITE_WAIT_S = 0.02  # SQLite's own wait cannot be interrupted, so nearly all of the waiting is ours
_POLL_S = 0.05


class Database:
    def __init__(self, path: Path, progress: Progress, clock: Clock = time) -> None:
        self.path, self._progress, self._clock = path, progress, clock
        self._has_given_up = False

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            # SQLite's default journal, because WAL does not work on a network share, nor in a read-only folder.
            with closing(sqlite3.connect(self.path, timeout=_SQLITE_WAIT_S, isolation_level=None)) as db:
                db.text_factory = lambda data: data.decode(errors="replace")
                # Each lock is taken here, so that no later statement can meet a busy file.
                if write:
                    self._patiently(db, "BEGIN EXCLUSIVE")
                else:
                    db.execute("BEGIN")
                    self._patiently(db, "SELECT count(*) FROM sqlite_master")
                yield db
                db.execute("COMMIT")
        except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote the damaged bytes
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise FolderFull(self.path.parent, str(error)) from None
            raise Unavailable(
                f"cannot use the history {shown(self.path)}: {error}. Check its disk and permissions, or restore it."
            ) from None

    def _patiently(self, db: sqlite3.Connection, statement: str) -> None:
        """After one wait that ran out, later ones are short, so that a stuck lock does not cost each test minutes."""
        max_wait_s = _SILENT_WAIT_S if self._has_given_up else MAX_WAIT_S
        started, has_said = self._clock.monotonic(), False
        while not _executes(db, statement):
            waited_s = self._clock.monotonic() - started
            if waited_s >= max_wait_s:
                self._has_given_up = True
                raise Unavailable(
                    f"the history {shown(self.path)} is locked by another program, still after {max_wait_s} s."
                    " Close that program, such as a database browser, and run again."
                )
            if waited_s >= _SILENT_WAIT_S and not has_said:
                has_said = True
                self._progress(f"waiting up to {max_wait_s} s for another program to unlock {shown(self.path)}")
            self._clock.sleep(max(_POLL_S, min(waited_s / 10, 2)))


def _executes(db: sqlite3.Connection, statement: str) -> bool:
    try:
        db.execute(statement).fetchall()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True
