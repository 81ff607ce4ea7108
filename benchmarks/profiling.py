"""What an operator profile costs, and that asking for one leaves the gated latency as it is.

The figures are medians of 30 pairs of `host` tests, in alternating order.
"""

import statistics
from collections.abc import Iterator
from pathlib import Path

import phonerack
from benchmarks import Figure
from tests import models
from tests.slo.make_models import mobilenet

PAIRS = 30


def run(folder: Path) -> Iterator[Figure]:
    for name, proto in {"a CNN": mobilenet(), "100 tiny nodes": models.layers(50, 16)}.items():
        path = folder / "m.onnx"
        path.write_bytes(proto.SerializeToString())
        with phonerack.Rack().open("host") as host:
            order = [(False, True), (True, False)] * (PAIRS // 2)
            pairs = [{asks: host.measure(path, threads=1, launches=1, profile=asks) for asks in one} for one in order]
        ratio = statistics.median(pair[True].latency_p50_ms / pair[False].latency_p50_ms for pair in pairs)
        yield Figure(f"{name}: the gated p50 with `profile: true`", ratio, "times", at_least=0.97, at_most=1.03)
        records = [{asks: result.as_dict() for asks, result in pair.items()} for pair in pairs]
        added_s = statistics.median(pair[True]["duration_s"] - pair[False]["duration_s"] for pair in records)
        yield Figure(f"{name}: the profile's own launch adds", added_s, "s")
        inside = (
            pair[True]["profile_totals"]["inference"]["time_ms"] / pair[True]["metrics"]["latency_p50_ms"]
            for pair in records
        )
        yield Figure(f"{name}: an inference under the profiler takes", statistics.median(inside), "times")
