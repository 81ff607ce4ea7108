"""Doubts and warnings.

A doubt is something that could make a verdict wrong. It is an error, unless the user waives it by its ID. A warning
cannot. A result takes only text that was made by `Warn.of`, so each kind of warning is declared here, with the reason
why it need not stop the run.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum
from typing import NewType

from phonerack.errors import suggest
from phonerack.spec.metrics import TIMES

NEW_OUTPUTS, MADE_UP_INPUTS, NO_ENERGY, INCONCLUSIVE = "new-outputs", "made-up-inputs", "no-energy", "inconclusive"
DOUBT_IDS = (NEW_OUTPUTS, MADE_UP_INPUTS, NO_ENERGY, INCONCLUSIVE)
READINESS_IDS = (
    "low-battery", "thermal-status", "too-hot", "battery-saver", "faked-battery", "low-storage",
    "throttled", "not-in-front",
)  # fmt: skip
"""What can be wrong with a device's state. Unlike a doubt's waiver, one of these keeps a night out of the history."""
Warned = NewType("Warned", str)


@dataclass(frozen=True)
class Doubt:
    cause: str
    text: str
    """What is in doubt, and the line that settles it."""
    id: str | None = None
    """It has none if another key already lets the user say what they mean."""
    metrics: frozenset[str] | None = None
    """If it can change the verdict only through some metrics, these. While none is judged, it is a warning."""

    def about(self, label: str) -> Doubt:
        return replace(self, text=f"{label}: {self.text}")


def made_up(text: str) -> Doubt:
    """A guessed size or a seeded value decides how much work is timed."""
    return Doubt("input", text, MADE_UP_INPUTS, TIMES)


def known_waiver(word: str) -> str:
    known = (*DOUBT_IDS, *READINESS_IDS)
    if word not in known:
        raise ValueError(f"there is no problem '{word}'. {suggest(word, known)}")
    return word


class Warn(Enum):
    LOOSENED = "A pull request may change its own gate. Its reviewers decide."
    SMALL_DATASET = "The verdict follows the exact value on the dataset that the user chose."
    NEAR_TIE = "Either token is right, and all the tokens before it were checked."
    UNPINNED_MODEL = "The user chose to follow the hub, and nightly runs catch a change there."
    PARTIAL_FALLBACK = "Nobody named the provider, or it does most of the work, or a limit says how much it must do."
    SHORT_DRIFT = "A phone has bad nights. A drift that lasts fails."
    LATE_ALONGSIDE = "The test's limits are on its own model. The other one can have a test of its own."
    UNKNOWN_SESSION_KEY = "A newer runtime may know the key. A near miss of a known one is an error."
    UNJUDGED_DOUBT = "No limit or comparison depends on what is in doubt. If one did, it would be an error."
    CHANGED_OUTPUTS = "Something else judged the new outputs, or the user accepted them."
    WEAK_OUTPUT = "The rest of the outputs were compared."
    FEW_RUNS = "Some calls lie beyond the percentile, and the launches still vote."
    AS_IN_THE_APP = "An app with the same settings would run in the same way on this device."
    NOT_FOR_OTHER_DEVICES = "The verdict holds for this device, and such a device has a test of its own."
    ROUGH_ENERGY = "No limit lies within the reading's error."
    NOT_SHOWN = "It is missing from the report, and no limit or comparison needs it."
    NOT_IN_HISTORY = "The user asked for a quick run, or for this run to be accepted."
    SLOW_PHONE = "A limit fails only when two phones of the pool agree."
    GONE_DEVICE = "A pull request cannot bring a phone back. The nightly run is an error."
    UNREAD_FILE = "Only its name is like ours. With our keys in it, it is an error."

    def of(self, text: str) -> Warned:
        return Warned(text)


def about(label: str, warning: Warned) -> Warned:
    return Warned(f"{label}: {warning}")
