"""A test's accepted side in the history, its accepted level, and the A/Bs that earlier nights made with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from phonerack.errors import Unavailable
from phonerack.history.sides import StoredFiles, StoredSide
from phonerack.history.store import Accepted, DamagedHistory, History
from phonerack.interfaces.kind import DeviceTest, OutputChanges, Subject
from phonerack.measure.series import Series
from phonerack.spec.metrics import ACCURACY, METRICS, Metric, Topic
from phonerack.spec.policy import Threshold
from phonerack.support.cache import digest
from phonerack.support.json_type import Json
from phonerack.verdict.changes import Change, changes_between
from phonerack.verdict.regression import missable_tonight
from phonerack.verdict.result import Details

_TREND_NIGHTS = 60


@dataclass(frozen=True)
class RememberedAB:
    """An A/B with the accepted side, as a night's record keeps it for the nights after it."""

    date: str
    changes: list[Change]
    outputs: OutputChanges
    judged_metrics: list[str]
    """Those whose doubts count. An A/B that a release passed before there were doubts has none."""
    differences: dict[str, str]
    explanation: Sequence[str] = ()
    """The lines that said why it failed. An A/B that an earlier release stored has none."""
    operators: Sequence[Json] = ()
    """The nodes that changed."""

    def field(self, ab_key: str, settings: Json) -> Json:
        """Returns what a night's record needs, so that a later night finds this A/B.

        An open question is asked again. So is a loss of accuracy, whose message must name the samples.
        """
        suspects = [change for change in self.changes if change.is_suspect]
        if any(not change.has_failed or change.metric.topic is Topic.ACCURACY for change in suspects):
            return {}
        found = {
            "changes": [change.record("history") for change in self.changes],
            "outputs": self.outputs.sentences,
            "changed_outputs": self.outputs.names,
            "judged_metrics": self.judged_metrics,
            "differences": self.differences,
            "explanation": list(self.explanation),
            "operators": list(self.operators),
            "settings": settings,
        }
        return {"history_ab": {"key": ab_key, "at": self.date, "found": found, "checksum": digest(found)}}


@dataclass(frozen=True)
class AcceptedSide:
    history: History
    accepted: Accepted
    stored: StoredSide

    @classmethod
    def find(cls, history: History, test_id: str) -> AcceptedSide | None:
        """Raises DamagedHistory."""
        if (accepted := history.accepted(test_id)) is None:
            return None
        if (stored := StoredSide.read(accepted.night.side)) is None:
            raise DamagedHistory(test_id, history.folder)
        return cls(history, accepted, stored)

    def at_settle(self, settle_s: float) -> AcceptedSide:
        """The same side, with the level of the nights that waited as long after coming to the front."""
        found = self.history.accepted(self.accepted.night.test, settle_s)
        nights = found.nights if found and found.night.id == self.accepted.night.id else []
        return replace(self, accepted=replace(self.accepted, nights=nights))

    def restored(self, test: DeviceTest) -> Subject:
        """Raises Unavailable if it cannot be run again."""
        if self.stored.kind != test.case.keys.kind_name():
            raise Unavailable(f"it was a test of a {self.stored.kind}")
        subject: Subject = test.kind.restore(StoredFiles(self.stored, self.history.objects), test.case.origin)
        return subject

    def remembered(
        self, ab_key: str, settings: Json, thresholds: Sequence[Threshold], metric_of: Callable[[str], Metric]
    ) -> RememberedAB | None:
        """Returns the A/B that an earlier night made under this key, unless it had other settings."""
        night = self.history.latest_with(self.accepted, ab_key)
        if night is None:
            return None
        try:
            remembered = night.result["history_ab"]
            found = remembered["found"]
            if remembered["checksum"] != digest(found) or found.get("settings", settings) != settings:
                return None
            changes = [Change.read(record, thresholds, metric_of) for record in found["changes"]]
            outputs = OutputChanges({}, found["outputs"], found.get("changed_outputs", []))
            judged, differences = found.get("judged_metrics", []), found.get("differences", {})
            explanation, operators = found.get("explanation", []), found.get("operators", [])
            return RememberedAB(remembered["at"], changes, outputs, judged, differences, explanation, operators)
        except (KeyError, TypeError, ValueError):  # it is damaged, so the A/B is made again
            return None

    def against_level(
        self, metrics: dict[str, float], thresholds: Sequence[Threshold], scoring: str | None
    ) -> list[Change]:
        """Compares metrics with the accepted level. A metric that has no level is left out.

        `scoring` identifies how accuracy is measured today. Accuracy has a level only if that is unchanged.
        """
        levels = {name: level for name in metrics if (level := self.accepted.level(name)) is not None}
        then = self.accepted.night.result
        for name in levels.keys() & {name for name, metric in METRICS.items() if metric.topic is Topic.ACCURACY}:
            del levels[name]
            if name in then["metrics"] and then.get("accuracy", {}).get("identity") == scoring:
                levels[name] = then["metrics"][name]
        return [self._with_scatter(change) for change in changes_between(levels, metrics, thresholds)]

    def _with_scatter(self, change: Change) -> Change:
        metric = change.metric
        if metric.is_exact:
            return change
        tonight, nights = metric.amount(change.new), list(map(metric.amount, self.accepted.values(metric.name)))
        missable = missable_tonight(tonight, nights, metric.higher_is_better, bool(metric.difference_unit))
        return change.judged_as(could_miss_percent=missable)


def stored_side(test: DeviceTest, subject: Subject, main: Series) -> tuple[StoredSide, dict[str, Path]]:
    """Returns what ran, as a history would store it, and its files by their SHA-256."""
    description = subject.describe(test.target.kind)
    return StoredSide.of(test.case.keys.kind_name(), subject.name, description, main.launcher.installed_runtime())


def trend(history: History, test: DeviceTest, side: AcceptedSide | None) -> Details:
    """Returns the latest nights for the result's record, so that a report needs no history."""
    nights = history.nights(side.accepted.night.test if side else test.id, _TREND_NIGHTS)
    if not nights:
        return {}
    latest, keys = nights[-1].result["metrics"], test.case.keys
    gated = [one.metric.name for one in keys.thresholds(latest) if not one.floor]
    usual = [name for name in ("latency_p50_ms", ACCURACY) if name in latest]
    names = dict.fromkeys([*gated, *(limit.metric.name for limit in test.limits), *usual])
    series = {
        "nights": [night.at for night in nights],
        "verdicts": [night.result.get("verdict", "error") for night in nights],
        "metrics": {name: [night.result["metrics"].get(name) for night in nights] for name in names},
        "reference": {name: side.accepted.level(name) for name in names} if side else {},
    }
    return {"trend": series}
