"""Between channels first, as PyTorch and ONNX have them, and channels last, as TensorFlow does."""

from __future__ import annotations

from phonerack.subjects.model.inputs.shapes import Shape, fits
from phonerack.subjects.model.protocol.types import Dimension


def transposition(shape: Shape, declared: tuple[Dimension, ...] | None) -> tuple[int, ...] | None:
    """Returns the axes that make a batch of `shape` fit, if it does not fit as it is and the shapes leave no doubt.

    >>> transposition((1, 8, 8, 3), ("batch", 3, 8, 8))
    (0, 3, 1, 2)
    """
    if len(shape) < 3 or fits(shape, declared):
        return None
    last = len(shape) - 1
    to_first, to_last = (0, last, *range(1, last)), (0, *range(2, last + 1), 1)
    fitting = {axes for axes in (to_first, to_last) if fits(tuple(shape[axis] for axis in axes), declared)}
    return fitting.pop() if len(fitting) == 1 else None


def shape_advice(shape: Shape, declared: tuple[Dimension, ...] | None) -> str:
    """Says how to make an array fit. It may lack its batch dimension."""
    axes = transposition(shape, declared)
    if axes is None and (batched := transposition((1, *shape), declared)):
        axes = tuple(axis - 1 for axis in batched[1:])
    if axes is None:
        return "Give it that shape."
    return f"Its channels are on another axis. Convert it with .transpose{axes}, because a reshape would scramble it."
