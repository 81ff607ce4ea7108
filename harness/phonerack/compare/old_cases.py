"""Finds a case as it was at a merge base, even if its file or the case itself has been renamed since."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from phonerack.errors import InputError, NotFetched
from phonerack.history.git import MergeBase
from phonerack.spec.declaration import HUB_PREFIX
from phonerack.spec.extends import read_with_bases
from phonerack.spec.file_names import SLO_SUFFIXES
from phonerack.spec.slo import Case, read_slo_file
from phonerack.spec.slo_keys import SloKeys
from phonerack.spec.yaml_file import Origin
from phonerack.support.paths import absolute

Kinds = tuple[type[SloKeys], ...]
"""The keys of each kind of subject."""


class NoOldSide(Exception):
    """It is shown that there is nothing to compare with. The message says why."""


def old_case(case: Case, base: MergeBase) -> Case:
    """Raises NoOldSide. Returns `case` itself if its keys are not in git, so that only its files go back in time."""
    if case.file is None:
        return case
    file = case.file if base.export(case.file) else base.renamed_from(case.file)
    if file is None and base.is_ignored(case.file):
        return case
    kinds = (type(case.keys),)
    if file:
        try:
            candidates = _cases_then(file, base, kinds)
        except _Unreadable:
            raise NoOldSide(f"its file could not be read at {base.label}") from None
        if same_name := [old for old in candidates if old.name == case.name]:
            return same_name[0]
    else:  # git does not see a move if the file was also edited, or is not added yet
        candidates = _deleted_cases(base, kinds)
    todays = {other.name for other in read_slo_file(case.file, kinds)} - {case.name}
    renamed = [
        old
        for old in candidates
        if old.name not in todays and has_same_subject(old.keys.subject_name, old.origin.folder, case, base)
    ]
    if file not in (None, case.file) and len(candidates) == 1 and not todays:  # the case is named after its file
        renamed = candidates
    if not renamed:
        raise NoOldSide(f"it is new since {base.label}")
    return next((old for old in renamed if old.name == case.name), renamed[0])


class _Unreadable(Exception):
    pass


@functools.lru_cache(maxsize=8)
def _cases_at(file: Path, base: MergeBase, kinds: Kinds) -> list[Case]:
    """A commit never changes, and each case of a file asks for all of them."""

    def as_it_was(path: Path) -> Path | None:
        # A base file outside git has only its present self.
        return base.export(path) or (None if base.is_tracked_now(path) else path)

    return read_slo_file(file, kinds, as_it_was)


def _cases_then(file: Path, base: MergeBase, kinds: Kinds) -> list[Case]:
    try:
        cases = _cases_at(file, base, kinds) if base.export(file) else []
    except NotFetched:
        raise
    except InputError:
        raise _Unreadable from None
    return [replace(old, origin=_at_commit(old.origin, base)) for old in cases]


def _at_commit(origin: Origin, base: MergeBase) -> Origin:
    inherited = {keys: f"{base.label}:{place}" for keys, place in origin.inherited.items()}
    return replace(origin, name=f"{base.label}:{origin.name}", inherited=inherited)


def _deleted_cases(base: MergeBase, kinds: Kinds) -> list[Case]:
    """Returns the cases of the SLO files that are gone since the merge base."""
    deleted = [file for file, now in base.changed().items() if not _is_slo_file(now)]
    return [case for file in deleted for case in _readable_cases_then(file, base, kinds)]


def changed_cases(base: MergeBase, kinds: Kinds) -> Iterator[tuple[Path, Case, Case | None]]:
    """Yields each case of the SLO files that have changed: its file and itself as they were, and itself today."""
    for file, now in ({file: file for file in _with_changed_base(base, kinds)} | base.changed()).items():
        cases = _readable_cases_then(file, base, kinds)
        try:
            todays = (
                {case.name: case for case in read_slo_file(now, kinds)} if cases and now and _is_slo_file(now) else {}
            )
        except InputError:  # the run reports that file by itself
            continue
        if now != file and len(cases) == len(todays) == 1:  # its only case was renamed with the file
            yield file, cases[0], next(iter(todays.values()))
        else:
            yield from ((file, case, todays.get(case.name)) for case in cases)


def _is_slo_file(path: Path | None) -> bool:
    return path is not None and path.name.endswith(SLO_SUFFIXES)


def _with_changed_base(base: MergeBase, kinds: Kinds) -> list[Path]:
    """Returns the SLO files that extend a file which has changed, since their cases may come from it."""
    found = []
    for name in base.names_below(base.root) if base.changed() else ():
        if name.endswith(SLO_SUFFIXES):
            with contextlib.suppress(InputError):  # the run reports that file by itself
                bases = read_with_bases(base.root / name, kinds)[1].bases
                if any(path.resolve() in base.changed() for path in bases):
                    found.append(base.root / name)
    return found


def _readable_cases_then(file: Path, base: MergeBase, kinds: Kinds) -> list[Case]:
    try:
        return _cases_then(file, base, kinds) if file.name.endswith(SLO_SUFFIXES) else []
    except _Unreadable:  # it gated nothing then
        return []


def has_same_subject(was: str, old_folder: Path, new: Case, base: MergeBase | None = None) -> bool:
    """Whether the case names the file that a test in `old_folder` named as `was`, wherever it has been moved."""
    now = new.keys.subject_name
    if was.startswith(HUB_PREFIX) or now.startswith(HUB_PREFIX):
        return was.split("@")[0].split("/")[:4] == now.split("@")[0].split("/")[:4]  # the same repository
    old_path, new_path = absolute(was, old_folder).resolve(), new.path(now).resolve()
    has_moved = old_path.name == new_path.name and not old_path.exists()
    return has_moved or old_path == new_path or (base is not None and old_path == base.renamed_from(new_path))
