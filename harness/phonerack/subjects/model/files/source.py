"""A model's file, with the external data that belongs to it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

from phonerack.errors import InputError
from phonerack.subjects.model.files.facts import Facts
from phonerack.support.cache import digest, file_sha256
from phonerack.support.files import check_file
from phonerack.support.paths import shown


@dataclass(frozen=True)
class Model:
    name: str
    """Its name as the user wrote it."""
    path: Path
    facts: Facts
    original_sha256: str | None = None
    """The digest of the user's file, if this is our copy of it with more outputs."""
    signature: str | None = None
    """The signature that the test chose, which the facts are those of."""

    @property
    def side_files(self) -> dict[str, Path]:
        return {PurePosixPath(name).as_posix(): self.path.parent / name for name in self.facts.side_files}

    @property
    def sha256(self) -> str:
        """The digest of the file. With external data, a digest of the digests of all its files."""
        sides = {name: file_sha256(path) for name, path in self.side_files.items()}
        return digest(file_sha256(self.path), sides) if sides else file_sha256(self.path)

    @property
    def size_bytes(self) -> int:
        return sum(path.stat().st_size for path in (self.path, *self.side_files.values()))


def refuse_escape(name: str, location: str, where: str, model_path: Path | None = None) -> None:
    written = PureWindowsPath(location)  # knows both separators, and drives
    escapes = bool(written.anchor) or ".." in written.parts or "\0" in location
    if escapes or (model_path and not _lies_with(model_path, location)):
        raise InputError(
            f"{where}: the external data of {name}, {location!r}, is outside the model's folder."
            " Save the model again with its data beside it."
        )


def _lies_with(model_path: Path, location: str) -> bool:
    """A model that is a link may have its data beside the link or beside the file itself."""
    data = (model_path.parent / location).resolve()
    return data.is_relative_to(model_path.parent.resolve()) or data.is_relative_to(model_path.resolve().parent)


def check_side_file(model: Model, location: str, size_bytes: int, where: str) -> None:
    refuse_escape(model.name, location, where, model.path)
    path = model.path.parent / location
    what = f"{where}: the external data of {model.name},"
    if not path.exists():
        raise InputError(f"{what} {shown(path)}, is missing. Copy it beside the model.")
    if size_bytes:
        check_file(path, what, "Copy it again.")
    if path.stat().st_size < size_bytes:
        raise InputError(
            f"{what} {shown(path)}, is cut short: {path.stat().st_size:,} of {size_bytes:,} bytes. Copy it again."
        )
