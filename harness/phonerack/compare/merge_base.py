"""The comparison with a test as it was at the merge base.

Every model, library and setting of the old side comes from the merge base. Only its data may be today's.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from phonerack.compare.ab import OldSideFailed
from phonerack.compare.comparison import Comparison
from phonerack.compare.loosened import added_waivers, loosened
from phonerack.compare.old_cases import NoOldSide, old_case
from phonerack.compare.unchanged import is_unpinned
from phonerack.compare.with_history import WithHistory
from phonerack.errors import InputError, NotFetched
from phonerack.history.git import MergeBase
from phonerack.interfaces.digest import case_digest
from phonerack.interfaces.kind import DeviceTest, Subject
from phonerack.spec.declaration import Names
from phonerack.spec.doubts import Warn
from phonerack.spec.runtime import Runtime, default_runtime
from phonerack.spec.slo import Case, NamedFile
from phonerack.support.files import files_under
from phonerack.support.paths import absolute, shown
from phonerack.verdict.evidence import Finding


class Untracked(Exception):
    """Git has no old version of a model or a library, though the test is not new."""


class WithMergeBase(Comparison):
    source = "against"
    uses_baseline = False
    """Whether the test's `baseline` stands in for the merge base."""
    _borrowed: str | None = None
    _has_other_digest: Callable[[], bool] = bool

    def find(self, history: WithHistory) -> None:
        """The side that `history` accepted stands in for files that git does not track."""
        test, draft = self.test, self.draft
        assert test.options.against is not None
        base = test.options.against(test.case.origin.folder)
        draft.warnings += [
            Warn.UNPINNED_MODEL.of(
                f"{file.text} is not pinned, so the merge base has today's version of it too. To compare its versions,"
                " write it as hf://org/repo@COMMIT/path."
            )
            for file in test.case.files()
            if file.is_run and is_unpinned(file)
        ]
        try:
            then = old_case(test.case, base)
            if looser := loosened(then, test.case, base):
                draft.details |= {"loosened": looser, "added_waivers": added_waivers(then.keys, test.case.keys)}
                draft.warnings += map(Warn.LOOSENED.of, looser)
            self._use_merge_base(AtMergeBase(test, then, base))
        except NoOldSide as reason:
            self.skip(f"no baseline: {reason}")
        except Untracked as reason:
            if test.case.keys.is_built and test.case.baseline:
                self._use_baseline(test.case.baseline, str(reason))
            else:
                self._use_accepted_side(history, str(reason))

    def has_other_digest(self) -> bool:
        return self._has_other_digest()

    def do_without(self, failure: OldSideFailed) -> None:
        if self._borrowed and failure.has_loaded and not failure.may_be_the_labs:
            self.has_lost_old_side = True
            self._report_misfit(str(failure))
        else:
            super().do_without(failure)

    def _use_merge_base(self, then: AtMergeBase) -> None:
        test = self.test
        self._has_other_digest = functools.cache(lambda: then.digest() != test.digest)
        try:
            old = then.subject()
        except NotFetched:
            raise
        except InputError as error:
            self._borrowed = then.borrowed
            self._report_misfit(str(error))
            return
        if old.fingerprint(test.target.kind) == self.subject.fingerprint(test.target.kind):
            self.skip("unchanged since the merge base, so no A/B was needed")
        else:
            self._borrowed = then.borrowed
            self.use(old)

    def _use_baseline(self, baseline: Case, reason: str) -> None:
        test = self.test
        digest = case_digest(baseline, test.options.named_runtime, test.kind.sha256_of)
        self._has_other_digest = lambda: digest != test.digest
        old, self.uses_baseline = test.kind.prepare(baseline, test.provider, test.options.runtime, test.progress), True
        self.draft.notes.append(f"{reason}, so its 'baseline' stands in for the merge base")
        if old.fingerprint(test.target.kind) == self.subject.fingerprint(test.target.kind):
            self.skip("it is the same as its 'baseline', so no A/B was needed")
        else:
            self.use(old)

    def _use_accepted_side(self, history: WithHistory, reason: str) -> None:
        test = self.test
        if history.accepted is None:
            raise InputError(
                f"{test.case.origin.where(test.case.keys.main_key)}: {reason}, so there is no old side. Commit that"
                " file, with Git LFS if it is large, or give --slo-history with a history that has accepted this test."
                + (" Or build the old one, and name it under 'baseline'." if test.case.keys.is_built else "")
            ) from None
        if history.accepted.stored.fingerprint == self.subject.fingerprint(test.target.kind):
            self.skip("unchanged since it was accepted, so no A/B was needed")
        else:
            self._has_other_digest = history.has_other_digest
            self.use(history.accepted.restored(test))
            self.draft.notes.append(f"{reason}, so its old side is the one that the history accepted")

    def _report_misfit(self, problem: str) -> None:
        message = f"the merge base does not run with {self._borrowed}, so nothing was compared: {problem}"
        self.report_findings([Finding("error", "input", message)])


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

    def subject(self) -> Subject:
        """Raises NoOldSide or Untracked, or InputError if it does not fit what it borrows from today."""
        test, base = self._test, self._base
        if self._old is not test.case and test.provider not in self._old.providers(test.target.kind):
            raise NoOldSide(f"its provider is new since {base.label}")
        for file in self._old.files():
            if file.names is Names.MODEL and file.is_run:
                self._export_model(file)
            elif file.names is Names.BUILT and file.path and file.place[0] != "runtime":
                self._require_tracked(file.path)
        try:
            subject: Subject = test.kind.prepare(self._case, test.provider, self._default_runtime(), test.progress)
        except NotFetched:
            raise
        except InputError as error:
            if self.borrowed:
                raise
            raise NoOldSide(f"the test could not run at {base.label}: {error}") from None  # this change may repair it
        self._require_old_libraries(subject)
        return subject.at_commit(base)

    def digest(self) -> str | None:
        """Returns None if a file of the old side cannot be read, which makes it differ from any that can."""
        with contextlib.suppress(InputError):
            for file in self._old.files():
                if file.names is Names.MODEL and file.path:
                    self._export_side_files(self._path_then(file.path))
            runtime = self._test.options.old_named_runtime.with_files(self._runtime_file)
            return case_digest(self._case, runtime, self._test.kind.sha256_of)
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

    def _require_tracked(self, built: Path) -> None:
        """Git may have a folder, and yet lack what a build has put into it."""
        base = self._base
        inner = files_under(built) if built.is_dir() else ()
        unknown = (path for path in inner if not (base.export(path) or base.is_tracked_now(path)))
        if lacking := next(unknown, None) if base.export(self._path_then(built)) else built:
            raise Untracked(f"git does not have {shown(lacking)} at {base.label}")

    def _export_model(self, file: NamedFile) -> None:
        if file.path is None:
            return
        base, path, is_main = self._base, self._path_then(file.path), file.place == (self._old.keys.main_key,)
        if base.export(path):
            if lacking := self._export_side_files(path):
                raise Untracked(f"git does not have {shown(lacking[0])} at {base.label}")
            try:
                self._test.kind.sha256_of(file, self._case)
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

    def _export_side_files(self, model: Path) -> list[Path]:
        """Copies a model's external data out of git. Returns the files that git does not have."""
        copy, folder = self._base.export(model), model.resolve().parent
        paths = []
        with contextlib.suppress(InputError):  # reading the model then says what is wrong with it
            paths = [absolute(name, folder) for name in (self._test.kind.side_files(copy) if copy else ())]
        return [path for path in paths if path.is_relative_to(folder) and not self._base.export(path)]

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
        data = {file.path for file in self._old.files() if file.names is Names.DATA}
        used = [path for path in subject.describe(self._test.target.kind).paths.values() if path not in data]
        todays = (path for path in used if not self._todays.isdisjoint([path, *path.parents]))
        if untracked := [path for path in todays if not self._is_new(path)]:
            raise Untracked(f"git does not have {shown(untracked[0])} at {self._base.label}")
