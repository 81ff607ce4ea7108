"""A package as a kind of subject. Its files are read on this machine, and nothing runs."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from phonerack.devices.state import State
from phonerack.errors import InputError
from phonerack.history.sides import Description, StoredFiles
from phonerack.interfaces.kind import Check, DeviceTest, Draft, Kind, Subject
from phonerack.measure.launch import Launch, Plan, Reading
from phonerack.measure.launcher import Launcher, LeasedDevice
from phonerack.measure.series import Series
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.spec.policy import Effort
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.package.entries import Entry, entries_of
from phonerack.subjects.package.keys import PackageKeys
from phonerack.support.cache import file_sha256
from phonerack.support.progress import Progress
from phonerack.verdict.numbers import number_text

_NAMED_ENTRIES = 5


@dataclass(frozen=True)
class Package(Subject):
    parts: dict[str, Path]
    """Each file, under its position and its name, such as `0/app.apk`."""
    abi: str
    entries: tuple[Entry, ...]
    provider = ""

    @property
    def name(self) -> str:
        return " + ".join(Path(part).name for part in self.parts)

    @property
    def sha256(self) -> str:
        return file_sha256(next(iter(self.parts.values())))

    def describe(self, device_kind: str) -> Description:
        return Description({"abi": self.abi, "parts": list(self.parts)}, self.parts)

    def installed_bytes(self) -> Counter[str]:
        """Returns the sizes by name. Entries of several archives may share one."""
        sizes: Counter[str] = Counter()
        for entry in self.entries:
            sizes[entry.name] += entry.installed_bytes
        return sizes


class PackageLauncher(Launcher):
    is_live = False

    def __init__(self, package: Package, leased: LeasedDevice, effort: Effort) -> None:
        super().__init__(leased, effort, package.name)
        self.package = package
        self.metrics["download_mb"] = sum(entry.download_bytes for entry in package.entries) / BYTES_PER_MB
        self.metrics["installed_mb"] = package.installed_bytes().total() / BYTES_PER_MB

    def launch(self, plan: Plan) -> Launch:
        return Launch(Reading({}), State(), State(), 0)

    def differences(self, old: Self) -> dict[str, str]:
        before = old.package.installed_bytes()
        grown = self.package.installed_bytes() - before
        texts = {name: f"{name} {'grew by' if name in before else 'is new, with'}" for name in grown}
        return {"the package": _largest(grown, texts) or "no entry grew, but it may compress less well"}


class LargestEntries(Check[PackageKeys, PackageLauncher]):
    """Says where the room goes in a package that breaks a limit."""

    @contextlib.contextmanager
    def around(self, main: Series[PackageLauncher]) -> Iterator[None]:
        yield
        if any(one.judgement.verdict == "fail" for one in self.draft.limits):
            sizes = main.launcher.package.installed_bytes()
            self.draft.explanation.append(f"the largest entries: {_largest(sizes, {name: name for name in sizes})}")


def _largest(sizes: Counter[str], texts: Mapping[str, str]) -> str:
    named = [f"{texts[name]} {number_text(size / BYTES_PER_MB)} MB" for name, size in sizes.most_common(_NAMED_ENTRIES)]
    return "; ".join(named + ([f"and {len(sizes) - len(named)} more"] if len(sizes) > len(named) else []))


class PackageKind(Kind[PackageKeys, Package, PackageLauncher]):
    def prepare(self, case: Case[PackageKeys], provider: str, default_runtime: Runtime, progress: Progress) -> Package:
        parts, entries = {}, []
        for index, text in enumerate(case.keys.package or ()):
            path = parts[f"{index}/{Path(text).name}"] = case.path(text)
            try:
                entries += entries_of(path, Path(text).name, case.keys.abi)
            except InputError as error:
                raise type(error)(f"{case.origin.where('package', index)}: {error}") from None
        return Package(parts, case.keys.abi, tuple(entries))

    def restore(self, stored: StoredFiles, origin: Origin) -> Package:
        abi, parts = stored.side.fields["abi"], {part: stored.original(part) for part in stored.side.fields["parts"]}
        entries = (entry for part, path in parts.items() for entry in entries_of(path, Path(part).name, abi))
        return Package(parts, abi, tuple(entries))

    def set_up(self, subject: Package, leased: LeasedDevice, effort: Effort) -> PackageLauncher:
        return PackageLauncher(subject, leased, effort)

    def checks(
        self, test: DeviceTest[PackageKeys], subject: Package, draft: Draft
    ) -> Sequence[Check[PackageKeys, PackageLauncher]]:
        return [LargestEntries(test, draft)]
