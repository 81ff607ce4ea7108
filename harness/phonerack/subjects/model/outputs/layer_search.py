"""Narrows a wrong output down to a node whose own output is wrong though what it reads is right."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from phonerack.subjects.model.files.facts import Precision
from phonerack.subjects.model.files.graph import Node, Wiring

# Fetching a tensor undoes any fusion around it, and with that perhaps the fault, so a round fetches only this many.
PROBES = 32
# The relative error past which a tensor has departed: at most the first, and at most the second times the outputs'.
_DEPARTURE: dict[Precision, tuple[float, float]] = {"full": (2e-4, 0.01), "half": (0.03, 0.3), "quantised": (0.3, 0.3)}


class LayerSearch:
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
