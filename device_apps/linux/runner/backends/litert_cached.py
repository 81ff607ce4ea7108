"""XNNPACK with its weight cache. LiteRT's Interpreter cannot turn that on, so this uses its CompiledModel."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ..cache import cache_folder
from ..protocol import Failure, Json
from .base import Backend


class CachedXnnpack(Backend):
    name = "litert"
    module = "ai_edge_litert"

    def providers(self) -> list[str]:
        return ["xnnpack"]

    def loader(self, feeds: Json) -> Callable[[], Any]:
        try:
            from ai_edge_litert.compiled_model import CompiledModel
            from ai_edge_litert.environment import Environment
            from ai_edge_litert.options import CpuOptions, Options

            path = str(cache_folder(self.request) / "weights.xnnpack")
            cpu = CpuOptions(num_threads=self.request["threads"] or 1, xnnpack_weight_cache_path=path)
        except (ImportError, TypeError) as error:
            raise Failure("cache", f"this release of LiteRT cannot turn on the weight cache: {error}") from None
        self._refuse_resizing(feeds)
        environment = Environment.create()  # it loads libraries, which no load time includes
        layout = self.request["layout"]
        key = layout["signature"]

        def load() -> tuple[Any, Json, Json]:
            model = CompiledModel.from_file(
                self.request["model"], environment=environment, options=Options(cpu_options=cpu)
            )
            inputs = {port["alias"]: model.create_input_buffer_by_name(key, port["alias"]) for port in layout["inputs"]}
            outputs = {
                port["alias"]: model.create_output_buffer_by_name(key, port["alias"]) for port in layout["outputs"]
            }
            return model, inputs, outputs

        self._load = load
        return load

    def use(self, loaded: Any) -> None:
        self._model, self._inputs, self._outputs = loaded

    def inference(self, feeds: Json) -> Callable[[], Any]:
        self._refuse_resizing(feeds)
        layout = self.request["layout"]

        def infer() -> None:
            for port in layout["inputs"]:
                self._inputs[port["alias"]].write(feeds[port["name"]])
            self._model.run_by_name(layout["signature"], self._inputs, self._outputs)

        return infer

    def outputs_after(self, infer: Callable[[], Any]) -> Json:
        infer()
        return {name: self._output(name) for name in self.request["outputs"]}

    def stepper(self, outputs: list[str]) -> Callable[[Json], list[Any]]:
        def step(feeds: Json) -> list[Any]:
            self.inference(feeds)()
            return [self._output(name) for name in outputs]

        return step

    def reset_state(self) -> None:
        """This API has no other way to clear a model's variables."""
        if not self.request["cache"]["write"]:
            self.use(self._load())

    def facts(self) -> Json:
        return {"fully_delegated": self._model.is_fully_accelerated()}

    def _output(self, name: str) -> Any:
        alias = next(port["alias"] for port in self.request["layout"]["outputs"] if port["name"] == name)
        details = self._outputs[alias].get_tensor_details()
        return self._outputs[alias].read(math.prod(details["shape"]), details["dtype"]).reshape(details["shape"])

    def _refuse_resizing(self, feeds: Json) -> None:
        for port in self.request["layout"]["inputs"]:
            if feeds[port["name"]].shape != tuple(port["shape"]):
                raise Failure(
                    "cache",
                    f"its API cannot resize '{port['name']}' from {port['shape']}."
                    " Convert the model with the shape that your app uses",
                )
