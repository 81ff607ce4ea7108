"""Loads a model. One process may hold several, each of which has a request of its own."""

from __future__ import annotations

import time
from pathlib import Path

from .backends import backend_for
from .protocol import Failure, Json
from .timing import run_phase
from .values import ValuesReader
from .workloads import workload_for


class Model:
    """A request's model. Its steps are called in the order in which they stand here, and send no message."""

    def __init__(self, request: Json) -> None:
        self.request, self.backend = request, backend_for(request)
        self.result: Json = {}

    def prepare(self) -> int:
        """Reads the inputs and sets the runtime up. Returns the nanoseconds that the setting up took."""
        with Path(self.request["inputs"]).open("rb") as file:
            self._feeds = ValuesReader(file, self.backend.other_tensor).read_set()
        start = time.perf_counter_ns()
        self._loader = self.backend.loader(self._feeds)
        return time.perf_counter_ns() - start

    def load(self) -> None:
        start = time.perf_counter_ns()
        try:
            self._loaded = self._loader()
        except Exception as error:
            raise Failure("load", error) from None
        load_ns = time.perf_counter_ns() - start
        self.backend.use(self._loaded)
        self.workload = workload_for(self.request, self.backend, self._feeds)
        self.result["load_ns"] = load_ns + self.workload.load_ns

    def run_first(self) -> None:
        self.result["first_inference_ns"] = run_phase(self.workload.run, 1, 1, 0)[0]
