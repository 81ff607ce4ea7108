"""A subject is what a test measures, and its kind knows how to read it, set it up and check it."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self

from typing_extensions import TypeVar

from phonerack.devices.base import Device
from phonerack.devices.targets import Target
from phonerack.history.git import MergeBase
from phonerack.history.sides import Description, StoredFiles
from phonerack.interfaces.checks import Check, Draft
from phonerack.interfaces.digest import case_digest
from phonerack.interfaces.options import Options
from phonerack.measure.launcher import L, LeasedDevice
from phonerack.spec.policy import Effort, Limit
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case, K, NamedFile
from phonerack.spec.yaml_file import Origin
from phonerack.support.cache import file_sha256
from phonerack.support.files import check_file
from phonerack.support.progress import Progress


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

    def checks(self, test: DeviceTest[K], subject: S, draft: Draft) -> Sequence[Check[L]]:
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
