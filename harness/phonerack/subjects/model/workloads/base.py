"""The interface of a workload. `kinds.py` lists those that there are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from phonerack.errors import InputError
from phonerack.spec.doubts import Doubt, Warned
from phonerack.subjects.model.backends.base import Backend
from phonerack.subjects.model.backends.models import backend_of
from phonerack.subjects.model.custom_ops.libraries import CustomOps
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.files.facts import FINEST_FIRST, Precision
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import Shapes
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.protocol.metrics import paced_metrics, period_ns
from phonerack.subjects.model.protocol.transcript import Samples
from phonerack.subjects.model.protocol.values import ValueSet, write_values
from phonerack.support.cache import cache_dir, code_sha256, digest, file_sha256, made_once
from phonerack.support.json_type import Json

_ENCODERS_ERROR = "encoder: "


@dataclass(frozen=True)
class RunSize:
    """How much work one run is. The plan of a launch is made from this."""

    steps: int = 1
    """The inferences in one run."""
    min_runs: int = 10
    min_warmup_runs: int = 3


@dataclass(frozen=True)
class Differences:
    problems: dict[str, str] = field(default_factory=dict)
    """What is wrong with each output that is wrong."""
    warnings: list[Warned] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    is_empty: bool = False
    """Whether no output had an element."""


@dataclass(frozen=True)
class StoredWork:
    """What a history keeps of a workload."""

    model: Model
    inputs: Path
    shapes: Shapes
    outputs: tuple[str, ...]
    identity: Json
    attachments: dict[str, Path]


@dataclass(frozen=True)
class Workload(ABC):
    """A model, the inputs to feed it and the outputs to fetch. All of it is checked before a device is used."""

    model: Model
    inputs: Path
    """A values file."""
    is_seeded: bool
    shapes: Shapes
    outputs: tuple[str, ...]
    constant: tuple[str, ...] = field(default=(), kw_only=True)
    """The inputs that come from `values`."""
    doubts: tuple[Doubt, ...] = field(default=(), kw_only=True)
    """Why it may be other work than the user means to time."""
    encoder: Model | None = field(default=None, kw_only=True)
    """A second model, which runs at the start of each run and whose output `model` reads."""
    state: dict[str, str] = field(default_factory=dict, kw_only=True)
    """The inputs that are fed from the call before, each with the output that it is fed from."""
    period_ms: float | None = field(default=None, kw_only=True)
    """The time from one run's falling due to the next's. Without it they are made back to back."""
    custom_ops: CustomOps = field(default_factory=CustomOps, kw_only=True)

    key: ClassVar[str | None] = None
    """The SLO key that chooses this workload."""

    # Every workload writes these five.

    @classmethod
    @abstractmethod
    def prepare(cls, case: ModelCase, model: Model) -> Self:
        """Raises InputError if the case's keys do not fit the model."""

    @classmethod
    @abstractmethod
    def restore(cls, stored: StoredWork) -> Self:
        """Makes the workload again from what a history stored."""

    @abstractmethod
    def read_expected(self, path: Path, where: str) -> Path:
        """Turns the user's `expected` into a values file. A second set in it has any intermediate tensors."""

    @abstractmethod
    def differences(
        self, actual: ValueSet, expected: ValueSet, tolerance: Tolerance, precision: Precision
    ) -> Differences:
        """Compares a launch's outputs with the right ones."""

    @abstractmethod
    def gaps(self, outputs: ValueSet) -> Differences:
        """Finds outputs that hold nothing to compare. They would agree with expected ones that are just as useless."""

    # One with a key of its own also says what that adds to the fingerprint, to a request and to a result.

    def identity(self) -> Json:
        """Whatever else decides its work, by SLO key. This goes into the fingerprint."""
        return {}

    def attachments(self) -> dict[str, Path]:
        """Further files that a runner needs, each under a name of the form GROUP/FILE.

        The files of one group lie together on a device and in a history, and keep their names.
        """
        return self.custom_ops.attachments()

    def request_fields(self) -> Json:
        """Returns the fields of a request that say what one run is."""
        facts, layout = self.model.facts, self.model.facts.layout
        fields: Json = {
            "backend": self.backend.row.name,
            "layout": layout and asdict(layout),
            "generate": None,
            "outputs": list(self.outputs),
        }
        if facts.main_subgraph:  # any runner calls the first subgraph
            fields["signature"] = self.model.signature
        if self.period_ms:
            fields["period_ns"] = period_ns(self.period_ms)
        if facts.keeps_state:
            fields["reload"] = True
        return fields

    @property
    def returned_outputs(self) -> tuple[str, ...]:
        """The model's own outputs that a runner must hand back."""
        return self.outputs

    def metrics(self, samples: Samples) -> dict[str, float]:
        """Returns the metrics that only this workload has."""
        return paced_metrics(samples, self.period_ms) if self.period_ms else {}

    def details(self, outputs: ValueSet | None) -> ModelDetails:
        """Returns its own fields of a result's record. `outputs` are the last that were checked."""
        return {}

    # The defaults of these suit a run of one inference.

    @property
    def run_size(self) -> RunSize:
        return RunSize()

    def shortened(self, max_steps: int) -> Self:
        """Returns a version with fewer steps in a run, because a profile grows with every step."""
        return self

    def rejection_advice(self) -> str | None:
        """If the test's keys can be why the model fails to run: what to change."""
        return "Check 'shapes' and 'values', or give real 'inputs'." if self.is_seeded else None

    def for_reference(self) -> Self:
        """Returns the version that makes the reference, which may capture more than a device has to."""
        return self

    def counterpart(self, model: Model, case: ModelCase, where: str) -> Self:
        """Returns the same work for another version of the model. Raises InputError if that cannot do it."""
        return self.prepare(case, model)

    def on_inputs_of(self, other: Workload, where: str) -> Self:
        """Returns a version whose outputs can be compared with those of `other`. Raises InputError if none can."""
        if file_sha256(self.inputs) != file_sha256(other.inputs) or self.identity() != other.identity():
            raise InputError(f"{where}: it does other work")
        return self

    # These follow from the fields.

    @property
    def backend(self) -> Backend:
        return backend_of(self.model)

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.model, self.encoder) if self.encoder else (self.model,)

    @property
    def size_bytes(self) -> int:
        return sum(model.size_bytes for model in self.models)

    @property
    def coarsest_model(self) -> Model:
        """The model whose precision limits that of the outputs."""
        return max(self.models, key=lambda model: FINEST_FIRST.index(model.facts.precision))

    def blamed(self, message: str) -> tuple[Model, str]:
        """Returns the model that a runner's error is about, and what the runtime said of it."""
        if self.encoder and message.startswith(_ENCODERS_ERROR):
            return self.encoder, message.removeprefix(_ENCODERS_ERROR)
        return self.model, message


def cached_values(make: Callable[[], list[ValueSet]], *key: object) -> Path:
    """Returns a values file with the sets that `make` gives. They must depend only on `key`, and are made once."""
    path = cache_dir("values") / f"{digest(code_sha256(), *key)}.values"
    return made_once(path, lambda target: write_values(target, make()))
