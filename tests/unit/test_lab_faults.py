"""Two properties that must hold whatever the lab does. Each seed gives one test and one sequence of faults."""

import math
import random
from collections import Counter

import numpy as np
import pytest

import phonerack
from tests import models
from tests.project import verdict_of, word
from tests.scripted import faults
from tests.scripted.lab import ScriptedLab

SEEDS = 300
OLD, SLOWER = models.layers(2, 16), models.layers(4, 16)
LAB_FAULTS = [
    faults.low_memory_kill,
    faults.hang,
    faults.force_stop,
    faults.cut_connection,
    faults.freeze,
    faults.unplug(60),
    faults.unplug(math.inf),
    faults.throttle,
    faults.leave_front,
    faults.drop_outputs,
    faults.drop_profile,
    faults.refusal("unreadable"),
]


def random_script(rng, faults_to_draw):
    """Faults of a few kinds, which strike any launch, or only those of one side, from some launch on."""
    kinds, rate = rng.sample(faults_to_draw, rng.randint(1, 3)), rng.choice([0.03, 0.1, 0.5, 1])
    spared, first = rng.choice([None, SLOWER, SLOWER, OLD]), rng.choice([1, 1, 4, 5, 12])
    spared_bytes = spared and spared.SerializeToString()

    def script(launch):
        is_exposed = launch.number >= first and launch.model_bytes != spared_bytes
        return rng.choice(kinds) if is_exposed and rng.random() < rate else None

    return script


def new_lab(project, rng):
    lab = ScriptedLab(project.dir)
    for device in lab.inventory.devices.values():
        device.providers["xnnpack"] = ("Tanh",)
        device.random.seed(rng.random())
    return lab


def random_test(rng):
    keys = {"device": rng.choice(["phone", "phone", "pool", "board"]), "provider": rng.choice(["cpu", "xnnpack"])}
    return keys | {"detached": rng.random() < 0.2, "runs": 20}


@pytest.fixture
def files(project):
    project.write("m.onnx", OLD)
    project.write("old.onnx", OLD)
    project.write("in.npz", {"x": np.ones((1, 16), "f")})
    project.write("wrong.npz", {"y": np.ones((1, 16), "f")})
    return ScriptedLab(project.dir).commit()


def test_no_sequence_of_lab_faults_lets_a_slower_or_a_wrong_model_pass(project, files):
    seen = Counter()
    for seed in range(SEEDS):
        rng = random.Random(seed)
        lab, keys = new_lab(project, rng), random_test(rng) | {"test": f"seed{seed}"}
        flaw = rng.choice(["limit", "output", "baseline", "against", "against", "history"])
        project.write("m.onnx", OLD)
        if flaw == "history":
            lab.new_run(history="h", accept=True)
            assert word(lab.check(**keys)) == "pass"
        lab.new_run(**{"against": {"against": files}, "history": {"history": "h"}}.get(flaw, {}))
        project.write("m.onnx", SLOWER)
        keys |= {
            "limit": {"max": {"latency_p50_ms": 3}},
            "output": {"inputs": "in.npz", "expected": "wrong.npz"},
            "baseline": {"baseline": {"model": "old.onnx"}},
        }.get(flaw, {})
        for device in lab.inventory.devices.values():
            device.launches.clear()
            device.script = random_script(rng, LAB_FAULTS)
        result = lab.check(**keys)
        assert result.verdict not in ("pass", "skip"), f"seed {seed}: {flaw}, {keys}, {result.notes}"
        assert "internal" not in result.causes, f"seed {seed}: {result.message}"
        seen[word(result)] += 1
    # The faults must neither stop every test, nor miss them all.
    assert min(seen[one] for one in ("fail/regression", "fail/slo", "fail/output", "error/device")) >= 10, seen


def garble(device, transcript):
    transcript.result.update(latencies_ns=["soon"], monitor={})


def raise_anything(device, transcript):
    raise device.random.choice([KeyError("x"), OSError(28, "No space left on device"), MemoryError()])


def test_every_call_leaves_exactly_one_record(project, files):
    everything = [*LAB_FAULTS, faults.crash, faults.wrong_outputs, faults.refusal("load"), garble, raise_anything]
    calls = [
        {},
        {"max": {"latency_p50_ms": 1}},
        {"baseline": {"threads": 1}},
        {"energy": True, "sustain_s": 1},
        {"model": "gone.onnx"},
        {"thread": 2},
        {"xfail": "only for files"},
        {"provider": "tpu"},
    ]
    for seed in range(SEEDS // 2):
        rng = random.Random(seed)
        lab, keys = new_lab(project, rng), random_test(rng)
        lab.new_run(**rng.choice([{}, {"against": files}, {"history": "h", "accept": True}]))
        for device in lab.inventory.devices.values():
            device.script = random_script(rng, everything)
        with lab.open(keys.pop("device"), f"seed{seed}") as on_device:
            chosen = [{"model": "m.onnx"} | keys | call for call in rng.choices(calls, k=3)]
            returned = [verdict_of(rng.choice([on_device.check, on_device.measure]), **call) for call in chosen]
        assert all(isinstance(result, phonerack.Result) for result in returned), f"seed {seed}"
        records = [(result.as_dict()["id"], word(result)) for result in lab.results]
        assert records == [(result.id, word(result)) for result in returned], f"seed {seed}"
        assert len(dict(records)) == 3, f"seed {seed}"
