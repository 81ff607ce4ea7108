"""The user's files. A message names the cause when one cannot be read, and only our own are ever replaced."""

from __future__ import annotations

import mmap
import os
import re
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


def is_replaceable(path: Path, signature: bytes) -> bool:
    """Whether the file is absent, empty or ours. A link, a folder or a device never is."""
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    if path.stat().st_size == 0:
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return re.search(signature, content) is not None


def not_ours(path: Path) -> InputError:
    return InputError(
        f"{shown(path)} exists, and nothing shows that phonerack wrote it, so it was left as it is."
        " Move or delete it, or name another place to write to."
    )


def require_replaceable(path: Path, signature: bytes) -> None:
    if not is_replaceable(path, signature):
        raise not_ours(path)


def require_room(folder: Path) -> None:
    """Raises OSError unless a file can be written in the folder."""
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(b"a full disk still takes an empty file")


def checked_output(path: Path, signature: bytes) -> Path:
    """Returns the file that `-o` names, with links followed. It raises now, so that no long work is lost later."""
    try:
        path = Path(os.path.realpath(path))
        require_replaceable(path, signature)
        require_room(path.parent)
    except OSError as error:
        refuse_if_full(error, path.parent)
        raise InputError(f"-o: cannot write {shown(path)}: {error.strerror}. Choose another folder.") from None
    return path


def files_under(path: Path) -> Iterator[Path]:
    """Yields a file, or those in and below a folder. Hidden ones and Python's caches are no part of what was built."""
    if not path.is_dir():
        yield path
        return
    for inner in sorted(path.iterdir()):
        if not inner.name.startswith(".") and inner.name != "__pycache__":
            yield from files_under(inner)
