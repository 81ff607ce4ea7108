"""What is said of QNN's hardware, and which files belong to a precompiled model."""

import importlib
from dataclasses import replace

import flatbuffers
import pytest

from phonerack.errors import InputError
from phonerack.subjects.model.backends.models import find_model, read_graph
from phonerack.subjects.model.backends.onnxruntime.onnx_file import without_weights
from phonerack.subjects.model.backends.onnxruntime.ort_file import read_ort
from tests import models
from tests.project import BRIEF, word


@pytest.mark.parametrize(
    ("abi", "options", "asked_for", "recorded", "ran_on"),
    [
        ("arm64-v8a", {}, "npu", "npu", None),
        ("aarch64", {"backend_path": "/opt/cpu/libQnnHtp.so"}, "npu", "npu", None),
        ("arm64-v8a", {"backend_type": "gpu"}, "gpu", "gpu", None),
        ("x86_64", {}, "npu", "simulator", "QNN's HTP simulator"),
        ("AMD64", {"backend_path": r"C:\gpu\QnnHtp.dll"}, "npu", "simulator", "QNN's HTP simulator"),
        ("arm64-v8a", {"backend_type": "cpu"}, "cpu", "cpu", "QNN's CPU backend"),
        ("arm64-v8a", {"backend_path": "libQnnCpu.so"}, "cpu", "cpu", "QNN's CPU backend"),
        ("arm64-v8a", {"backend_type": "saver"}, "", "unknown", "QNN's backend 'saver'"),
    ],
)
def test_only_an_npu_is_called_one(lab, abi, options, asked_for, recorded, ran_on):
    lab.phone.info = replace(lab.phone.info, abis=(abi,))
    lab.phone.providers["qnn"] = ()
    result = lab.check(provider="qnn", provider_options=options, **BRIEF)
    record = result.as_dict()
    assert (word(result), record["session"]["hardware"]) == ("pass", recorded)
    assert {launch.request["hardware"] for launch in lab.phone.launches} == {asked_for}
    said = [warning.partition(", not on an NPU")[0] for warning in record["warnings"] if "NPU" in warning]
    assert said == ([f"qnn on phone ran on {ran_on}"] if ran_on else [])


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("htp_performance_mode: Burst", ""),
        ("enable_htp_fp16_precision: true", ""),
        ("htp_performance_mode: brust", "qnn has no htp_performance_mode 'brust'. Did you mean 'burst'?"),
        (
            "htp_performence_mode: burst",
            "qnn has no option 'htp_performence_mode'. Did you mean 'htp_performance_mode'",
        ),
        ("backend_type: GPU", "qnn has no backend_type 'GPU'"),
        ("htp_arch: v75", "qnn's htp_arch is a whole number"),
    ],
)
def test_an_option_that_qnn_would_ignore_is_bad_input(lab, option, said):
    lab.phone.providers["qnn"] = ()
    (result,) = lab.run_file(f"model: m.onnx\nproviders: qnn\nprovider_options:\n  {option}\n").values()
    assert word(result) == ("error/input" if said else "pass")
    assert result.message.startswith(f"m.slo.yaml:4: {said}" if said else "")


def test_a_provider_that_did_not_start_is_not_said_to_have_run(lab):
    lab.phone.info = replace(lab.phone.info, abis=("x86_64",))
    result = lab.check(provider="qnn", **BRIEF)
    assert word(result) == "fail/fallback"
    assert not any("ran on" in warning for warning in result.as_dict()["warnings"])


def write_precompiled(project, **attributes):
    node = models.node("EPContext", ["x"], ["y"], domain="com.microsoft", source="QNNExecutionProvider", **attributes)
    return project.write("compiled.onnx", models.model([node], [models.value("x")], [models.value("y")]))


def test_a_context_file_is_staged_sized_and_fingerprinted(lab, project):
    path = write_precompiled(project, embed_mode=0, ep_cache_context="contexts/qnn.bin")
    context = project.write("contexts/qnn.bin", b"first")
    first = find_model(str(path), "here")
    first_sha256 = first.sha256
    assert first.size_bytes == path.stat().st_size + 5
    lab.check("compiled.onnx", check_outputs=False, **BRIEF)
    assert lab.phone.launches[0].request["side_files"] == [str(context)]
    context.write_bytes(b"another")
    assert find_model(str(path), "here").sha256 != first_sha256


@pytest.mark.parametrize(
    ("location", "problem"),
    [
        ("absent.bin", "absent.bin, is missing"),
        ("empty.bin", "is empty"),
        ("../qnn.bin", "is outside the model's folder"),
        (b"\xff.bin", "the name of its precompiled context's file is not text"),
    ],
)
def test_a_context_file_that_cannot_load_is_refused(project, location, problem):
    project.write("empty.bin", b"")
    with pytest.raises(InputError, match=problem):
        find_model(str(write_precompiled(project, embed_mode=0, ep_cache_context=location)), "here")


@pytest.mark.parametrize("attributes", [{}, {"embed_mode": 1}, {"embed_mode": 0, "main_context": 0}])
def test_an_embedded_or_shared_context_names_no_file(project, attributes):
    assert read_graph(write_precompiled(project, ep_cache_context="qnn.bin", **attributes)).side_files == {}


def test_an_embedded_context_is_not_read_into_memory(project):
    path = write_precompiled(project, ep_cache_context=b"\xff" * 1_000_000)
    assert len(without_weights(path)) < 1000
    assert [node.op for node in read_graph(path).nodes] == ["EPContext"]


def ort_table(builder, table, **fields):
    """Adds a table of the .ort format. Each field is text, a number, a table, or a list of tables."""
    importlib.import_module("onnxruntime.tools.ort_format_model")  # it puts the schema on the import path
    schema = importlib.import_module(f"ort_flatbuffers_py.fbs.{table}")
    for name, value in fields.items():
        if isinstance(value, str):
            fields[name] = builder.CreateString(value)
        elif isinstance(value, list):
            builder.StartVector(4, len(value), 4)
            for item in reversed(value):
                builder.PrependUOffsetTRelative(item)
            fields[name] = builder.EndVector()
    schema.Start(builder)
    for name, value in fields.items():
        getattr(schema, f"Add{name}")(builder, value)
    return schema.End(builder)


@pytest.mark.parametrize(("embed_mode", "files"), [(0, ["qnn.bin"]), (1, [])])
def test_an_ort_file_names_its_context_file_too(project, embed_mode, files):
    builder = flatbuffers.Builder()
    attributes = [
        ort_table(builder, "Attribute", Name="embed_mode", I=embed_mode),
        ort_table(builder, "Attribute", Name="ep_cache_context", S="qnn.bin"),
    ]
    node = ort_table(builder, "Node", OpType="EPContext", Domain="com.microsoft", Attributes=attributes)
    model = ort_table(builder, "Model", Graph=ort_table(builder, "Graph", Nodes=[node]))
    builder.Finish(ort_table(builder, "InferenceSession", OrtVersion="6", Model=model))
    assert list(read_ort(project.write("compiled.ort", bytes(builder.Output()))).side_files) == files
