"""Finds the cases whose keys and named files are all as at the merge base."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path

from phonerack.compare.old_cases import old_case
from phonerack.history.git import MergeBase
from phonerack.history.work_tree import WorkTree
from phonerack.interfaces.subjects import AnyKind
from phonerack.spec.declaration import Names
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case, NamedFile
from phonerack.support.cache import cache_dir, code_sha256, digest, made_once

_PINNED = re.compile(r"hf://[^/@]+/[^/@]+@[0-9a-f]{40}/.+")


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
    if not tree.is_same(then, now):
        return False
    if new.names is Names.MODEL:
        side_files = _side_files(now, tree.base.blob_of(then), kind)
        return all(tree.is_same(then.parent / name, now.parent / name) for name in side_files)
    # A scorer can import the files beside it.
    return new.names is not Names.SCORER or tree.has_same_python(then.parent, now.parent)
