"""The interface of a backend. docs/development.md says how to add one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from phonerack.errors import InputError
from phonerack.spec.backends import BackendRow
from phonerack.spec.runtime import Runtime
from phonerack.spec.warnings import Warned
from phonerack.subjects.model.backends.profile import Placement, Profiled, ProfileSource
from phonerack.subjects.model.backends.recipe import Artifact, Recipe
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.files.graph import Graph, Wiring
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import Shape
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.keys.work import Settings
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.support.json_type import Json


@dataclass(frozen=True)
class StandIn:
    hardware: str
    """The word that a result's record has for it, such as `simulator`."""
    warning: str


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


@dataclass(frozen=True)
class Inspection:
    """A backend's part of `phonerack inspect`."""

    fields: Json
    """The fields `runtimes`, `providers`, `reduced_build_lacks` and `problems`, and any of its own."""
    version_text: str
    """The version of the model's file format, in words."""
    provider_advice: str


class Intermediates(ABC):
    """A way to fetch a model's intermediate tensors, which `outputs` and the search for a wrong layer need."""

    @abstractmethod
    def names(self, model: Model) -> list[str]: ...

    @abstractmethod
    def with_outputs(self, model: Model, names: Sequence[str], folder: Path) -> Model:
        """Writes a copy of the model into `folder` that also has these tensors as outputs."""

    @abstractmethod
    def wiring(self, model: Model) -> Wiring: ...


class Backend(ABC):
    """An inference runtime. This object never runs a model: runners do, in processes of their own."""

    can_generate = False
    """Whether its runners have the token loop."""
    trace_property: str | None = None
    """The Android property that makes it write trace events, if its profile is read from the system's trace."""

    def __init__(self, row: BackendRow) -> None:
        self.row = row

    # Reading a model

    @abstractmethod
    def read_graph(self, path: Path, model_format: str, signature: str | None) -> Graph:
        """`signature` is one of the graph's own `signatures`, or None for the default. Raises BrokenModel."""

    def model_warnings(self, model: Model) -> list[str]:
        """Says what a passing test of this model does not show."""
        return []

    def with_shapes(self, facts: Facts, shapes: dict[str, int | Shape]) -> Facts:
        """Returns the facts as they are once the `shapes` key is applied, if that can change fixed shapes."""
        return facts

    def intermediates(self, model: Model) -> Intermediates | None:
        return None

    @abstractmethod
    def load_problems(self, model: Model, runtime_version: str, message: str = "") -> list[str]:
        """Says why that release cannot load the model, and what to change. `message` is its own refusal, if any."""

    def unregistered(self, model: Model, message: str) -> list[str]:
        """Returns the custom operators that `message`, a refusal to load the model, says the runtime lacks."""
        return []

    @abstractmethod
    def inspect(
        self, model: Model, runtime: Runtime, ops_config: Path | None, try_here: Callable[[str], Transcript]
    ) -> Inspection:
        """`try_here` makes a profiled launch on this machine with the named provider, or raises LaunchFailed."""

    # Making a session

    def refuse_unfit(self, case: ModelCase, provider: str) -> None:
        """Raises InputError for a key that means nothing to this runtime."""
        if case.keys.providers and provider not in self.row.providers:
            raise InputError(
                f"{case.origin.where('providers')}: {case.keys.model} is run by {self.row.title}, which has no"
                f" provider {provider}. Choose from: {', '.join(self.row.providers)}."
            )

    def refuse_misspelt(self, case: ModelCase) -> None:
        """Raises InputError for a setting that the runtime would ignore, and that is nearly one which it knows."""
        return

    @abstractmethod
    def session(self, provider: str, settings: Settings, dimensions: dict[str, int], cores: int | None) -> Session: ...

    def reference_session(self, facts: Facts, settings: Settings, is_for_arm: bool) -> Session:
        """Returns the session with which this machine's CPU makes the right outputs for a device."""
        return Session()

    def setting_warnings(self, settings: Settings, device: str, cpu_features: Collection[str] | None) -> list[Warned]:
        return []

    def stand_in(self, session: Session, device: str, abi: str) -> StandIn | None:
        """If the session's work is not done by the accelerator that its provider's name suggests: what does it."""
        return None

    def compiled_cache(self, model: Model, provider: str) -> CacheKind:
        """Names the cache that its runners write and read for this provider. Raises NoCache."""
        raise NoCache(f"{self.row.title} has no compiled cache for {provider}")

    # The runner for phones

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

    def stock_aar(self, library_names: Collection[str]) -> Artifact | None:
        """If these native libraries are a build of this runtime: its published AAR."""
        return None

    # Proof and profiles

    @abstractmethod
    def placement(self, profiled: Transcript, model: Model, provider: str) -> Placement:
        """Says where the model's nodes ran, from what a launch recorded. Raises ValueError if nothing shows that."""

    def accelerators(self, profiled: Transcript, provider: str) -> list[str] | None:
        """Names the accelerators that a provider found, if it would take nodes even without one. Else returns None.

        Raises ValueError if the launch does not show them.
        """
        return None

    def session_warnings(self, model: Model, session: Session) -> list[str]:
        """Warns of the parts of a session that the runtime ignores for this model."""
        return []

    @abstractmethod
    def profile(self, source: ProfileSource) -> Profiled:
        """Takes operator times. Raises ValueError if the device gives none."""


def support_by_name(graph: Graph, supported: Collection[str]) -> Json:
    """Estimates what a provider would take of a graph, from the names of its operators alone."""
    lacks = Counter(node.qualified_op for node in graph.nodes if node.qualified_op not in supported)
    counts = {"nodes": len(graph.nodes), "supported_nodes": len(graph.nodes) - lacks.total()}
    return counts | {"partitions": None, "lacks": dict(lacks.most_common())}
