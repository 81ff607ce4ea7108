"""The tests whose fingerprints, records and jobs were stored. Changing one invalidates what was stored."""

import json
import sqlite3
from contextlib import closing

import numpy as np

from tests import classifiers, models, operators, tflite_models
from tests.decoders import decoder, encoder, speech_decoder
from tests.golden import FIRST, SECOND
from tests.scripted import faults

FIXED = {"warmup": 1, "runs": 3, "launches": 2}
GENERATE = {"prompt_tokens": 5, "new_tokens": 4}
_FIRST_SUBJECTS = {
    "onnx": {"model": "m.onnx"},
    "onnx-settings": {
        "model": "free.onnx",
        "provider": "xnnpack",
        "shapes": {"n": 5},
        "threads": 2,
        "session_config": {"session.disable_prepacking": True},
        "provider_options": {"intra_op_num_threads": 3},
    },
    "onnx-files": {"model": "external/m.onnx", "inputs": "in.npz", "outputs": ["y", "h1"]},
    "onnx-aar": {"model": "m.onnx", "runtime": {"aar": "own.aar", "plugins": ["plugin.aar", "org.example:ep:1.0"]}},
    "onnx-apk": {"model": "m.onnx", "runtime": {"apk": "own.apk", "python": "python3"}},
    "onnx-qnn": {"model": "m.onnx", "provider": "qnn"},
    "decoder": {"model": "decoder.onnx", "generate": GENERATE},
    "tflite": {"model": "m.tflite"},
    "tflite-aars": {"model": "m.tflite", "threads": 1, "runtime": {"litert": ["own.aar", "org.example:api:1.0"]}},
    "tflite-resized": {"model": "m.tflite", "shapes": {"image": [1, 8, 8, 3]}, "runtime": {"litert": "2.16.1"}},
}
KINDS = ("phone", "board", "host")
_FIRST_JOBS = {
    "plain": {"model": "m.onnx", "detached": True},
    "decoder": {"model": "decoder.onnx", "detached": True, "generate": GENERATE, "min": {"tokens_per_s": 1}},
    "tflite": {"model": "m.tflite", "detached": True, "launches": 1, "runtime": {"litert": "2.3.0"}},
    "every-kind-of-key": _FIRST_SUBJECTS["onnx-settings"]
    | FIXED
    | {"detached": True, "sustain_s": 2, "timeout_s": 30, "tolerance": {"rtol": 0.01}, "max": {"power_mw": 5000.5}},
}
_SECOND_SUBJECTS = {
    "dataset": {"model": "classifier.onnx", "dataset": "eval.npz", "min": {"accuracy_percent": 90}},
    "dataset-folder": {"model": "classifier.onnx", "dataset": "eval", "reference": "original.onnx"},
    "values": {"model": "m.onnx", "values": {"x": 0.5}},
    "state": {"model": "sum.onnx", "state": {"sum": "next"}, "period_ms": 50},
    "growing-state": {"model": "growing.onnx", "state": {"past": "present"}},
    "alongside": {
        "model": "m.onnx",
        "alongside": [{"model": "old.onnx", "period_ms": 100, "threads": 1}, {"model": "external/m.onnx"}],
    },
    "custom-ops": {
        "model": "m.onnx",
        "custom_ops": ["x86/libops.so", "arm/libops.so", "ops.aar"],
        "check_outputs": False,
    },
    "speech": {"model": "speech.onnx", "shapes": {"frames": 6}, "generate": GENERATE | {"encoder": "encoder.onnx"}},
}
_SECOND_JOBS = {
    name: _SECOND_SUBJECTS[name] | {"detached": True} for name in ("dataset", "state", "alongside", "custom-ops")
} | {"thresholds": {"model": "m.onnx", "detached": True, "regression": {"load_ms": 20}}}
SUBJECTS = {FIRST: _FIRST_SUBJECTS, SECOND: _SECOND_SUBJECTS}
JOBS = {FIRST: _FIRST_JOBS, SECOND: _SECOND_JOBS}
RETRAINED = """\
model: retrained.onnx
providers: cpu
regression: {latency_p90_ms: 5}
cases:
  shared-thresholds: {}
  own-thresholds: {regression: {model_size_mb: 50}}
  with-dataset: {model: retrained-classifier.onnx, dataset: eval.npz}
"""
"""The second release accepted these cases, and passed them on a later night with `retrain`'s models."""
FINISHED_JOB = {"model": "m.onnx", "detached": True, "threads": 1, "max": {"latency_p50_ms": 1000}} | FIXED
"""The second release's own runner made this job on a virtual phone."""


def write_files(project):
    project.write("m.onnx", models.layers(2, 16))
    project.write("old.onnx", models.layers(1, 16))
    project.write("free.onnx", models.model(*_free()))
    project.write("decoder.onnx", decoder())
    project.write("m.tflite", tflite_models.cnn())
    project.write("in.npz", {"x": np.linspace(-1, 1, 16, dtype="f").reshape(1, 16)})
    models.save_external(models.layers(2, 16), project.dir / "external/m.onnx")
    for name in "own.aar", "plugin.aar", "own.apk":
        project.write(name, f"the bytes of {name}")
    for name in "classifier.onnx", "retrained-classifier.onnx":
        project.write(name, classifiers.classifier())
    project.write("original.onnx", classifiers.classifier(gain=2))
    project.write("eval.npz", classifiers.dataset(20))
    for index, row in enumerate(np.eye(classifiers.CLASSES, dtype="f")[:12]):
        project.write(f"eval/{index}.npz", {"x": row, "labels": np.int64(index)})
    project.write("sum.onnx", models.running_sum())
    project.write("growing.onnx", models.growing())
    project.write("x86/libops.so", operators.elf(operators.X86_64))
    project.write("arm/libops.so", operators.elf(operators.AARCH64))
    project.write("ops.aar", operators.archive({"jni/arm64-v8a/libops.so": operators.elf(operators.AARCH64)}))
    project.write("speech.onnx", speech_decoder())
    project.write("encoder.onnx", encoder())
    project.write("retrained.onnx", models.layers(2, 16))


def retrain(project):
    project.write("retrained.onnx", models.layers(2, 16, seed=1))
    project.write("retrained-classifier.onnx", classifiers.classifier(gain=3))


def _free():
    return [models.node("Relu", ["x"], ["y"])], [models.value("x", (2, "n"))], [models.value("y", (2, "n"))]


def equip(lab):
    for device in lab.inventory.devices.values():
        device.providers |= {"xnnpack": ("Tanh",), "qnn": ()}
        device.noise = 0


def run_subjects(lab, release):
    """Each subject on each kind of device, by its test's id. A made-up library loads only on a phone."""
    results = [
        lab.check(device=kind, test=name, **FIXED | keys)
        for name, keys in SUBJECTS[release].items()
        for kind in (KINDS[:1] if "custom_ops" in keys else KINDS)
    ]
    return {result.id: result for result in results}


def stored_sides(folder):
    with closing(sqlite3.connect(folder / "history.sqlite3")) as db:
        rows = db.execute("SELECT tests.test, side FROM tests JOIN nights ON nights.id = tests.accept")
        return {test: json.loads(side) for test, side in rows}


def job_name(lab, title, keys):
    lab.phone.jobs.staged.clear()
    result = lab.check(test=title, **keys)
    assert result.verdict == "pass", result.message
    (name,) = lab.phone.jobs.staged
    return name


def run_records(lab):
    """Results that between them have every documented field."""
    by_size = {"regression": {"model_size_mb": 3}}
    lab.new_run(history="records", accept=True)
    lab.check(test="night", **FIXED, **by_size)
    lab.new_run(history="records")
    results = [lab.check(test="night", **FIXED, **by_size)]
    lab.new_run()
    everything = {"provider": "xnnpack", "energy": True, "profile": True, "max": {"latency_p50_ms": 100}}
    results += [
        lab.check(test="split", **FIXED, **everything),
        lab.check(test="sustained", **FIXED, sustain_s=1),
        lab.check(test="grown", **FIXED, **by_size, baseline={"model": "old.onnx"}),
        lab.check("decoder.onnx", test="decoder", **FIXED, generate=GENERATE),
        lab.check("m.tflite", "board", test="tflite", **FIXED),
        lab.check(device="pool", test="pool", **FIXED, max={"latency_p50_ms": 0.1}),
        lab.check(test="job", **FIXED, detached=True),
        lab.check("gone.onnx", test="gone"),
    ]
    for test, fault in {"retried": faults.cut_connection, "crashed": faults.crash}.items():
        lab.phone.script = faults.on_launch(len(lab.phone.launches) + 1, fault)
        results.append(lab.check(test=test, **FIXED))
    results += [lab.check(test=name, **FIXED | _SECOND_SUBJECTS[name]) for name in ("dataset", "state", "alongside")]
    lab.phone.script = lambda launch: faults.wrong_outputs
    results.append(lab.check(test="wrong", **FIXED))
    return json.loads(json.dumps([result.as_dict() for result in results]))
