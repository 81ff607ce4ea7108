"""Start-up and the growth of memory, in both runners and with both backends."""

import sys

import pytest

import phonerack
from tests import models, tflite_models
from tests.project import verdict_of, word
from tests.rack import assets
from tests.rack.virtual import zram

LITERT = pytest.mark.skipif(assets.ABI != "x86_64", reason="only x86_64 Android libraries run on a virtual phone")
BRIEF = {"warmup": 1, "runs": 2, "launches": 1, "threads": 1}
LEAK_BYTES, RAM_KB = 10_000, 10_000
# A build of ONNX Runtime's package that leaks in every call, as the recording AAR does with its fault "leak".
LEAKY_PYTHON = f"""#!{sys.executable}
import os, runpy, sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

kept, run = [], onnxruntime.InferenceSession.run
onnxruntime.InferenceSession.run = lambda *arguments: kept.append(os.urandom({LEAK_BYTES})) or run(*arguments)
runpy.run_path(sys.argv[-1], run_name="__main__")
"""


@pytest.fixture(params=["host", "a"], ids=["python", "java"])
def device(request, rack):
    with phonerack.Rack().open(request.param) as opened:
        yield opened


@pytest.fixture
def leaky(project, phone, recording):
    """A runtime that leaks, on a system that is so short of memory that all of the leak is swapped out."""
    phone.set(fault="leak", ram_kb=RAM_KB)
    project.write("leaky-python", LEAKY_PYTHON).chmod(0o755)
    script = f'#!/bin/sh\nram_kb={RAM_KB} LD_PRELOAD={zram()}/zram.so exec {project.dir}/leaky-python "$@"\n'
    python = project.write("swapping-python", script)
    python.chmod(0o755)
    return recording | {"python": str(python)}


def calls_in_second_half(result):
    readings = result.launches[-1]["monitor"]["memory"]
    half_ns = readings[-1]["elapsed_ns"] / 2
    return readings[-1]["runs"] - min(readings, key=lambda one: abs(one["elapsed_ns"] - half_ns))["runs"]


def test_a_leak_of_10_kb_a_call_is_measured_to_within_20_percent_though_it_is_swapped_out(device, leaky):
    keys = BRIEF | {"runtime": leaky, "period_ms": 0.5, "sustain_s": 2}
    result = verdict_of(device.check, "m.onnx", **keys, max={"memory_growth_mb": 1})
    assert word(result) == "fail/slo", result.message
    print(calls_in_second_half(result), "calls leaked", result.memory_growth_mb, "MB")
    assert result.memory_growth_mb == pytest.approx(calls_in_second_half(result) * LEAK_BYTES / 1e6, rel=0.2)
    assert result.launches[0]["peak_rss_bytes"] == RAM_KB * 1024
    assert 5 < result.model_memory_mb < result.peak_memory_mb - 10
    assert result.startup_ms > result.load_ms + result.first_inference_ms


@pytest.mark.thorough
@pytest.mark.parametrize("period_ms", [None, 0.4], ids=["unpaced", "paced"])
@pytest.mark.parametrize("suffix", ["onnx", pytest.param("tflite", marks=LITERT)])
def test_20000_calls_without_a_leak_show_under_2_mb(project, device, suffix, period_ms):
    """At this pace a virtual phone's collector does not run by itself before the middle, so garbage gathers."""
    name = project.write(f"sum.{suffix}", (models if suffix == "onnx" else tflite_models).running_sum()).name
    keys = {"sustain_s": 4}
    if period_ms:
        other = {"model": name, "period_ms": 10, "threads": 1}
        keys = {"sustain_s": 16, "period_ms": period_ms, "state": {"sum": "next"}, "alongside": [other]}
    for _ in range(3):  # a busy machine drops calls, and needs longer to make enough
        result = device.check(name, **BRIEF, **keys, max={"memory_growth_mb": 2})
        if (runs := result.launches[-1]["monitor"]["runs"]) >= 20_000:
            break
        keys["sustain_s"] *= 2
    print(runs, "calls grew by", result.memory_growth_mb, "MB, after a start-up of", result.startup_ms, "ms")
    assert runs >= 20_000
    assert result.startup_ms > result.load_ms + result.first_inference_ms


@pytest.mark.thorough
def test_a_detached_job_finds_the_leak(check, leaky):
    result = check(runtime=leaky, period_ms=1, sustain_s=2, detached=True, max={"memory_growth_mb": 1})
    assert (word(result), result.startup_ms > 0) == ("fail/slo", True), result.message
