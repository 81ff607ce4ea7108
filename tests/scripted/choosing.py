"""Providers of known speeds on the scripted phone, and the two commands that choose among them."""

from benchmarks.noise import SimulatedTest
from phonerack.cli.bench import bench_on
from phonerack.gate.lab import Lab
from phonerack.interfaces.options import Options
from phonerack.spec.metrics import METRICS
from phonerack.spec.runtime import Runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.keys.test import make_case
from phonerack.support.progress import silent
from phonerack.tune.race import Goal
from phonerack.tune.settings import settings_of
from phonerack.tune.tuner import tune_on

BETTER = {"provider": "xnnpack", "baseline": {"providers": "cpu"}, "better": {"latency_p50_ms": 20}}


def give_providers(phone, shares, chance=None):
    """Each provider takes its share of the CPU's time. With `chance`, the launches have the noise model's noise."""
    noise = chance and SimulatedTest(chance, [0])

    def scale(launch):
        share = shares.get(launch.request["provider"], 1) * (0.89 if launch.request["dimensions"] else 1)
        share /= 2 if launch.request["threads"] == 1 else 1  # XNNPACK has a pool of its own
        share = noise.launch(share) if noise else share
        return lambda _, sent: sent.result.update(
            latencies_ns=[round(ns * share) for ns in sent.result["latencies_ns"]]
        )

    phone.providers |= dict.fromkeys(shares, ())
    phone.script = scale


def bench(lab, **keys):
    return bench_on(*_phone_of(lab), _case(lab, keys), Options(Runtime(), only_warns=True), silent)


def tune(lab, *tries):
    return tune_on(
        *_phone_of(lab), settings_of(_case(lab, {}), tries), Goal(METRICS["latency_p50_ms"]), Options(Runtime())
    )


def _phone_of(lab):
    return Lab(lab.inventory, lab.clock), *lab.inventory.select("phone")


def _case(lab, keys):
    return make_case("m", {"model": "m.onnx"} | keys, Origin("bench", lab.folder))
