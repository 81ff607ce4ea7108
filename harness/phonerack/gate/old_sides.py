"""Finds the old side of a comparison, from `baseline` or from a merge base.

Every model, library and setting of an old side comes from the merge base. Only inputs and datasets may be today's.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from phonerack.errors import InputError, NotFetched
from phonerack.gate.digest import case_digest
from phonerack.gate.old_cases import NoOldSide
from phonerack.gate.options import DeviceTest
from phonerack.history.git import MergeBase
from phonerack.spec.declaration import Names
from phonerack.spec.runtime import Runtime, default_runtime
from phonerack.spec.slo import Case, NamedFile
from phonerack.subjects.model.backends.models import facts_of, find_model
from phonerack.subjects.model.files.graph import BrokenModel
from phonerack.subjects.model.workloads.subject import Subject
from phonerack.support.cache import file_sha256
from phonerack.support.paths import absolute, shown
from phonerack.support.progress import Progress


class Untracked(Exception):
    """Git has no old version of a model or a library, though the test is not new."""


def from_baseline(test: DeviceTest, new: Subject, progress: Progress) -> Subject | None:
    """Returns None if only --slo-baseline-runtime asked for one, and that flag does not apply to this test."""
    case, options, kind, row = test.case, test.options, test.slot.kind, new.workload.backend.row
    flag_applies = options.baseline_runtime.for_backend(row).touches(kind)
    flag_applies = flag_applies and not case.runtime().for_backend(row).touches(kind)
    if case.baseline is None and not flag_applies:
        return None
    runtime = case.runtime().over(options.runtime)
    if flag_applies:
        runtime = options.baseline_runtime.over(runtime)
    old, provider = case.baseline or case, test.provider
    if old.keys.providers and old.keys.providers != case.keys.providers:
        provider = old.keys.providers[0]
    return Subject.of(old, provider, runtime, progress)


class AtMergeBase:
    """A test with its files as they were at the merge base."""

    def __init__(self, test: DeviceTest, old: Case, base: MergeBase) -> None:
        """`old` has the keys as they were. It is the test's own case if git does not have those."""
        self._test, self._old, self._base = test, old, base
        self._case = replace(old, redirect=self._as_it_was)
        self._todays: set[Path] = set()

    @property
    def borrowed(self) -> str | None:
        """Names a part of the old side that is today's. If there is one, it may be why the old side fails."""
        data = [file.path for file in self._old.files() if file.names is Names.DATA and file.path in self._todays]
        keys_file = (self._old.file or self._old.origin.caller) if self._old is self._test.case else None
        if keys_file and (self._base.has_changed(keys_file) or not self._base.export(keys_file)):
            return f"today's keys, from {shown(keys_file)}"
        return f"today's {shown(data[0])}, which git did not have" if data and data[0] else None

    def subject(self, progress: Progress) -> Subject:
        """Raises NoOldSide or Untracked, or InputError if it does not fit what it borrows from today."""
        test, base = self._test, self._base
        if self._old is not test.case and test.provider not in self._old.providers(test.slot.kind):
            raise NoOldSide(f"its provider is new since {base.label}")
        for file in self._old.files():
            if file.names is Names.MODEL and file.is_run:
                self._export_model(file)
        try:
            subject = Subject.of(self._case, test.provider, self._default_runtime(), progress)
        except NotFetched:
            raise
        except InputError as error:
            if self.borrowed:
                raise
            raise NoOldSide(f"the test could not run at {base.label}: {error}") from None  # this change may repair it
        self._require_old_libraries(subject)
        model = replace(subject.workload.model, name=f"{self._old.keys.model} at {base.label}")
        subject = replace(subject, workload=replace(subject.workload, model=model))
        return subject.with_custom_ops(subject.workload.custom_ops, self._with_old_interpreter(subject.runtime))

    def digest(self) -> str | None:
        """Returns None if a file of the old side cannot be read, which makes it differ from any that can."""
        with contextlib.suppress(InputError):
            for file in self._old.files():
                if file.names is Names.MODEL and file.path:
                    _export_side_files(self._path_then(file.path), self._base)
            return case_digest(self._case, self._test.options.old_named_runtime.with_files(self._runtime_file))
        return None

    def _path_then(self, path: Path) -> Path:
        """Today's keys name a file that has been moved by its new name."""
        if self._old is self._test.case and not self._base.export(path):
            return self._base.renamed_from(path) or path
        return path

    def _as_it_was(self, path: Path) -> Path:
        if copy := self._base.export(self._path_then(path)):
            return copy
        if path.exists():
            self._todays.add(path)
        elif self._base.is_ignored(path):
            raise NotFetched(f"the old side needs {shown(path)}, which is gone, and is not in git. Put it back.")
        return path

    def _is_new(self, path: Path) -> bool:
        """Whether a file that the merge base lacks did not exist then, as far as git can show."""
        base = self._base
        return not (base.is_ignored(path) or (path.exists() and not base.is_tracked_now(path)))

    def _export_model(self, file: NamedFile) -> None:
        if file.path is None:
            return
        base, path, is_main = self._base, self._path_then(file.path), file.place == ("model",)
        if base.export(path):
            if lacking := _export_side_files(path, base):
                raise Untracked(f"git does not have {shown(lacking[0])} at {base.label}")
            try:
                find_model(file.text, self._old.origin.where(*file.place), self._case.path)
            except NotFetched:
                raise
            except InputError as error:  # this change may repair it
                raise NoOldSide(f"the test could not run at {base.label}: {error}") from None
            return
        todays = next((one.path for one in self._test.case.files() if one.place == file.place), None)
        if not self._is_new(path) or (todays and not base.is_tracked_now(todays)):
            raise Untracked(f"git does not have {shown(path)} at {base.label}")
        if is_main or self._old is not self._test.case:
            raise NoOldSide(f"its model is new since {base.label}")

    def _default_runtime(self) -> Runtime:
        options = self._test.options
        is_same = options.old_named_runtime == options.named_runtime
        runtime = options.runtime if is_same else options.old_named_runtime.over(default_runtime())
        return runtime.with_files(self._runtime_file)

    def _runtime_file(self, name: str) -> str:
        """A file outside git may be shared if it is the lab's, which it is unless pytest's settings name it."""
        path, options = Path(name), self._test.options
        if copy := self._base.export(path):
            return str(copy)
        is_projects = name in options.old_named_runtime.files() and not options.is_runtime_typed
        if is_projects and path.is_relative_to(self._base.root):
            self._todays.add(path)
        return name

    def _require_old_libraries(self, subject: Subject) -> None:
        """Only those count that this kind of device uses."""
        used = subject.libraries(self._test.slot.kind)
        if untracked := [path for path in used if path in self._todays and not self._is_new(path)]:
            raise Untracked(f"git does not have {shown(untracked[0])} at {self._base.label}")

    def _with_old_interpreter(self, runtime: Runtime) -> Runtime:
        """An interpreter is run where it is, unless it is a script in git that has changed."""
        path = Path(runtime.python or "")
        copy = self._base.export(path) if path.is_absolute() else None
        if copy is None or (path.is_file() and file_sha256(path) == file_sha256(copy)):
            return runtime
        copy.chmod(0o755)
        return replace(runtime, python=str(copy))


def _export_side_files(model: Path, base: MergeBase) -> list[Path]:
    """Copies a model's external data out of git. Returns the files that git does not have."""
    copy, folder = base.export(model), model.resolve().parent
    with contextlib.suppress(BrokenModel):  # reading the model then says what is wrong with it
        side_files = [absolute(location, folder) for location in (facts_of(copy).side_files if copy else ())]
        return [path for path in side_files if path.is_relative_to(folder) and not base.export(path)]
    return []
