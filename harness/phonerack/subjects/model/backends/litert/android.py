"""LiteRT on a phone: its AARs, and the types that its Java API carries."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from phonerack.spec.declaration import is_version
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.backends.base import RunsOnPhones
from phonerack.subjects.model.backends.recipe import Artifact, OptionalPart, Publisher, Recipe
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import Shape
from phonerack.subjects.model.protocol.transcript import brief
from phonerack.subjects.model.protocol.types import shape_text
from phonerack.support.json_type import Json

DEFAULT_VERSION = "2.3.0"
LAST_TFLITE_VERSION = "2.16.1"
_LITERT, _TFLITE = "com.google.ai.edge.litert:litert", "org.tensorflow:tensorflow-lite"
_SHA256 = {
    f"{_LITERT}:2.3.0": "9508c6e9142646f0f2bc1fe68b3925fb470ee7ddd29114540339a04a8ab189dc",
    f"{_LITERT}-api:2.3.0": "20f630e9ed0b4f0564da616fd3d6406f3013cacad7d492cbe2963330f519256b",
    f"{_LITERT}-gpu:2.3.0": "173a4c3813601f7e9542f4e6a49e237775e2f9ce1e0948f35407098bffb1824f",
    f"{_TFLITE}:2.16.1": "34b065817e294e7dd3569504e8b9454938ceae453b6a459da54d5f6e45d3c94e",
    f"{_TFLITE}-api:2.16.1": "885b95bc9e47a4aa5cf8e71523aed9b05e397cfef1ea09773f13fea8b649fcee",
}
_PUBLISHER = Publisher(_SHA256, google_groups=("com.google.ai.edge.litert",))
_KOTLIN = Artifact(
    "org.jetbrains.kotlin",
    "kotlin-stdlib",
    "2.2.21",
    sha256="6558a3d233da56a20934b32159f9db5f86ed5816ef098f78a2c223dc6abb79dd",
)
# From LiteRT 2 on, the GPU has an API of its own, which is written in Kotlin.
_GPU_API = OptionalPart("com/google/ai/edge/litert/CompiledModel.class", "litertgpu", _KOTLIN, "the provider gpu")
_CARRIED = {"float32", "int8", "int16", "int32", "int64", "uint8", "bool"}
_ALLOCATION_FAILED = "Unexpected failure when preparing tensor allocations"


class LiteRtOnPhones(RunsOnPhones):
    trace_property = "debug.tflite.trace"

    def recipe(self, runtime: Runtime) -> Recipe:
        names = runtime.litert or (DEFAULT_VERSION,)
        release = names[0] if is_version(names[0]) else None
        if release:
            names = _published_as(release)
        return Recipe(
            self.row.name,
            java_package="litert",
            aars=tuple(map(_PUBLISHER.aar, names)),
            plugins=(),
            jni_libraries=("libLiteRt.so", "libtensorflowlite_jni.so"),
            needs="org.tensorflow.lite.Interpreter, with the classes of its -api AAR",
            fix=f"Name a version such as {DEFAULT_VERSION}, or the runtime's AAR together with its -api AAR.",
            release=release,
            optional_parts=(_GPU_API,),
        )

    def describe_phone_runtime(self, runtime: Runtime, keep: Callable[[str, str], str]) -> Json:
        names = runtime.litert or (DEFAULT_VERSION,)
        return {"litert": [keep(name, f"litert-{index}{name[-4:]}") for index, name in enumerate(names)]}

    def uncarried(self, facts: Facts, inputs: Path, outputs: Sequence[str]) -> str | None:
        """The API looks at every output, whether or not it is fetched."""
        for name, kind in (facts.inputs | facts.outputs).items():
            if kind.is_tensor_of({"string"}):
                return (
                    f"'{name}' is {kind}. LiteRT's Java API has strings, but this runner lacks them."
                    " Test the model on host, or move the step that handles text out of it."
                )
            if not kind.is_tensor_of(_CARRIED):
                return (
                    f"'{name}' is {kind}, which the Interpreter of LiteRT's Java API cannot carry."
                    " Change the type in the model, or test it on host."
                )
        return None

    def phone_load_problem(self, model: Model, shapes: dict[str, Shape], message: str) -> str | None:
        """Java's Interpreter allocates tensors in its constructor, so a model must be valid at its stored shapes."""
        ports = model.facts.layout.inputs if model.facts.layout else ()
        resized = [
            f"'{port.name}' is stored as {shape_text(port.shape)} and tested as {shape_text(shapes[port.name])}"
            for port in ports
            if shapes.get(port.name, port.shape) != port.shape
        ]
        if not resized or _ALLOCATION_FAILED not in message:
            return None
        return (
            f"LiteRT's Java Interpreter cannot load {model.name}. It allocates tensors at the stored shape before an"
            f" app can resize an input, and {', and '.join(resized)}. Convert the model with the real shape.\n"
            f"The runtime said: {brief(message)}"
        )


def _published_as(release: str) -> tuple[str, ...]:
    """The coordinates of a release's AARs. LiteRT 2 began as one AAR, from which two more were later split."""
    if release == LAST_TFLITE_VERSION:
        return f"{_TFLITE}:{release}", f"{_TFLITE}-api:{release}"
    numbers = tuple(map(int, re.findall(r"\d{1,9}", release)))
    parts = ["", "-api", "-gpu"]
    if (2,) <= numbers < (2, 1, 6):
        parts = [""]
    elif (2,) <= numbers < (2, 3):
        parts = ["", "-api"]
    return tuple(f"{_LITERT}{part}:{release}" for part in parts)
