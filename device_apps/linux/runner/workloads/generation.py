"""A decoder's greedy token loop."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..backends.base import Backend
from ..protocol import Json
from .base import Workload
from .encoder import Encoder


class Generation(Workload):
    """An output's array is a view of the runtime's memory, so the cache is never copied."""

    def __init__(self, backend: Backend, plan: Json, prompt: Json) -> None:
        import numpy as np

        self._first_tokens_ns: list[int] = []
        self._has_reported = False  # later times are not kept, or a long run would read as a leak
        self.run = self._generate
        prompt = dict(prompt)
        self._encoder = Encoder(backend.request, prompt) if plan.get("encoder") else None
        self.load_ns = self._encoder.load_ns if self._encoder else 0
        self._kept = plan.get("kept", {})
        self._first_step = backend.stepper([plan["logits"], *plan["cache"], *self._kept])
        self._step = backend.stepper([plan["logits"], *plan["cache"]])
        constants = {name: prompt[name] for name in plan.get("constants", ())}
        self._plan, self._prompt = plan, prompt
        self._token = np.zeros((1, 1), prompt[plan["tokens"]].dtype)
        self._steps: list[Json] = []
        start = prompt[plan["tokens"]].shape[1]
        ones = plan["mask"] and np.ones((1, start + plan["new_tokens"]), prompt[plan["mask"]].dtype)
        for position in range(start, start + plan["new_tokens"] - 1):
            self._steps.append({plan["tokens"]: self._token, **constants})
            if plan["mask"]:
                self._steps[-1][plan["mask"]] = ones[:, : position + 1]
            if plan["positions"]:
                self._steps[-1][plan["positions"]] = np.full((1, 1), position, prompt[plan["positions"]].dtype)
            if plan["branch"]:
                self._steps[-1][plan["branch"]] = np.ones_like(prompt[plan["branch"]])

    def resume_facts(self) -> None:
        self._has_reported = False

    def facts(self, runs: int) -> Json:
        self._has_reported = True
        return {"first_tokens_ns": self._first_tokens_ns[len(self._first_tokens_ns) - runs :]}

    def end_profile(self) -> dict[str, Path]:
        return self._encoder.end_profile() if self._encoder else {}

    def _generate(self) -> None:
        start, rows = time.perf_counter_ns(), self._rows()
        next(rows)
        if not self._has_reported:
            self._first_tokens_ns.append(time.perf_counter_ns() - start)
        for _ in rows:
            pass

    def capture(self) -> Json:
        import numpy as np

        tokens, margins, runners_up = [], [], []
        logits: list[Any] = []
        for row in (row.astype("float32") for row in self._rows()):
            tokens.append(self._token.item())
            margins.append(row.max() - np.partition(row, -2)[-2])
            others = np.delete(np.arange(len(row)), tokens[-1])
            runners_up.append(others[row[others].argmax()])
            if len(logits) < 2:
                logits.append(row)
        captured = {"tokens": np.array(tokens, "int64"), "margins": np.array(margins), "logits": np.array(logits)}
        if self._plan.get("runners_up"):
            captured["runners_up"] = np.array(runners_up, "int64")
        return captured

    def _rows(self) -> Iterator[Any]:
        """Yields each step's logits, once its token is chosen."""
        pasts = self._plan["cache"].values()
        steady = self._encoder.run() if self._encoder else {}
        logits, *cache = self._first_step(self._prompt | steady)
        yield self._choose(logits)
        steady.update(zip(self._kept.values(), cache[len(pasts) :]))  # noqa: B905
        for feeds in self._steps:
            logits, *cache = self._step({**feeds, **steady, **dict(zip(pasts, cache))})  # noqa: B905
            yield self._choose(logits)

    def _choose(self, logits: Any) -> Any:
        row = logits.reshape(-1, logits.shape[-1])[-1]
        self._token[0, 0] = row.argmax()
        return row
