"""The subject of a test: everything that decides what a launch does."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from phonerack.errors import InputError
from phonerack.spec.declaration import is_path
from phonerack.spec.runtime import Runtime
from phonerack.spec.settings import Settings
from phonerack.spec.slo import Case
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.custom_ops import CustomOps
from phonerack.subjects.model.workloads.kinds import prepare
from phonerack.support.cache import digest, file_sha256
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress, silent


def other_prefix(index: int) -> str:
    """What the names of a model's files begin with in a description, if it is one of `alongside`."""
    return f"alongside/{index}/"


@dataclass(frozen=True)
class Subject:
    workload: Workload
    provider: str
    settings: Settings
    runtime: Runtime
    origin: Origin = field(compare=False)
    """Where its keys were written. This is only for messages."""
    others: tuple[Subject, ...] = ()
    """The models of `alongside`. They have this one's runtime and custom operators."""

    @classmethod
    def of(cls, case: Case, provider: str, default_runtime: Runtime, progress: Progress = silent) -> Subject:
        """Reads and checks the case's files. Raises InputError."""
        workload = prepare(case, progress)
        workload.backend.refuse_unfit(case, provider)
        others = [cls.of(other, other.providers("")[0], default_runtime, progress) for other in case.others()]
        runtime, row = case.runtime().over(default_runtime), workload.backend.row
        for other in others:
            if other.workload.backend.row is not row:
                raise InputError(
                    f"{other.origin.where('model')}: {other.workload.model.name} is run by"
                    f" {other.workload.backend.row.title}, and {workload.model.name} by {row.title}. A runner has one"
                    " runtime, so convert one of the models."
                )
            runtime = runtime.for_provider(other.provider)
        runtime = runtime.for_provider(provider).for_backend(row)
        beside = tuple(replace(other, runtime=runtime) for other in others)
        subject = cls(workload, provider, Settings.of(case.keys), runtime, case.origin, beside)
        ops = CustomOps.of(case)
        return subject.with_custom_ops(ops, ops.added_to(runtime))

    def with_custom_ops(self, ops: CustomOps, runtime: Runtime) -> Subject:
        """Gives every model these libraries, and the runtime that has their AARs."""
        others = tuple(other.with_custom_ops(ops, runtime) for other in self.others)
        return replace(self, workload=replace(self.workload, custom_ops=ops), runtime=runtime, others=others)

    @property
    def longest_period_ms(self) -> float:
        """It is 0 if no model has a pace."""
        return max(one.workload.period_ms or 0 for one in (self, *self.others))

    def describe(self, device_kind: str) -> tuple[Json, dict[str, Path]]:
        """Returns a JSON description, and the files that it refers to.

        Histories store the description's digest. Any change to it makes every accepted test look changed, so a new
        field must be left out while it has its default.
        """
        work, runtime, files = self._described(device_kind)
        digests = {name: file_sha256(path) for name, path in files.items()}
        return work | {"runtime": runtime, "files": digests}, files

    def libraries(self, device_kind: str) -> list[Path]:
        """Returns the AARs, APKs and shared libraries that its description has."""
        files = self._described(device_kind)[2]
        built_in = [path for name, path in files.items() if name.startswith("runtime/")]
        return [*built_in, *self.workload.custom_ops.libraries]

    def _described(self, device_kind: str) -> tuple[Json, Json, dict[str, Path]]:
        files = self._files()

        def keep(name: str, role: str) -> str:
            if not is_path(name):
                return name
            files[f"runtime/{role}"] = Path(name)
            return f"runtime/{role}"

        if device_kind == "android":
            runtime = self.workload.backend.describe_phone_runtime(self.runtime, keep)
        else:
            runtime = {"python": self.runtime.python}
        work = self._work()
        if ops := self.workload.custom_ops:
            work["settings"]["custom_ops"] = ops.describe(device_kind, keep)
        return work, runtime, files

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
        files = self.workload.files()
        for index, other in enumerate(self.others):
            files |= {f"{other_prefix(index)}{name}": path for name, path in other.workload.files().items()}
        return files

    def work_sha256(self) -> str:
        """A digest of the models, inputs and settings. It is the same on every device, and with every runtime."""
        return digest(self._work(), {name: file_sha256(path) for name, path in self._files().items()})

    def fingerprint(self, device_kind: str) -> str:
        """Two subjects with the same fingerprint do the same work, and so need no A/B."""
        return digest(self.describe(device_kind)[0])
