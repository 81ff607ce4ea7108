"""A model as a kind of subject. This joins its features, each of which has a file or a folder beside it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phonerack.errors import InputError
from phonerack.history.sides import StoredFiles
from phonerack.interfaces.kind import Check, DeviceTest, Draft, Kind
from phonerack.measure.launcher import LeasedDevice
from phonerack.spec.policy import Effort
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case, NamedFile
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.alongside import Alongside, AlongsideCheck
from phonerack.subjects.model.backends.base import HasSessionConfig
from phonerack.subjects.model.backends.models import facts_of, find_model
from phonerack.subjects.model.cached_load import CachedLoad
from phonerack.subjects.model.detached import DetachedCheck
from phonerack.subjects.model.files.graph import BrokenModel
from phonerack.subjects.model.keys.test import ModelCase, ModelKeys, cases_alongside
from phonerack.subjects.model.launch.check import TimingCheck
from phonerack.subjects.model.launch.launcher import Feature, ModelLauncher
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.outputs.check import ModelOutputsCheck, reference_of
from phonerack.subjects.model.profile.check import ProfileCheck
from phonerack.subjects.model.subject import ModelSubject
from phonerack.subjects.model.turns import TurnTakingLauncher
from phonerack.support.paths import shown
from phonerack.support.progress import Progress

if TYPE_CHECKING:
    from phonerack.subjects.model.dataset.runs import OutputSink


@dataclass(frozen=True)
class ModelKind(Kind[ModelKeys, ModelSubject, ModelLauncher]):
    sink: OutputSink | None = None
    """For a call of `run`: where the outputs of its samples go."""

    def prepare(self, case: ModelCase, provider: str, default_runtime: Runtime, progress: Progress) -> ModelSubject:
        return ModelSubject.of(case, provider, default_runtime, progress)

    def restore(self, stored: StoredFiles, origin: Origin) -> ModelSubject:
        return ModelSubject.restored(stored, origin)

    def set_up(self, subject: ModelSubject, leased: LeasedDevice, effort: Effort) -> ModelLauncher:
        staged, *others = (StagedModel.for_test(leased, one, effort.timeout_s) for one in (subject, *subject.others))
        features: list[Feature] = [Alongside(others)] if others else []
        if effort.wants_cache:
            features.append(CachedLoad(staged))
        return TurnTakingLauncher(staged, leased, effort, features)

    def checks(
        self, test: DeviceTest[ModelKeys], subject: ModelSubject, draft: Draft
    ) -> list[Check[ModelKeys, ModelLauncher]]:
        case, workload = test.case, subject.workload
        # Only today's keys are held to this, so that a pull request that mends a slip still has an old side.
        if isinstance(workload.backend, HasSessionConfig):
            for one in filter(None, (case, case.baseline, *cases_alongside(case))):
                workload.backend.refuse_misspelt(one)
        is_for_arm = test.target.kind != "host"  # the device's CPU is not known yet, so this assumes the usual one
        references = References(test.host, test.effort.timeout_s, test.progress, subject.settings, is_for_arm)
        reference, accuracy = reference_of(test, workload), None
        if case.keys.dataset and not test.is_second_opinion:
            from phonerack.subjects.model.dataset.check import AccuracyCheck  # here, because it needs numpy

            accuracy = AccuracyCheck(test, workload, reference, references, self.sink, draft)
        checks = [
            ModelOutputsCheck(test, workload, reference, references, accuracy, draft),
            AlongsideCheck(test, subject, draft) if subject.others else None,
            DetachedCheck(test, draft) if test.effort.is_detached else None,
            ProfileCheck(test, draft),
            TimingCheck(test, draft),
            accuracy,
        ]
        return list(filter(None, checks))

    def side_files(self, path: Path) -> Collection[str]:
        try:
            return facts_of(path).side_files
        except BrokenModel as error:
            raise InputError(f"the model {shown(path)} {error}. {error.fix}") from None

    def sha256_of(self, file: NamedFile, case: Case[Any]) -> str:
        return find_model(file.text, case.origin.where(*file.place), case.path).sha256
