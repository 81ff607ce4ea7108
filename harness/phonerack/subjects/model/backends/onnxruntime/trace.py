"""Reads ONNX Runtime's profile, with the kernel times that WebGPU adds to it and that QNN writes beside it."""

from __future__ import annotations

import bisect
import csv
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from phonerack.subjects.model.backends.profile import Inference, NodeRun
from phonerack.subjects.model.keys.work import provider_name
from phonerack.support.json_type import Json

_NODE_SUFFIX = "_kernel_time"


def read_trace(trace: bytes, qnn_csv: bytes = b"") -> list[Inference]:
    """Raises ValueError if the profile has no whole inference."""
    try:
        events = json.loads(trace.decode(errors="replace"), strict=False)
        runs = [event for event in events if event["name"] == "model_run"]
        if not runs:  # an event is written as it ends, so one that is there has all its nodes
            raise ValueError("it was cut off before one inference ended")
        nodes = [event for event in events if event["cat"] == "Node" and event["name"].endswith(_NODE_SUFFIX)]
        nodes.sort(key=lambda event: event["ts"])
        starts = [event["ts"] for event in nodes]
        inferences = []
        for index, run in enumerate(runs):
            # Times are whole microseconds, so one inference can end in the same one in which the next begins.
            end = min([run["ts"] + run["dur"] + 1, *(later["ts"] for later in runs[index + 1 : index + 2])])
            inside = nodes[bisect.bisect_left(starts, run["ts"]) : bisect.bisect_left(starts, end)]
            inferences.append(Inference(run["dur"] / 1000, [_node(event, run["ts"]) for event in inside]))
        kernels = [*_webgpu_kernels(events), *_qnn_kernels(qnn_csv.decode(errors="replace"))]
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"an event lacks {error}") from None
    return _with_kernels(inferences, kernels)


def _node(event: Json, origin_us: int) -> NodeRun:
    args = event["args"]
    provider = provider_name(args["provider"])
    only_queues = provider == "webgpu" and args["op_name"] != "MemcpyToHost"  # that one waits for the queue
    return NodeRun(
        node=event["name"].removesuffix(_NODE_SUFFIX),
        op=args["op_name"],
        provider=provider,
        time_ms=event["dur"] / 1000,
        start_ms=(event["ts"] - origin_us) / 1000,
        input_shapes=_shapes(args.get("input_type_shape", ())),
        output_shapes=_shapes(args.get("output_type_shape", ())),
        time_is="submission" if only_queues else "wall",
    )


def _shapes(values: list[Json]) -> tuple[str, ...]:
    return tuple(f"{kind}{shape}" for value in values for kind, shape in value.items())


def _webgpu_kernels(events: list[Json]) -> list[NodeRun]:
    """Returns WebGPU's kernels, whose events are named `node&operator&program`."""
    named = ((event["name"].rsplit("&", 2), event["dur"]) for event in events if event["cat"] == "Api")
    return [NodeRun(parts[0], parts[1], "webgpu", us / 1000, time_is="kernel") for parts, us in named if parts[2:]]


def _qnn_kernels(text: str) -> list[NodeRun]:
    """For each inference, the NPU gives the whole graph's cycles, each node's, and then the graph's microseconds."""
    kernels: list[NodeRun] = []
    counted: list[tuple[str, int]] = []
    graph_cycles = 0
    for row in csv.reader(text.splitlines()):
        if len(row) < 7 or not row[2].isdecimal():
            continue
        amount, unit, name = int(row[2]), row[3], re.sub(r"[: ]OpId_\d+.*| \(\w+\)$", "", row[6])
        is_graph = name.startswith("Accelerator (execute) time")
        if row[1] == "NODE" and unit == "US":
            kernels.append(NodeRun(name, "", "qnn", amount / 1000, time_is="kernel"))
        elif row[1] == "NODE" and unit == "CYCLES":
            counted.append((name, amount))
        elif is_graph and unit == "CYCLES":
            graph_cycles, counted = amount, []
        elif is_graph and unit == "US" and graph_cycles:
            ms_per_cycle = amount / 1000 / graph_cycles
            kernels += [NodeRun(node, "", "qnn", cycles * ms_per_cycle, time_is="kernel") for node, cycles in counted]
            counted = []
    return kernels


def _with_kernels(inferences: list[Inference], kernels: list[NodeRun]) -> list[Inference]:
    """An accelerator's clock is not the host's, so a node's kernels are dealt to the inferences by their order."""
    by_node: dict[tuple[str, str], list[int]] = defaultdict(list)
    for position, kernel in enumerate(kernels):
        by_node[kernel.node, kernel.op].append(position)
    dealt: list[list[int]] = [[] for _ in inferences]
    for positions in by_node.values():
        each = max(1, round(len(positions) / len(inferences)))
        for back, position in enumerate(reversed(positions[-each * len(inferences) :])):
            dealt[-1 - back // each].append(position)
    return [
        replace(inference, kernels=_named([kernels[position] for position in sorted(own)], inference.nodes))
        for inference, own in zip(inferences, dealt, strict=True)
    ]


def _named(kernels: list[NodeRun], nodes: list[NodeRun]) -> list[NodeRun]:
    """The kernel of a node without a name has only its operator. Kernels run in the order in which they were queued."""
    ops, names = {kernel.op for kernel in kernels if not kernel.node}, {kernel.node for kernel in kernels}
    owners: dict[str, Iterator[str]] = {}
    for op in ops:
        unnamed = [node for node in nodes if node.time_is == "submission" and node.op == op and node.node not in names]
        # A stretch is kernels of this operator with no other kernel between them.
        by_stretch = itertools.groupby(kernels, lambda kernel: (kernel.node, kernel.op))
        stretches = [len(list(stretch)) for key, stretch in by_stretch if key == ("", op)]
        if len(unnamed) == sum(stretches):
            owners[op] = (node.node for node in unnamed)
        elif len(unnamed) == len(stretches):
            owners[op] = iter([node.node for node, count in zip(unnamed, stretches, strict=True) for _ in range(count)])
        else:
            owners[op] = itertools.repeat(unnamed[0].node if len(unnamed) == 1 else f"every {op} without a name")
    return [kernel if kernel.node else replace(kernel, node=next(owners[kernel.op])) for kernel in kernels]
