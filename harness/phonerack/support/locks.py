"""Locks between processes on this machine. Each wait has a deadline, and says what it waits for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from phonerack.errors import MachineError
from phonerack.support.progress import Progress, silent

MAX_WAIT_S = 3600
_SILENT_WAIT_S = 5


@contextmanager
def locked(path: Path, waits_for: str, progress: Progress = silent, timeout_s: float = MAX_WAIT_S) -> Iterator[None]:
    """Holds a lock, which one thread may take again. `waits_for` completes the words "waiting for"."""
    lock = FileLock(path, is_singleton=True)
    try:
        try:
            lock.acquire(timeout=min(_SILENT_WAIT_S, timeout_s))
        except Timeout:
            progress(f"waiting for {waits_for}")
            lock.acquire(timeout=max(timeout_s - _SILENT_WAIT_S, 0))
    except Timeout:
        raise MachineError(
            f"gave up after {timeout_s:.0f} s of waiting for {waits_for}. Stop the process that holds {path}."
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_held_here(path: Path) -> bool:
    return FileLock(path, is_singleton=True).is_locked
