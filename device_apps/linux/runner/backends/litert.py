"""LiteRT."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..protocol import Json
from .base import Backend
from .litert_calls import FirstSubgraph, Signature
from .litert_delegation import delegation, with_first_subgraph


class LiteRt(Backend):
    name = "litert"
    module = "ai_edge_litert"

    def providers(self) -> list[str]:
        return ["cpu", "xnnpack"]

    def loader(self, feeds: Json) -> Callable[[], Any]:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        request = self.request
        # XNNPACK is on unless it is turned off.
        resolver = OpResolverType[
            "BUILTIN" if request["provider"] == "xnnpack" else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
        ]
        self._options = {"num_threads": request["threads"] or None, "experimental_op_resolver_type": resolver}
        self._feeds = feeds
        inputs = self._in_order(feeds)

        def load() -> FirstSubgraph:
            interpreter = Interpreter(request["model"], **self._options)
            called = Signature(interpreter, request) if request.get("signature") else FirstSubgraph(interpreter)
            called.resize(inputs)
            called.allocate()
            return called

        return load

    def use(self, loaded: Any) -> None:
        self._called: FirstSubgraph = loaded

    def inference(self, feeds: Json) -> Callable[[], Any]:
        self._feeds, inputs = feeds, self._in_order(feeds)
        if self._called.resize(inputs):
            self._called.allocate()
        return self._called.inference(inputs)

    def stepper(self, outputs: list[str]) -> Callable[[Json], list[Any]]:
        """The runtime's API copies every input and output."""
        names = [port["name"] for port in self.request["layout"]["outputs"]]
        step = self._called.stepper([names.index(name) for name in outputs])
        return lambda feeds: step(self._in_order(feeds))

    def reset_state(self) -> None:
        if self.request.get("reload"):
            self._called = self.loader(self._feeds)()
        elif not self._called.subgraph:  # a request has `reload` for the variables of any other
            self._called.interpreter.reset_all_variables()

    def facts(self) -> Json:
        from ai_edge_litert.interpreter import Interpreter

        if not self.request.get("profile") or not hasattr(Interpreter, "_get_ops_details"):
            return {}
        called = self._called
        if called.subgraph:  # an interpreter shows the nodes of its first subgraph only
            content = with_first_subgraph(self.request["model"], called.subgraph)
            called = FirstSubgraph(Interpreter(model_content=content, **self._options))
            called.resize(self._in_order(self._feeds))
            called.allocate()
        return {"delegation": delegation(called.interpreter._get_ops_details())}

    def outputs_after(self, infer: Callable[[], Any]) -> Json:
        infer()
        return self._outputs_of(self._called)

    def capture(self, infer: Callable[[], Any]) -> Json:
        if not self.request.get("reload"):
            return super().capture(infer)
        called = self.loader(self._feeds)()
        called.inference(self._in_order(self._feeds))()
        return self._outputs_of(called)

    def _outputs_of(self, called: FirstSubgraph) -> Json:
        names = [port["name"] for port in self.request["layout"]["outputs"]]
        return {name: called.output(names.index(name)) for name in self.request["outputs"]}

    def _in_order(self, feeds: Json) -> list[Any]:
        return [feeds[port["name"]] for port in self.request["layout"]["inputs"]]
