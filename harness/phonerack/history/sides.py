"""A subject as a history stores it, so that it can be run again as the old side of an A/B."""

from __future__ import annotations

import functools
import re
import shutil
import zipfile
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from phonerack.history.objects import Objects
from phonerack.spec.runtime import Runtime
from phonerack.spec.settings import Settings
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.backends.models import facts_of
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import Shapes
from phonerack.subjects.model.workloads.base import ATTACHED, StoredWork
from phonerack.subjects.model.workloads.custom_ops import CustomOps
from phonerack.subjects.model.workloads.kinds import restore
from phonerack.subjects.model.workloads.subject import Subject, other_prefix
from phonerack.support.cache import cache_dir, digest, file_sha256, made_once
from phonerack.support.json_type import Json

_PACKAGE = "runtime/package.zip"
_MODEL = re.compile(r"(alongside/\d+/)?model")
_DESCRIBED = ("provider", "settings", "outputs", "dimensions", "runtime", "files")


@dataclass(frozen=True)
class StoredSide:
    """The fields up to `files` are those of `Subject.describe`."""

    provider: str
    settings: Json
    outputs: list[str]
    dimensions: dict[str, int]
    runtime: Json
    files: dict[str, str]
    """The SHA-256 of each file, by its name in the description."""
    fingerprint: str
    model_name: str
    version: str | None
    """The version that its runtime reported."""

    @classmethod
    def of(cls, subject: Subject, device_kind: str, reported_runtime: Json) -> tuple[StoredSide, dict[str, Path]]:
        """Returns the side, and its files by their SHA-256."""
        description, paths = subject.describe(device_kind)
        name, version = subject.workload.model.name, reported_runtime.get("version")
        side = cls(**description, fingerprint=digest(description), model_name=name, version=version)
        if device_kind == "host" and reported_runtime.get("folder"):
            # pip upgrades a wheel in place, and the old one would be gone.
            paths[_PACKAGE] = _zipped(Path(reported_runtime["folder"]))
            side = replace(side, files=side.files | {_PACKAGE: file_sha256(paths[_PACKAGE])})
        return side, {side.files[name]: path for name, path in paths.items()}

    @classmethod
    def read(cls, stored: Json | None) -> StoredSide | None:
        """Returns None if what was stored is damaged, which its own fingerprint shows."""
        try:
            side = cls(**(stored or {}))
        except TypeError:
            return None
        description = {name: getattr(side, name) for name in _DESCRIBED}
        description["files"] = {name: sha256 for name, sha256 in side.files.items() if name != _PACKAGE}
        return side if digest(description) == side.fingerprint else None

    def has_other_package(self, reported_runtime: Json) -> bool:
        """Whether the runtime that ran now is another than this side's. A fingerprint names only the interpreter."""
        if self.version != reported_runtime.get("version"):
            return True
        kept, folder = self.files.get(_PACKAGE), reported_runtime.get("folder")
        return bool(kept and folder and kept != file_sha256(_zipped(Path(folder))))

    def restored(self, objects: Objects, origin: Origin) -> Subject:
        """Raises Unavailable if one of its files is gone."""
        folder = cache_dir("accepted") / digest(self.files)

        def place(name: str, as_name: str) -> Path:
            # A copy, not a link, so that damage to the cache cannot reach the history.
            return made_once(folder / as_name, lambda partial: shutil.copyfile(objects.get(self.files[name]), partial))

        paths = {name: place(name, name) for name in self.files if not _MODEL.fullmatch(name)}

        def subject(work: Json, prefix: str, model_name: str) -> Subject:
            sha256, identity = self.files[f"{prefix}model"], work["settings"]
            facts = facts_of(objects.get(sha256))
            # The model must lie beside its external data.
            model = Model(model_name, place(f"{prefix}model", f"{prefix}data/{sha256[:16]}.{facts.format}"), facts)
            start = f"{prefix}{ATTACHED}"
            attached = {name.removeprefix(start): path for name, path in paths.items() if name.startswith(start)}
            shapes, outputs = Shapes(dimensions=work["dimensions"]), tuple(work["outputs"])
            workload = restore(StoredWork(model, paths[f"{prefix}inputs"], shapes, outputs, identity, attached))
            settings = Settings(**{one.name: identity[one.name] for one in fields(Settings) if one.name in identity})
            others = tuple(
                subject(other, other_prefix(index), f"model {index + 1} alongside {model_name}")
                for index, other in enumerate(identity.get("alongside", ()))
            )
            return Subject(workload, work["provider"], settings, self._runtime(paths), origin, others)

        main = subject(asdict(self), "", self.model_name)
        by_own_name = {name.removeprefix(ATTACHED): path for name, path in paths.items()}
        return main.with_custom_ops(CustomOps.restore(self.settings.get("custom_ops"), by_own_name), main.runtime)

    def _runtime(self, paths: dict[str, Path]) -> Runtime:
        runtime = Runtime(**self.runtime).with_files(lambda name: str(paths.get(name, name)))
        return replace(
            runtime,
            python=runtime.python if runtime.python and shutil.which(runtime.python) else None,
            packages=str(_unzipped(paths[_PACKAGE])) if _PACKAGE in paths else None,
        )


@functools.cache
def _zipped(package: Path) -> Path:
    files = sorted(path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)

    def write(target: Path) -> None:
        with zipfile.ZipFile(target, "w") as archive:
            for path in files:
                archive.writestr(zipfile.ZipInfo(path.relative_to(package.parent).as_posix()), path.read_bytes())

    key = digest([(str(path), path.stat().st_size, path.stat().st_ctime_ns) for path in files])
    return made_once(cache_dir("wheels") / f"{key}.zip", write)


def _unzipped(archive: Path) -> Path:
    folder = cache_dir("wheels") / file_sha256(archive)
    with zipfile.ZipFile(archive) as members:
        for name in members.namelist():
            made_once(folder / name, functools.partial(_extract, members, name))
    return folder


def _extract(archive: zipfile.ZipFile, name: str, target: Path) -> None:
    """Writes in small pieces, as pip does.

    Linux caches a file that was written in one piece in larger blocks, and maps whole blocks into a process. The same
    library would then count 9 MB more towards the old side's memory, and that would hide a growth of the new side's.
    """
    with archive.open(name) as member, target.open("wb") as file:
        shutil.copyfileobj(member, file)
