"""One inference on fixed inputs."""

from __future__ import annotations

from ..backends.base import Backend
from ..protocol import Json
from .base import Workload


class SingleInference(Workload):
    def __init__(self, backend: Backend, feeds: Json) -> None:
        self._backend = backend
        self.run = backend.inference(feeds)

    def capture(self) -> Json:
        return self._backend.capture(self.run)

    def capture_last(self) -> Json:
        return self._backend.outputs_after(self.run)

    def capture_sample(self, feeds: Json, is_first: bool) -> Json:
        return self._backend.capture(self._backend.inference(feeds))
