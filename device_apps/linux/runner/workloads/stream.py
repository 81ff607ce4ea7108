"""Inferences that each get their state from the one before."""

from __future__ import annotations

from typing import Any

from ..backends.base import Backend
from ..protocol import Json
from .base import Workload


class Stream(Workload):
    def __init__(self, backend: Backend, request: Json, feeds: Json) -> None:
        plan = request["state"]
        self._backend, self._first, self._names = backend, feeds, request["outputs"]
        self._sources = [(name, self._names.index(output)) for name, output in plan["inputs"].items()]
        self._checked_steps = plan["checked_steps"]
        self._restart_after = max(plan["restart_after"], request["timed"]["min_runs"])
        self._step = backend.stepper(self._names)
        self.run = self._timed_step
        self.rewind()

    def rewind(self) -> None:
        self._feeds, self._calls = dict(self._first), 0
        self._is_growing = self.was_reset = False

    def capture(self) -> Json:
        self._begin()
        captured = {}
        for step in range(1, self._checked_steps + 1):
            outputs = self._advance()
            captured.update({f"{name} at step {step}": outputs[index] for index, name in enumerate(self._names)})
        return captured

    def capture_last(self) -> Json:
        """A state that was reset is first grown again, to the longest that the phase gave it."""
        while self.was_reset and self._calls < self._restart_after - 1:
            self._timed_step()
        outputs = self._step(self._feeds)
        return {name: outputs[index] for index, name in enumerate(self._names)}

    def capture_sample(self, feeds: Json, is_first: bool) -> Json:
        if is_first:
            self._begin()
        self._feeds = feeds | {name: self._feeds[name] for name, _ in self._sources}
        outputs = self._advance()
        return {name: outputs[index] for index, name in enumerate(self._names)}

    def _begin(self) -> None:
        self._backend.reset_state()
        self._step = self._backend.stepper(self._names)
        self.rewind()

    def _timed_step(self) -> list[Any]:
        if self._is_growing and self._calls == self._restart_after:  # it would go on growing without bound
            self.rewind()
            self.was_reset = True
        self._calls += 1
        if self._is_growing:  # the state is reset next, so `capture_last` can repeat this call
            return self._step(self._feeds)
        if self._calls != self._restart_after - 1:
            return self._advance()
        shapes = self._state_shapes()
        outputs = self._advance()
        self._is_growing = shapes != self._state_shapes()
        return outputs

    def _advance(self) -> list[Any]:
        outputs = self._step(self._feeds)
        for name, index in self._sources:
            self._feeds[name] = outputs[index]
        return outputs

    def _state_shapes(self) -> list[tuple[int, ...]]:
        return [self._feeds[name].shape for name, _ in self._sources]
