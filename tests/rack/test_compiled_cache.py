"""A load from the real runtimes' caches, in both runners."""

import onnx
import pytest

import phonerack
from tests import models, tflite_models
from tests.project import BRIEF, verdict_of, word
from tests.rack import assets

LITERT = pytest.mark.skipif(assets.ABI != "x86_64", reason="only x86_64 Android libraries run on a virtual phone")
CACHED = BRIEF | {"cache": True, "launches": 1, "max": {"cached_load_ms": 60_000}}


@pytest.fixture(params=["host", pytest.param("a", marks=pytest.mark.thorough)], ids=["python", "java"])
def device(request):
    if request.param != "host":
        request.getfixturevalue("rack")
    with phonerack.Rack().open(request.param) as opened:
        yield opened


def test_an_optimised_model_with_external_data_is_written_read_and_removed(project, device, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    onnx.save(models.layers(2, 64), project.dir / "big.onnx", save_as_external_data=True, location="big.data")
    (launch,) = device.check("big.onnx", **CACHED).launches
    assert set(launch["cached"]["cache"]["files"]) == {"model.onnx", "model.data"}
    assert launch["cached"]["outputs_sha256"] == launch["outputs_sha256"]
    assert not list(tmp_path.glob("phonerack-compiled-*"))


@LITERT
@pytest.mark.thorough
@pytest.mark.parametrize(("model", "keys"), [("cnn", {}), ("running_sum", {"state": {"sum": "next"}})])
def test_xnnpack_maps_its_weight_cache(project, device, model, keys):
    project.write("m.tflite", getattr(tflite_models, model)())
    result = device.check("m.tflite", "xnnpack", **CACHED, **keys)
    assert result.launches[0]["cached"]["cache"]["mapped"] == ["weights.xnnpack"]
    assert result.as_dict()["cache"]["placement"]["cpu_nodes"] == 0


@LITERT
@pytest.mark.thorough
def test_a_model_that_xnnpack_takes_in_part_needs_a_runner_that_can_count_the_rest(project, device, request):
    project.write("m.tflite", tflite_models.cnn(between="SIGN"))
    result = verdict_of(device.check, "m.tflite", "xnnpack", **CACHED)
    if request.node.callspec.id == "python":
        assert (word(result), "but not how many" in result.message) == ("error/unavailable", True)
    else:
        assert (word(result), result.as_dict()["cache"]["placement"]["cpu_nodes"]) == ("pass", 1)


@pytest.mark.thorough
def test_a_detached_job_measures_cached_loads_and_leaves_no_cache(check, rack):
    result = check(cache=True, detached=True, launches=2, max={"cached_load_ms": 60_000})
    assert word(result) == "pass", result.message
    assert [bool(launch["cached"]["cache"]["files"]) for launch in result.launches] == [True, True]
    assert list(rack.dir.rglob("cache/compiled"))
    assert not list(rack.dir.rglob("cache/compiled/*"))
