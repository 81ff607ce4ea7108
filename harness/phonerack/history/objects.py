"""The files that a history keeps, named by their SHA-256."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from phonerack.errors import InputError, Unavailable
from phonerack.support.cache import file_sha256, replacing
from phonerack.support.paths import shown


class Objects:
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
