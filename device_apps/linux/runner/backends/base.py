"""The interface of a backend."""

from __future__ import annotations

import importlib.util
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..protocol import Failure, Json


class Backend(ABC):
    """An inference runtime. Its methods are called in the order in which they stand here."""

    name: str
    module: str

    def __init__(self, request: Json) -> None:
        self.request = request

    def start(self) -> Json:
        """Loads the runtime's library, and describes it."""
        try:
            package = importlib.import_module(self.module)
        except ImportError as error:
            raise Failure("runtime", f"{sys.executable} cannot import {self.module}: {error}") from None
        folder = Path(str(package.__file__)).parent
        libraries = [
            path
            for path in (*folder.iterdir(), *folder.glob("capi/*"))
            if {".so", ".dylib", ".dll", ".pyd"} & set(path.suffixes) and not path.is_symlink()
        ]
        size_bytes = sum(path.stat().st_size for path in libraries)
        return {"version": package.__version__, "folder": str(folder), "size_bytes": size_bytes}

    @abstractmethod
    def providers(self) -> list[str]: ...

    def other_tensor(self, element_type: int, shape: list[int], data: bytes) -> Any:
        """Makes an input of a type that numpy lacks."""
        raise Failure("type", f"an input has ONNX type number {element_type}")

    @abstractmethod
    def loader(self, feeds: Json) -> Callable[[], Any]:
        """Returns the call that loads the model. All that can be done before it is done here, so it is not timed."""

    @abstractmethod
    def use(self, loaded: Any) -> None:
        """Takes what the loader returned."""

    @abstractmethod
    def inference(self, feeds: Json) -> Callable[[], Any]:
        """Returns the call that makes one inference on these inputs."""

    @abstractmethod
    def outputs_after(self, infer: Callable[[], Any]) -> Json:
        """Makes one more inference, and returns its outputs by name."""

    def capture(self, infer: Callable[[], Any]) -> Json:
        """Like `outputs_after`, but from the model's first state, so that the count of runs does not matter."""
        self.reset_state()
        return self.outputs_after(infer)

    @abstractmethod
    def stepper(self, outputs: list[str]) -> Callable[[Json], list[Any]]:
        """Returns a call from inputs to these outputs, for a workload whose inputs change from step to step."""

    def reset_state(self) -> None:
        """Clears what the model itself keeps between inferences. A stepper must be made anew afterwards."""
        return

    def facts(self) -> Json:
        """Returns the fields of the result that only this backend knows."""
        return {}

    def end_profile(self) -> dict[str, Path]:
        """Ends the recording, and returns its files by the name of their blob."""
        return {}
