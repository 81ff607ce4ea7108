"""Opens the user's files, with a message that names the cause when one is not what it should be."""

from __future__ import annotations

import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from phonerack.errors import InputError, refuse_if_full, suggest
from phonerack.support.paths import shown


def check_file(path: Path, what: str, fix: str) -> None:
    """Raises InputError unless `path` is a file with content. The message begins with `what`."""
    if not path.exists():
        others = [other.name for other in path.parent.glob("*") if other.suffix == path.suffix]
        hint = suggest(path.name, others) if others else "Paths are relative to the file that names them."
        raise InputError(f"{what} {shown(path)} does not exist. {hint}")
    if not path.is_file():
        raise InputError(f"{what} {shown(path)} is not a file. Name the file itself.")
    if path.stat().st_size == 0:
        raise InputError(f"{what} {shown(path)} is empty. {fix}")
    if is_lfs_pointer(path):
        raise InputError(f"{what} {shown(path)} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")


def is_lfs_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(24).startswith(b"version https://git-lfs")


@contextmanager
def opened_zip(path: Path, what: str, fix: str) -> Iterator[zipfile.ZipFile]:
    try:
        check_file(path, f"the {what}", fix)
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, PermissionError) as error:
        raise InputError(f"the {what} {shown(path)} is cut short or unreadable ({error}). {fix}") from None


@contextmanager
def writing_in(folder: Path | str) -> Iterator[None]:
    """Turns a write that finds no room into FolderFull, which names the folder."""
    try:
        yield
    except OSError as error:
        refuse_if_full(error, folder)
        raise


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with writing_in(tempfile.gettempdir()), tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)
