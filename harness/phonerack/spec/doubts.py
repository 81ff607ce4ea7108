"""A doubt is something that could make a verdict wrong. It is an error, unless the user waives it by its ID."""

from __future__ import annotations

from dataclasses import dataclass, replace

from phonerack.errors import suggest
from phonerack.spec.metrics import TIMES

NEW_OUTPUTS, MADE_UP_INPUTS, NO_ENERGY, INCONCLUSIVE = "new-outputs", "made-up-inputs", "no-energy", "inconclusive"
DOUBT_IDS = (NEW_OUTPUTS, MADE_UP_INPUTS, NO_ENERGY, INCONCLUSIVE)
READINESS_IDS = (
    "low-battery", "thermal-status", "too-hot", "battery-saver", "faked-battery", "low-storage",
    "throttled", "not-in-front",
)  # fmt: skip
"""What can be wrong with a device's state. Unlike a doubt's waiver, one of these keeps a night out of the history."""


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
