"""Names the commits that may have brought a regression against the history, and says how to find the one."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from phonerack.compare.accepted import AcceptedSide
from phonerack.errors import HarnessError
from phonerack.history import git_state
from phonerack.history.git_state import Commit
from phonerack.history.store import Night
from phonerack.interfaces.kind import AnyKind
from phonerack.spec.declaration import Names
from phonerack.spec.doubts import NEW_OUTPUTS
from phonerack.spec.slo import Case
from phonerack.support.json_type import Json
from phonerack.support.printable import printable

TestCommand = Callable[[Path], list[str]]
"""Gives the command that runs one test alone, from the folder that it is given."""

SKIP_COMMIT = 125  # as `git bisect run` reads it
_DIGITS = 10
_SEARCHED_NIGHTS = 365
_SHOWN_COMMITS, _SHOWN_CHARACTERS = 5, 60  # a summary cuts a long message, and must keep the command that follows


def which_commit(
    side: AcceptedSide, now: Json | None, case: Case, kind: AnyKind, command: TestCommand | None
) -> list[str]:
    """Returns lines for the message of a regression. `now` is the `git` field of its result."""
    root, accepted = git_state.repository_of(case.origin.folder), _state_of(side.accepted.night)
    if not (root and now and accepted):
        return []
    good = _last_good_state(side) or accepted
    last_good = "" if good["commit"] == accepted["commit"] else f", last good at {_described(good)}"
    span = f"accepted at {_described(accepted)}{last_good}, now {_described(now)}"
    files = _files_of(case, kind)
    edited = git_state.uncommitted(root, files) if now.get("dirty") else []
    other_causes = [f"Uncommitted changes to {_one_line(', '.join(edited))} may be the cause."] if edited else []
    if good["commit"] == now["commit"]:
        return [f"{span}, so no commit made the change", *other_causes]
    if untracked := _untracked_subject(root, case):
        other_causes.append(f"Git does not track {untracked}, so it cannot search for a commit that changed it.")
    commits = git_state.commits_touching(root, files, good["commit"], now["commit"])
    if commits is None:
        return [f"{span}. The commits since then cannot be named. {_why_unknown(root, good)}", *other_causes]
    if not commits:
        elsewhere = "Look at what else it depends on, such as the runtime or the code that makes its files."
        return [f"{span}. No commit since then touched the test's files.", *(other_causes or [elsewhere])]
    count = "One commit" if len(commits) == 1 else f"{len(commits)} commits"
    lines = [f"{span}. {count} since then touched the test's files:", *_listed(commits), *other_causes]
    if len(commits) == 1 or untracked or command is None:
        return lines
    return lines + _how_to_bisect(root, accepted, good, now, command)


def _state_of(night: Night) -> Json | None:
    """Returns a night's `git` field, unless it is missing or damaged."""
    state = night.result.get("git")
    return state if isinstance(state, dict) and re.fullmatch(r"[0-9a-f]{40,64}", str(state.get("commit"))) else None


def _last_good_state(side: AcceptedSide) -> Json | None:
    """A night with uncommitted changes is passed over, because it does not show that its commit was good."""
    accepted = side.accepted.night
    with suppress(HarnessError):  # the accepted night will do
        for night in reversed(side.history.nights(accepted.test, _SEARCHED_NIGHTS)):
            state = _state_of(night)
            if state and not state.get("dirty") and night.accept == accepted.id and _was_no_worse(night):
                return state
    return None


def _was_no_worse(night: Night) -> bool:
    """Whether it was compared with the accepted side, and passed that comparison. It may have broken a limit."""
    try:
        verdicts = {one.get("verdict") for one in night.result["comparisons"] if one["source"] == "history"}
        return verdicts - {None} == {"pass"} and night.result["verdict"] != "error"
    except (KeyError, TypeError, AttributeError):
        return False


def _files_of(case: Case, kind: AnyKind) -> list[Path]:
    """Returns the files in which the test is written, and those that it names."""
    paths = [case.file, case.origin.caller, *case.origin.bases]
    for file in case.files():
        paths.append(file.path)
        if file.path and file.names is Names.MODEL:
            with suppress(HarnessError):
                paths += [file.path.parent / name for name in kind.side_files(file.path)]
    return [path for path in paths if path]


def _untracked_subject(root: Path, case: Case) -> str | None:
    """Returns the name of a model or a program that the test runs, and that no commit holds."""
    for file in case.files():
        is_subject = file.is_run and file.names in (Names.MODEL, Names.BUILT) and file.place[0] != "runtime"
        if is_subject and file.path and not git_state.is_tracked(root, file.path):
            return file.text
    return None


def _listed(commits: list[Commit]) -> list[str]:
    lines = [f"  {commit.sha[:_DIGITS]} {_one_line(commit.subject)}" for commit in commits[:_SHOWN_COMMITS]]
    older = len(commits) - len(lines)
    return [*lines, f"  and {older} older"] if older else lines


def _one_line(text: str) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= _SHOWN_CHARACTERS else f"{line[:_SHOWN_CHARACTERS]}..."


def _why_unknown(root: Path, state: Json) -> str:
    if git_state.is_shallow(root):
        return f"This clone is shallow, and does not reach back to {_short(state)}. Run `git fetch --unshallow`."
    return f"Git does not find {_short(state)} among the ancestors of this commit, as after a rebase."


def _how_to_bisect(root: Path, accepted: Json, good: Json, now: Json, command: TestCommand) -> list[str]:
    """The search starts from the last good night, and each step compares with the accepted commit as a night does."""
    if not git_state.is_ancestor(root, accepted["commit"], now["commit"]):
        return [f"A search for the commit needs the accepted one. {_why_unknown(root, accepted)}"]
    # Without the waiver, git would have to skip every commit after one that retrained the model.
    flags = f"--slo-against={_short(accepted)}", f"--slo-allow={NEW_OUTPUTS}", f"--slo-error-exit={SKIP_COMMIT}"
    steps = [["git", "bisect", "start", _short(now), _short(good)], ["git", "bisect", "run", *command(root), *flags]]
    if root != Path.cwd():  # git bisects only from the top of the work tree
        steps.insert(0, ["cd", os.path.relpath(root)])
    first = "stash your changes, " if now.get("dirty") else ""
    return [f"To find the commit, {first}run this, and then `git bisect reset`:", " && ".join(map(shlex.join, steps))]


def _short(state: Json) -> str:
    return str(state["commit"][:_DIGITS])


def _described(state: Json) -> str:
    return f"{_short(state)}{' with uncommitted changes' if state.get('dirty') else ''}"
