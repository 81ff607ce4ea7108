"""A test's accepted side in the history, its accepted level, and the A/Bs that earlier nights made with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from phonerack.gate.changed_outputs import OutputChanges
from phonerack.gate.options import DeviceTest
from phonerack.history.sides import StoredSide
from phonerack.history.store import Accepted, DamagedHistory, History
from phonerack.measure.measurement import Measurement
from phonerack.spec.metrics import ACCURACY, DEFAULT_THRESHOLD_POINTS, METRICS, TIMES, is_exact, metrics_needing
from phonerack.spec.policy import Threshold
from phonerack.spec.slo import Case
from phonerack.subjects.model.workloads.subject import Subject
from phonerack.support.cache import digest
from phonerack.support.json_type import Json
from phonerack.verdict.changes import Change, as_amount, changes_between
from phonerack.verdict.regression import missable_tonight

if TYPE_CHECKING:  # it needs numpy, which a test without a dataset may never load
    from phonerack.gate.accuracy import Accuracy

_TREND_NIGHTS = 60


@dataclass(frozen=True)
class RememberedAB:
    """An A/B with the accepted side, as a night's record keeps it for the nights after it."""

    date: str
    changes: list[Change]
    outputs: OutputChanges
    judged_metrics: list[str]
    """Those whose doubts count. An A/B that a release passed before there were doubts has none."""

    def field(self, ab_key: str, settings: Json) -> Json:
        """Returns what a night's record needs, so that a later night finds this A/B.

        An open question is asked again. So is a loss of accuracy, whose message must name the samples.
        """
        suspects = [change for change in self.changes if change.is_suspect]
        if any(not change.has_failed or METRICS[change.metric].needs == "dataset" for change in suspects):
            return {}
        found = {
            "changes": [change.record("history") for change in self.changes],
            "outputs": self.outputs.sentences,
            "changed_outputs": self.outputs.names,
            "judged_metrics": self.judged_metrics,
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
        return self.stored.restored(self.history.objects, test.case.origin)

    def is_what_ran(self, main: Measurement) -> bool:
        setup = main.setup
        has_fingerprint = self.stored.fingerprint == setup.subject.fingerprint(setup.device.kind)
        return has_fingerprint and not self.stored.has_other_package(setup.reported_runtime)

    def ab_key(self, main: Measurement, case: Case, exam: Accuracy | None) -> str:
        """The name under which an A/B with this side is remembered. Histories store it, so it must never change."""
        setup, thresholds = main.setup, case.stored_thresholds()
        side, _ = StoredSide.of(setup.subject, setup.device.kind, setup.reported_runtime)
        if exam and exam.has_scores:
            thresholds.setdefault(ACCURACY, DEFAULT_THRESHOLD_POINTS)
        gated = [pair for pair in thresholds.items() if METRICS[pair[0]].needs != "dataset" or (pair[1] or 0) < 100]
        os_build = setup.device.info.os_build
        return digest(side.fingerprint, side.files, side.version, gated, os_build, exam and exam.identity)

    def remembered(self, ab_key: str, settings: Json, thresholds: Sequence[Threshold]) -> RememberedAB | None:
        """Returns the A/B that an earlier night made under this key, unless it had other settings."""
        night = self.history.latest_with(self.accepted, ab_key)
        if night is None:
            return None
        try:
            remembered = night.result["history_ab"]
            found = remembered["found"]
            if remembered["checksum"] != digest(found) or found.get("settings", settings) != settings:
                return None
            changes = [Change.read(record, thresholds) for record in found["changes"]]
            outputs = OutputChanges({}, found["outputs"], found.get("changed_outputs", []))
            return RememberedAB(remembered["at"], changes, outputs, found.get("judged_metrics", []))
        except (KeyError, TypeError):  # it is damaged, so the A/B is made again
            return None

    def against_level(
        self, metrics: dict[str, float], thresholds: Sequence[Threshold], exam: str | None
    ) -> list[Change]:
        """Compares metrics with the accepted level. A metric that has no level is left out.

        `exam` identifies today's dataset, scorer and reference. Accuracy has a level only if those are unchanged.
        """
        levels = {name: level for name in metrics if (level := self.accepted.level(name)) is not None}
        then = self.accepted.night.result
        for name in levels.keys() & metrics_needing("dataset"):
            del levels[name]
            if name in then["metrics"] and then.get("accuracy", {}).get("identity") == exam:
                levels[name] = then["metrics"][name]
        return [self._with_scatter(change) for change in changes_between(levels, metrics, thresholds)]

    def _with_scatter(self, change: Change) -> Change:
        if is_exact(change.metric):
            return change
        row = METRICS[change.metric]
        nights = [as_amount(row.name, value) for value in self.accepted.values(row.name)]
        missable = missable_tonight(
            as_amount(row.name, change.new), nights, row.higher_is_better, bool(row.difference_unit)
        )
        return replace(change, judgement=replace(change.judgement, could_miss_percent=missable))


def trend(history: History, test: DeviceTest, side: AcceptedSide | None) -> Json:
    """Returns the latest nights for the result's record, so that a report needs no history."""
    nights = history.nights(side.accepted.night.test if side else test.id, _TREND_NIGHTS)
    if not nights:
        return {}
    policy = test.policy
    judged = [one.metric for one in policy.thresholds if not one.is_default or one.metric in TIMES] + [
        limit.metric for limit in policy.limits
    ]
    names = dict.fromkeys(
        [*judged, "latency_p50_ms", *([ACCURACY] if ACCURACY in nights[-1].result["metrics"] else [])]
    )
    series = {
        "nights": [night.at for night in nights],
        "verdicts": [night.result.get("verdict", "error") for night in nights],
        "metrics": {name: [night.result["metrics"].get(name) for night in nights] for name in names},
        "reference": {name: side.accepted.level(name) for name in names} if side else {},
    }
    return {"trend": series}
