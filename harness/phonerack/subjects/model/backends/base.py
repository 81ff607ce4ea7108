"""The interface of a backend: a small core, and the capabilities that it may add by inheriting from them.

A test that needs a capability which its backend lacks gets an error, or an unavailable metric.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from phonerack.errors import InputError, Unavailable
from phonerack.spec.backends import BackendRow
from phonerack.spec.doubts import Warned
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.backends.profile import Placement, Profiled, ProfileSource
from phonerack.subjects.model.backends.recipe import Recipe
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.files.graph import Graph, Wiring
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import Shape
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.keys.work import Settings
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.support.json_type import Json


class Backend(ABC):
    """An inference runtime. This object never runs a model: runners do, in processes of their own."""

    can_generate = False
    """Whether its runners have the token loop."""

    def __init__(self, row: BackendRow) -> None:
        self.row = row

    @abstractmethod
    def read_graph(self, path: Path, model_format: str, signature: str | None) -> Graph:
        """`signature` is one of the graph's own `signatures`, or None for the default. Raises BrokenModel."""

    @abstractmethod
    def session(self, provider: str, settings: Settings, dimensions: dict[str, int], cores: int | None) -> Session:
        """Returns what a runner tells the runtime. `cores` are those of the device."""

    @abstractmethod
    def load_problems(self, model: Model, runtime_version: str, message: str = "") -> list[str]:
        """Says why that release cannot load the model, and what to change. `message` is its own refusal, if any."""

    def refuse_unfit(self, case: ModelCase, provider: str) -> None:
        """Raises InputError for a key that means nothing to this runtime. A backend may add rules of its own."""
        keys, where, title = case.keys, case.origin.where, self.row.title
        if keys.providers and provider not in self.row.providers:
            raise InputError(
                f"{where('providers')}: {keys.model} is run by {title}, which has no"
                f" provider {provider}. Choose from: {', '.join(self.row.providers)}."
            )
        if keys.session_config and not isinstance(self, HasSessionConfig):
            raise InputError(
                f"{where('session_config')}: {title} has no session to configure. Remove 'session_config'."
            )
        if keys.custom_ops and not isinstance(self, RegistersCustomOps):
            raise InputError(f"{where('custom_ops')}: only ONNX models can have 'custom_ops'. Remove the key.")


class NeededCapability(Backend):
    """A capability without which some piece of work cannot be done at all."""

    if_lacking: ClassVar[str]
    """The rest of a sentence that begins with the name of a backend that lacks it."""

    @classmethod
    def of(cls, backend: Backend) -> Self:
        """Returns the backend as one that has this capability. Raises Unavailable if it does not."""
        if not isinstance(backend, cls):
            raise Unavailable(f"{backend.row.title} {cls.if_lacking}")
        return backend


class RunsOnPhones(NeededCapability):
    """The runtime has a Java API, around which a runner APK can be built."""

    if_lacking = "has no runner for phones. Test its models on host or on a board."
    trace_property: str | None = None
    """The Android property that makes it write trace events, if its profile is read from the system's trace."""

    @abstractmethod
    def recipe(self, runtime: Runtime) -> Recipe:
        """Names the parts of its APK."""

    @abstractmethod
    def describe_phone_runtime(self, runtime: Runtime, keep: Callable[[str, str], str]) -> Json:
        """Returns the `runtime` keys that a history stores for a phone, with the defaults filled in.

        Each name goes through `keep(name, role)`, which returns the name under which a file is stored.
        """

    @abstractmethod
    def uncarried(self, facts: Facts, inputs: Path, outputs: Sequence[str]) -> str | None:
        """If a phone's runner cannot carry some input or output: which, why, and what to change.

        `inputs` is the values file that the runner would be given.
        """

    def phone_load_problem(self, model: Model, shapes: dict[str, Shape], message: str) -> str | None:
        """If a limit of its Java API can explain a phone's refusal to load the model: the limit, and what to change."""
        return None


class ProvesPlacement(NeededCapability):
    """The runtime records where each node ran. Without that, no provider but `cpu` is believed."""

    if_lacking = "cannot show which provider runs a model. Test it on cpu."

    @abstractmethod
    def placement(self, profiled: Transcript, model: Model, provider: str) -> Placement:
        """Says where the model's nodes ran, from what a launch recorded. Raises ValueError if nothing shows that."""


class TakesProfiles(NeededCapability):
    """The runtime can time each operator."""

    if_lacking = "has no profiler"

    @abstractmethod
    def profile(self, source: ProfileSource) -> Profiled:
        """Takes operator times. Raises ValueError if the device gives none."""


@dataclass(frozen=True)
class Inspection:
    """A backend's part of `phonerack inspect`."""

    fields: Json
    """The fields `runtimes`, `providers`, `reduced_build_lacks` and `problems`, and any of its own."""
    version_text: str
    """The version of the model's file format, in words."""
    provider_advice: str


class Inspects(NeededCapability):
    """The backend has a part in `phonerack inspect`."""

    if_lacking = "cannot inspect its models. Try the model with `phonerack bench`."

    @abstractmethod
    def inspect(
        self, model: Model, runtime: Runtime, ops_config: Path | None, try_here: Callable[[str], Transcript]
    ) -> Inspection:
        """`try_here` makes a profiled launch on this machine with the named provider, or raises LaunchFailed."""


@dataclass(frozen=True)
class StandIn:
    hardware: str
    """The word that a result's record has for it, such as `simulator`."""
    warning: str


class HasStandIns(Backend):
    """Some of its providers take nodes even without their accelerator, so placement alone proves too little."""

    @abstractmethod
    def accelerators(self, profiled: Transcript, provider: str) -> list[str] | None:
        """Names the accelerators that a provider found, if it would take nodes even without one. Else returns None.

        Raises ValueError if the launch does not show them.
        """

    @abstractmethod
    def stand_in(self, session: Session, device: str, abi: str) -> StandIn | None:
        """If the session's work is not done by the accelerator that its provider's name suggests: what does it."""


@dataclass(frozen=True)
class CacheKind:
    title: str
    file_pattern: str
    """The runtime has written its cache only if a file that is not empty matches this."""
    is_mapped: bool = False
    """A process that uses it has that file in its memory."""
    log_text: str = ""
    """What the runtime logs when it uses it."""


class NoCache(Exception):
    """Says why there is no cached load to measure."""


class HasCompiledCache(Backend):
    """The runtime can load a model from what it compiled before. Without that, `cached_load_ms` is unavailable."""

    @abstractmethod
    def compiled_cache(self, model: Model, provider: str) -> CacheKind | None:
        """Names the cache that its runners write and read for this provider, if any. May raise NoCache."""


class FetchesIntermediates(Backend):
    """Intermediate tensors are what `outputs` may name, and what the search for a wrong layer compares."""

    @abstractmethod
    def has_intermediates(self, model: Model) -> bool:
        """Whether the other methods work for this model."""

    @abstractmethod
    def intermediate_names(self, model: Model) -> list[str]: ...

    @abstractmethod
    def with_outputs(self, model: Model, names: Sequence[str], folder: Path) -> Model:
        """Writes a copy of the model into `folder` that also has these tensors as outputs."""

    @abstractmethod
    def wiring(self, model: Model) -> Wiring: ...


class HasSessionConfig(Backend):
    """The runtime takes the key `session_config`, which is refused for any other."""

    @abstractmethod
    def refuse_misspelt(self, case: ModelCase) -> None:
        """Raises InputError for a setting that the runtime would ignore, and that is nearly one which it knows."""

    @abstractmethod
    def setting_warnings(self, settings: Settings, device: str, cpu_features: Collection[str] | None) -> list[Warned]:
        """Warns of each setting that may change nothing on this device."""

    @abstractmethod
    def reference_session(self, facts: Facts, settings: Settings, is_for_arm: bool) -> Session:
        """Returns the session with which this machine's CPU makes the right outputs for a device."""


class RegistersCustomOps(Backend):
    """The runtime takes the key `custom_ops`, which is refused for any other."""

    @abstractmethod
    def unregistered(self, model: Model, message: str) -> list[str]:
        """Returns the custom operators that `message`, a refusal to load the model, says the runtime lacks."""


class AddsPlugins(Backend):
    """Some of its providers come as libraries of their own, which go into a phone's runner only if a test uses them."""

    @abstractmethod
    def with_plugins(self, runtime: Runtime, providers: Collection[str]) -> Runtime:
        """Returns the runtime with the plugins that these providers need."""


class ResizesInputs(Backend):
    """The key `shapes` may change a shape that the model's file gives as fixed."""

    @abstractmethod
    def with_shapes(self, facts: Facts, shapes: dict[str, int | Shape]) -> Facts:
        """Returns the facts as they are once `shapes` is applied."""


class WarnsOfModels(Backend):
    """The backend knows of models that pass here, and yet may not work as the user means."""

    @abstractmethod
    def model_warnings(self, model: Model) -> list[str]:
        """Says what a passing test of this model does not show."""

    @abstractmethod
    def session_warnings(self, model: Model, session: Session) -> list[str]:
        """Warns of the parts of a session that the runtime ignores for this model."""


class WritesAppCode(Backend):
    @abstractmethod
    def app_code(self, session: Session, libraries: frozenset[str] | None) -> list[str]:
        """Returns the lines of Java that give an app this session. `libraries` are those of the runner's APK."""


def support_by_name(graph: Graph, supported: Collection[str]) -> Json:
    """Estimates what a provider would take of a graph, from the names of its operators alone."""
    lacks = Counter(node.qualified_op for node in graph.nodes if node.qualified_op not in supported)
    counts = {"nodes": len(graph.nodes), "supported_nodes": len(graph.nodes) - lacks.total()}
    return counts | {"partitions": None, "lacks": dict(lacks.most_common())}
