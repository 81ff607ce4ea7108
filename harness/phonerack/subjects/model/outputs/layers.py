"""Finds the first wrong layer, by running a model again with some of its intermediate tensors as outputs."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from phonerack.subjects.model.backends.base import FetchesIntermediates
from phonerack.subjects.model.backends.models import intermediates_of
from phonerack.subjects.model.files.facts import Precision
from phonerack.subjects.model.files.graph import Node, Wiring
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.types import element_name, is_float
from phonerack.subjects.model.protocol.values import Tensor, Value, ValueSet
from phonerack.subjects.model.tolerance.compare import relative_error
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.single import SingleInference
from phonerack.support.cache import cache_dir
from phonerack.support.json_type import Json

# Fetching a tensor undoes any fusion around it, and with that perhaps the fault, so a round fetches only this many.
PROBES = 32
# The relative error past which a tensor has departed: at most the first, and at most the second times the outputs'.
_DEPARTURE: dict[Precision, tuple[float, float]] = {"full": (2e-4, 0.01), "half": (0.03, 0.3), "quantised": (0.3, 0.3)}
MAX_ROUNDS = 6
_MAX_TENSOR_BYTES = 32_000_000  # each passes through a phone's Java heap
_MAX_ROUND_BYTES = 100_000_000
_CARRIED = ("float16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64", "bool")


class _Search:
    """Narrows a wrong output down to a node whose own output is wrong though what it reads is right."""

    def __init__(self, wiring: Wiring, wrong: dict[str, float], precision: Precision, known: Collection[str]) -> None:
        """`wrong` has the outputs' relative errors. `known` are the tensors that the reference has."""
        self._wiring = wiring
        most, share = _DEPARTURE[precision]
        self._threshold = min(most, share * min(wrong.values()))
        self._used = {name for node in wiring.nodes for name in node.inputs} - {""}
        self._right = {index for index, node in enumerate(wiring.nodes) if node.op == "Constant"}
        self._telling: set[str] = set()
        self._unseen: set[int] = set()
        self._suspect, self.tensor, self.error = len(wiring.nodes), "", 0.0
        self.give_up_on(self._used & wiring.writers.keys() - set(known))
        self.learn({name: error for name, error in wrong.items() if name in wiring.writers}, ())

    @property
    def node(self) -> Node | None:
        """The earliest node that is known to be wrong."""
        return self._wiring.nodes[self._suspect] if self.tensor else None

    def open_nodes(self) -> set[int]:
        """Returns the earlier nodes that could still be at fault in its place."""
        if not self.tensor:
            return set()
        wiring, read = self._wiring, set(self._wiring.nodes[self._suspect].inputs)
        before = wiring.needed_for(read)
        cleared = wiring.needed_for(name for name in self._telling if wiring.writers[name] in before)
        # A right tensor can hide a wrong one behind it, so what the suspect itself reads is always looked at.
        return (before - cleared | {wiring.writers[name] for name in read & wiring.writers.keys()}) - self._right

    def probes(self) -> list[str]:
        """The tensors to compare next, or none when the search is over."""
        order = sorted(self.open_nodes() - self._unseen)
        chosen = {order[(step + 1) * len(order) // PROBES - 1] for step in range(PROBES) if order}
        return [name for index in sorted(chosen) for name in self._wiring.nodes[index].outputs if name in self._used]

    def give_up_on(self, names: Iterable[str]) -> None:
        self._unseen |= {self._wiring.writers[name] for name in names}

    def learn(self, errors: dict[str, float], floats: Collection[str]) -> None:
        """Only floats that are right speak for the nodes behind them: a shape or an index is right either way."""
        for name, error in errors.items():
            index = self._wiring.writers[name]
            if error <= self._threshold:
                self._right.add(index)
                self._telling |= {name} & set(floats)
            elif index < self._suspect:
                self._suspect, self.tensor, self.error = index, name, error


@dataclass(frozen=True)
class Truth:
    """Where the right values of intermediate tensors come from."""

    name: str
    tensors: Collection[str]
    fetch: Callable[[list[str]], ValueSet]

    @classmethod
    def computed(cls, name: str, references: References, workload: Workload) -> Truth:
        """The values that this machine's CPU computes."""
        staged, session, model = references.staged(workload), references.session_for(workload), workload.model
        tensors = [*model.facts.outputs, *_intermediates(staged).intermediate_names(model)]
        return cls(name, tensors, lambda names: _run(staged, session, names))


def has_searchable_layers(workload: Workload) -> bool:
    """A wrong output can be traced to a layer only if one inference makes it, without any state."""
    return type(workload) is SingleInference and intermediates_of(workload.model) is not None


def first_wrong_layer(
    staged: StagedModel, truth: Truth, wrong: ValueSet, expected: ValueSet, precision: Precision
) -> tuple[str, Json | None]:
    """Returns a line for the message, and its record. `wrong` has only the wrong outputs. Raises LaunchFailed."""
    errors = {name: relative_error(value, expected[name]) for name, value in wrong.items()}
    wiring = _intermediates(staged).wiring(staged.workload.model)
    search, rounds = _Search(wiring, errors, precision, truth.tensors), 0
    while rounds < MAX_ROUNDS and (probes := search.probes()):
        right = truth.fetch(probes)
        search.give_up_on(name for name in probes if _size_bytes(right[name]) > _MAX_TENSOR_BYTES)
        if not (probes := _within_budget(probes, right)):
            continue
        got = _run(staged, staged.session, [*probes, *wrong])
        rounds += 1
        if all(relative_error(got[name], expected[name]) < errors[name] / 10 for name in wrong):
            span = f"from '{probes[0]}' to '{probes[-1]}'"
            return f"the fault goes away when tensors {span} are fetched too, so it is in a fusion there.", None
        floats = [name for name, value in right.items() if isinstance(value, Tensor) and is_float(value.element)]
        search.learn({name: relative_error(got[name], right[name]) for name in probes}, floats)
    if (node := search.node) is None:
        return "", None
    how = f"is off by {search.error:.2%} of its RMS" if math.isfinite(search.error) else "differs"
    unchecked = len(search.open_nodes())
    doubt = f"{unchecked} nodes before it could not be checked" if unchecked else "what it reads is right"
    record = {"node": node.label, "op": node.op, "tensor": search.tensor, "launches": rounds}
    line = f"first wrong layer: {node.label} ({node.op}). Its output '{search.tensor}' {how} against {truth.name}"
    return f"{line}, and {doubt}.", record | {"unchecked_nodes": unchecked}


def _size_bytes(value: Value) -> float:
    """The size is infinite for a value that not every runner can return."""
    return len(value.data) if isinstance(value, Tensor) and element_name(value.element) in _CARRIED else math.inf


def _within_budget(names: list[str], values: ValueSet) -> list[str]:
    names = [name for name in names if _size_bytes(values[name]) <= _MAX_TENSOR_BYTES]
    while sum(_size_bytes(values[name]) for name in names) > _MAX_ROUND_BYTES:
        names = names[1::2]
    return names


def _intermediates(staged: StagedModel) -> FetchesIntermediates:
    found = intermediates_of(staged.workload.model)
    assert found is not None, "the workload has searchable layers"
    return found


def _run(staged: StagedModel, session: Session, names: list[str]) -> ValueSet:
    with tempfile.TemporaryDirectory(dir=cache_dir("work")) as folder:
        model = staged.workload.model
        inner = [name for name in names if name not in model.facts.outputs]
        probed = _intermediates(staged).with_outputs(model, inner, Path(folder))
        workload = replace(staged.workload, model=probed, outputs=tuple(dict.fromkeys(names)))
        return staged.with_files_of(workload).untimed(session, captures=1).outputs()
