"""Keeps the cache under its cap, by removing the entries that were used longest ago."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from phonerack.errors import InputError

VARIABLE = "PHONERACK_CACHE_MB"
DEFAULT_CAP_MB = 10_000
IN_USE_S = 3600
"""An entry that was used this recently stays, because a test that is running may need it."""
_NEVER_EVICTED = ("locks", "seals", "artifacts")  # artifacts are downloads, which a rack may not be able to repeat
_SCRATCH = ("work/tmp*/**/*", "calls/tmp*/**/*")  # what a killed run leaves of its temporary folders
_CHECK_EVERY_S = 600
_LARGE_BYTES = 50_000_000


@dataclass(frozen=True, order=True)
class _Entry:
    used_at_s: float
    size_bytes: float
    path: Path


def evict_if_due(root: Path, seal_of: Callable[[Path], Path], added_bytes: int) -> None:
    """Walking the cache takes a while, so that is done only after a large entry, or every few minutes."""
    stamp = root / "locks" / "evicted"
    if added_bytes < _LARGE_BYTES and time.time() - _modified_s(stamp) < _CHECK_EVERY_S:
        return
    cap_bytes = _cap_mb() * 1e6
    stamp.touch()
    entries = sorted(_entries(root, seal_of))
    excess_bytes = sum(entry.size_bytes for entry in entries) - cap_bytes
    for entry in entries:
        if excess_bytes <= 0 or time.time() - entry.used_at_s < IN_USE_S:
            break
        seal = seal_of(entry.path)
        with contextlib.suppress(OSError):  # another process may have removed it, or Windows may have it open
            for path in entry.path, seal, root / "locks" / f"{seal.name}.lock":
                path.unlink(missing_ok=True)
            excess_bytes -= entry.size_bytes


def _cap_mb() -> int:
    text = os.environ.get(VARIABLE, "").strip() or str(DEFAULT_CAP_MB)
    if not text.isdecimal():
        raise InputError(f"{VARIABLE} is '{text}'. Give a whole number of megabytes, such as {DEFAULT_CAP_MB}.")
    return int(text)


def _entries(root: Path, seal_of: Callable[[Path], Path]) -> Iterator[_Entry]:
    """Yields only files that are ours: those that have a seal, and those in our temporary folders."""
    scratch = {path for pattern in _SCRATCH for path in root.glob(pattern)}
    for folder in root.iterdir():
        for path in () if folder.name in _NEVER_EVICTED else folder.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                if path.is_file() and (path in scratch or seal_of(path).exists()):
                    stat = path.stat()
                    # Hard links share their bytes.
                    yield _Entry(_modified_s(seal_of(path)) or stat.st_mtime, stat.st_size / stat.st_nlink, path)


def _modified_s(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0
