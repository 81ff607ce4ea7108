"""Finds an output that has the right items in another order, as a detector's boxes do when two scores tie."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from phonerack.model.arrays import Array

_MOST_ITEMS, _MOST_ELEMENTS = 1000, 100_000  # the search takes their product in steps


def reorderings(actual: Array, expected: Array) -> Iterator[tuple[int, Array]]:
    """For each axis, yields `actual` with every item along it moved to the place of the nearest expected one."""
    if actual.dtype.kind not in "iuf" or actual.size > _MOST_ELEMENTS:
        return
    for axis, count in enumerate(actual.shape):
        if 1 < count <= _MOST_ITEMS:
            got, wanted = (np.moveaxis(side, axis, 0).reshape(count, -1).astype("f8") for side in (actual, expected))
            left, order = list(range(count)), []
            for item in wanted:
                order.append(left.pop(int(np.abs(got[left] - item).sum(axis=1).argmin())))
            if order != sorted(order):
                yield axis, np.take(actual, order, axis)
