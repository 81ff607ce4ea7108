"""The commit that a run tests, and those before it. Not knowing them is never an error."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from phonerack.support.json_type import Json
from phonerack.support.process import ProcessError, run_process

_TIMEOUT_S = 120  # git reads a large model again if its file was touched


def repository_of(folder: Path) -> Path | None:
    """Returns the top of the work tree that holds a folder."""
    real = folder.resolve()
    return next((above for above in (real, *real.parents) if (above / ".git").exists()), None)


@dataclass
class GitStates:
    """Asks git once for each repository."""

    by_root: dict[str, Json | None] = field(default_factory=dict)

    def of(self, folder: Path) -> Json | None:
        """Returns the `git` field of a result whose test lies in this folder."""
        root = repository_of(folder)
        if root is None:
            return None
        if str(root) not in self.by_root:
            self.by_root[str(root)] = _state(root)
        return self.by_root[str(root)]


def is_tracked(root: Path, path: Path) -> bool:
    return bool(_output(root, "ls-files", "--", str(path.resolve())))


@dataclass(frozen=True)
class Commit:
    sha: str
    subject: str
    """Anybody may have written it."""


def is_shallow(root: Path) -> bool:
    return _output(root, "rev-parse", "--is-shallow-repository") == ["true"]


def is_ancestor(root: Path, older: str, newer: str) -> bool:
    """It is false too if this clone lacks one of the two, or the commits between them."""
    return _answer(root, "merge-base", "--is-ancestor", older, newer) is not None


def commits_touching(root: Path, paths: Iterable[Path], older: str, newer: str) -> list[Commit] | None:
    """Returns the commits after `older` that changed these files, the newest first, or None if git cannot tell."""
    names = _names_in(root, paths)
    if not is_ancestor(root, older, newer):
        return None
    if not names:
        return []
    options = "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H:%P:%s"
    log = _answer(root, "log", *options, f"{older}..{newer}", "--", *names)
    if log is None:
        return None
    entries = [entry.split(":", 2) for entry in log.split("\0")[:-1]]
    # Where a shallow clone cuts off a merged branch, a commit has no parents and seems to add every file.
    if any(not parents for _, parents, _ in entries) and is_shallow(root):
        return None
    return [Commit(sha, subject) for sha, _, subject in entries]


def uncommitted(root: Path, paths: Iterable[Path]) -> list[str]:
    """Returns the names of those tracked files that differ from the commit."""
    options = "-z", "--porcelain", "--no-renames", "--untracked-files=no"
    names = _names_in(root, paths)
    status = _answer(root, "status", *options, "--", *names) if names else None
    return [entry[len("XY ") :] for entry in (status or "").split("\0")[:-1]]


def _names_in(root: Path, paths: Iterable[Path]) -> list[str]:
    """A link counts together with the file that it leads to. Git refuses a path outside the work tree."""
    places = {place for path in paths for place in (path.parent.resolve() / path.name, path.resolve())}
    return sorted(str(place) for place in places if place.is_relative_to(root))


def _state(root: Path) -> Json | None:
    # Untracked files do not count, because a run's own results and history may be among them.
    lines = _output(root, "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=no")
    headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# branch."))
    commit, branch = headers.get("branch.oid"), headers.get("branch.head")
    if commit in (None, "(initial)"):
        return None
    dirty = any(not line.startswith("#") for line in lines)
    return {"commit": commit, "branch": None if branch == "(detached)" else branch, "dirty": dirty}


def _output(root: Path, *args: str) -> list[str]:
    """Returns no lines if git is missing or fails."""
    return (_answer(root, *args) or "").splitlines()


def _answer(root: Path, *args: str) -> str | None:
    """Returns None if git is missing or fails."""
    try:
        done = run_process(["git", "--no-optional-locks", "--literal-pathspecs", "-C", root, *args], _TIMEOUT_S)
    except ProcessError:
        return None
    return done.stdout if done.status == 0 else None
