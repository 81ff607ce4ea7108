"""A model as the subject of a test: its work, its provider, its settings and its runtime."""

from __future__ import annotations

import re
import shutil
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path

from phonerack.errors import InputError
from phonerack.history.git import MergeBase
from phonerack.history.sides import Description, StoredFiles
from phonerack.interfaces.kind import Subject
from phonerack.spec.declaration import is_path
from phonerack.spec.runtime import Runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.backends.base import AddsPlugins, RunsOnPhones
from phonerack.subjects.model.backends.models import facts_of, find_model, with_signature
from phonerack.subjects.model.custom_ops.libraries import CustomOps
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import Shapes
from phonerack.subjects.model.keys.test import ModelCase, cases_alongside
from phonerack.subjects.model.keys.work import Settings
from phonerack.subjects.model.workloads.base import StoredWork, Workload
from phonerack.subjects.model.workloads.generate.generation import Generation
from phonerack.subjects.model.workloads.single import SingleInference
from phonerack.subjects.model.workloads.stream import Stream
from phonerack.support.cache import digest, file_sha256
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress, silent

_ATTACHED = "attached/"
_MODEL = re.compile(r"(alongside/\d+/)?model")
_CHOSEN_BY_KEY: tuple[type[Workload], ...] = (Generation, Stream)


def _other_prefix(index: int) -> str:
    """What the names of a model's files begin with in a description, if it is one of `alongside`."""
    return f"alongside/{index}/"


@dataclass(frozen=True)
class ModelSubject(Subject):
    workload: Workload
    provider: str
    settings: Settings
    runtime: Runtime
    origin: Origin = field(compare=False)
    """Where its keys were written. This is only for messages."""
    others: tuple[ModelSubject, ...] = ()
    """The models of `alongside`. They have this one's runtime and custom operators."""

    @classmethod
    def of(cls, case: ModelCase, provider: str, default_runtime: Runtime, progress: Progress = silent) -> ModelSubject:
        """Reads and checks the case's files. Raises InputError."""
        workload = prepare(case, progress)
        workload.backend.refuse_unfit(case, provider)
        others = [cls.of(other, other.providers("")[0], default_runtime, progress) for other in cases_alongside(case)]
        row = workload.backend.row
        runtime = case.runtime().over(default_runtime).for_backend(row)
        for other in others:
            if other.workload.backend.row is not row:
                raise InputError(
                    f"{other.origin.where('model')}: {other.workload.model.name} is run by"
                    f" {other.workload.backend.row.title}, and {workload.model.name} by {row.title}. A runner has one"
                    " runtime, so convert one of the models."
                )
        if isinstance(workload.backend, AddsPlugins):
            runtime = workload.backend.with_plugins(runtime, [provider, *(other.provider for other in others)])
        beside = tuple(replace(other, runtime=runtime) for other in others)
        subject = cls(workload, provider, Settings.of(case.keys), runtime, case.origin, beside)
        ops = CustomOps.of(case)
        return subject.with_custom_ops(ops, ops.added_to(runtime))

    def with_custom_ops(self, ops: CustomOps, runtime: Runtime) -> ModelSubject:
        """Gives every model these libraries, and the runtime that has their AARs."""
        others = tuple(other.with_custom_ops(ops, runtime) for other in self.others)
        return replace(self, workload=replace(self.workload, custom_ops=ops), runtime=runtime, others=others)

    @property
    def longest_period_ms(self) -> float:
        """The longest period of any of its models, or 0 if none has a pace."""
        return max(one.workload.period_ms or 0 for one in (self, *self.others))

    @classmethod
    def restored(cls, stored: StoredFiles, origin: Origin) -> ModelSubject:
        """The reverse of `describe`."""
        side, installed = stored.side, stored.installed_runtime()
        paths = {name: stored.copy(name) for name in side.files if not _MODEL.fullmatch(name)}
        runtime = Runtime(**side.fields["runtime"]).with_files(lambda name: str(paths.get(name, name)))
        python = runtime.python if runtime.python and shutil.which(runtime.python) else None
        runtime = replace(runtime, python=python, packages=str(installed) if installed else None)

        def subject(work: Json, prefix: str, model_name: str) -> ModelSubject:
            sha256, identity = side.files[f"{prefix}model"], work["settings"]
            facts = facts_of(stored.original(f"{prefix}model"))
            # The model must lie beside its external data.
            path = stored.copy(f"{prefix}model", f"{prefix}data/{sha256[:16]}.{facts.format}")
            start, model = f"{prefix}{_ATTACHED}", Model(model_name, path, facts)
            attached = {name.removeprefix(start): path for name, path in paths.items() if name.startswith(start)}
            shapes, outputs = Shapes(dimensions=work["dimensions"]), tuple(work["outputs"])
            workload = restore(StoredWork(model, paths[f"{prefix}inputs"], shapes, outputs, identity, attached))
            settings = Settings(**{one.name: identity[one.name] for one in fields(Settings) if one.name in identity})
            others = tuple(
                subject(other, _other_prefix(index), f"model {index + 1} alongside {model_name}")
                for index, other in enumerate(identity.get("alongside", ()))
            )
            return cls(workload, work["provider"], settings, runtime, origin, others)

        by_own_name = {name.removeprefix(_ATTACHED): path for name, path in paths.items()}
        ops = CustomOps.restore(side.fields["settings"].get("custom_ops"), by_own_name)
        return subject(side.fields, "", side.name).with_custom_ops(ops, runtime)

    @property
    def name(self) -> str:
        return self.workload.model.name

    @property
    def sha256(self) -> str:
        return self.workload.model.original_sha256 or self.workload.model.sha256

    def describe(self, device_kind: str) -> Description:
        files = self._files()

        def keep(name: str, role: str) -> str:
            if not is_path(name):
                return name
            files[f"runtime/{role}"] = Path(name)
            return f"runtime/{role}"

        if device_kind == "android":
            runtime = RunsOnPhones.of(self.workload.backend).describe_phone_runtime(self.runtime, keep)
        else:
            runtime = {"python": self.runtime.python}
        work = self._work()
        if ops := self.workload.custom_ops:
            work["settings"]["custom_ops"] = ops.describe(device_kind, keep)
        return Description(work | {"runtime": runtime}, files)

    def details(self) -> ModelDetails:
        workload, shapes = self.workload, self.workload.shapes
        inputs = {"seeded": workload.is_seeded, "sha256": file_sha256(workload.inputs), "shapes": shapes.by_input}
        return {
            "model": {"name": self.name, "sha256": self.sha256, "precision": workload.model.facts.precision},
            "inputs": inputs | {"assumed": dict.fromkeys(shapes.assumed, 1)},
            "work_sha256": digest(self._work(), {name: file_sha256(path) for name, path in self._files().items()}),
        }

    def is_affected_by(self, runtime: Runtime, device_kind: str) -> bool:
        return runtime.for_backend(self.workload.backend.row).touches(device_kind)

    def at_commit(self, base: MergeBase) -> ModelSubject:
        """An interpreter is run where it is, unless it is a script in git that has changed."""
        runtime, python = self.runtime, Path(self.runtime.python or "")
        copy = base.export(python) if python.is_absolute() else None
        if copy and not (python.is_file() and file_sha256(python) == file_sha256(copy)):
            copy.chmod(0o755)
            runtime = replace(runtime, python=str(copy))
        workload = replace(self.workload, model=replace(self.workload.model, name=f"{self.name} at {base.label}"))
        return replace(self, workload=workload).with_custom_ops(workload.custom_ops, runtime)

    def _work(self) -> Json:
        others = [other._work() for other in self.others]
        later = {"period_ms": self.workload.period_ms, "alongside": others}
        return {
            "provider": self.provider,
            "settings": asdict(self.settings)
            | self.workload.identity()
            | {key: one for key, one in later.items() if one},
            "outputs": list(self.workload.outputs),
            "dimensions": self.workload.shapes.dimensions,
        }

    def _files(self) -> dict[str, Path]:
        """Returns every file that its models read, by the name under which a history stores it."""
        workload = self.workload
        files = {"model": workload.model.path, "inputs": workload.inputs}
        files |= {f"data/{name}": path for name, path in workload.model.side_files.items()}
        files |= {f"{_ATTACHED}{name}": path for name, path in workload.attachments().items()}
        for index, other in enumerate(self.others):
            files |= {f"{_other_prefix(index)}{name}": path for name, path in other._files().items()}
        return files


def _kind_for(given_keys: Collection[str]) -> type[Workload]:
    return next((kind for kind in _CHOSEN_BY_KEY if kind.key in given_keys), SingleInference)


def prepare(case: ModelCase, progress: Progress = silent) -> Workload:
    model = find_model(case.keys.model or "", case.origin.where("model"), case.path, progress)
    model = with_signature(model, case.keys.signature, case.origin.where("signature"))
    workload = _kind_for([key for key, value in case.keys if value]).prepare(case, model)
    return replace(workload, period_ms=case.keys.period_ms)


def restore(stored: StoredWork) -> Workload:
    return replace(_kind_for(stored.identity).restore(stored), period_ms=stored.identity.get("period_ms"))
