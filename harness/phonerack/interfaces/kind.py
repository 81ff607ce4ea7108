"""A subject is what a test measures. Its kind reads it, sets it up, and brings the checks that it must pass."""

from __future__ import annotations

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Self

from typing_extensions import TypeVar

from phonerack.devices.base import Device
from phonerack.devices.targets import Target
from phonerack.errors import InputError, bug_text
from phonerack.history.git import MergeBase
from phonerack.history.sides import Description, StoredFiles
from phonerack.interfaces.digest import case_digest
from phonerack.interfaces.options import Options
from phonerack.measure.launcher import L, LeasedDevice
from phonerack.measure.series import Series
from phonerack.spec.doubts import Doubt, Warn, Warned
from phonerack.spec.metrics import Topic
from phonerack.spec.policy import Effort, Limit, Threshold
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case, K, NamedFile
from phonerack.spec.yaml_file import Origin
from phonerack.support.cache import file_sha256
from phonerack.support.files import check_file
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress
from phonerack.verdict.accuracy import Estimate
from phonerack.verdict.changes import ChangeRecord
from phonerack.verdict.evidence import Checked, Entry, Finding
from phonerack.verdict.limits import JudgedLimit
from phonerack.verdict.result import Details


class Subject(ABC):
    """Everything that decides what a launch does. Its files have been read, and no device has been used yet."""

    provider: str
    """It is empty for a kind that has no providers."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What messages call it."""

    @property
    @abstractmethod
    def sha256(self) -> str:
        """The digest of its main file, by which a history knows it after a rename."""

    @abstractmethod
    def describe(self, device_kind: str) -> Description: ...

    def fingerprint(self, device_kind: str) -> str:
        return self.describe(device_kind).fingerprint

    def details(self) -> Mapping[str, Any]:
        """Returns its own fields of a result's record."""
        return {"model": {"name": self.name, "sha256": self.sha256}}

    def is_affected_by(self, runtime: Runtime, device_kind: str) -> bool:
        """Whether that choice of runtimes has one for this subject."""
        return False

    def at_commit(self, base: MergeBase) -> Self:
        """Is called for a subject that was read from the files of a merge base, so that its name can say so."""
        return self


S = TypeVar("S", bound=Subject, default=Subject)


class Kind(ABC, Generic[K, S, L]):
    """A kind of subject, with its classes of keys, of subjects and of launchers."""

    @abstractmethod
    def prepare(self, case: Case[K], provider: str, default_runtime: Runtime, progress: Progress) -> S:
        """Reads and checks the case's files, which it must find with `case.path`. Raises InputError."""

    @abstractmethod
    def restore(self, stored: StoredFiles, origin: Origin) -> S:
        """Makes a subject again from its description in a history."""

    @abstractmethod
    def set_up(self, subject: S, leased: LeasedDevice, effort: Effort) -> L:
        """Puts on the device all that a launch needs."""

    def checks(self, test: DeviceTest[K], subject: S, draft: Draft) -> Sequence[Check[K, L]]:
        """Returns its own checks. Every subject also gets those of limits and comparisons. Raises InputError."""
        return ()

    def side_files(self, path: Path) -> Collection[str]:
        """Returns the files that belong to a model's file, relative to its folder. Raises InputError."""
        return ()

    def sha256_of(self, file: NamedFile, case: Case[Any]) -> str:
        """Returns the digest of a model that a key names, with its side files. Raises InputError."""
        path = case.path(file.text)
        check_file(path, f"{case.origin.where(*file.place)}: the file", "Check its path.")
        return file_sha256(path)


AnyKind = Kind[Any, Any, Any]


@dataclass(frozen=True)
class DeviceTest(Generic[K]):
    """One case on one device with one provider. Its subject is made later, because that reads files and can fail."""

    id: str
    case: Case[K]
    kind: AnyKind
    target: Target
    provider: str
    options: Options
    host: Device
    """This machine."""
    progress: Progress
    limits: tuple[Limit, ...]
    sources: tuple[str, ...]
    """Where its old sides come from. Each is a key of OLD_SIDE_NAMES."""
    effort: Effort
    is_second_opinion: bool = False
    """Whether it only asks a second phone of a pool, which need not measure accuracy or profiles again."""
    raced_metric: str | None = None
    """The metric by which `tune` will rank it among others."""

    @property
    def allowed(self) -> frozenset[str]:
        return self.options.allowed | set(self.case.keys.allow)

    @property
    def is_optional(self) -> bool:
        """Nobody asked for this provider by name, so a device that cannot use it skips it."""
        return not self.case.keys.named_providers and self.provider not in ("cpu", "")

    @functools.cached_property
    def digest(self) -> str:
        """The digest that the key `accept` takes."""
        return case_digest(self.case, self.options.named_runtime, self.kind.sha256_of)


@dataclass
class Draft:
    """What one attempt has found so far. Its checks only ever add to it."""

    evidence: list[Entry] = field(default_factory=list)
    limits: list[JudgedLimit] = field(default_factory=list)
    comparisons: list[ChangeRecord] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    compared_metrics: set[str] = field(default_factory=set)
    """The metrics on which an A/B has judged the test."""
    old_subjects: dict[str, Callable[[], Subject]] = field(default_factory=dict)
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


class Check(Generic[K, L]):
    """One thing that must hold for a test to pass. It adds its evidence to the draft of the result.

    It is made before the device is leased, so its constructor is the place to read and refuse the user's files.
    """

    names: Sequence[str] = ()
    """It must leave evidence under each of these, or the test is an error."""

    def __init__(self, test: DeviceTest[K], draft: Draft) -> None:
        self.test, self.draft = test, draft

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
    differences: Mapping[str, str]
    """From `Launcher.differences`."""
    record: Json = field(default_factory=dict)
    """Its entry in the result's `old_sides`."""


class OldSideUnfit(InputError):
    """The old side cannot be given what the comparison needs. The user may accept the change without it."""


class ComparingCheck(Check[K, L]):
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


class OutputsCheck(Check[K, L], ABC):
    """The check of a subject that has outputs. A change in them that nothing judged is the doubt `new-outputs`."""

    @abstractmethod
    def changes(self, sides: Sides[L]) -> OutputChanges: ...

    @abstractmethod
    def why_unjudged(self, names: list[str]) -> str | None:
        """If nothing has judged some of these outputs, returns what the user can add."""
