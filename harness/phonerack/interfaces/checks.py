"""A check is one thing that must hold for a test to pass. It adds its evidence to the draft of the result."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic

from phonerack.errors import InputError, bug_text
from phonerack.measure.launcher import L
from phonerack.measure.series import Series
from phonerack.spec.doubts import Doubt
from phonerack.spec.metrics import Topic
from phonerack.spec.policy import Threshold
from phonerack.spec.warnings import Warn, Warned
from phonerack.support.json_type import Json
from phonerack.verdict.accuracy import Estimate
from phonerack.verdict.changes import ChangeRecord
from phonerack.verdict.evidence import Checked, Entry, Finding
from phonerack.verdict.limits import JudgedLimit
from phonerack.verdict.result import Details


@dataclass
class Draft:
    """What one attempt has found so far. Its checks only ever add to it."""

    evidence: list[Entry] = field(default_factory=list)
    limits: list[JudgedLimit] = field(default_factory=list)
    comparisons: list[ChangeRecord] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    compared_metrics: set[str] = field(default_factory=set)
    """The metrics on which an A/B has judged the test."""
    old_subjects: dict[str, Callable[[], Any]] = field(default_factory=dict)
    """The old sides that were found, by what messages call them."""
    explanation: list[str] = field(default_factory=list)
    """Lines that follow the findings in the message."""
    warnings: list[Warned] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: Details = field(default_factory=lambda: Details())
    subject_details: dict[str, object] = field(default_factory=dict)

    def add(self, check_name: str, findings: Iterable[Finding] = ()) -> None:
        """Records that a check ran. With no findings, it found nothing wrong."""
        self.evidence.append((check_name, Checked(tuple(findings))))

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """For work that only says why a verdict is as it is, so that a bug in it cannot change the verdict."""
        try:
            yield
        except Exception as error:
            self.warnings.append(Warn.NOT_SHOWN.of(f"the result could not be explained. {bug_text(error)}"))


class Check(Generic[L]):
    """It is made before the device is leased, so its constructor is the place to read and refuse the user's files."""

    names: Sequence[str] = ()
    """It must leave evidence under each of these, or the test is an error."""

    @contextlib.contextmanager
    def around(self, main: Series[L]) -> Iterator[None]:
        """Does its work before and after the `yield`, during which the later checks run and the launches are made."""
        yield


@dataclass(frozen=True)
class Sides(Generic[L]):
    """The two sides of an A/B whose timed launches have been made."""

    old_name: str
    old: Series[L]
    new: Series[L]
    thresholds: Sequence[Threshold]
    patiently: Callable[[Callable[[], None]], None]
    """Takes a further step of the old side, and tries it again if a kill ends it."""
    record: Json = field(default_factory=dict)
    """Its entry in the result's `old_sides`."""


class OldSideUnfit(InputError):
    """The old side cannot be given what the comparison needs. The user may accept the change without it."""


class ComparingCheck(Check[L]):
    """A check that has a part in each A/B too."""

    identity: str | None = None
    """If it measures accuracy: a digest that changes whenever the values could, for the same subject."""
    code_sha256: str | None = None
    """A digest of any further code that those values depend on."""

    def old_subject(self, old: Any, source: str) -> Any:
        """Returns the subject to launch in place of an old side's own."""
        return old

    def compare(self, sides: Sides[L]) -> dict[str, Estimate]:
        """Gives the old side the metrics that this check measures. Returns the interval of the change in each."""
        return {}

    def explain(self, sides: Sides[L], failed: Collection[Topic]) -> None:
        """Adds to the draft and to the A/B's record, once the changes have been judged."""


@dataclass(frozen=True)
class OutputChanges:
    distances: dict[str, Json]
    """The field `outputs` of the A/B's record."""
    sentences: list[str]
    """Empty only if the two sides are shown to agree within the tolerance."""
    names: list[str]
    """The outputs that something else must judge."""


class OutputsCheck(Check[L], ABC):
    """The check of a subject that has outputs. A change in them that nothing judged is the doubt `new-outputs`."""

    @abstractmethod
    def changes(self, sides: Sides[L]) -> OutputChanges: ...

    @abstractmethod
    def why_unjudged(self, names: list[str]) -> str | None:
        """If nothing has judged some of these outputs, returns what the user can add."""
