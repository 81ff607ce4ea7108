"""Says whose fault a wrong output is, or whether rounding alone explains it, and in which layer it begins."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from phonerack.errors import HarnessError
from phonerack.subjects.model.files.arrays import blocks, in_terms_of, to_array, to_tensor
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.outputs.judge import OutputJudge
from phonerack.subjects.model.outputs.layers import Truth, first_wrong_layer, has_searchable_layers
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.protocol.types import STRING
from phonerack.subjects.model.protocol.values import Tensor, Value, ValueSet, read_values
from phonerack.subjects.model.workloads.base import Workload, cached_values
from phonerack.support.cache import file_sha256
from phonerack.support.json_type import Json

_NO_TRUTH = (
    "to find the first wrong layer, give a right model as 'baseline', or its intermediate tensors in 'expected'."
)
_USELESS = (
    "look in the model for weights that are NaN, an overflow or a division by 0, and check the scale of its inputs."
    " If the output is meant to be so, set 'check_outputs: false'."
)
_LAST_BITS = 4
"""An input moves by at most this many times its type's precision."""
_LEAST_SHARE = 0.25
"""Rounding explains a wrong output only if it causes at least this share of the device's error."""


def why_wrong(judge: OutputJudge, older: Iterable[tuple[str, Workload]], details: Json) -> Iterator[str]:
    """Yields lines for the message, and adds `first_wrong_layer` to `details`.

    `older` has earlier versions of the model, by name. One that gives the right outputs can show the layer.
    """
    if judge.useless == judge.problems.keys():
        yield _USELESS
        return
    if judge.is_given and (instability := judge.instability(*judge.reference())):
        yield instability
        return
    yield _blame(judge)
    if not has_searchable_layers(judge.staged.workload):
        return
    truth = _truth(judge, older)
    if truth is None:
        yield _NO_TRUTH
        return
    judge.references.progress("looking for the first wrong layer")
    wrong = {name: judge.wrong.get(name) for name in judge.problems if name not in judge.useless}
    line, record = first_wrong_layer(judge.staged, truth, wrong, judge.expected(), judge.precision())
    if record:
        details["first_wrong_layer"] = record
    if line:
        yield line


def _blame(judge: OutputJudge) -> str:
    """Tells a provider's fault from a difference between this machine's CPU and the device's."""
    staged, session, expected = judge.staged, judge.staged.session, judge.expected()
    provider, own_cpu = session.provider, f"{staged.device.name}'s own CPU"
    plain = judge.wrong
    if provider != "cpu" or session.session_config:
        plain = staged.untimed(Session(), captures=1).outputs()
    if not judge.differences(plain, expected):
        return f"{own_cpu} gives the right outputs, so the fault is {provider}'s, or its settings'."
    if judge.differences(judge.wrong, plain):
        return f"{own_cpu} is off too, and {provider} differs from that as well."
    if judge.is_given and judge.differences(judge.reference()[0], expected):
        right = f"the outputs of {judge.source}" if judge.other_model else judge.source
        return f"this machine's CPU is off too, so the model itself does not give {right}."
    agrees = "" if provider == "cpu" else f" agrees with {provider}, and"
    return (
        f"{own_cpu}{agrees} differs from this machine's: that is platform drift, between two CPUs or two"
        " runtimes. If your app can bear it, widen 'tolerance'."
    )


def _truth(judge: OutputJudge, older: Iterable[tuple[str, Workload]]) -> Truth | None:
    workload = judge.staged.workload
    if other := judge.other_model:
        return Truth.computed(judge.source, judge.references, other) if has_searchable_layers(other) else None
    if not judge.expected_file:
        return Truth.computed(judge.source, judge.references, workload)
    candidates = [("this machine's CPU", workload)]
    candidates += [(name, replace(workload, model=old.model)) for name, old in older if has_searchable_layers(old)]
    for name, candidate in candidates:
        with contextlib.suppress(LaunchFailed):  # an older model may take other inputs
            if not judge.differences(judge.references.outputs(candidate)[0], judge.expected()):
                return Truth.computed(name, judge.references, candidate)
    sets = read_values(judge.expected_file)
    given = {name: value for values in sets for name, value in values.items()}
    return Truth("'expected'", given, lambda _: given) if len(given) > 1 else None


def too_sensitive(judge: OutputJudge) -> str | None:
    """Returns a message if rounding alone moves every wrong output beyond the tolerance, as it would on any machine.

    In any doubt the outputs stay wrong.
    """
    if judge.useless:
        return None
    try:
        is_explained = _is_explained(judge)
    except (HarnessError, LaunchFailed, OSError):
        return None
    if not is_explained:
        return None
    staged, names = judge.staged, ", ".join(map(repr, judge.problems))
    return (
        f"{staged.subject.origin.where('model')}: the output {names} is too sensitive to rounding to be compared on"
        f" these inputs. It differs on {staged.device.name}, but it differs much the same on this machine when only the"
        " last bits of the inputs change. List only the other outputs, or a tensor before the sensitive step, under"
        " 'outputs', or set 'check_outputs: false'."
    )


def _is_explained(judge: OutputJudge) -> bool:
    workload = judge.staged.workload
    inputs = read_values(workload.inputs)[0]
    nudged = {name: _nudged(value) for name, value in inputs.items()}
    if nudged == inputs:
        return False
    plain, again = judge.reference()
    if judge.differences(again, plain):  # it is not deterministic, which has a message of its own
        return False
    path = cached_values(lambda: [nudged], file_sha256(workload.inputs), "nudged")
    moved = judge.references.outputs(replace(workload, inputs=path))[0]
    # By the default tolerance, because any model is sensitive under one that allows no rounding.
    changed = workload.differences(moved, plain, Tolerance(), judge.precision()).problems
    expected = judge.expected()
    wrong, moved, plain = (in_terms_of(expected, one, workload.model.facts) for one in (judge.wrong, moved, plain))
    return all(
        name in changed and _distance(moved, plain, name) >= _LEAST_SHARE * _distance(wrong, expected, name)
        for name in judge.problems
    )


def _nudged(value: Value) -> Value:
    if not isinstance(value, Tensor) or (array := to_array(value)).dtype not in (np.float32, np.float64):
        return value
    random, flat = np.random.RandomState(0), array.flatten()
    for block in blocks(flat.size):
        part = flat[block]
        factors = 1 + random.uniform(-_LAST_BITS, _LAST_BITS, part.size) * np.finfo(array.dtype).eps
        flat[block] = np.where(part == np.round(part), part, part * factors)  # a whole number may be an index
    return to_tensor(flat.reshape(array.shape))


def _distance(one: ValueSet, other: ValueSet, name: str) -> float:
    """The distance is NaN, which is never close enough, unless both outputs are finite tensors of one shape."""
    first, second = one.get(name), other.get(name)
    if not (isinstance(first, Tensor) and isinstance(second, Tensor)):
        return math.nan
    if first.shape != second.shape or STRING in (first.element, second.element):
        return math.nan
    left, right = to_array(first).reshape(-1), to_array(second).reshape(-1)
    with np.errstate(all="ignore"):
        squares = sum(np.sum(np.abs(left[at].astype("c16") - right[at].astype("c16")) ** 2) for at in blocks(left.size))
    return math.sqrt(squares) if math.isfinite(squares) else math.nan
