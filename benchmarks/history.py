"""A reference's look-up in a year of 500-test nights, against that in a month of them."""

import json
import sqlite3
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks import Figure
from phonerack.history.store import FILE_NAME, History

TESTS = [f"suite/model{number}.slo.yaml::case[pixel8-cpu]" for number in range(500)]
RESULT = json.dumps({"verdict": "pass", "metrics": {"latency_p50_ms": 10.0}, "the rest of a record": "x" * 2000})
SIDE = json.dumps({"files": {}})


def filled(folder: Path, nights: int) -> History:
    """In one transaction, because a commit for each of 182,500 nights would take minutes."""
    history = History(folder, create=True)
    rows = ((test, number, RESULT, SIDE) for _ in range(nights) for number, test in enumerate(TESTS, 1))
    with closing(sqlite3.connect(folder / FILE_NAME)) as db, db:
        db.executemany("INSERT INTO nights VALUES (NULL, ?, '2026-01-01', ?, 1, 'build', ?, ?)", rows)
        db.executemany("INSERT INTO tests VALUES (?, ?)", ((test, number) for number, test in enumerate(TESTS, 1)))
    return history


def look_up_ms(history: History, test: str) -> float:
    start = time.perf_counter()
    accepted = history.accepted(test)
    assert accepted is not None
    assert (accepted.level("latency_p50_ms"), len(accepted.nights)) == (10, 20)
    return 1000 * (time.perf_counter() - start)


def run(folder: Path) -> Iterator[Figure]:
    stores = filled(folder / "month", 30), filled(folder / "year", 365)
    times = [[look_up_ms(store, test) for store in stores] for test in TESTS]
    month_ms, year_ms = map(statistics.median, zip(*times, strict=True))
    yield Figure("a year against a month", year_ms / month_ms, "times", at_most=2, note=f"{year_ms:.2f} ms")
