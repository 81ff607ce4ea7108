"""An operator of onnxruntime-extensions, in both runners."""

import sys

import numpy as np
import pytest

import phonerack
from tests import operators
from tests.project import BRIEF, BRIEF_YAML, verdict_of, word
from tests.rack import assets, extensions

pytestmark = pytest.mark.skipif(assets.ABI != "x86_64", reason="the library is published only for x86_64")
WORDS = np.array(["wake", "word"])
KEYS = {"inputs": "in.npz", "custom_ops": ["libops.so", "ops.aar"]}


def write_aar(project, without=None):
    """As in the AAR of onnxruntime-extensions, the Java binding has the operators too."""
    names = extensions.LIBRARY, "libonnxruntime_extensions4j_jni.so"
    files = {f"jni/x86_64/{name}": extensions.library(without) for name in names}
    return project.write("ops.aar", operators.archive(files))


@pytest.fixture(autouse=True)
def _files(project, _model):
    project.write("m.onnx", operators.upper())
    project.write("in.npz", {"x": WORDS})
    project.write("libops.so", extensions.library())
    write_aar(project)


def assert_runs(device):
    beside = [{"model": "m.onnx", "inputs": "in.npz", "period_ms": 5}]
    assert word(verdict_of(device.check, "m.onnx", **KEYS, **BRIEF, alongside=beside)) == "pass"
    (outputs,) = device.run("m.onnx", [{"x": WORDS}], custom_ops=KEYS["custom_ops"])
    assert list(outputs["y"]) == ["WAKE", "WORD"]


def test_an_operator_runs_on_this_machine(host):
    assert_runs(host)


@pytest.mark.thorough
def test_an_operator_runs_on_a_phone_in_a_profile_and_in_a_detached_job(on_phone, check):
    assert_runs(on_phone)
    result = check(**KEYS, profile=True, detached=True)
    assert word(result) == "pass", result.message
    assert "StringUpper" in str(result.profile)


@pytest.mark.thorough
def test_two_libraries_of_one_domain_are_bad_input(project, host):
    project.write("libagain.so", extensions.library())
    result = verdict_of(host.check, "m.onnx", inputs="in.npz", custom_ops=["libops.so", "libagain.so"], **BRIEF)
    assert (word(result), "register the same domain" in result.message) == ("error/input", True), result.message


@pytest.mark.thorough
def test_a_board_gets_only_the_library_for_its_cpu(project, own_rack):
    board = own_rack.add(binds=[sys.prefix, sys.base_prefix])
    project.write(
        "devices.yaml", f"devices: {{rk: {{kind: linux, serial: '{board.serial}', python: {sys.executable}}}}}"
    )
    project.write("arm/libops.so", operators.elf(operators.AARCH64))
    with phonerack.Rack().open("rk") as device:
        result = device.check("m.onnx", inputs="in.npz", custom_ops=["arm/libops.so", "libops.so"], **BRIEF)
    assert word(result) == "pass"


@pytest.mark.thorough
def test_an_operator_that_only_the_phones_library_lacks_is_named(project, check):
    write_aar(project, without="StringUpper")
    result = check(**KEYS)
    assert word(result) == "fail/model"
    assert "needs the operator ai.onnx.contrib:StringUpper, which is not in ops.aar" in result.message
    assert "The library for this machine has it." in result.message


@pytest.mark.thorough
def test_a_prebuilt_apk_must_have_the_library(project, check):
    for name, flags in {"plain.apk": (), "with.apk": ("--plugin", "ops.aar")}.items():
        assert project.phonerack("build-runner", *flags, "-o", name).status == 0
    assert word(check(**KEYS, runtime={"apk": "with.apk"})) == "pass"
    result = check(**KEYS, runtime={"apk": "plain.apk"})
    assert (word(result), "plain.apk lacks libortextensions.so for x86_64" in result.message) == ("error/input", True)


@pytest.mark.thorough
@pytest.mark.parametrize("device", ["host", "a"])
def test_a_library_that_does_not_load_is_bad_input(project, rack, device):
    project.write("libops.so", operators.elf())
    project.write("ops.aar", operators.archive({"jni/x86_64/libops.so": operators.elf()}))
    project.write("m.slo.yaml", "model: m.onnx\ninputs: in.npz\nproviders: cpu\ncustom_ops: [libops.so, ops.aar]")
    record = project.pytest(f"--devices={device}").record
    assert record["causes"] == ["input"]
    assert f"m.slo.yaml:4: {device} cannot register libops.so" in record["message"]


@pytest.mark.thorough
@pytest.mark.parametrize("device", ["host", "a"])
def test_the_accepted_side_runs_with_the_library_that_the_history_kept(project, rack, device):
    """The new model needs an operator that only the new library has, and the old model one that only the old has."""
    slo = "model: m.onnx\ninputs: in.npz\nproviders: cpu\ncustom_ops: [libops.so, ops.aar]\n"
    project.write("m.slo.yaml", f"{slo}{BRIEF_YAML}regression: {{latency_p50_ms: 10000}}")
    flags = f"--devices={device}", "--slo-history=history"
    assert project.pytest(*flags, "--slo-accept").record["verdict"] == "pass"
    project.write("m.onnx", operators.upper().SerializeToString().replace(b"StringUpper", b"reppUgnirtS"))
    project.write("libops.so", extensions.library(without="StringUpper"))
    write_aar(project, without="StringUpper")
    outcome = project.pytest(*flags)
    assert (outcome.record["verdict"], bool(outcome.record["comparisons"])) == ("pass", True), outcome
