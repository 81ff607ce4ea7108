"""Real inference through the gate: how much a measured change scatters, what an A/B catches, and whether turns lean.

It runs on this machine and on a virtual phone, each quiet and beside two busy processes. PHONERACK_TURNS picks some of
the parts and settings, such as "scatter host quiet".

The scatter is the root mean square of the change between a model and itself, over 20 processes. It is set against that
of the launches which the two sides made alone. The verdicts are for a CNN of 40 equal layers on one thread, against
one with 40, 41 or 42.
"""

import contextlib
import itertools
import math
import os
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import phonerack
from benchmarks import Figure
from phonerack.verdict.paired import t_quantile, trimmed_mean
from tests import models
from tests.project import verdict_of
from tests.rack.virtual import VirtualRack
from tests.slo.make_models import mobilenet

TRIES, FINE_TRIES, PROCESSES = 40, 10, 20
MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"
# It streams through more memory than a cache holds, in bursts, so that the machine's speed keeps changing.
NEIGHBOUR = """
import random, time
data = bytearray(32 << 20)
while True:
    end = time.monotonic() + random.uniform(0.2, 2)
    while time.monotonic() < end:
        data.count(1), bytes(data)
    time.sleep(random.uniform(0, 0.7))
"""
Compare = Callable[..., phonerack.Result]


def cnn(layers: int) -> onnx.ModelProto:
    """Equal convolutions with one set of weights, so that its time is proportional to their number."""
    weights = np.random.RandomState(0).normal(0, (2 / 288) ** 0.5, (32, 32, 3, 3)).astype("f")
    names, shape = ["x", *(f"h{index}" for index in range(1, layers)), "y"], (1, 32, 12, 12)
    nodes = []
    for index, (source, target) in enumerate(itertools.pairwise(names)):
        nodes += [models.node("Conv", [source, "w"], [f"c{index}"], pads=[1] * 4)]
        nodes += [models.node("Relu", [f"c{index}"], [target])]
    return models.model(nodes, [models.value("x", shape)], [models.value("y", shape)], {"w": weights})


def products(matrices: int) -> onnx.ModelProto:
    """64 products of a vector and a matrix of 256 KB. One matrix fits a core's cache, and 64 do not."""
    proto = models.layers(64, 256)
    for index, node in enumerate(proto.graph.node[::2]):
        node.input[1] = f"w{index % matrices}"
    del proto.graph.initializer[matrices:]
    return proto


def run(folder: Path) -> Iterator[Figure]:
    files = {f"cnn{layers}": cnn(layers) for layers in (40, 41, 42, 44, 80)}
    for name, proto in (files | {"small": products(1), "large": products(64), "mobilenet": mobilenet()}).items():
        (folder / f"{name}.onnx").write_bytes(proto.SerializeToString())
    (folder / "devices.yaml").write_text("discover: true\nreadiness: {settle_s: 0}")
    with VirtualRack(phones=1) as rack, contextlib.chdir(folder):
        os.environ.update(rack.environment)
        for label, load in itertools.product(_picked("host", "phone"), _picked("quiet", "busy")):
            name = rack.phones[0].serial if label == "phone" else label
            print(f"   {'a virtual phone' if label == 'phone' else label}, {load}:", flush=True)
            with neighbours(2 if load == "busy" else 0):
                for part in _picked(*PARTS):
                    yield from PARTS[part](lambda *args, on=name, **keys: _compare(on, *args, **keys), load == "busy")


def _scatter(compare: Compare, is_busy: bool) -> Iterator[Figure]:
    subjects = {"a CNN": ("mobilenet.onnx", {}), "MiniLM": (MINILM, {"shapes": {"sequence_length": 32}})}
    for (label, (model, keys)), threads in itertools.product(subjects.items(), (1, 2)):
        in_turns, apart = _changes(lambda m=model, t=threads, k=keys: compare(m, m, threads=t, **k, **_FOUR_PAIRS))
        ours, theirs = (100 * math.sqrt(statistics.fmean(one**2 for one in side)) for side in (in_turns, apart))
        bar = None if is_busy and threads > 1 else round(max(0.6, theirs / 5), 2)
        yield Figure(
            f"scatter, {label}, {threads} thread(s)", ours, "%", bar, note=f"{theirs:.1f} % in separate launches"
        )


def _verdicts(compare: Compare, is_busy: bool) -> Iterator[Figure]:
    equal, slower = ([compare(f"cnn{new}.onnx", "cnn40.onnx") for _ in range(TRIES)] for new in (40, 42))
    yield _counted("+5 % failed", slower, "fail", TRIES - 1)
    yield _counted("an equal model passed", equal, "pass", TRIES - 1)
    yield Figure("an equal model failed", sum(result.verdict == "fail" for result in equal), at_most=0)
    yield Figure("process starts, the median", statistics.median(map(_starts, equal)), at_most=8)


def _fine(compare: Compare, is_busy: bool) -> Iterator[Figure]:
    for new, what, verdict in (41, "+2.5 % failed", "fail"), (40, "an equal model passed", "pass"):
        results = [compare(f"cnn{new}.onnx", "cnn40.onnx", regression={"latency_p50_ms": 1}) for _ in range(FINE_TRIES)]
        yield _counted(f"at a threshold of 1 %, {what}", results, verdict, FINE_TRIES - 1)


def _bias(compare: Compare, is_busy: bool) -> Iterator[Figure]:
    """The separate launches are those that each side made alone, before the other was loaded."""
    pairs = {"+10 %": ("cnn44", "cnn40"), "+100 %": ("cnn80", "cnn40"), "outgrowing the cache": ("large", "small")}
    for label, (new, old) in pairs.items():
        changes = _changes(lambda n=new, o=old: compare(f"{n}.onnx", f"{o}.onnx", **_FOUR_PAIRS))
        (ours, our_error, _), (theirs, their_error, freedom) = map(trimmed_mean, changes)
        reach = max(t_quantile(0.005, freedom) * math.hypot(our_error, their_error), 0.01)
        note = f"{100 * math.expm1(ours):+.1f} % in turns, {100 * math.expm1(theirs):+.1f} % in separate launches"
        yield Figure(f"turns differ, at {label}, by", 100 * abs(ours - theirs), "%", round(100 * reach, 1), note=note)


def _spinning(compare: Compare, is_busy: bool) -> Iterator[Figure]:
    """By default such a change gets separate launches, so this also asks for turns."""
    keys = {"threads": 2, "session_config": {"session.intra_op.allow_spinning": "0"}}
    ways = {"turns: false": {"turns": False}, "the default": {}, "turns: true": {"turns": True}}
    results = {way: compare("cnn40.onnx", "cnn40.onnx", {"session_config": {}}, **keys, **ways[way]) for way in ways}
    note = ", ".join(
        f"{way}: {one.verdict} at {one.comparisons[0]['change_percent']:+.0f} %" for way, one in results.items()
    )
    differs = results["the default"].verdict != results["turns: false"].verdict
    yield Figure("spinning off, another verdict than with 'turns: false'", differs, at_most=0, note=note)


PARTS = {"scatter": _scatter, "verdicts": _verdicts, "fine": _fine, "bias": _bias, "spinning": _spinning}
_FOUR_PAIRS = {"regression": {"latency_p50_ms": 10_000}}


def _compare(device: str, new: str, old: str, differs: Any = None, **keys: Any) -> phonerack.Result:
    with phonerack.Rack().open(device) as on_device:
        result = verdict_of(on_device.check, new, baseline={"model": old} | (differs or {}), **{"threads": 1} | keys)
    assert result.comparisons, result.message
    return result


def _changes(compare: Callable[[], phonerack.Result]) -> tuple[list[float], list[float]]:
    """Returns the log ratio of each process's turns, and that of each two launches alone."""
    in_turns, apart, name = [], [], "latency_p50_ms"
    while len(in_turns) < PROCESSES:
        (side,) = compare().as_dict()["old_sides"]
        olds, news = ([one for one in side[key] if not one["left_out"]] for key in ("launches", "new_launches"))
        for old, new in zip(olds, news, strict=True):
            apart.append(math.log(new["metrics"][name] / old["metrics"][name]))
            in_turns.append(math.log(old["turns"]["second"][name] / old["turns"]["first"][name]))
            in_turns.append(math.log(new["turns"]["first"][name] / new["turns"]["second"][name]))
    return in_turns, apart


def _starts(result: phonerack.Result) -> int:
    """The A/B's launches, the test's own that are not among them, and one for the old side's outputs."""
    (side,) = result.as_dict()["old_sides"]
    return len({one["ended"] for one in (*result.launches, *side["launches"], *side["new_launches"])}) + 1


def _counted(what: str, results: list[phonerack.Result], verdict: str, at_least: int) -> Figure:
    verdicts = Counter(result.verdict for result in results)
    change = statistics.median(result.comparisons[0]["change_percent"] for result in results)
    seconds = statistics.median(result.as_dict()["duration_s"] for result in results)
    note = f"{dict(verdicts)}, typically at {change:+.1f} % and in {seconds:.1f} s"
    return Figure(what, verdicts[verdict], f"of {len(results)}", at_least=at_least, note=note)


def _picked(*words: str) -> list[str]:
    return [word for word in words if word in os.environ.get("PHONERACK_TURNS", "").split()] or list(words)


@contextlib.contextmanager
def neighbours(count: int) -> Iterator[None]:
    with contextlib.ExitStack() as running:
        for _ in range(count):
            running.callback(running.enter_context(subprocess.Popen([sys.executable, "-c", NEIGHBOUR])).kill)
        yield
