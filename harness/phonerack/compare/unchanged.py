"""Finds the cases whose keys and named files are all as at the merge base."""

from __future__ import annotations

import functools
import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path

from phonerack.compare.old_cases import old_case
from phonerack.history.git import MergeBase
from phonerack.interfaces.kind import AnyKind
from phonerack.spec import abis
from phonerack.spec.declaration import Names
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case, NamedFile
from phonerack.support.cache import cache_dir, code_sha256, digest, file_sha256, made_once

_PINNED = re.compile(r"hf://[^/@]+/[^/@]+@[0-9a-f]{40}/.+")
_MAX_POINTER_BYTES = 1024
_SHA1_DIGITS = 40


class Unchanged:
    def __init__(self, against: Callable[[Path], MergeBase], default_runtime: Runtime) -> None:
        self._against, self._default_runtime = against, default_runtime
        self._trees: dict[Path, WorkTree] = {}
        self._answers: dict[tuple[Path | None, str], bool] = {}

    def has(self, case: Case, kind: AnyKind) -> bool:
        """It is true only where git shows it. A case that cannot be decided runs, and then gives its own error."""
        key = case.file, case.name
        if key not in self._answers:
            try:
                self._answers[key] = self._is_unchanged(case, kind)
            except Exception:
                self._answers[key] = False
        return self._answers[key]

    def _is_unchanged(self, case: Case, kind: AnyKind) -> bool:
        base = self._against(case.origin.folder)
        tree = self._trees.setdefault(base.root, WorkTree(base))  # so that git lists its files once
        old = old_case(case, tree.base)
        if old is case or old.keys != case.keys:  # the first means that git does not have its keys
            return False
        if not all(map(base.export, old.origin.bases)):  # git cannot show what such a base file held
            return False
        files = zip(_all_files(old), _all_files(case), strict=True)
        return all(_is_same(then, now, tree, kind) for then, now in files) and self._has_same_default_runtime(tree)

    def _has_same_default_runtime(self, tree: WorkTree) -> bool:
        """No test names these files, so they count only if they are in git."""
        runtime = self._default_runtime
        paths = map(Path, [*runtime.files(), *filter(None, [runtime.python and Names.PROGRAM.path_in(runtime.python)])])
        return all(tree.is_same(path, path) for path in paths if tree.is_in_git(path))


def is_unpinned(file: NamedFile) -> bool:
    """Whether it is a model on the hub, which may have another by that name at any time."""
    return file.names is Names.MODEL and file.path is None and not _PINNED.fullmatch(file.text)


def _all_files(case: Case) -> list[NamedFile]:
    return case.files() + (case.baseline.files() if case.baseline else [])


def _side_files(model: Path, blob: str | None, kind: AnyKind) -> list[str]:
    """The answer is cached by git's id for the content, so that a later run does not even read the model."""

    def write(target: Path) -> None:
        target.write_text(json.dumps(list(kind.side_files(model))), encoding="utf-8")

    kept = made_once(cache_dir("facts") / f"{digest(code_sha256(), type(kind).__name__, blob)}.json", write)
    return list(json.loads(kept.read_bytes()))


def _is_same(old: NamedFile, new: NamedFile, tree: WorkTree, kind: AnyKind) -> bool:
    then, now = old.path, new.path
    if then is None or now is None:
        is_moving = is_unpinned(new) or new.text.endswith("-SNAPSHOT") or new.names is Names.PROGRAM
        return not is_moving
    if abis.VARIABLE in new.text or not tree.is_same(then, now):  # today's files do not show which ABIs it had
        return False
    if new.names is Names.MODEL:
        side_files = _side_files(now, tree.base.blob_of(then), kind)
        return all(tree.is_same(then.parent / name, now.parent / name) for name in side_files)
    # A scorer can import the files beside it.
    return new.names is not Names.SCORER or tree.has_same_python(then.parent, now.parent)


class WorkTree:
    """Says whether today's files are those of a merge base. Its methods raise NotFetched if git fails.

    Git's index answers for most files, so that they need not be read.
    """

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
