"""An unchanged test that has moved away from its accepted level. The environment is then the cause, not the subject."""

from __future__ import annotations

from phonerack.compare.accepted import AcceptedSide
from phonerack.history.store import Night
from phonerack.spec.warnings import Warn, Warned
from phonerack.verdict.changes import Change, changes_between
from phonerack.verdict.evidence import Finding

LASTING_PERCENT, LASTING_NIGHTS = 20, 3
_ORDINARY_PERCENT = 10
_SEARCHED_NIGHTS = 30


def is_far(change: Change) -> bool:
    """A metric that is compared by difference has no percentage, so its threshold decides alone."""
    has_unit = change.metric.difference_unit is not None
    return change.is_suspect and (has_unit or round(change.worsening, 9) >= LASTING_PERCENT)


def has_lasted(tonight: Change, side: AcceptedSide) -> bool:
    """Whether the nights before this one were as far off. One that does not show the environment is passed over."""
    accepted, metric = side.accepted.night, tonight.metric.name
    nights = side.history.nights(accepted.test, _SEARCHED_NIGHTS)
    values = [
        night.result["metrics"][metric]
        for night in nights
        if night.accept == accepted.id and metric in night.result["metrics"] and _shows_environment(night)
    ][1 - LASTING_NIGHTS :]
    thresholds = [tonight.threshold] if tonight.threshold else []
    earlier = [changes_between({metric: tonight.old}, {metric: value}, thresholds)[0] for value in values]
    return len(earlier) == LASTING_NIGHTS - 1 and all(map(is_far, earlier))


def _shows_environment(night: Night) -> bool:
    """It does not if the model itself was worse that night."""
    verdicts = {one["verdict"] for one in night.result.get("comparisons", ()) if one["source"] == "history"}
    return bool(night.result.get("drift")) or verdicts <= {"pass", None}


def lasting_drift(change: Change, device: str, old_build: str | None, new_build: str | None) -> Finding:
    build = f" Its OS build went from {old_build} to {new_build}." if old_build != new_build else ""
    message = (
        f"the environment has changed, and not the model: {change.metric} is {_amount(change)} from its accepted level"
        f" on {device}, and has been far from it for {LASTING_NIGHTS} nights in a row.{build}\n"
        "Check the device's cooling, battery and settings. If this is how it runs now, take the new level with"
        " --slo-accept or `phonerack history accept`."
    )
    return Finding("fail", "regression", message)


def drift_warnings(changes: list[Change], device: str) -> list[Warned]:
    """`changes` compare the accepted side's own launches tonight with its level."""
    return [
        Warn.SHORT_DRIFT.of(
            f"the accepted side's {change.metric} is {_amount(change)} from its accepted level on {device}: a change of"
            " environment, not of the model"
        )
        for change in changes
        if change.is_suspect
        if change.metric.difference_unit or abs(change.judgement.change_percent) >= _ORDINARY_PERCENT
    ]


def _amount(change: Change) -> str:
    size, unit = change.judgement.change_percent, change.metric.difference_unit
    return f"{size:+.2f} {unit}" if unit else f"{size:+.0f} %"
