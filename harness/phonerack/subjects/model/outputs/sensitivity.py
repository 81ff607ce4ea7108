"""Finds outputs that rounding alone changes beyond the tolerance, so that no two machines could agree on them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from phonerack.errors import HarnessError
from phonerack.subjects.model.files.arrays import blocks, to_array, to_tensor
from phonerack.subjects.model.files.scaling import in_terms_of
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.outputs.judge import OutputJudge
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.protocol.types import STRING
from phonerack.subjects.model.protocol.values import Tensor, Value, ValueSet, read_values, write_values
from phonerack.subjects.model.workloads.base import values_path
from phonerack.support.cache import file_sha256, made_once

_LAST_BITS = 4
"""An input moves by at most this many times its type's precision."""
_LEAST_SHARE = 0.25
"""Rounding explains a wrong output only if it causes at least this share of the device's error."""


def too_sensitive(judge: OutputJudge) -> str | None:
    """Returns a message if rounding explains every wrong output. In any doubt the outputs stay wrong."""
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
    path = made_once(values_path(file_sha256(workload.inputs), "nudged"), lambda to: write_values(to, [nudged]))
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
    """It is NaN, which is never close enough, unless both are finite tensors of one shape."""
    first, second = one.get(name), other.get(name)
    if not (isinstance(first, Tensor) and isinstance(second, Tensor)):
        return math.nan
    if first.shape != second.shape or STRING in (first.element, second.element):
        return math.nan
    left, right = to_array(first).reshape(-1), to_array(second).reshape(-1)
    with np.errstate(all="ignore"):
        squares = sum(np.sum(np.abs(left[at].astype("c16") - right[at].astype("c16")) ** 2) for at in blocks(left.size))
    return math.sqrt(squares) if math.isfinite(squares) else math.nan
