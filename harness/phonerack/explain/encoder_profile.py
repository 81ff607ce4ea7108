"""Puts an encoder's operators into the phase `prefill`, because its time is a part of the first token's."""

from __future__ import annotations

import functools
from dataclasses import replace

from phonerack.subjects.model.backends.profile import Inference, NodeRun, Profiled


def encoder_label(node: str) -> str:
    """The two models may have nodes of the same name."""
    return f"encoder:{node}"


def with_encoder(prefills: list[Inference], encoder: Profiled) -> list[Inference]:
    """Raises ValueError if the encoder's profile lacks some of the runs."""
    if len(encoder.inferences) < len(prefills):
        raise ValueError("it was cut off before the encoder's last run")
    rename = functools.cache(encoder.new_renamer() if encoder.new_renamer else lambda node, op: (node, op))

    def labelled(run: NodeRun) -> NodeRun:
        node, op = rename(run.node, run.op)
        return replace(run, node=encoder_label(node), op=op)

    joined = []
    for first, second in zip(encoder.inferences[-len(prefills) :], prefills, strict=True):
        later = [replace(run, start_ms=run.start_ms + first.time_ms) for run in second.nodes]
        nodes, kernels = [*map(labelled, first.nodes), *later], [*map(labelled, first.kernels), *second.kernels]
        joined.append(Inference(first.time_ms + second.time_ms, nodes, kernels))
    return joined
