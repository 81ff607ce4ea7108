"""What arm64 computes, under qemu, against this machine's reference."""

import numpy as np
import pytest

import phonerack
from tests import models, tflite_models
from tests.project import verdict_of, word
from tests.rack import arm, assets

pytestmark = pytest.mark.thorough
AARCH64 = 183
ONCE = {"warmup": 0, "runs": 1, "launches": 1, "threads": 1, "timeout_s": 300}
EXACT = ONCE | {"tolerance": {"rtol": 0, "atol": 0}}
AS_ON_ARM = {"session_config": {"session.x64quantprecision": 1}}
RUN_PLAINLY = """
import numpy, onnxruntime
(y,) = onnxruntime.InferenceSession("int8.onnx").run(None, dict(numpy.load("x.npz")))
numpy.savez("y.npz", y=y)
"""
GRANULARITIES = pytest.mark.parametrize("per_channel", [False, True], ids=["per-tensor", "per-channel"])


def write_quantised_cnn(project, per_channel):
    """Writes int8.onnx. Its weights use all eight bits, so the sum of two products can overflow 16."""
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        images = iter(np.random.RandomState(0).uniform(-1, 1, (8, 1, 4, 8, 8)).astype("f"))

        def get_next(self):
            return next(({"x": image} for image in self.images), None)

    source = project.write("float.onnx", models.cnn(["Relu"] * 3))
    quantization.quantize_static(source, project.dir / "int8.onnx", Samples(), per_channel=per_channel)


@pytest.fixture
def arm_phone(request, project, own_rack):
    phone = arm.add_phone(own_rack, getattr(request, "param", arm.CORE))
    project.write("devices.yaml", f"devices: {{arm: {{serial: '{phone.serial}'}}}}")
    return phone


def machines_installed(phone, result):
    """The ELF machine of each of the runner's libraries, as the phone has them."""
    folder = phone.peek(f"/data/app/{result.as_dict()['runtime']['runner']}/lib")
    return {int.from_bytes(path.read_bytes()[18:20], "little") for path in folder.glob("*.so")}


@GRANULARITIES
def test_a_quantised_cnn_is_exact_in_the_python_runner(project, host, per_channel):
    write_quantised_cnn(project, per_channel)
    # The device is still this x86 machine, whose reference is made with the test's own value of the key.
    result = host.check("int8.onnx", **EXACT, **AS_ON_ARM, runtime=arm.host_runtime(project)).as_dict()
    assert (result["model"]["precision"], result["runtime"]["folder"]) == (
        "quantised",
        str(arm.arm64_wheels() / "site/onnxruntime"),
    )


@GRANULARITIES
def test_a_cpu_without_vnni_equals_arm_only_with_the_key_that_references_get(project, host, per_channel):
    """This machine may have VNNI, and would then equal Arm whatever the key."""
    write_quantised_cnn(project, per_channel)
    project.write("x.npz", {"x": np.random.RandomState(1).uniform(-1, 1, (1, 4, 8, 8)).astype("f")})
    assets.run(arm.host_runtime(project)["python"], "-c", RUN_PLAINLY, cwd=project.dir)
    keys = EXACT | {"inputs": "x.npz", "expected": "y.npz", "runtime": arm.runtime_without_vnni(project)}
    assert word(verdict_of(host.check, "int8.onnx", **keys, **AS_ON_ARM)) == "pass"
    assert word(verdict_of(host.check, "int8.onnx", **keys)) == "fail/output"


def test_quantised_cnns_are_exact_on_an_arm_phone(project, arm_phone):
    with phonerack.Rack().open("arm") as device:
        for per_channel in False, True:
            write_quantised_cnn(project, per_channel)
            result = device.check("int8.onnx", "cpu", **EXACT)
            assert result.as_dict()["model"]["precision"] == "quantised"
    assert machines_installed(arm_phone, result) == {AARCH64}


def test_litert_runs_its_arm_libraries_with_xnnpack(project, arm_phone):
    project.write("int8.tflite", tflite_models.cnn(is_int8=True))
    with phonerack.Rack().open("arm") as device:
        result = device.check("int8.tflite", "xnnpack", **ONCE)
    assert (result.partitions, result.cpu_fallback_nodes) == (1, 0)
    assert machines_installed(arm_phone, result) == {AARCH64}


@pytest.mark.parametrize("arm_phone", [arm.BFLOAT16_CORE], indirect=True)
def test_the_scale_that_bfloat16_drops_in_1_29_is_caught(project, arm_phone):
    """The runtime fuses a MatMul with the scale after it, as in attention, and its bfloat16 kernel ignores that."""
    weights = {"w": np.random.RandomState(0).normal(size=(64, 64)).astype("f"), "scale": np.float32(0.125)}
    ends = [models.value("x", (16, 64))], [models.value("y", (16, 64))]
    scaled = [models.node("MatMul", ["x", "w"], ["product"]), models.node("Mul", ["product", "scale"], ["y"])]
    project.write("scaled.onnx", models.model(scaled, *ends, weights))
    project.write("plain.onnx", models.model([models.node("MatMul", ["x", "w"], ["y"])], *ends, {"w": weights["w"]}))
    keys = ONCE | {"runtime": {"aar": str(assets.desktop_aar("1.29.0"))}}
    bfloat16 = {"session_config": {"mlas.enable_gemm_fastmath_arm64_bfloat16": 1}}
    with phonerack.Rack().open("arm") as device:
        wrong = verdict_of(device.check, "scaled.onnx", **keys, **bfloat16)
        assert word(wrong) == "fail/output"
        assert "output 'y'" in wrong.message
        assert word(verdict_of(device.check, "scaled.onnx", **keys)) == "pass"
        assert word(verdict_of(device.check, "plain.onnx", **keys, **bfloat16)) == "pass"
