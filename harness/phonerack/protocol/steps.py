"""A stream's captured outputs, which are one set with names such as `prob at step 3`."""

from __future__ import annotations

from collections.abc import Callable

from phonerack.protocol.values import ValueSet

_MARK = " at step "


def by_step(values: ValueSet) -> dict[int, ValueSet]:
    """Returns each step's outputs under their own names. A set without steps, such as a sample's, is step 0."""
    steps: dict[int, ValueSet] = {}
    for key, value in values.items():
        name, _, number = key.rpartition(_MARK)
        has_step = bool(name) and number.isdecimal()
        steps.setdefault(int(number) if has_step else 0, {})[name if has_step else key] = value
    return steps


def each_step(values: ValueSet, change: Callable[[ValueSet], ValueSet]) -> ValueSet:
    """Applies a function that knows outputs by their own names to every step."""
    return {
        f"{name}{_MARK}{step}" if step else name: value
        for step, outputs in by_step(values).items()
        for name, value in change(outputs).items()
    }
