"""Says between which commits a regression against the history came in, and how to find the one."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from phonerack.history.git_state import is_tracked, repository_of
from phonerack.spec.declaration import HUB_PREFIX
from phonerack.spec.doubts import NEW_OUTPUTS
from phonerack.spec.slo import Case
from phonerack.support.json_type import Json

TestCommand = Callable[[Path], list[str]]
"""Gives the command that runs one test alone, from the folder that it is given."""

SKIP_COMMIT = 125  # as `git bisect run` reads it
_DIGITS = 10


def which_commit(then: Json | None, now: Json | None, case: Case, command: TestCommand | None) -> list[str]:
    """`then` and `now` are the `git` fields of the accepted night and of this result."""
    root = repository_of(case.origin.folder)
    if not (root and now and isinstance(then, dict) and re.fullmatch(r"[0-9a-f]{40,64}", str(then.get("commit")))):
        return []
    good, bad, model = then["commit"][:_DIGITS], now["commit"][:_DIGITS], case.keys.subject_name
    span = f"accepted at {_described(then)}, now {_described(now)}"
    if good == bad:
        return [f"{span}, so no commit made the change"]
    if not model.startswith(HUB_PREFIX) and not is_tracked(root, case.path(model)):
        return [f"{span}. Git does not track {model}, so it cannot search for the commit"]
    if command is None:
        return [span]
    # Without the waiver, git would have to skip every commit after one that retrained the model.
    test = [*command(root), f"--slo-against={good}", f"--slo-allow={NEW_OUTPUTS}", f"--slo-error-exit={SKIP_COMMIT}"]
    steps = [["git", "bisect", "start", bad, good], ["git", "bisect", "run", *test]]
    if root != Path.cwd():  # git bisects only from the top of the work tree
        steps.insert(0, ["cd", os.path.relpath(root)])
    return [f"{span}. To find the commit, run this, and then `git bisect reset`:", " && ".join(map(shlex.join, steps))]


def _described(state: Json) -> str:
    return f"{state['commit'][:_DIGITS]}{' with uncommitted changes' if state.get('dirty') else ''}"
