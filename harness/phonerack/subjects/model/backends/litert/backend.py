"""LiteRT behind the Backend interface."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from phonerack.errors import InputError, suggest
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.backends.base import (
    CacheKind,
    HasCompiledCache,
    Inspection,
    Inspects,
    ProvesPlacement,
    ResizesInputs,
    TakesProfiles,
)
from phonerack.subjects.model.backends.litert.android import LiteRtOnPhones
from phonerack.subjects.model.backends.litert.delegation import delegation
from phonerack.subjects.model.backends.litert.support import inspect_model, litert_problems
from phonerack.subjects.model.backends.litert.tflite_file import read_tflite
from phonerack.subjects.model.backends.litert.trace import take_profile
from phonerack.subjects.model.backends.profile import Placement, Profiled, ProfileSource
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.files.graph import Graph
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import Shape
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.keys.work import Settings
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import Transcript

_OPTIONS = {"gpu": ("precision", "backend"), "nnapi": ("use_fp16",)}
_CACHES = {
    "xnnpack": CacheKind("weight cache", "weights.xnnpack", is_mapped=True),
    # The delegate logs "Initializing ... API from serialized data" even when the cache is empty.
    "gpu": CacheKind("serialised GPU program", "*", log_text="Initialized InferenceContext from serialized data"),
}


class LiteRt(LiteRtOnPhones, ProvesPlacement, TakesProfiles, HasCompiledCache, Inspects, ResizesInputs):
    def read_graph(self, path: Path, model_format: str, signature: str | None) -> Graph:
        return read_tflite(path, signature)

    def with_shapes(self, facts: Facts, shapes: dict[str, int | Shape]) -> Facts:
        """LiteRT can resize an input that the file gives as fixed. The file's output shapes then no longer hold."""
        shapes = {facts.input_aliases.get(name, name): shape for name, shape in shapes.items()}
        resized = {
            name: replace(kind, shape=shape)
            for name, kind in facts.inputs.items()
            if isinstance(shape := shapes.get(name), tuple) and len(shape) == len(kind.shape or ())
        }
        if not resized:
            return facts
        outputs = {name: replace(kind, shape=None) for name, kind in facts.outputs.items()}
        return facts.model_copy(update={"inputs": facts.inputs | resized, "outputs": outputs})

    def load_problems(self, model: Model, runtime_version: str, message: str = "") -> list[str]:
        return litert_problems(model.name, read_tflite(model.path), runtime_version, message)

    def inspect(
        self, model: Model, runtime: Runtime, ops_config: Path | None, try_here: Callable[[str], Transcript]
    ) -> Inspection:
        if ops_config:
            raise InputError("--ops-config: that is ONNX Runtime's, and this is a .tflite model. Leave it out.")
        return inspect_model(model, self.recipe(runtime).release, try_here)

    def refuse_unfit(self, case: ModelCase, provider: str) -> None:
        super().refuse_unfit(case, provider)
        known = _OPTIONS.get(provider, ())
        for option in case.keys.provider_options:
            if option not in known:
                fix = suggest(option, known) if known else "It has none."
                where = case.origin.where("provider_options", option)
                raise InputError(f"{where}: LiteRT's {provider} has no option '{option}'. {fix}")

    def session(self, provider: str, settings: Settings, dimensions: dict[str, int], cores: int | None) -> Session:
        return Session(provider, settings.threads or 0, settings.session_config, settings.provider_options)

    def compiled_cache(self, model: Model, provider: str) -> CacheKind | None:
        return _CACHES.get(provider)

    def placement(self, profiled: Transcript, model: Model, provider: str) -> Placement:
        return delegation(profiled, read_tflite(model.path, model.signature), provider)

    def profile(self, source: ProfileSource) -> Profiled:
        return take_profile(source)


IMPLEMENTATION = LiteRt
