"""The default tolerance for masks, classes and strings. A near tie may change a few, but no class may be lost."""

from __future__ import annotations

import numpy as np

from phonerack.subjects.model.files.arrays import Array, blocks
from phonerack.subjects.model.files.facts import Precision
from phonerack.subjects.model.tolerance.pairs import by_channel, channel_axes, offenders, paired_blocks

_SHARE_THAT_MAY_DIFFER: dict[Precision, float] = {"full": 0.0, "half": 0.02, "quantised": 0.1}
# A speck can vanish by rounding alone. It has fewer elements than this, or than this share of the other differences.
_SPECK_ELEMENTS, _SPECK_SHARE = 3, 0.15
_MOST_CLASSES = 32
_SHORTEST_SIDE = 8  # an axis that is shorter is no side of a picture


def label_problem(actual: Array, expected: Array, precision: Precision) -> str | None:
    wrong = offenders(actual, expected, np.not_equal)
    if wrong is None:
        return None
    detail = f"differs in {wrong.count} of {actual.size} elements; {wrong.worst}"
    if wrong.count > _SHARE_THAT_MAY_DIFFER[precision] * actual.size:
        return detail
    if _is_constant(actual):
        return f"is {actual.item(0)!r} everywhere, and {detail}"
    loss = _lost_class(actual, expected, wrong.count) or _lost_channel(actual, expected, wrong.count)
    return loss and f"{loss}, and {detail}"


def look_like_labels(actual: Array, expected: Array) -> bool:
    """Tells masks and classes from quantised numbers, for small integers of which the graph does not say."""
    low, high = int(expected.min()), int(expected.max())
    if low >= 0 and high < _MOST_CLASSES:
        return True
    if actual.size == 1:
        return True
    pairs = paired_blocks(actual, expected)
    if all(((side == low) | (side == high)).all() for _, *sides in pairs for side in sides):
        return True
    # A map of classes is made of flat patches. If all of it has changed, that was not rounding.
    changed = repeated = 0
    for _, got, wanted in paired_blocks(actual, expected):
        changed += int(np.count_nonzero(got != wanted))
        repeated += int(np.count_nonzero(wanted[1:] == wanted[:-1]))
    return low != high and changed > 0.95 * actual.size and repeated > 0.5 * actual.size


def is_border(actual: Array, expected: Array, axis: int, index: int) -> bool:
    """Whether a slice that went blank was only the edge of a shape, which still stands in the next slice."""
    got, wanted = by_channel(actual, axis), by_channel(expected, axis)
    if len(got) < _SHORTEST_SIDE or got[index].size < _SHORTEST_SIDE:
        return False
    gone = got[index] != wanted[index]
    neighbours = [other for other in (index - 1, index + 1) if 0 <= other < len(got)]
    return any((got[other][gone] == wanted[index][gone]).mean() > 2 / 3 for other in neighbours)


def _is_constant(values: Array) -> bool:
    flat = values.reshape(-1)
    return all((flat[block] == flat[0]).all() for block in blocks(flat.size))


def _is_more_than_a_speck(missed: Array, wrong_count: int) -> Array:
    return np.asarray(missed >= np.maximum(_SPECK_ELEMENTS, _SPECK_SHARE * (wrong_count - missed)))


def _lost_class(actual: Array, expected: Array, wrong_count: int) -> str | None:
    missing = np.concatenate([wanted[got != wanted] for _, got, wanted in paired_blocks(actual, expected)])
    classes, missed = np.unique(missing, return_counts=True)
    suspect = _is_more_than_a_speck(missed, wrong_count)
    # There are few suspects, because each has a large share of the differences.
    for label, count in zip(classes[suspect].tolist(), missed[suspect].tolist(), strict=True):
        kept = sum(np.count_nonzero((a == label) & (b == label)) for _, a, b in paired_blocks(actual, expected))
        if count > 3 * kept:
            return f"has lost the class {label!r} in {count} of its {count + kept} places"
    return None


def _lost_channel(actual: Array, expected: Array, wrong_count: int) -> str | None:
    for axis in channel_axes(actual):
        got, wanted = by_channel(actual, axis), by_channel(expected, axis)
        for run in blocks(len(got), got[0].size):
            is_blank = (got[run] == got[run, :1, :1]).all(axis=(1, 2))
            if not is_blank.any():
                continue
            missed = (got[run] != wanted[run]).sum(axis=(1, 2))
            for index in run.start + np.flatnonzero(is_blank & _is_more_than_a_speck(missed, wrong_count)):
                if not is_border(actual, expected, axis, index):
                    return f"has lost channel {index} of axis {axis}"
    return None
