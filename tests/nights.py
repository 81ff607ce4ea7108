"""Writes the history of a simulated rack, with records like those that the released version stored."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from phonerack.history.store import FILE_NAME, History
from tests.golden import SECOND

FIRST_NIGHT = datetime(2026, 1, 1, 23, 50, tzinfo=UTC)


def _stored_night():
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript((SECOND / "history.sql").read_text())
        return db.execute("SELECT result, side FROM nights WHERE id = 1").fetchone()


def write_history(folder, nights):
    """`nights` yields a case, a device, the number of a night, and the fields that differ from a passing record's."""
    History(folder, create=True)
    usual, side = _stored_night()
    usual, accepted = json.loads(usual) | {"limits": []}, {}

    def rows():
        for number, (case, device, night, fields) in enumerate(nights, 1):
            test = f"m.slo.yaml::{case}[{device}-cpu]"
            at = (FIRST_NIGHT + timedelta(days=night, seconds=number % 1200)).isoformat()
            names = {"id": test, "case": case, "device": device, "started": at}
            record = usual | names | {"git": {"commit": f"c{night:03}".ljust(40, "0"), "dirty": False}} | fields
            build = fields.get("os_build", "build-1")
            yield number, test, at, accepted.setdefault(test, number), build, json.dumps(record), side

    with closing(sqlite3.connect(folder / FILE_NAME)) as db, db:
        db.executemany("INSERT INTO nights VALUES (?, ?, ?, ?, 1, ?, ?, ?)", rows())
        db.executemany("INSERT INTO tests VALUES (?, ?)", accepted.items())
    return folder
