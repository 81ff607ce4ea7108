"""Whether a result enters the history, and as what. Its row is written only once its test has ended."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from phonerack.compare.accepted import stored_side
from phonerack.gate.attempt import Attempt
from phonerack.history.sides import StoredSide
from phonerack.history.store import History
from phonerack.spec.doubts import NEW_OUTPUTS, READINESS_IDS, Warn
from phonerack.verdict.evidence import Decision
from phonerack.verdict.result import Result

_BULKY = (
    "launches",
    "old_sides",
    "second_phone",
    "sustained",
    "unavailable",
    "profile",
    "profile_totals",
    "trend",
    "reproduce",
    "changed_samples",
)
_NOT_ACCEPTED = (
    "not accepted: only a result that passed, or whose only findings are regressions or new outputs, can be, and only"
    " if no readiness problem was waived"
)
_NOT_STORED = "the run is quick, so it is not stored in the history"


class PendingNight:
    def __init__(self, history: History, attempt: Attempt, result: Result) -> None:
        """Copies the subject's files into the history at once, because the test may go on to overwrite them."""
        test, comparison = attempt.test, attempt.history
        self._history, self._test, self._result = history, test, result
        self._before = comparison.accepted if comparison else None
        self._is_sound = attempt.main is not None and not set(result.waived) & set(READINESS_IDS)
        causes = {finding.cause for finding in result.decision.findings}
        # A regression that counted towards the level would soon be the norm.
        self._is_level = causes <= {"slo", "noise"} and all(one.is_level for one in attempt.comparisons)
        self._fields = comparison.to_remember if comparison and self._is_sound and not attempt.is_discarded else {}
        self._side: StoredSide | None = None
        self._files: dict[str, Path] = {}
        self._is_accepted = False
        may_be_accepted = self._is_sound and _may_be_accepted(result.decision) and not test.options.quick
        if may_be_accepted and attempt.main and attempt.subject and comparison:
            self._side, self._files = stored_side(test, attempt.subject, attempt.main)
            self._fields, self._is_accepted = self._fields | {"digest": test.digest}, comparison.is_accepted()
            history.keep_files(self._files)

    def keep(self, test_failed: bool) -> Result:
        """Returns the result, with a note on what became of it. `test_failed` is for a Python test's own assertions."""
        result, options, before = self._result, self._test.options, self._before
        if options.quick:
            if before or result.verdict == "skip":
                return replace(result, notes=[*result.notes, _NOT_STORED])
            warning = Warn.NOT_IN_HISTORY.of(f"{_NOT_STORED}, and no later night will be compared with it")
            return replace(result, warnings=[*result.warnings, warning])
        if before and before.accepted.night.test != result.id:
            self._history.rename(before.accepted.night.test, result.id)
        if result.verdict == "skip":
            if options.accept:  # the user accepts that this provider no longer runs
                self._history.forget_accepted(self._test.id)
            return result
        side = None if test_failed else self._side
        accept = side is not None and (self._is_accepted or (before is None and result.verdict == "pass"))
        record = {key: value for key, value in result.as_dict().items() if key not in _BULKY}
        self._history.add(
            record | self._fields,
            side.record() if side else None,
            self._files if side else {},
            is_valid=self._is_sound and self._is_level and not test_failed,
            accept=accept,
            judged_against=before.accepted.night.id if before else None,
            reason=options.accept_reason or ("its 'accept' key" if before and not options.accept else None),
        )
        if accept:
            note = "accepted in place of the earlier side" if before else "it is new to the history, and was accepted"
        elif options.accept or before is None:
            note = _NOT_ACCEPTED
        else:
            return result
        return replace(result, notes=[*result.notes, note])


def _may_be_accepted(decision: Decision) -> bool:
    """An undecided limit does not keep a regression from being accepted, but it is no reason to accept either."""
    changes = [one for one in decision.findings if one.cause == "regression" or one.waiver == NEW_OUTPUTS]
    others = [one for one in decision.findings if one not in changes]
    return all(one.cause == "noise" for one in others) if changes else not others
