"""The per-user cache, which holds only what can be made again. No entry is trusted just because it exists."""

from __future__ import annotations

import functools
import hashlib
import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from phonerack.errors import Unavailable
from phonerack.support.eviction import evict_if_due
from phonerack.support.files import writing_in
from phonerack.support.locks import is_held_here, locked
from phonerack.support.progress import Progress, silent

PACKAGE_DIR = Path(__file__).parents[1]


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
    files = (path for path in folder.rglob("*") if path.suffix in suffixes)
    return digest({path.relative_to(folder).as_posix(): file_sha256(path) for path in files})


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
            evict_if_due(seal.parent.parent, _seal_of, path.stat().st_size)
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
