"""Models as they are published, and whether following a message about one leads anywhere."""

import io
import zipfile

import numpy as np
import pytest
from onnx import helper

from phonerack.api import script_origin
from phonerack.subjects.model.backends.models import explain_load, find_model
from phonerack.subjects.model.files.arrays import to_array, to_tensor
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.protocol.values import decode, encode
from phonerack.subjects.model.subject import prepare
from phonerack.subjects.model.workloads.generate.decoder import is_decoder
from tests import models, tflite_models
from tests.decoders import decoder
from tests.models import INT64, node, value
from tests.project import word
from tests.scripted import faults

GENERATE = {"prompt_tokens": 2, "new_tokens": 2}


def test_a_model_and_its_data_may_be_links_into_one_folder(lab, project):
    models.save_external(models.layers(1, 4), project.dir / "blobs/m.onnx")
    (project.dir / "snapshot").mkdir()
    for name, blob in {"m.onnx": "1111", "weights.bin": "2222"}.items():
        (project.dir / "blobs" / name).rename(project.dir / "blobs" / blob)
        (project.dir / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    assert word(lab.check("snapshot/m.onnx")) == "pass"
    (project.dir / "blobs/2222").rename(project.dir / "elsewhere")
    (project.dir / "blobs/2222").symlink_to("../elsewhere")
    assert "outside the model's folder" in lab.check("snapshot/m.onnx").message


@pytest.mark.parametrize("padding", [b"", b"\0\0"])
def test_a_bundle_lists_its_models(lab, project, padding):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as bundle:
        bundle.writestr("detector.tflite", tflite_models.unary("ABS"))
    result = lab.check(project.write("m.task", padding + content.getvalue()))
    assert (word(result), "holds detector.tflite. Unzip it" in result.message) == ("error/input", True)


def test_an_operator_that_only_xnnpack_has_is_not_to_be_replaced(project):
    project.write("m.tflite", tflite_models.unary("MaxUnpooling2D"))
    said = explain_load(find_model("m.tflite", "test"), "unresolved custom op", "2.3.0")
    assert ("'providers: [xnnpack]'" in said, "Replace" in said) == (True, False)


def test_operators_for_x86_are_a_warning_but_their_opset_alone_is_not(lab, project):
    model = models.square()
    model.opset_import.append(helper.make_opsetid("com.microsoft.nchwc", 1))
    assert lab.check(project.write("listed.onnx", model)).warnings == []
    model.graph.node[0].domain = "com.microsoft.nchwc"
    assert "Arm phones may not load" in lab.check(project.write("x86.onnx", model)).warnings[0]


def test_a_decoder_without_generate_is_offered_it(lab, project):
    result = lab.check(project.write("d.onnx", decoder(layers=1)))
    assert (word(result), "'generate: {" in result.message) == ("error/input", True)


def test_too_many_tokens_are_blamed_on_their_keys(project):
    project.write("d.onnx", decoder(layers=1))
    keys = {"model": "d.onnx", "generate": {"prompt_tokens": 60, "new_tokens": 9}}
    advice = prepare(make_case("d", keys, script_origin())).rejection_advice()
    assert advice == "It has 64 positions, and 'generate' needs 68. Lower 'prompt_tokens' or 'new_tokens'."


@pytest.mark.parametrize(
    "more",
    [
        value("inputs_embeds", (1, "n", 8)),
        value("cache_position", ("n",), INT64),
        value("past_key_values.0.encoder.key", (1, "n", 8)),
        value("past_conv.0", ("batch_size", 8, 3)),
        value("num_logits_to_keep", (2, 2), INT64),
    ],
    ids=lambda more: more.name,
)
def test_another_kind_of_decoder_is_called_unsupported_and_is_not_offered_generate(lab, project, more):
    model = decoder(layers=1)
    model.graph.input.append(more)
    model.graph.output.append(value("present_conv.0"))
    result = lab.check(project.write("d.onnx", model), generate=GENERATE)
    assert word(result) == "error/input"
    assert ("not supported" in result.message, "To time one step" in result.message) == (True, True)
    assert "Export" not in result.message
    assert not is_decoder(find_model("d.onnx", "test"))


def spoiling(name):
    def spoil(device, transcript):
        if "outputs" in transcript.blobs:
            sets = [one | {name: to_tensor(to_array(one[name])[::-1])} for one in decode(transcript.blobs["outputs"])]
            transcript.blobs["outputs"] = encode(sets)

    return spoil


def test_an_output_that_amplifies_rounding_is_an_error_unless_another_is_wrong_too(lab, project):
    nodes = [node("Mul", ["x", "turns"], ["phase"]), node("Sin", ["phase"], ["wave"])]
    outputs = [value("wave", (64,)), value("phase", (64,))]
    project.write("m.onnx", models.model(nodes, [value("x", (64,))], outputs, {"turns": np.float32(1e7)}))
    lab.phone.script = lambda launch: spoiling("wave")
    result = lab.check()
    assert word(result) == "error/input"
    assert "'wave' is too sensitive to rounding" in result.message
    assert "tolerance" not in result.message
    lab.phone.script = lambda launch: faults.wrong_outputs
    assert word(lab.check()) == "fail/output"
