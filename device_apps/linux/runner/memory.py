"""Readings of memory over a load, between its calls, in which garbage does not grow."""

from __future__ import annotations

import gc

from .protocol import Json
from .system import present_memory


class Memory:
    """With no steps it reads nothing."""

    def __init__(self, steps: int, load_ns: int) -> None:
        self._steps, self._load_ns, self._step = steps, load_ns, 0
        self.readings: list[Json] = []

    def begin(self) -> None:
        if self._steps:
            gc.collect()
            gc.freeze()  # later collections then pass over all that the imports made, and are brief
            self._read(0, 0)

    def passed(self, elapsed_ns: int, runs: int) -> bool:
        """Takes a reading if the load has entered another of its steps. Returns whether it did."""
        if self._steps and self._step < (reached := elapsed_ns * self._steps // self._load_ns) < self._steps:
            self._step = reached
            self._read(elapsed_ns, runs)
            return True
        return False

    def end(self, elapsed_ns: int, runs: int) -> None:
        if self._steps:
            self._read(elapsed_ns, runs)

    def _read(self, elapsed_ns: int, runs: int) -> None:
        gc.collect()  # the launch has turned automatic collection off
        if reading := present_memory():
            self.readings.append(reading | {"elapsed_ns": elapsed_ns, "runs": runs})
