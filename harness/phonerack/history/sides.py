"""A subject as a history stores it, so that it can be run again as the old side of an A/B."""

from __future__ import annotations

import functools
import os
import shutil
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from phonerack.errors import InputError, Unavailable
from phonerack.support.cache import cache_dir, digest, file_sha256, made_once, replacing
from phonerack.support.json_type import Json
from phonerack.support.paths import shown

_INSTALLED = "runtime/package.zip"
_FIRST_KIND = "model"


@dataclass(frozen=True)
class Description:
    """All that decides what a subject does on one kind of device.

    Histories store its fingerprint. Any change to a description makes every accepted test look changed, so a new field
    must be left out while it has its default.
    """

    fields: Json
    paths: dict[str, Path]
    """The files that it reads, each under a name that says what it is for."""

    @property
    def digests(self) -> dict[str, str]:
        return {name: file_sha256(path) for name, path in self.paths.items()}

    @property
    def fingerprint(self) -> str:
        """Two subjects with the same fingerprint do the same work, and so need no A/B."""
        return digest(self.fields | {"files": self.digests})


@dataclass(frozen=True)
class StoredSide:
    kind: str
    """The name of its kind of subject."""
    name: str
    fields: Json
    files: dict[str, str]
    """The SHA-256 of each file, by its name in the description."""
    fingerprint: str
    version: str | None
    """The version that its runtime reported."""

    @classmethod
    def of(
        cls, kind: str, name: str, description: Description, runtime: tuple[str | None, Path | None]
    ) -> tuple[StoredSide, dict[str, Path]]:
        """Returns the side, and its files by their SHA-256. `runtime` is a version and a folder."""
        (version, folder), paths = runtime, dict(description.paths)
        if folder:  # pip upgrades a wheel in place, and the old one would be gone
            paths[_INSTALLED] = _zipped(folder)
        files = {name: file_sha256(path) for name, path in paths.items()}
        side = cls(kind, name, description.fields, files, description.fingerprint, version)
        return side, {files[name]: path for name, path in paths.items()}

    @classmethod
    def read(cls, record: Json | None) -> StoredSide | None:
        """Returns None if what was stored is damaged, which its own fingerprint shows."""
        fields = dict(record or {})
        try:
            kind, name, files = fields.pop("kind", _FIRST_KIND), fields.pop("model_name"), fields.pop("files")
            side = cls(kind, name, fields, files, fields.pop("fingerprint"), fields.pop("version"))
        except KeyError:
            return None
        described = {name: sha256 for name, sha256 in files.items() if name != _INSTALLED}
        return side if digest(fields | {"files": described}) == side.fingerprint else None

    def record(self) -> Json:
        kind = {} if self.kind == _FIRST_KIND else {"kind": self.kind}
        own = {"files": self.files, "fingerprint": self.fingerprint, "model_name": self.name, "version": self.version}
        return self.fields | own | kind

    def has_other_runtime(self, version: str | None, folder: Path | None) -> bool:
        """Whether the runtime that ran now is another than this side's. A fingerprint names only the interpreter."""
        kept = self.files.get(_INSTALLED)
        return self.version != version or bool(kept and folder and kept != file_sha256(_zipped(folder)))


@dataclass(frozen=True)
class StoredFiles:
    """The files of a stored side. The methods raise Unavailable if one is gone."""

    side: StoredSide
    objects: Objects

    def original(self, name: str) -> Path:
        """Returns the history's own copy, which is only for reading here."""
        return self.objects.get(self.side.files[name])

    def copy(self, name: str, as_name: str | None = None) -> Path:
        """Returns a copy in the cache, so that damage to it cannot reach the history. All lie in one folder."""
        path = cache_dir("accepted") / digest(self.side.files) / (as_name or name)
        return made_once(path, lambda partial: shutil.copyfile(self.original(name), partial))

    def installed_runtime(self) -> Path | None:
        """Returns a folder with the package that it ran on this machine, if there was one."""
        return _unzipped(self.copy(_INSTALLED)) if _INSTALLED in self.side.files else None


def is_copy_of(restored: Path, package: Path) -> bool:
    """Whether a folder from `installed_runtime` holds the same files as an installed package."""
    return restored.name == file_sha256(_zipped(package))


@functools.cache
def _zipped(package: Path) -> Path:
    files = sorted(path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)

    def write(target: Path) -> None:
        with zipfile.ZipFile(target, "w") as archive:
            for path in files:
                archive.writestr(zipfile.ZipInfo(path.relative_to(package.parent).as_posix()), path.read_bytes())

    key = digest([(str(path), path.stat().st_size, path.stat().st_ctime_ns) for path in files])
    return made_once(cache_dir("wheels") / f"{key}.zip", write)


def _unzipped(archive: Path) -> Path:
    folder = cache_dir("wheels") / file_sha256(archive)
    with zipfile.ZipFile(archive) as members:
        for name in members.namelist():
            made_once(folder / name, functools.partial(_extract, members, name))
    return folder


def _extract(archive: zipfile.ZipFile, name: str, target: Path) -> None:
    """Writes in small pieces, as pip does.

    Linux caches a file that was written in one piece in larger blocks, and maps whole blocks into a process. The same
    library would then count 9 MB more towards the old side's memory, and that would hide a growth of the new side's.
    """
    with archive.open(name) as member, target.open("wb") as file:
        shutil.copyfileobj(member, file)


class Objects:
    """The files that a history keeps, named by their SHA-256."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, source: Path, sha256: str) -> None:
        target = self._folder / sha256
        if target.is_file() and file_sha256(target) == sha256:
            return
        self._folder.mkdir(exist_ok=True)
        with replacing(target) as partial:  # a copy, not a link: the user may write over their file in place
            shutil.copyfile(source, partial)
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if file_sha256(partial) != sha256:
                raise InputError(f"{shown(source)} changed while it was being tested. Run again.")

    def get(self, sha256: str) -> Path:
        path = self._folder / sha256
        if not path.is_file() or file_sha256(path) != sha256:
            raise Unavailable(
                f"{shown(path)}, a file of the accepted side, is missing or damaged. Restore it from a backup, or"
                " accept the test anew with --slo-accept."
            )
        return path

    def keep_only(self, wanted: Collection[str]) -> int:
        """Returns the bytes that were freed. A file is ours only if its name is the digest of its content."""
        named = (path for path in self._folder.glob("[0-9a-f]" * 64) if path.name not in wanted)
        unwanted = [path for path in named if path.is_file() and file_sha256(path) == path.name]
        size_bytes = sum(path.stat().st_size for path in unwanted)
        for path in unwanted:
            path.unlink()
        return size_bytes
