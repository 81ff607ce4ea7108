"""The interface of a workload."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..protocol import Failure, Json


class Workload(ABC):
    run: Callable[[], Any]
    """The call that is timed. It is an attribute, so that it can be the runtime's own call with nothing around it."""
    load_ns = 0
    """The time that it took to load any further model of its own."""
    was_reset = False
    """Whether it has reset a growing state by itself since the last `rewind`."""

    @abstractmethod
    def capture(self) -> Json:
        """Makes one more run, and returns the outputs that the host checks."""

    def capture_last(self) -> Json:
        """Makes one more run from the state that a phase has left, and returns its outputs."""
        return self.capture()

    def capture_sample(self, feeds: Json, is_first: bool) -> Json:
        """Runs one sample of a dataset, and returns its outputs."""
        raise Failure("request", "this workload takes no samples")

    def rewind(self) -> None:
        """Goes back to the first call's state, so that a phase does not depend on how long the last one was."""
        return

    def end_profile(self) -> dict[str, Path]:
        """Ends the recording of any further model of its own, and returns its files by the name of their blob."""
        return {}

    def resume_facts(self) -> None:
        """Keeps what `facts` needs again. It stops once it has reported, so that a long load does not grow."""
        return

    def facts(self, runs: int) -> Json:
        """Returns the fields of the result that only this workload knows. The last `runs` runs were the timed ones."""
        return {}
