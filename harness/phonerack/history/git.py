"""Files as they were at a merge base, copied into the cache. The work tree and the index are never touched.

A file counts as absent only when git lists the commit and does not name it. If git itself fails, that is an error.
"""

from __future__ import annotations

import functools
import re
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from phonerack.errors import InputError, NotFetched
from phonerack.support.cache import cache_dir, file_sha256, made_once
from phonerack.support.files import is_lfs_pointer, link_or_copy
from phonerack.support.paths import absolute, shown
from phonerack.support.process import Exited, ProcessError, run_process

_FLAG = "--slo-against"
_TIMEOUT_S = 1800  # Git LFS may have to download a model
_TRIES = 3
_LINK_MODE = "120000"
_PIN_MODE = "160000"
_MAX_LINKS = 8


def _git(folder: Path, *args: str, stdin: bytes = b"", stdout: IO[bytes] | None = None) -> Exited:
    argv = ["git", "--literal-pathspecs", "-C", str(folder), *args]
    try:
        return run_process(argv, _TIMEOUT_S, stdin=stdin, stdout=stdout)
    except ProcessError as error:
        raise NotFetched(f"{_FLAG}: cannot run git: {error}. Install it, or put it on PATH.") from None


def _answer(folder: Path, *args: str, stdout: IO[bytes] | None = None) -> str:
    """Returns the output of a command that has no good reason to fail, and so is tried again if it does."""
    for _ in range(_TRIES):
        if stdout:
            stdout.seek(0)
            stdout.truncate()
        done = _git(folder, *args, stdout=stdout)
        if done.status == 0:
            return done.stdout
    said = done.stderr.strip()[-300:] or f"exit status {done.status}"
    raise NotFetched(f"{_FLAG}: `git {args[0]}` failed: {said}. Run `git fetch origin`, and check with `git fsck`.")


@functools.cache
def merge_base(folder: Path, ref: str) -> MergeBase:
    """Finds the merge base of `ref` and HEAD, in the repository that holds `folder`.

    A submodule of the repository that pytest runs in has no merge base of its own. It has the commit that was pinned.
    """
    top = _git(folder, "rev-parse", "--show-toplevel", "--show-superproject-working-tree")
    if top.status:
        said = " ".join(top.stderr.split())[-600:]
        fix = " Run it in a clone." if "not a git repository" in said else ""
        raise InputError(f"{_FLAG}: git cannot use {folder} as a work tree: {said.rstrip('.')}.{fix}")
    root, *above = (Path(line).resolve() for line in top.stdout.splitlines())
    if above and not Path.cwd().resolve().is_relative_to(root):
        return merge_base(above[0], ref)
    tip = _git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").stdout.strip()
    commit = tip and _git(folder, "merge-base", "HEAD", tip).stdout.strip()
    if commit:
        return MergeBase(root, commit)
    problem = f"'{ref}' and HEAD have no common commit here" if tip else f"there is no commit '{ref}' here"
    if _git(folder, "rev-parse", "--is-shallow-repository").stdout.strip() == "true":
        raise InputError(
            f"{_FLAG}: {problem}, because this is a shallow clone. Run"
            " `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`,"
            " or give actions/checkout `fetch-depth: 0`."
        )
    raise InputError(f"{_FLAG}: {problem}. Check the name, and run `git fetch origin`; a branch is often origin/NAME.")


@dataclass(frozen=True)
class _Blob:
    mode: str
    id: str
    repository: Path


@dataclass(frozen=True)
class MergeBase:
    root: Path
    commit: str

    @property
    def label(self) -> str:
        return self.commit[:10]

    def export(self, path: Path) -> Path | None:
        """Returns the copy of a file or folder, among copies of its neighbours, or None if the commit lacks it."""
        self._require_pinned_commit(path)
        name = self._name_then(path)
        if name is None:
            return None
        mirror = cache_dir("git") / self.commit
        for inner in self._names_under(name):
            if blob := self._blobs.get(self._followed(inner) or ""):
                made_once(mirror / inner, functools.partial(self._link, blob, inner))
        return mirror / name

    def renamed_from(self, path: Path) -> Path | None:
        """Returns the path that a file had at the commit, if git sees that it was moved since."""
        return next((old for old, new in self.changed().items() if new == path.resolve() != old), None)

    def changed(self) -> dict[Path, Path | None]:
        """For each file of the commit that was edited, moved or deleted since: its path today, or None."""
        return self._changes

    def added(self) -> list[Path]:
        """Returns the files that the commit lacks, and that git has or does not ignore."""
        return [
            one.root / name
            for one in self.repositories
            for name in one.ask("ls-files", "--cached", "--others", "--exclude-standard", "-z").split("\0")[:-1]
            if name not in one._blobs
        ]

    def has_changed(self, path: Path) -> bool:
        """Whether a file of the commit, or one in a folder of it, has been edited, moved or deleted since."""
        real = path.resolve()
        return any(old.is_relative_to(real) for old in self._changes)

    def is_tracked_now(self, path: Path) -> bool:
        name = self._name_now(path.resolve())
        return bool(name and _answer(self.root, "ls-files", "--recurse-submodules", "--", name))

    def is_ignored(self, path: Path) -> bool:
        """Whether git never has this file, because it is ignored or lies outside the repository."""
        name = self._name_now(path.resolve())
        if name is None:
            return True
        argv = "--no-literal-pathspecs", "check-ignore", "--quiet", "--no-index", "--", f"./{name}"
        return _git(self.root, *argv).status != 1 and not self.is_tracked_now(path)

    def read_blob(self, path: Path, option: str) -> str:
        """Returns what `git cat-file OPTION` says of a file that the commit has."""
        blob = self._blobs[self._name_by_own_links(path) or ""]
        return _answer(blob.repository, "cat-file", option, blob.id)

    def blob_of(self, path: Path) -> str | None:
        """Returns the id of a file's content at the commit. Only the commit's own links are followed."""
        blob = self._blobs.get(self._name_by_own_links(path) or "")
        return blob.id if blob else None

    def names_below(self, folder: Path) -> list[str]:
        """Returns the files that a folder had at the commit, at any depth, by their paths within it."""
        name = self._name_by_own_links(folder)
        if name is None:
            return []
        start = "" if name == "." else f"{name}/"
        return [inner.removeprefix(start) for inner in self._blobs if inner.startswith(start)]

    @functools.cached_property
    def repositories(self) -> list[MergeBase]:
        """Itself, and each submodule that is checked out and has the commit which was pinned, at any depth."""
        pinned = [MergeBase(self.root / name, commit) for name, commit in self._pins.items()]
        return [self, *(inner for one in pinned if one._has_commit() for inner in one.repositories)]

    def ask(self, *args: str) -> str:
        """Returns the output of a git command in this repository."""
        return _answer(self.root, *args)

    def _has_commit(self) -> bool:
        return (self.root / ".git").exists() and not _git(self.root, "cat-file", "-e", self.commit).status

    def _require_pinned_commit(self, path: Path) -> None:
        roots = {one.root for one in self.repositories}
        for one in self.repositories:
            for name, commit in one._pins.items():
                if (folder := one.root / name) not in roots and path.resolve().is_relative_to(folder):
                    raise NotFetched(
                        f"{_FLAG}: {self.label} pinned the submodule {shown(folder)} at {commit[:10]}, which is not"
                        f" here. Run `git submodule update --init`, and `git -C {shown(folder)} fetch origin {commit}`."
                    )

    def _name_by_own_links(self, path: Path) -> str | None:
        name = self._name_now(path)
        return name and self._followed(name)

    @functools.cached_property
    def _entries(self) -> list[tuple[str, str, str]]:
        found = re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)", self.ask("ls-tree", "-r", "-z", self.commit))
        return [(mode, entry, name) for mode, entry, name in found if ".." not in PurePosixPath(name).parts]

    @functools.cached_property
    def _pins(self) -> dict[str, str]:
        return {name: commit for mode, commit, name in self._entries if mode == _PIN_MODE}

    @functools.cached_property
    def _blobs(self) -> dict[str, _Blob]:
        blobs: dict[str, _Blob] = {}
        for one in self.repositories:
            start = "" if one is self else f"{one.root.relative_to(self.root).as_posix()}/"
            blobs |= {
                start + name: _Blob(mode, blob, one.root) for mode, blob, name in one._entries if mode != _PIN_MODE
            }
        return blobs

    @functools.cached_property
    def _changes(self) -> dict[Path, Path | None]:
        options = "--find-renames", "--name-status", "--diff-filter=DMRT", "--ignore-submodules", "-z"
        changes: dict[Path, Path | None] = {}
        for one in self.repositories:
            # Unlike diff-index, this looks at the content of a file that was only touched.
            words = iter(
                one.ask(
                    "--no-optional-locks", "-c", "diff.autoRefreshIndex=true", "diff", *options, one.commit, "--"
                ).split("\0")[:-1]
            )
            for status in words:
                old = one.root / next(words)
                if status.startswith("R"):
                    changes[old] = one.root / next(words)
                else:
                    changes[old] = None if status == "D" else old
        return changes

    def _names_under(self, name: str) -> list[str]:
        if name in self._blobs:
            return [name]
        return [inner for inner in self._blobs if inner.startswith(f"{name}/")]

    def _name_now(self, path: Path) -> str | None:
        """Returns a path's name in the repository. Links are followed only as far as it takes to get there."""
        for above in (*reversed(path.parents), path):
            if (real := above.resolve()).is_relative_to(self.root):
                return (real / path.relative_to(above)).relative_to(self.root).as_posix()
        return None

    def _name_then(self, path: Path) -> str | None:
        """Follows the commit's own links, and failing that today's, which git may not track."""
        for name in filter(None, (self._name_now(path), self._name_now(path.resolve()))):
            if (followed := self._followed(name)) and self._names_under(followed):
                return followed
        return None

    def _followed(self, name: str) -> str | None:
        """Resolves the links that the commit has in a name. Returns None if one leaves the repository."""
        for _ in range(_MAX_LINKS):
            path = PurePosixPath(name)
            links = [
                part
                for part in (*reversed(path.parents), path)
                if str(part) in self._blobs and self._blobs[str(part)].mode == _LINK_MODE
            ]
            if not links:
                return name
            link, blob = links[0], self._blobs[str(links[0])]
            text = _answer(blob.repository, "cat-file", "blob", blob.id)
            target = self._name_now(absolute(text, self.root / link.parent) / path.relative_to(link))
            if target is None:
                return None
            name = target
        return None

    def _link(self, blob: _Blob, name: str, target: Path) -> None:
        """Commits share one copy of a file that did not change."""
        link_or_copy(
            made_once(cache_dir("git") / "blobs" / blob.id, functools.partial(self._write, blob, name)), target
        )

    def _write(self, blob: _Blob, name: str, target: Path) -> None:
        with target.open("wb") as file:
            _answer(blob.repository, "cat-file", "blob", blob.id, stdout=file)
        if is_lfs_pointer(target):
            self._replace_pointer(blob.repository, name, target)

    def _replace_pointer(self, repository: Path, name: str, target: Path) -> None:
        pointer = target.read_bytes()
        found = re.search(rb"oid sha256:([0-9a-f]{64})", pointer)
        oid = found[1].decode() if found else ""
        store = absolute(_answer(repository, "rev-parse", "--git-common-dir").strip(), repository) / "lfs" / "objects"
        for candidate in self.root / name, store / oid[:2] / oid[2:4] / oid:
            if candidate.is_file() and file_sha256(candidate) == oid:
                shutil.copyfile(candidate, target)
                return
        for _ in range(_TRIES):
            with target.open("wb") as file:
                _git(repository, "lfs", "smudge", "--", name, stdin=pointer, stdout=file)
            if file_sha256(target) == oid:
                return
        raise NotFetched(
            f"{_FLAG}: {shown(self.root / name)} at {self.label} is in Git LFS, and could not be fetched."
            f" Install git-lfs, and run `git lfs fetch origin {self.commit}`."
        )
