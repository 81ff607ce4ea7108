"""The per-user cache, which holds only what can be made again. No entry is trusted just because it exists."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from phonerack.errors import InputError, Unavailable
from phonerack.support.files import writing_in
from phonerack.support.locks import is_held_here, locked
from phonerack.support.progress import Progress, silent

PACKAGE_DIR = Path(__file__).parents[1]
VARIABLE = "PHONERACK_CACHE_MB"
DEFAULT_CAP_MB = 10_000
IN_USE_S = 3600
"""An entry that was used this recently stays, because a test that is running may need it."""
_NEVER_EVICTED = ("locks", "seals", "artifacts")  # artifacts are downloads, which a rack may not be able to repeat
_SCRATCH = ("work/tmp*/**/*", "calls/tmp*/**/*")  # what a killed run leaves of its temporary folders
_CHECK_EVERY_S = 600
_LARGE_BYTES = 50_000_000


def cache_dir(name: str) -> Path:
    path = platformdirs.user_cache_path("phonerack", appauthor=False) / name
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Unavailable(
            f"cannot make the cache folder {path}: {error.strerror}. Set XDG_CACHE_HOME to a writable folder."
        ) from None
    return path


def device_apps_dir() -> Path:
    """Inside the package when installed from a wheel, beside it in a checkout."""
    shipped = PACKAGE_DIR / "device_apps"
    return shipped if shipped.is_dir() else PACKAGE_DIR.parents[1] / "device_apps"


def file_sha256(path: Path) -> str:
    stat = path.stat()
    return _file_sha256(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@functools.lru_cache(maxsize=4096)
def _file_sha256(path: Path, _version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@functools.cache
def tree_sha256(folder: Path, *suffixes: str) -> str:
    files = {path.relative_to(folder).as_posix(): path for suffix in suffixes for path in folder.rglob(f"*{suffix}")}
    return digest({name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()})


def code_sha256() -> str:
    """A digest of all our code. Cache keys include it, so that an upgrade never reads an older version's entries."""
    return tree_sha256(PACKAGE_DIR, ".py")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name that becomes `path` on success, so that nobody sees half a file."""
    partial = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with writing_in(path.parent):
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def quiet_machine(progress: Progress = silent) -> Iterator[None]:
    """Held while this machine is timed, and while we load it ourselves, in any process. It can be nested."""
    folder = cache_dir("locks")
    turn, waits_for = folder / "quiet.lock", "a build or a measurement on this machine to end"
    if is_held_here(turn):
        yield
        return
    with ExitStack() as held:
        # A waiter holds the queue, so that a loop of launches cannot take every turn.
        with locked(folder / "queue.lock", waits_for, progress):
            held.enter_context(locked(turn, waits_for, progress))
        yield


def made_once(path: Path, make: Callable[[Path], object], progress: Progress = silent) -> Path:
    """Returns `path`, which `make` writes if it is missing or damaged. Processes that want it at once take turns.

    A seal holds the digest that the entry had when it was made, and its time says when the entry was last used.
    """
    seal = _seal_of(path)
    if _is_intact(path, seal):
        return path
    lock = cache_dir("locks") / f"{seal.name}.lock"
    with writing_in(path.parent), locked(lock, f"another process to make {path.name}", progress):
        if not _is_intact(path, seal):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial:
                make(partial)
            put_seal(path)
            _evict_if_due(seal.parent.parent, path.stat().st_size)
    return path


def put_seal(path: Path) -> None:
    _seal_of(path).write_bytes(file_sha256(path).encode())


def matches_its_seal(path: Path) -> bool | None:
    """Returns None for a file that was never sealed."""
    seal = _seal_of(path)
    return _is_intact(path, seal) if seal.exists() else None


def _seal_of(path: Path) -> Path:
    return cache_dir("seals") / digest(str(path))[:32]


def _is_intact(path: Path, seal: Path) -> bool:
    with suppress(FileNotFoundError):
        if seal.read_bytes() == file_sha256(path).encode():
            with suppress(PermissionError):  # a cache that several users share
                seal.touch()
            return True
    return False


@dataclass(frozen=True, order=True)
class _Entry:
    used_at_s: float
    size_bytes: float
    path: Path


def _evict_if_due(root: Path, added_bytes: int) -> None:
    """Walking the cache takes a while, so that is done only after a large entry, or every few minutes."""
    stamp = root / "locks" / "evicted"
    if added_bytes < _LARGE_BYTES and time.time() - _modified_s(stamp) < _CHECK_EVERY_S:
        return
    cap_bytes = _cap_mb() * 1e6
    stamp.touch()
    entries = sorted(_entries(root))
    excess_bytes = sum(entry.size_bytes for entry in entries) - cap_bytes
    for entry in entries:
        if excess_bytes <= 0 or time.time() - entry.used_at_s < IN_USE_S:
            break
        seal = _seal_of(entry.path)
        with suppress(OSError):  # another process may have removed it, or Windows may have it open
            for path in entry.path, seal, root / "locks" / f"{seal.name}.lock":
                path.unlink(missing_ok=True)
            excess_bytes -= entry.size_bytes


def _cap_mb() -> int:
    text = os.environ.get(VARIABLE, "").strip() or str(DEFAULT_CAP_MB)
    if not text.isdecimal():
        raise InputError(f"{VARIABLE} is '{text}'. Give a whole number of megabytes, such as {DEFAULT_CAP_MB}.")
    return int(text)


def _entries(root: Path) -> Iterator[_Entry]:
    """Yields only files that are ours: those that have a seal, and those in our temporary folders."""
    scratch = {path for pattern in _SCRATCH for path in root.glob(pattern)}
    for folder in root.iterdir():
        for path in () if folder.name in _NEVER_EVICTED else folder.rglob("*"):
            with suppress(FileNotFoundError):
                if path.is_file() and (path in scratch or _seal_of(path).exists()):
                    stat = path.stat()
                    # Hard links share their bytes.
                    yield _Entry(_modified_s(_seal_of(path)) or stat.st_mtime, stat.st_size / stat.st_nlink, path)


def _modified_s(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0
