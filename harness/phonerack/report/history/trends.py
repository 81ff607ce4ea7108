"""Reads a history into one trend for each test. A night keeps only what is shown, so that a year fits in memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from phonerack.errors import InputError
from phonerack.history.store import History, Night, acceptance_text, damage_warning
from phonerack.report.results_file import refusing_damage
from phonerack.report.standing import without_device
from phonerack.spec.metrics import Metric, metrics_of
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress
from phonerack.verdict.evidence import WORST_FIRST
from phonerack.verdict.result import CAPPED_BY_LOAD

_LAB_CAUSES = {"device", "timeout", "not-ready"}
_MAIN_METRICS = ("latency_p50_ms", "tokens_per_s", "wall_ms")
_MESSAGE_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Point:
    """One night of one test."""

    at: datetime
    verdict: str
    message: str
    commit: str
    os_build: str | None
    work: tuple[str | None, ...]
    """The digests of its subject and of its settings, and its runtime's version. A night may lack any of them."""
    limits: dict[str, float]
    acceptance: str | None
    is_lab_error: bool
    retries: int
    waited_s: float
    was_capped: bool

    @classmethod
    def of(cls, night: Night) -> Point:
        result = night.result
        git, at = result.get("git") or {}, datetime.fromisoformat(night.at).astimezone(UTC)
        if result["verdict"] not in WORST_FIRST:
            raise ValueError("it has no verdict")
        subject, runtime = (result.get(key) or {} for key in ("model", "runtime"))
        return cls(
            at=at,
            verdict=result["verdict"],
            message=result.get("message", "").partition("\n")[0][:_MESSAGE_CHARACTERS],
            commit=(git.get("commit") or "")[:10] + ("-dirty" if git.get("dirty") else ""),
            os_build=night.os_build,
            work=(subject.get("sha256"), result.get("work_sha256"), runtime.get("version")),
            limits={one["metric"]: _finite(one.get("max", one.get("min"))) for one in result.get("limits", ())},
            acceptance=acceptance_text(result) if night.accept == night.id else None,
            is_lab_error=result["verdict"] == "error" and bool(_LAB_CAUSES.intersection(result["causes"])),
            retries=len(result.get("retries", ())),
            waited_s=_finite(result.get("waited_s", 0)),
            was_capped=any(note.startswith(CAPPED_BY_LOAD) for note in result.get("notes", ())),
        )


@dataclass(frozen=True)
class Trend:
    test: str
    device: str
    is_forgotten: bool
    points: list[Point]
    values: dict[str, NDArray[np.float64]]
    """Each metric's value on each night, or NaN."""
    metrics: dict[str, Metric]
    watched: list[str]
    """Its main metric, and then those that a limit or a threshold gates."""

    @property
    def row(self) -> str:
        """What the test's id has in common with those of the same test on other devices."""
        return without_device(self.test, self.device)

    def new_work(self) -> list[int]:
        """Returns the nights on which the subject, its settings or its runtime were not those of the night before."""
        parts = zip(*(point.work for point in self.points), strict=True)
        return sorted({index for part in parts for index in _changes(part)})

    def new_os(self) -> list[int]:
        return list(_changes(point.os_build for point in self.points))


def read_trends(history: History, tests: Iterable[str], warn: Progress, since: datetime | None = None) -> list[Trend]:
    """A test that has no night since then is left out, and so is a night that is damaged."""
    return [trend for test in tests if (trend := _trend(history.nights(test), warn, since))]


def main_metric(measured: Iterable[str]) -> str | None:
    names = list(measured)
    return next((name for name in (*_MAIN_METRICS, *names) if name in names), None)


def _trend(nights: list[Night], warn: Progress, since: datetime | None) -> Trend | None:
    points, results = [], []
    defined: dict[str, Metric] = {}
    gated: list[str] = []
    for night in nights:
        try:
            with refusing_damage(night.test):
                point, result, device = Point.of(night), night.result, str(night.result["device"])
                if result.get("metric_definitions", {}).keys() - defined.keys():
                    defined |= metrics_of([result])
                gated = _gated(result) or gated
        except InputError:
            warn(damage_warning(night.id, night.test))
            continue
        if since is None or point.at >= since:
            points.append(point)
            results.append(result["metrics"])
    if not points:
        return None
    names, defined = dict.fromkeys(name for measured in results for name in measured), metrics_of([]) | defined
    values = {name: np.array([measured.get(name, math.nan) for measured in results], float) for name in names}
    watched = [name for name in dict.fromkeys([main_metric(names), *gated]) if name in names and name]
    metrics = {name: defined.get(name) or Metric(name, name) for name in names}
    return Trend(nights[-1].test, device, nights[-1].is_forgotten, points, values, metrics, watched)


def _gated(result: Json) -> list[str]:
    compared = (one for one in result.get("comparisons", ()) if one.get("threshold_percent") is not None)
    return [str(one["metric"]) for one in (*result.get("limits", ()), *compared)]


def _changes(values: Iterable[str | None]) -> Iterator[int]:
    last = None
    for index, value in enumerate(values):
        if last and value and value != last:
            yield index
        last = value or last


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise ValueError("it is no number")
    return number
