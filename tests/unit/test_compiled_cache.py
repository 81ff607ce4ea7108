"""`cache: true`: what counts as proof of a cached load, and how its metric is judged."""

import pytest

from phonerack.errors import InputError
from phonerack.spec.backends import row_for_file_name
from phonerack.subjects.model.backends.litert.backend import LiteRt
from tests import models
from tests.project import word
from tests.scripted import faults

LIMIT = {"cache": True, "max": {"cached_load_ms": 1000}}
COMPARED = {"cache": True, "regression": {"cached_load_ms": 5}}


def on_cache(fault, write=False, after=0):
    """A script with a fault at the launches that write a cache, or at those that read one."""
    return lambda one: fault if one.request.get("cache", {}).get("write") is write and one.number > after else None


def steps(requests):
    return [{True: "write", False: "read", None: "timed"}[one.get("cache", {}).get("write")] for one in requests]


def test_each_launch_that_votes_has_a_cache_of_its_own_and_none_is_left(lab):
    result = lab.check(**LIMIT)
    requests = [launch.request for launch in lab.phone.launches]
    assert word(result) == "pass"
    assert result.cached_load_ms == pytest.approx(result.load_ms / 5, rel=0.1)
    assert steps(requests) == ["write", "read", *["timed", "write", "read"] * len(result.launches)]
    assert len({one["cache"]["name"] for one in requests if "cache" in one}) == len(result.launches) + 1
    assert not lab.phone.caches
    assert result.as_dict()["cache"] == {"kind": "optimised model", "size_bytes": 1000, "placement": None}
    assert word(lab.check(cache=True, max={"cached_load_ms": result.cached_load_ms / 2})) == "fail/slo"


def test_without_the_key_nothing_is_cached(lab):
    assert "cache: true" in lab.check().unavailable["cached_load_ms"]
    assert not any("cache" in launch.request for launch in lab.phone.launches)


def test_a_limit_without_the_key_is_bad_input(lab):
    with pytest.raises(InputError, match=r"m.slo.yaml:3.*'cache: true'"):
        lab.run_file("model: m.onnx\nmax:\n  cached_load_ms: 5\n")


def test_a_provider_without_a_cache_has_no_value(lab):
    lab.phone.providers["xnnpack"] = ()
    reason = "ONNX Runtime has no compiled cache for xnnpack"
    unjudged, judged = lab.check(provider="xnnpack", cache=True), lab.check(provider="xnnpack", **LIMIT)
    assert (word(unjudged), unjudged.unavailable["cached_load_ms"]) == ("pass", reason)
    assert any(reason in warning for warning in unjudged.warnings)
    assert word(judged) == "error/unavailable"
    assert reason in judged.message


def write_nothing(device, transcript):
    transcript.result["cache"]["files"] = {}


def write_again(device, transcript):
    transcript.result["cache"]["files"]["model.onnx"]["modified_ms"] += 1


@pytest.mark.parametrize("after", [0, 2], ids=["at first", "later"])
@pytest.mark.parametrize(
    ("fault", "write", "reason"),
    [
        (write_nothing, True, "wrote no optimised model"),
        (write_again, False, "did not use it"),
        (faults.refusal("load", "disk full"), True, "wrote the cache failed: disk full"),
        (faults.refusal("load", "bad version"), False, "read the cache failed: bad version"),
    ],
)
def test_a_cache_that_was_not_written_or_not_used_gives_no_value(lab, fault, write, reason, after):
    lab.phone.script = on_cache(fault, write, after)
    result = lab.check(**LIMIT)
    assert (word(result), result.metrics.get("cached_load_ms")) == ("error/unavailable", None)
    assert reason in result.message


@pytest.mark.parametrize(
    ("fault", "verdict", "said"),
    [
        (faults.wrong_outputs, "fail/output", "after a load from its optimised model"),
        (faults.crash, "fail/crash", "in the launch that read the compiled cache"),
    ],
)
def test_a_cached_load_that_is_wrong_or_crashes_fails(lab, fault, verdict, said):
    lab.phone.script = on_cache(fault)
    result = lab.check(cache=True)
    assert word(result) == verdict
    assert said in result.message


def test_a_cached_load_that_falls_back_fails(lab):
    def to_cpu(device, transcript):
        transcript.blobs["profile"] = transcript.blobs["profile"].replace(b'"qnn"', b'"cpu"')

    lab.phone.providers["qnn"] = ()
    assert lab.check(provider="qnn", **LIMIT).as_dict()["cache"]["placement"]["cpu_nodes"] == 0
    lab.phone.script = on_cache(to_cpu)
    result = lab.check(provider="qnn", cache=True)
    assert word(result) == "fail/fallback"
    assert "after a load from the compiled cache" in result.message


def test_what_literts_gpu_logs_even_with_an_empty_cache_is_no_proof():
    proof = LiteRt(row_for_file_name("m.tflite")).compiled_cache(None, "gpu").log_text
    assert proof in "I0000 delegate_kernel.cc:866] Initialized InferenceContext from serialized data."
    assert proof not in "I0000 Initializing OpenCL-based API from serialized data."


def test_a_spoiled_cached_load_does_not_count(lab):
    lab.phone.script = faults.on_launch(5, faults.leave_front)
    assert [bool(launch["left_out"]) for launch in lab.check(cache=True, launches=2).launches] == [True, False, False]


def test_a_history_compares_cached_loads_with_a_side_that_was_accepted_without_the_key(lab, project):
    project.write("m.onnx", models.layers(2, 16))
    lab.new_run(history="h", accept=True)
    lab.check()
    lab.new_run(history="h")
    assert word(lab.check(**COMPARED)) == "pass"
    lab.new_run(history="h")
    project.write("m.onnx", models.layers(4, 16))
    result = lab.check(**COMPARED)
    assert word(result) == "fail/regression"
    assert "cached_load_ms" in result.message


def test_a_comparison_that_does_not_name_the_metric_makes_no_cached_loads(lab, project):
    project.write("old.onnx", models.layers(2, 16))
    result = lab.check(cache=True, baseline={"model": "old.onnx"})
    assert steps(launch.request for launch in lab.phone.launches).count("read") == 1 + len(result.launches)


def test_a_detached_job_has_a_cached_load_after_each_timed_launch(lab):
    result = lab.check(**LIMIT, detached=True, launches=2, sustain_s=5)
    (requests,) = lab.phone.jobs.staged.values()
    assert steps(requests) == [*["timed", "write", "read"] * 4, "timed"]
    assert word(result) == "pass"
    assert result.cached_load_ms == pytest.approx(result.load_ms / 5, rel=0.1)
    assert "sustained_slowdown_percent" in result.metrics
