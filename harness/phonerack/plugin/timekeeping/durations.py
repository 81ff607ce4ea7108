"""How long each test took when it last ran on this machine. This is a cache, so losing it only makes plans guess."""

from __future__ import annotations

import contextlib
import functools
import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import pytest

from phonerack.errors import HarnessError
from phonerack.report.results_file import Record
from phonerack.support.cache import cache_dir, digest, replacing
from phonerack.support.json_type import Json

FORMAT = 1


@dataclass(frozen=True)
class Took:
    seconds: float
    launches: int
    """It is 0 if that is not known."""


def lasting_s(record: Record) -> float:
    """Returns a result's duration, less the waits and the first installs that the next run will not have."""
    was_cold = record.get("pushed_bytes") or record.get("installed")
    once_s = record.get("waited_s", 0) + (record.get("set_up_s", 0) if was_cold else 0)
    return float(max(record.get("duration_s", 0) - once_s, 0))


class Durations:
    def __init__(self, project: Path, is_quick: bool) -> None:
        self._name, self._is_quick = f"{digest(str(project))}.json", is_quick
        self._new: dict[str, Json] = {}
        self._pending: defaultdict[str, list[tuple[float, list[Record]]]] = defaultdict(list)

    def of(self, test_id: str, had_ab: bool) -> Took | None:
        with contextlib.suppress(KeyError, TypeError, ValueError):
            stored = self._stored[self._key(test_id, had_ab)]
            return Took(float(stored["seconds"]), int(stored["launches"]))
        return None

    def see(self, report: pytest.TestReport, records: list[Record]) -> None:
        """Takes each report of a test. One that had an error did not do all its work, so it is not kept."""
        self._pending[report.nodeid].append((report.duration, records))
        if report.when != "teardown":
            return
        phases = self._pending.pop(report.nodeid)
        records = [record for _, some in phases for record in some]
        if not records or any(record["verdict"] == "error" for record in records):
            return
        seconds = sum(phase_s for phase_s, _ in phases) + sum(lasting_s(one) - one["duration_s"] for one in records)
        sides = [side for record in records for side in record["old_sides"]]
        launches = sum(len(one["launches"]) for one in (*records, *sides))
        self._new[self._key(records[0]["id"], bool(sides))] = asdict(Took(round(max(seconds, 0), 2), launches))

    def save(self) -> None:
        if self._new:
            with contextlib.suppress(HarnessError, OSError), replacing(cache_dir("durations") / self._name) as partial:
                partial.write_text(json.dumps({"format": FORMAT, "tests": self._stored | self._new}), encoding="utf-8")

    def _key(self, test_id: str, had_ab: bool) -> str:
        return f"{'quick' if self._is_quick else 'full'} {'compared' if had_ab else 'alone'} {test_id}"

    @functools.cached_property
    def _stored(self) -> dict[str, Json]:
        with contextlib.suppress(HarnessError, OSError, ValueError, KeyError, TypeError):
            content = json.loads((cache_dir("durations") / self._name).read_bytes())
            return dict(content["tests"]) if content["format"] == FORMAT else {}
        return {}
