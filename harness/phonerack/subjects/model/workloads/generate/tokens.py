"""Whether generated tokens are right. After a near tie, two right runs go their own ways."""

from __future__ import annotations

import numpy as np

from phonerack.subjects.model.files.arrays import Array, to_array, to_tensor
from phonerack.subjects.model.files.facts import Precision
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.protocol.values import Tensor, ValueSet
from phonerack.subjects.model.tolerance.compare import differences

# The lead of the best logit over the second that rounding can undo, in standard deviations of the logits.
_NEAR_TIE: dict[Precision, float] = {"full": 0.005, "half": 0.05, "quantised": 0.5}
_BANNED_LOGIT = 5e3  # a model rules a token out with a logit that is at least this far from the others


def token_differences(
    actual: ValueSet, expected: ValueSet, tolerance: Tolerance, precision: Precision
) -> tuple[dict[str, str], int | None]:
    """What is wrong, and the step of a near tie that fell the other way. The user's own `expected` allows none."""
    got, wanted = ({n: to_array(v) for n, v in side.items() if isinstance(v, Tensor)} for side in (actual, expected))
    step = next(iter(np.flatnonzero(got["tokens"] != wanted["tokens"]).tolist()), None)
    problems, is_tie = {}, False
    if "logits" in wanted:
        # An offset that all of a step's logits share changes no choice, and would only widen the tolerance.
        rows = (side["logits"][: 1 if step == 0 else None] for side in (got, wanted))
        with np.errstate(all="ignore"):
            centred = [row - np.nan_to_num(np.median(row, axis=1, keepdims=True), posinf=0, neginf=0) for row in rows]
        problems = differences(
            {"logits": to_tensor(centred[0])}, {"logits": to_tensor(centred[1])}, tolerance, precision
        )
        ordinary = centred[1][np.abs(centred[1]) < _BANNED_LOGIT]
        spread = float(ordinary.std()) if ordinary.size else 0.0
        is_tie = step is not None and _is_near_tie(got, wanted, step, _NEAR_TIE[precision] * spread)
    if step is not None and not is_tie:
        numbers = f"{got['tokens'][step]} where {wanted['tokens'][step]} was expected"
        problems["tokens"] = f"first differs at token {step + 1} of {len(got['tokens'])}: {numbers}"
    return problems, step if is_tie else None


def _is_near_tie(got: dict[str, Array], wanted: dict[str, Array], step: int, widest_margin: float) -> bool:
    """Whether the expected token barely led at this step, and the token that was chosen came second."""
    if not wanted["margins"][step] <= widest_margin:
        return False
    if "runners_up" in wanted:
        return bool(got["tokens"][step] == wanted["runners_up"][step])
    if step < len(wanted["logits"]):
        others = wanted["logits"][step].copy()
        others[wanted["tokens"][step]] = -np.inf
        return bool(got["tokens"][step] == others.argmax())
    # Only the reference names its runners-up. Between two devices' captures, both must have a near tie.
    return bool(got["margins"][step] <= widest_margin)


def first_step_without_a_choice(outputs: ValueSet) -> int | None:
    """Returns the first step whose token means nothing, because its best logit is NaN or none of them is finite."""
    margins, logits = outputs["margins"], outputs["logits"]
    assert isinstance(margins, Tensor)
    assert isinstance(logits, Tensor)
    steps = np.flatnonzero(np.isnan(to_array(margins))).tolist()
    steps += np.flatnonzero(~np.isfinite(to_array(logits)).any(axis=1)).tolist()
    return min(map(int, steps), default=None)


def tokens_of(outputs: ValueSet) -> list[int]:
    tokens = outputs["tokens"]
    assert isinstance(tokens, Tensor)
    return list(to_array(tokens).tolist())
