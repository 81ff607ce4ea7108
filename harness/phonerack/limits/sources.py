"""Reads what each case measured, from the results of one run or from the recent nights of a history."""

from __future__ import annotations

import statistics
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from phonerack.errors import InputError
from phonerack.history.store import DamagedHistory, History, Night, damage_warning
from phonerack.limits.suggestions import CaseResults, Measured, is_wrong, measured_in
from phonerack.report.results_file import Record, read_records, refusing_damage
from phonerack.report.standing import verdict_text, was_rerun
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress

RECENT_NIGHTS = 30

_Cases = dict[tuple[str, str], CaseResults]


def read_run(folder: Path, progress: Progress) -> list[CaseResults]:
    cases: _Cases = {}
    for where, record in read_records(folder, progress):
        with refusing_damage(where):
            if was_rerun(record):
                continue
            case = _case_of(cases, record["id"], record)
            if _can_set_limits(record):
                case.add(measured_in(record), record)
            elif record["verdict"] != "skip":
                _leave_out(case, record, f"{record['id']} is {verdict_text(record)}", progress)
    return list(cases.values())


def _case_of(cases: _Cases, test_id: str, record: Record) -> CaseResults:
    """Returns the case of a result, which from now on has the result's device."""
    key = test_id.partition("::")[0], record["case"]
    case = cases.setdefault(key, CaseResults(*key))
    case.devices.add(record["device"])
    return case


def _can_set_limits(record: Record) -> bool:
    return record["verdict"] not in ("skip", "error") and not record.get("waived") and not is_wrong(record)


def _leave_out(case: CaseResults, record: Record, what: str, progress: Progress) -> None:
    if is_wrong(record):
        progress(f"left out: {what}, so its speed says nothing")
    else:
        progress(f"left out: {what}, so it was not measured well")
        case.unknown.append((record["device"], record["provider"] or ""))


@dataclass(frozen=True)
class _ReadNight:
    night: Night
    verdict: str
    measured: Measured | None
    """It is None unless the night can set limits."""
    conditions: Json
    """What ran, and on which OS. An entry is missing if the night does not say."""

    @classmethod
    def of(cls, night: Night) -> _ReadNight:
        """Raises ValueError, KeyError or the like if the night is damaged."""
        record = night.result
        if not all(isinstance(name, str) for name in (record["case"], record["device"], record["provider"] or "")):
            raise ValueError("a name is not text")
        if not all(isinstance(limit["metric"], str) for limit in record.get("limits", ())):
            raise ValueError("a limit has no metric")
        # A regression that was accepted is how the test runs from then on.
        has_regressed = "regression" in record["causes"] and night.accept != night.id
        measured = measured_in(record) if _can_set_limits(record) and not has_regressed else None
        return cls(night, verdict_text(record), measured, _conditions(night))

    def is_like(self, other: _ReadNight) -> bool:
        return all(other.conditions.get(name, value) == value for name, value in self.conditions.items())


def _conditions(night: Night) -> Json:
    """A night that broke a limit has no fingerprint, and an earlier release stored no digest of the work."""
    record = night.result
    found = {
        "os_build": night.os_build,
        "settle_s": record.get("settle_s") or 0,
        "fingerprint": (night.side or {}).get("fingerprint"),
        "work": record.get("work_sha256"),
        "model": (record.get("model") or {}).get("sha256"),
        "inputs": (record.get("inputs") or {}).get("sha256"),
        "threads": (record.get("session") or {}).get("threads"),
        "runtime": (record.get("runtime") or {}).get("version"),
    }
    return {name: value for name, value in found.items() if value is not None}


def read_history(history: History, progress: Progress) -> list[CaseResults]:
    """A test's values are the medians of its good nights that ran as the latest of them did."""
    cases: _Cases = {}
    for test in history.tests():
        nights = _recent_nights(history, test, progress)
        if not nights:
            continue
        latest = nights[-1]
        if _is_forgotten(history, latest.night):
            progress(f"left out: {test}, which the history no longer expects")
            continue
        case = _case_of(cases, test, latest.night.result)  # its earlier nights may have had other names
        if measured := _over_nights(nights):
            case.add(replace(measured, device=latest.night.result["device"]), latest.night.result)
            if left_out := len(nights) - len(measured.samples):
                progress(
                    f"left out: {left_out} of the last {len(nights)} nights of {test}, for an error, a regression, a"
                    " waived problem, other work or another OS build"
                )
        else:
            what = f"{test} has no good night in its last {len(nights)}, and the latest is {latest.verdict}"
            _leave_out(case, latest.night.result, what, progress)
    return list(cases.values())


def _recent_nights(history: History, test: str, progress: Progress) -> list[_ReadNight]:
    nights = []
    for night in history.nights(test, RECENT_NIGHTS):
        try:
            with refusing_damage(test):
                nights.append(_ReadNight.of(night))
        except InputError:
            progress(damage_warning(night.id, test))
    return nights


def _is_forgotten(history: History, latest: Night) -> bool:
    """Whether the user has forgotten its device, or has accepted that its provider no longer runs."""
    with suppress(DamagedHistory):  # it has an accepted night, though that cannot be read
        if latest.accept is not None and history.accepted(latest.test) is None:
            return True
    return latest.is_forgotten


def _over_nights(nights: list[_ReadNight]) -> Measured | None:
    good = [(night, night.measured) for night in nights if night.measured]
    if not good:
        return None
    latest, measured = good[-1]
    samples = [one.values for night, one in good if night.is_like(latest)]
    medians = {name: statistics.median(one[name] for one in samples if name in one) for name in measured.values}
    return replace(measured, values=medians, samples=samples)
