"""ONNX Runtime on a phone: its AARs, the types that its Java API carries, and NNAPI."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from phonerack.errors import InputError, suggest
from phonerack.spec.declaration import is_version
from phonerack.spec.runtime import Runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.backends.base import AddsPlugins, RunsOnPhones
from phonerack.subjects.model.backends.onnxruntime.qnn import QNN_PLUGINS
from phonerack.subjects.model.backends.recipe import Artifact, Publisher, Recipe
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.keys.work import SubjectKeys
from phonerack.subjects.model.protocol.types import STRING, ValueType
from phonerack.subjects.model.protocol.values import Tensor, read_values
from phonerack.support.files import opened_zip
from phonerack.support.json_type import Json

DEFAULT_VERSION = "1.29.0"
_LIBRARY = "libonnxruntime.so"
_ARTIFACT = "com.microsoft.onnxruntime:onnxruntime-android"
_PUBLISHER = Publisher({f"{_ARTIFACT}:1.29.0": "e97540ca78fe36f6fe2013f82843414fb843b6c7681fb04644cba5e1406662dd"})
_FIX = f"Name a version such as {DEFAULT_VERSION}, or an .aar from ONNX Runtime's Android build (--build_java)."
_FLOATS = {"float32", "float64", "float16", "bfloat16"}
_INPUTS = _FLOATS | {"int8", "int16", "int32", "int64", "uint8", "bool", "string"}
_OUTPUTS = _INPUTS | {"uint16", "uint32", "uint64"}  # the API calls these signed, but hands over their bytes
_NNAPI_OPTIONS = ("use_fp16", "use_nchw")
_NNAPI_DEVICES = re.compile(r"Found devices \[(.*)\] in NNAPI")
_NNAPI_DEVICE = re.compile(r"\[Name: \[(.*?)\], Type \[(\d+)\]\]")
_NNAPI_CPU_TYPE = "2"  # ANEURALNETWORKS_DEVICE_CPU


def published_runtime(version: str) -> Artifact:
    return _PUBLISHER.artifact(f"{_ARTIFACT}:{version}")


class OnnxRuntimeOnPhones(RunsOnPhones, AddsPlugins):
    def with_plugins(self, runtime: Runtime, providers: Collection[str]) -> Runtime:
        """Naming `qnn` opts in to Qualcomm's libraries. The user's own build is left as it is."""
        is_users_own = runtime.apk or runtime.plugins or (runtime.aar and not is_version(runtime.aar))
        return replace(runtime, plugins=QNN_PLUGINS) if "qnn" in providers and not is_users_own else runtime

    def recipe(self, runtime: Runtime) -> Recipe:
        name = runtime.aar or DEFAULT_VERSION
        return Recipe(
            self.row.name,
            java_package="ort",
            aars=(published_runtime(name) if is_version(name) else _PUBLISHER.aar(name),),
            plugins=tuple(map(_PUBLISHER.aar, runtime.plugins)),
            jni_libraries=("libonnxruntime4j_jni.so",),
            needs="the Java API of ONNX Runtime 1.20 or newer",
            fix=_FIX,
            loaded_by_path=("libonnxruntime_providers_", "libQnn"),
            own_library=_LIBRARY,
        )

    def describe_phone_runtime(self, runtime: Runtime, keep: Callable[[str, str], str]) -> Json:
        return {
            "aar": None if runtime.apk else keep(runtime.aar or DEFAULT_VERSION, "main.aar"),
            "apk": runtime.apk and keep(runtime.apk, "runner.apk"),
            "plugins": [keep(name, f"plugin-{index}.aar") for index, name in enumerate(runtime.plugins)],
        }

    def uncarried(self, facts: Facts, inputs: Path, outputs: Sequence[str]) -> str | None:
        if value := _uncarried_type(facts, outputs):
            fix = "Change the type in the model, or test it on host."
            return f"{value}, which ONNX Runtime's Java API cannot carry. {fix}"
        if facts.defaults and (given := facts.defaults.keys() & read_values(inputs)[0].keys()):
            return (
                f"input '{min(given)}' also has an initializer, and ONNX Runtime's Java API takes no more inputs than"
                " the required ones. Leave it out of 'inputs' and 'values', remove its initializer, or test it on host."
            )
        if name := _input_with_nul(facts, inputs):
            return (
                f"input '{name}' has a string with a NUL character. The Java API's string encoding, modified UTF-8,"
                " would hand the model other bytes for it. Take that character out of 'inputs', or test it on host."
            )
        return None


def phone_version(runtime: Runtime) -> str | None:
    """Returns the release that phones get, if that can be told without a download."""
    name = runtime.apk or runtime.aar or DEFAULT_VERSION
    if is_version(name):
        return name
    with opened_zip(Path(name), "runtime", "Copy or build it again.") as archive:
        for entry in filter(lambda entry: entry.endswith(f"/{_LIBRARY}"), archive.namelist()):
            with archive.open(entry) as file:  # its symbols are versioned by release, near the start
                if found := re.search(rb"\0VERS_(\d+\.\d+\.\d+)\0", file.read(1_000_000)):
                    return found[1].decode()
    return None


def _input_with_nul(facts: Facts, inputs: Path) -> str | None:
    """Android hands every other character over as standard UTF-8, even those for which a desktop's Java does not."""
    if not any(kind.leaf.element == STRING for kind in (facts.inputs | facts.defaults).values()):
        return None
    for name, value in read_values(inputs)[0].items():
        if isinstance(value, Tensor) and isinstance(value.data, tuple) and any("\0" in text for text in value.data):
            return name
    return None


def _uncarried_type(facts: Facts, outputs: Sequence[str]) -> str | None:
    for name, kind in facts.inputs.items():
        if not kind.when_given.is_tensor_of(_INPUTS):
            return f"input '{name}' is {kind}"
    for name in outputs:
        if not _is_carried_output(facts.outputs[name]):
            return f"output '{name}' is {facts.outputs[name]}"
    return None


def _is_carried_output(kind: ValueType) -> bool:
    if kind.item is None:  # an output may leave its type to the runtime
        return kind.kind == "other" or kind.is_tensor_of(_OUTPUTS | {"undefined"})
    return _is_carried_output(kind.item)


def refuse_unknown_options(keys: SubjectKeys, origin: Origin) -> None:
    """The table of backends names this, so that it runs as a test is collected."""
    for option in keys.provider_options:
        if "nnapi" in (keys.providers or ()) and option.lower() not in _NNAPI_OPTIONS:
            where = origin.where("provider_options", option)
            raise InputError(f"{where}: nnapi has no option '{option}'. {suggest(option, _NNAPI_OPTIONS)}")


def nnapi_accelerators(result: Json) -> list[str]:
    """Reads a profiled launch's result. Raises ValueError if it does not list the devices.

    The runner turns NNAPI's own CPU device off. If that leaves no device, the provider compiles the model for any
    device, so it runs on that CPU device after all, and its profile looks just like an accelerator's.
    """
    listed = _NNAPI_DEVICES.search(result.get("nnapi_log", ""))
    if not listed:
        raise ValueError(
            "the phone's log lacks the line in which the runtime lists NNAPI's devices, and without one NNAPI runs"
            " on the CPU. Turn logging on in the phone's developer options, and run"
            " `adb shell setprop log.tag.onnxruntime V`"
        )
    devices = _NNAPI_DEVICE.findall(listed[1])
    if listed[1].strip() and not devices:
        raise ValueError(f"the runtime lists NNAPI's devices in an unknown form, '{listed[1]}'. Try another release")
    return [name for name, kind in devices if kind != _NNAPI_CPU_TYPE]
