"""Finds the first wrong layer, by running a model again with some of its intermediate tensors as outputs."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from phonerack.subjects.model.backends.base import FetchesIntermediates
from phonerack.subjects.model.backends.models import intermediates_of
from phonerack.subjects.model.files.facts import Precision
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.outputs.layer_search import LayerSearch
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.types import element_name, is_float
from phonerack.subjects.model.protocol.values import Tensor, Value, ValueSet
from phonerack.subjects.model.tolerance.compare import relative_error
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.single import SingleInference
from phonerack.support.cache import cache_dir
from phonerack.support.json_type import Json

MAX_ROUNDS = 6
_MAX_TENSOR_BYTES = 32_000_000  # each passes through a phone's Java heap
_MAX_ROUND_BYTES = 100_000_000
_CARRIED = ("float16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64", "bool")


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
    search, rounds = LayerSearch(wiring, errors, precision, truth.tensors), 0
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
