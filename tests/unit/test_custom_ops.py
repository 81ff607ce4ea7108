"""`custom_ops`: which library each device gets, and what is said of one that does not fit."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from phonerack.api import script_origin
from phonerack.devices.android.install import PACKAGE_PREFIX
from phonerack.errors import InputError
from phonerack.spec.runtime import APK_LABEL, Runtime
from phonerack.subjects.model.apk.runner_apk import runner_apk
from phonerack.subjects.model.backends.onnxruntime.qnn import QNN_PLUGINS
from phonerack.subjects.model.custom_ops.in_apk import operator_libraries, require_in_apk
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.protocol.request import PROTOCOL
from phonerack.subjects.model.subject import ModelSubject
from phonerack.support.progress import silent
from tests import operators, tflite_models
from tests.operators import AARCH64, RISCV, archive, elf
from tests.project import word

ARM64, ARM32 = "arm64-v8a", "armeabi-v7a"
BOTH = ["libops.so", "ops.aar"]


@pytest.fixture(autouse=True)
def _files(lab, project):
    project.write("libops.so", elf(RISCV))
    project.write("ops.aar", archive({f"jni/{ARM64}/libops.so": elf(AARCH64)}))
    project.write("runtime.aar", archive({f"jni/{abi}/libonnxruntime.so": b"" for abi in (ARM64, ARM32)}))
    project.write("upper.onnx", operators.upper())
    project.write("in.npz", {"x": np.array(["a", "b"])})


def subject_of(provider="cpu", **keys):
    return ModelSubject.of(make_case("m", {"model": "m.onnx"} | keys, script_origin()), provider, Runtime())


def result_of(lab, custom_ops, device="phone", model="m.onnx", more=""):
    text = f"model: {model}\nproviders: cpu\ncustom_ops: {custom_ops}\nlaunches: 1\n{more}"
    return lab.run_file(text, device)["m-cpu"]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("gone.so", None, "the library gone.so does not exist"),
        ("gone.aar", None, "the AAR gone.aar does not exist"),
        ("ops.aar", b"PK", "the AAR ops.aar is cut short"),
        ("ops.jar", archive({"a": b""}), "ops.jar is not a shared library"),
        ("libops.so", elf(symbol="RegisterCustomOpsLater"), "libops.so does not export RegisterCustomOps"),
        ("libops.so", elf(is_defined=False), "libops.so does not export RegisterCustomOps"),
        ("libops.so", elf()[:100], "libops.so does not export RegisterCustomOps"),
    ],
    ids=["missing", "missing-aar", "cut-aar", "jar", "other-symbol", "imported", "cut"],
)
def test_a_file_that_no_device_could_use_is_refused_with_its_line(lab, project, name, content, said):
    if content:
        project.write(name, content)
    result = result_of(lab, f"\n- org.example:ops:1\n- {name}")
    assert (word(result), lab.phone.launches) == ("error/input", [])
    assert f"m.slo.yaml:5: {said}" in result.message


def test_a_tflite_model_cannot_have_the_key(lab, project):
    project.write("m.tflite", tflite_models.two_signatures())
    result = result_of(lab, "ops.aar", model="m.tflite")
    assert (word(result), "m.slo.yaml:3: only ONNX models" in result.message) == ("error/input", True)


@pytest.mark.parametrize(
    ("device", "said"),
    [
        ("phone", "has no AAR"),
        ("host", "libops.so is for Linux riscv64"),
        ("board", "which is Linux armv7l. libops.so"),
    ],
)
def test_a_device_for_which_no_library_was_built_is_bad_input(lab, device, said):
    lab.board.info = replace(lab.board.info, abis=("armv7l",))
    result = result_of(lab, "libops.so", device)
    assert (word(result), "m.slo.yaml:3: " in result.message, said in result.message) == ("error/input", True, True)


def test_a_board_is_asked_to_register_only_the_library_for_its_cpu(lab, project):
    arm = project.write("arm/libops.so", elf(AARCH64))
    lab.board.info = replace(lab.board.info, abis=("aarch64",))
    result = result_of(lab, "[libops.so, arm/libops.so, ops.aar]", "board")
    request = lab.board.launches[0].request
    assert (request["custom_ops"], request["side_files"]) == ([str(arm)], [str(arm)])
    assert word(result) == "error/input"  # it is made up, so the real runtime refuses it
    assert "m.slo.yaml:3: board cannot register libops.so" in result.message


def test_a_model_that_needs_a_library_points_to_the_key(lab):
    result = lab.check("upper.onnx", inputs="in.npz")
    assert word(result) == "fail/model"
    assert "ai.onnx.contrib:StringUpper. Name their libraries under 'custom_ops'" in result.message


def test_the_operator_that_a_library_lacks_is_named(lab):
    result = result_of(lab, "ops.aar", model="upper.onnx", more="inputs: in.npz")
    assert word(result) == "fail/model"
    assert "needs the operator ai.onnx.contrib:StringUpper, which is not in ops.aar" in result.message
    assert "this machine has it" not in result.message


def test_a_changed_library_changes_the_fingerprint_where_it_is_used(project):
    def changed_by(name, content):
        before = {kind: subject_of(custom_ops=BOTH).fingerprint(kind) for kind in ("android", "host")}
        project.write(name, content)
        return [kind for kind, old in before.items() if subject_of(custom_ops=BOTH).fingerprint(kind) != old]

    assert changed_by("ops.aar", archive({"new": b""})) == ["android"]
    assert changed_by("libops.so", elf(AARCH64)) == ["android", "host"]


def test_the_aars_go_into_the_runner_of_every_model_beside_qnns_own():
    subject = subject_of("qnn", custom_ops="org.example:ops:1", alongside=[{"model": "m.onnx"}])
    assert subject.runtime.plugins == (*QNN_PLUGINS, "org.example:ops:1")
    assert (subject.others[0].runtime, subject.others[0].workload.custom_ops.aars) == (
        subject.runtime,
        ("org.example:ops:1",),
    )


@pytest.mark.parametrize("source", ["against", "history"])
def test_the_old_side_has_the_old_libraries(lab, project, source):
    keys = {"custom_ops": BOTH, "alongside": [{"model": "m.onnx"}]}
    old = [Path(name).read_bytes() for name in BOTH]
    if source == "history":
        lab.new_run(history="h", accept=True)
        lab.check(**keys)
    lab.new_run(**{"history": "h"} if source == "history" else {"against": lab.commit()})
    new = [elf(RISCV) + b"new", archive({"new": b""})]
    for name, content in zip(BOTH, new, strict=True):
        project.write(name, content)
    lab.phone.installs.clear()
    assert word(lab.check(**keys)) == "pass"
    seen = {
        tuple(Path(path).read_bytes() for path in (*work.custom_ops.libraries, *work.custom_ops.aars, *runtime.plugins))
        for runtime, work in lab.phone.installs
    }
    assert seen == {(*old, old[1]), (*new, new[1])}


def on_a_64_bit_phone(**runtime):
    subject = subject_of(custom_ops="ops.aar", runtime=runtime or {"aar": "runtime.aar"})
    return subject, operator_libraries(
        subject.workload.custom_ops, subject.workload.backend, subject.runtime, (ARM64, ARM32), silent
    )


@pytest.mark.parametrize(
    ("exporting", "registered"),
    [
        (["libops.so"], ["libops.so"]),
        (["libops.so", "libops_jni.so"], ["libops.so"]),
        (["libops_jni.so"], ["libops_jni.so"]),
        (["libmore.so", "libops.so"], ["libmore.so", "libops.so"]),
    ],
)
def test_only_the_libraries_of_an_aar_that_have_operators_of_their_own_are_registered(project, exporting, registered):
    files = {name: elf(AARCH64, is_defined=name in exporting) for name in ("libmore.so", "libops.so", "libops_jni.so")}
    project.write("ops.aar", archive({f"jni/{ARM64}/{name}": content for name, content in files.items()}))
    assert [library.name for library in on_a_64_bit_phone()[1]] == registered


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (
            {f"jni/{ARM32}/libops.so": elf()},
            "the phone runs arm64-v8a, but the AAR ops.aar has libraries only for arme",
        ),
        ({"classes.jar": b""}, "has no jni/ABI/NAME.so"),
        ({f"jni/{ARM64}/libops.so": elf(symbol="main")}, "no library for arm64-v8a in the AAR ops.aar exports"),
    ],
    ids=["32-bit", "empty", "no-operators"],
)
def test_an_aar_that_does_not_fit_the_phone_is_refused(project, files, said):
    project.write("ops.aar", archive(files))
    with pytest.raises(InputError, match=said):
        on_a_64_bit_phone()


@pytest.mark.parametrize(("name", "said"), [("libother.so", "lacks"), ("libops.so", "has another build of")])
def test_a_prebuilt_apk_must_have_the_very_library(project, name, said):
    label = json.dumps({"package": f"{PACKAGE_PREFIX}0", "protocol": PROTOCOL, "backend": "onnxruntime"})
    project.write("runner.apk", archive({APK_LABEL: label, f"lib/{ARM64}/{name}": b"older"}))
    subject, libraries = on_a_64_bit_phone(apk="runner.apk")
    with pytest.raises(InputError, match=f"runner.apk {said} libops.so for {ARM64}.*--plugin ops.aar"):
        require_in_apk(libraries, runner_apk(subject.workload.backend, subject.runtime, silent), "here")
