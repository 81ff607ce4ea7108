"""Which build of the inference runtime a test uses: the `runtime` key, its flags and its environment variable."""

from __future__ import annotations

import contextlib
import json
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import model_validator

from phonerack.errors import InputError
from phonerack.spec.abis import paths_by_abi
from phonerack.spec.backends import BACKENDS, BackendRow
from phonerack.spec.declaration import Key, Names, is_path, is_version
from phonerack.spec.schema import Keys, Text, ZeroOrMore, validated
from phonerack.spec.yaml_file import Origin
from phonerack.support.paths import absolute

VARIABLE = "PHONERACK_RUNTIME"
APK_LABEL = "assets/phonerack.json"
_WORD_BREAK = re.compile(r",(?=\w+=)")
_LISTS = ("plugins", "litert")


@dataclass(frozen=True)
class Runtime:
    """A choice of runtimes, with absolute paths. `RuntimeKeys` explains the fields."""

    aar: str | None = None
    apk: str | None = None
    plugins: tuple[str, ...] = ()
    litert: tuple[str, ...] = ()
    python: str | None = None
    benchmark_model: str | None = None
    packages: str | None = None
    """A folder with the wheel that a history kept, which takes the place of the interpreter's own."""
    llama_cpp: tuple[tuple[str, str], ...] = ()
    """Each ABI that has a build, with the build's path. The ABI is empty if the path has no `$ABI`."""

    @property
    def prebuilt_apk(self) -> str | None:
        return self.apk or next((name for name in self.litert if name.endswith(".apk")), None)

    def files(self) -> list[str]:
        """Returns the path of each AAR, APK and build."""
        named = (self.aar, self.apk, *self.plugins, *self.litert, *(path for _, path in self.llama_cpp))
        return [name for name in named if name and is_path(name)]

    def with_files(self, change: Callable[[str], str]) -> Runtime:
        """Returns a copy in which the path of each AAR, APK and build has been passed through `change`."""
        return replace(
            self,
            aar=change(self.aar) if self.aar and not is_version(self.aar) else self.aar,
            apk=self.apk and change(self.apk),
            plugins=tuple(change(name) if is_path(name) else name for name in self.plugins),
            litert=tuple(change(name) if is_path(name) else name for name in self.litert),
            llama_cpp=tuple((abi, change(path)) for abi, path in self.llama_cpp),
        )

    def for_backend(self, row: BackendRow) -> Runtime:
        return Runtime(**{key: getattr(self, key) for key in row.runtime_keys})

    def touches(self, device_kind: str) -> bool:
        """Whether it chooses anything for this kind of device."""
        if device_kind == "android":
            return bool(self.aar or self.apk or self.plugins or self.litert or self.llama_cpp)
        return bool(self.python or self.llama_cpp)

    def over(self, default: Runtime) -> Runtime:
        """Returns a copy that takes from `default` whatever this one leaves open."""
        for_phones = self if self.aar or self.apk else default
        return replace(
            for_phones,
            plugins=self.plugins or for_phones.plugins,
            litert=self.litert or default.litert,
            python=self.python or default.python,
            benchmark_model=self.benchmark_model or default.benchmark_model,
            llama_cpp=self.llama_cpp or default.llama_cpp,
        )


class RuntimeKeys(Keys):
    aar: Annotated[Text | None, Key("ONNX Runtime for phones, as a version or the path of an AAR.", Names.LIBRARY)] = (
        None
    )
    apk: Annotated[Text | None, Key("The path of a prebuilt runner for phones.", Names.LIBRARY)] = None
    plugins: Annotated[
        ZeroOrMore[Text],
        Key("More AARs, as paths or Maven coordinates, whose native libraries go into the runner.", Names.LIBRARY),
    ] = ()
    litert: Annotated[
        ZeroOrMore[Text],
        Key("LiteRT for phones: a version, AARs as paths or Maven coordinates, or a prebuilt runner.", Names.LIBRARY),
    ] = ()
    python: Annotated[
        Text | None, Key("The Python interpreter that runs models on this machine and on boards.", Names.PROGRAM)
    ] = None
    benchmark_model: Annotated[
        Text | None,
        Key("The path of TensorFlow Lite's benchmark_model tool, which profiles a .tflite model.", Names.TOOL),
    ] = None
    llama_cpp: Annotated[
        Text | None,
        Key("A folder or an archive with llama.cpp's programs. $ABI stands for the device's ABI.", Names.BUILT),
    ] = None

    @model_validator(mode="after")
    def _one_for_phones(self) -> Self:
        if self.aar and self.apk:
            raise ValueError("'aar' and 'apk' both choose the phones' runtime. Keep one of them.")
        if self.plugins and self.apk:
            raise ValueError("a prebuilt 'apk' has its plugins already. Give them to `phonerack build-runner`.")
        if self.litert[1:] and any(is_version(name) or name.endswith(".apk") for name in self.litert):
            raise ValueError("'litert' is one version, one APK, or a list of AARs. Keep one of those.")
        return self

    def resolved(self, folder: Path, locate: Callable[[str], Path]) -> Runtime:
        """`locate` finds AARs and APKs. Programs are relative to `folder`, and a bare name is left for PATH."""
        python = self.python
        if python and Names.PROGRAM.path_in(python):
            python = str(absolute(python, folder))
        benchmark_model = self.benchmark_model and str(absolute(self.benchmark_model, folder))
        runtime = Runtime(self.aar, self.apk, self.plugins, self.litert, python, benchmark_model)
        runtime = runtime.with_files(lambda name: str(locate(name)))
        if self.llama_cpp:
            builds = paths_by_abi(self.llama_cpp, locate) or {"": absolute(self.llama_cpp, folder)}
            runtime = replace(runtime, llama_cpp=tuple((abi, str(path)) for abi, path in builds.items()))
        return _with_apk_under_its_own_key(runtime)


def _with_apk_under_its_own_key(runtime: Runtime) -> Runtime:
    """`apk` may name any backend's runner, and must leave the other backends' models alone."""
    backend = runtime.apk and _backend_of_apk(runtime.apk)
    key = next((row.apk_key for row in BACKENDS if row.name == backend), "apk")
    if key == "apk":
        return runtime
    moved: dict[str, Any] = {"apk": None, key: (runtime.apk,)}
    return replace(runtime, **moved)


def _backend_of_apk(apk: str) -> str | None:
    with contextlib.suppress(Exception), zipfile.ZipFile(apk) as archive:  # its install says what is wrong with it
        return str(json.loads(archive.read(APK_LABEL))["backend"])
    return None


def split_settings(settings: Iterable[str], source: str) -> Iterator[tuple[str, str]]:
    """Reads `KEY=VALUE` words, which may also be joined by commas."""
    for setting in settings:
        if not setting.strip():  # an unset variable in a script must not choose another runtime, or end a comparison
            raise InputError(f"{source} is empty. Give it a value, or leave it out.")
        for part in filter(None, _WORD_BREAK.split(setting)):
            key, equals, value = part.partition("=")
            if not equals:
                raise InputError(f"{source}: '{part}' has no key. Write aar=VERSION, aar=PATH or python=PATH.")
            yield key.strip(), value


def names_a_file(key: str, value: str) -> bool:
    """Whether a `KEY=VALUE` setting holds a path. A bare name for `python` is looked for on PATH."""
    return bool((Names.PROGRAM if key == "python" else Names.LIBRARY).path_in(value))


def with_absolute_paths(setting: str, folder: Path) -> str:
    """Takes the paths in `KEY=VALUE` words as relative to `folder`. A faulty word is left for `parse_runtime`."""
    words = []
    for word in _WORD_BREAK.split(setting):
        key, _, value = word.partition("=")
        words.append(f"{key}={absolute(value, folder)}" if names_a_file(key.strip(), value) else word)
    return ",".join(words)


def parse_runtime(settings: Iterable[str], source: str) -> Runtime:
    keys: dict[str, Any] = {}
    for key, value in split_settings(settings, source):
        keys[key] = [*keys.get(key, ()), value] if key in _LISTS else value
    return validated(RuntimeKeys, keys, Origin(source, Path.cwd())).resolved(Path.cwd(), absolute)


def default_runtime(settings: Iterable[str] = (), source: str = "--slo-runtime") -> Runtime:
    """The runtime of tests that name none. The flag wins over the environment variable."""
    variable = os.environ.get(VARIABLE, "")
    return parse_runtime(settings, source).over(parse_runtime([variable] if variable.strip() else [], VARIABLE))
