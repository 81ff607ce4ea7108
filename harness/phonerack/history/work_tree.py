"""Whether today's files are those of a merge base. Git's index answers for most, so that they need not be read."""

from __future__ import annotations

import functools
import hashlib
import re
from pathlib import Path

from phonerack.history.git import MergeBase
from phonerack.support.cache import file_sha256

_MAX_POINTER_BYTES = 1024
_SHA1_DIGITS = 40


class WorkTree:
    """Its methods raise NotFetched if git fails."""

    def __init__(self, base: MergeBase) -> None:
        self.base = base

    def is_same(self, then: Path, now: Path) -> bool:
        """Whether a file or folder has today what another had at the commit. Each side follows its own links."""
        if now.is_dir():
            names = {path.name for path in now.iterdir() if not path.name.startswith(".")}
            had = {name.partition("/")[0] for name in self.base.names_below(then) if not name.startswith(".")}
            return bool(names) and names == had and all(self.is_same(then / name, now / name) for name in names)
        blob = self.base.blob_of(then)
        if blob is None or not now.is_file():
            return False
        flag, staged = self._index.get(now.resolve(), ("", blob))
        if staged != blob:
            return False
        # Any other flag, such as that of --assume-unchanged, means that git does not look at the file.
        return (flag == "H" and now.resolve() not in self._edited) or self._has_content(now, then, blob)

    def is_in_git(self, path: Path) -> bool:
        """Whether git has this file today, or had it at the commit."""
        return path.resolve() in self._index or self.base.blob_of(path) is not None

    def has_same_python(self, then: Path, now: Path) -> bool:
        """Whether the Python files that git has in and below a folder are as they were."""
        folder = now.resolve()
        names = {path.relative_to(folder).as_posix() for path in self._python_files if path.is_relative_to(folder)}
        had = {name for name in self.base.names_below(then) if name.endswith(".py")}
        return all(self.is_same(then / name, now / name) for name in names | had)

    @functools.cached_property
    def _python_files(self) -> list[Path]:
        return [path for path in self._index if path.suffix == ".py"]

    @functools.cached_property
    def _index(self) -> dict[Path, tuple[str, str]]:
        listings = ((one.root, one.ask("ls-files", "--stage", "-v", "-z")) for one in self.base.repositories)
        return {
            root / name: (flag, blob)
            for root, listing in listings
            for flag, blob, name in re.findall(r"(\S) \d+ (\w+) \d\t([^\0]+)", listing)
        }

    @functools.cached_property
    def _edited(self) -> set[Path]:
        """The files that differ from the index. Git's filters apply, so a line ending or Git LFS is no difference."""
        listings = ((one.root, one.ask("ls-files", "--modified", "-z")) for one in self.base.repositories)
        return {root / name for root, listing in listings for name in listing.split("\0")[:-1]}

    def _has_content(self, path: Path, then: Path, blob: str) -> bool:
        size_bytes, blob_bytes = path.stat().st_size, int(self.base.read_blob(then, "-s"))
        if size_bytes == blob_bytes:
            name, header = "sha1" if len(blob) == _SHA1_DIGITS else "sha256", b"blob %d\0" % size_bytes
            with path.open("rb") as file:
                return hashlib.file_digest(file, lambda: hashlib.new(name, header)).hexdigest() == blob
        text = self.base.read_blob(then, "-p") if blob_bytes <= _MAX_POINTER_BYTES else ""
        return text.startswith("version https://git-lfs") and f"\noid sha256:{file_sha256(path)}\n" in text
