"""The commit that a run tests. Not knowing it is never an error."""

from __future__ import annotations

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
    try:
        done = run_process(["git", "--no-optional-locks", "--literal-pathspecs", "-C", root, *args], _TIMEOUT_S)
    except ProcessError:
        return []
    return done.stdout.splitlines() if done.status == 0 else []
