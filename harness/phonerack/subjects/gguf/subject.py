"""A GGUF model with its settings and its builds of llama.cpp, and the two of them on a device."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from phonerack.devices.base import Device, StoredFile
from phonerack.devices.files import DeviceFiles
from phonerack.devices.host import Host
from phonerack.errors import InputError
from phonerack.history.git import MergeBase
from phonerack.history.sides import Description, StoredFiles
from phonerack.interfaces.kind import Subject
from phonerack.spec import abis
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.command.builds import Builds, Tree, abis_of, require_machine
from phonerack.subjects.command.script import Invocation
from phonerack.subjects.command.staging import placed
from phonerack.subjects.gguf import builds
from phonerack.subjects.gguf.keys import GgufKeys
from phonerack.subjects.gguf.models import GgufModel, find_gguf
from phonerack.support.cache import digest, file_sha256
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress

DEVICES = {"cpu": "none", "vulkan": "Vulkan0", "opencl": "GPUOpenCL", "hexagon": "HTP0"}
"""What llama.cpp calls each provider. Its own default would fall back to the CPU in silence."""
_PART = re.compile(r"model/\d+")


@dataclass(frozen=True)
class Gguf(Subject):
    model: GgufModel
    provider: str
    settings: Json
    """Its `threads`, `generate`, `flags` and `env`."""
    named: Builds
    """The builds that the test or the run names."""
    on_host: Tree
    """The build for this machine, if there is one."""
    origin: Origin

    @classmethod
    def of(cls, case: Case[GgufKeys], provider: str, default: Runtime, progress: Progress) -> Gguf:
        keys, where = case.keys, case.origin.where("runtime", "llama_cpp")
        model = find_gguf(keys.model or "", case.origin.where("model"), case.path, progress)
        trees = {abi: builds.build_at(Path(path), where) for abi, path in case.runtime().over(default).llama_cpp}
        settings = keys.model_dump(include={"threads", "generate", "flags", "env"})
        named = Builds.of([trees] if trees else [])
        return cls(model, provider, settings, named, _for_this_machine(named) or builds.build_on_path(), case.origin)

    @classmethod
    def restored(cls, stored: StoredFiles, origin: Origin) -> Gguf:
        """The reverse of `describe`."""
        fields, parts = dict(stored.side.fields), sorted(filter(_PART.fullmatch, stored.side.files))
        model = GgufModel(stored.side.name, tuple(map(stored.original, parts)))
        named = Builds.restored(stored, lambda name: name not in parts)
        return cls(model, fields.pop("provider"), fields, named, _for_this_machine(named), origin)

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def sha256(self) -> str:
        return self.model.sha256

    def describe(self, device_kind: str) -> Description:
        build = Builds.of([{"": self.on_host}]).paths if device_kind == "host" else self.named.for_kind(device_kind)
        parts = {f"model/{index:05}": part for index, part in enumerate(self.model.parts)}
        return Description(self.settings | {"provider": self.provider}, parts | build)

    def details(self) -> Json:
        return {
            "model": {"name": self.name, "sha256": self.sha256, "precision": self.model.quantisation},
            "generate": self.settings["generate"],
            "session": {"threads": self.settings["threads"], "provider_options": self.settings["flags"]},
            "work_sha256": digest(self.settings),
        }

    def is_affected_by(self, runtime: Runtime, device_kind: str) -> bool:
        usable = ("", *(abis.OF_PHONES if device_kind == "android" else abis.OF_OTHERS))
        return any(abi in usable for abi, _ in runtime.llama_cpp)

    def at_commit(self, base: MergeBase) -> Self:
        return replace(self, model=replace(self.model, name=f"{self.name} at {base.label}"))

    def build_for(self, device: Device) -> Tree:
        """Raises InputError if there is none."""
        where = self.origin.where("runtime", "llama_cpp")
        tree = self.on_host if device.kind == "host" else self.named.tree_for(device, where)
        if not tree:
            raise InputError(
                f"{where}: there is no build of llama.cpp for {device.name}. {builds.WHERE_TO_GET} Name a build as in"
                " 'runtime: {llama_cpp: llama-$ABI}'."
            )
        require_machine(tree[builds.program_in(tree, builds.BENCH)], builds.BENCH, device, where)
        return tree


def _for_this_machine(named: Builds) -> Tree:
    """A path without `$ABI` may be that of a phone's build."""
    host = Host()
    tree = named.tree(next(iter(abis_of(host))))
    if tree and not named.is_by_abi:
        program = tree[builds.program_in(tree, builds.BENCH)]
        try:
            require_machine(program, builds.BENCH, host, "")
        except InputError:
            return {}
        with program.open("rb") as file:
            return {} if b"/system/bin/linker" in file.read(4096) else tree
    return tree


class Llama:
    """A build on a device."""

    def __init__(self, tree: Tree, env: Mapping[str, str], files: DeviceFiles) -> None:
        self.tree, self._files, self._entries = tree, files, placed(tree, "", files)
        # A copy of the build on PATH has only llama.cpp's own libraries.
        others = builds.libraries_on_path() if files.device.kind == "host" else []
        own = list(dict.fromkeys(name.rpartition("/")[0] for name in tree))
        libraries = ":".join(filter(None, [*own, env.get("LD_LIBRARY_PATH"), *map(str, others)]))
        self._env = {"ADSP_LIBRARY_PATH": ";".join(own), **env, "LD_LIBRARY_PATH": libraries}

    @property
    def sha256(self) -> str:
        """A build's own number cannot serve, because some builds all call themselves number 1."""
        return digest({name: file_sha256(path) for name, path in self.tree.items()})

    def links(self, files: Mapping[str, Path], words: str) -> dict[str, str]:
        """Puts files on the device, and returns the `links` of an invocation."""
        stored = [StoredFile(f"{file_sha256(path)}/{name}", path, words) for name, path in files.items()]
        return dict(zip(files, self._files.put(stored), strict=True))

    def invocation(self, program: str, arguments: Sequence[str], links: Mapping[str, str]) -> Invocation:
        argv = [builds.program_in(self.tree, program), *arguments]
        return Invocation(argv, self._env, self._entries, name=program, links=links)
