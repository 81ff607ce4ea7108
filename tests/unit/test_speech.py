"""`generate.encoder`, and which kinds of decoder can generate."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from phonerack.api import script_origin
from phonerack.cli import main
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.backends.models import find_model
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.subject import ModelSubject
from phonerack.subjects.model.workloads.generate.decoder import why_unsupported
from tests import models, tflite_models
from tests.decoders import FEATURES, WIDTH, decoder, encoder, speech_decoder, tokens_of, transcribed, with_state
from tests.models import INT64, value
from tests.operators import RISCV, elf
from tests.project import word

PROMPT = [5, 96, 0]
AUDIO = np.random.RandomState(0).normal(size=(1, FEATURES, 6)).astype("f")
LENGTHS = {"prompt_tokens": 3, "new_tokens": 8}
SEEDED = {"generate": LENGTHS | {"encoder": "e.onnx"}, "shapes": {"frames": 6}}
GIVEN = {"generate": SEEDED["generate"], "inputs": "speech.npz"}
SLO = "model: d.onnx\nshapes: {frames: 6}\ngenerate:\n  prompt_tokens: 3\n  new_tokens: 8\n  encoder: e.onnx\n"


@pytest.fixture(autouse=True)
def _files(project):
    project.write("d.onnx", speech_decoder())
    project.write("e.onnx", encoder())
    project.write("speech.npz", {"input_ids": np.array([PROMPT]), "input_features": AUDIO})


def subject_of(keys):
    return ModelSubject.of(make_case("d", {"model": "d.onnx"} | keys, script_origin()), "cpu", Runtime())


def test_the_tokens_are_a_plain_loops_and_depend_on_the_audio(lab, project):
    record = lab.check("d.onnx", **GIVEN).as_dict()
    assert (record["verdict"], record["generate"]["encoder"]["name"]) == ("pass", "e.onnx")
    assert record["generate"]["tokens"] == transcribed("e.onnx", "d.onnx", AUDIO, PROMPT, 8)
    assert record["generate"]["tokens"] != transcribed("e.onnx", "d.onnx", -AUDIO, PROMPT, 8)
    size_bytes = sum((project.dir / name).stat().st_size for name in ("d.onnx", "e.onnx"))
    assert record["metrics"]["model_size_mb"] == pytest.approx(size_bytes / 1e6, rel=0.01)


def test_a_decoder_with_a_fixed_state_and_a_count_of_logits_generates(lab, project):
    project.write("s.onnx", with_state(decoder()))
    project.write("plain.onnx", decoder())
    project.write("prompt.npz", {"input_ids": np.array([PROMPT])})
    tokens = lab.check("s.onnx", generate=LENGTHS, inputs="prompt.npz").as_dict()["generate"]["tokens"]
    assert tokens == tokens_of("s.onnx", PROMPT, 8) != tokens_of("plain.onnx", PROMPT, 8)


def test_the_fingerprint_follows_the_encoders_content_and_not_its_name(lab, project):
    project.write("same.onnx", encoder())
    project.write("other.onnx", encoder(seed=1))
    first, same, other = (
        subject_of(SEEDED | {"generate": LENGTHS | {"encoder": name}}).fingerprint("android")
        for name in ("e.onnx", "same.onnx", "other.onnx")
    )
    assert first == same != other


@pytest.mark.parametrize("old_side", ["history", "merge base"])
def test_a_slower_encoder_is_a_regression_and_its_operators_are_named(lab, project, old_side):
    models.save_external(encoder(), project.dir / "e.onnx")
    if old_side == "history":
        lab.new_run(history="h", accept=True)
        assert word(lab.run_file(SLO + "providers: cpu")["m-cpu"]) == "pass"
        lab.new_run(history="h")
    else:
        project.write("m.slo.yaml", SLO + "providers: cpu")
        lab.new_run(against=lab.commit())
    (project.dir / "weights.bin").unlink()
    project.write("e.onnx", encoder(layers=20))
    result = lab.run_file()["m-cpu"]
    assert (word(result), "first_token_ms" in result.message) == ("fail/regression", True), result.message


def test_a_provider_must_take_nodes_of_the_encoder_too(lab):
    lab.phone.providers["xnnpack"] = ("Einsum", "Tanh")
    result = lab.check("d.onnx", **SEEDED, provider="xnnpack")
    assert (word(result), "took no node of e.onnx" in result.message) == ("fail/fallback", True)
    lab.phone.providers["xnnpack"] = ("Tanh", "Neg")
    placement = lab.check("d.onnx", **SEEDED, provider="xnnpack").as_dict()["placement"]
    assert placement["cpu_operators"] == {"Tanh": 1, "Neg": 1}


def test_a_detached_job_at_a_pace_has_the_encoder(lab):
    assert word(lab.check("d.onnx", **SEEDED, detached=True, period_ms=500)) == "pass"
    (requests,) = lab.phone.jobs.staged.values()
    assert requests[0]["period_ns"] == 500_000_000
    assert requests[0]["attachments"][requests[0]["generate"]["encoder"]["attachment"]].endswith("e.onnx")


def test_libraries_of_operators_are_attached_beside_the_encoder(lab, project):
    library = project.write("libops.so", elf(RISCV))
    attached = subject_of(SEEDED | {"custom_ops": "libops.so"}).workload.attachments()
    assert {path.name for path in attached.values()} == {library.name, "e.onnx"}


def test_a_half_precision_encoder_sets_the_precision(lab, project):
    half = encoder()
    half.graph.initializer.append(numpy_helper.from_array(np.ones(1, "float16"), "half"))
    project.write("e.onnx", half)
    assert subject_of(SEEDED).workload.coarsest_model.facts.precision == "half"


def of_text():
    proto = encoder()
    proto.graph.input.append(value("input_ids", (1, "n"), INT64))
    return proto


def of_half_precision():
    proto = encoder()
    proto.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT16
    return proto


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (models.square, "has no output 'last_hidden_state'"),
        (lambda: encoder(width=WIDTH + 1), "Name two files of one export"),
        (of_half_precision, "Name two files of one export"),
        (of_text, "is a kind of encoder that is not supported"),
        (lambda: tflite_models.unary("ABS"), "Name the encoder's ONNX export"),
    ],
)
def test_an_encoder_that_does_not_fit_is_refused_at_its_line(lab, project, make, said):
    project.write("e.onnx", make())
    result = lab.run_file(SLO)["m-cpu"]
    assert (word(result), "m.slo.yaml:6" in result.message, said in result.message) == ("error/input", True, True)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"generate": LENGTHS}, "'encoder: encoder_model.onnx'"),
        ({"generate": LENGTHS | {"encoder": "gone.onnx"}}, "gone.onnx"),
        ({"model": "plain.onnx"}, "Remove 'encoder'"),
        ({"cache": True}, "Remove 'cache'"),
        ({"shapes": {}}, "shapes: {frames: N}"),
        ({"shapes": {"input_feature": [1, 8, 6]}}, "Did you mean 'input_features'"),
        ({"shapes": {"input_features": [2, 8, 6]}}, "a batch of one"),
        ({"inputs": "prompt.npz"}, "lacks the input 'input_features'"),
        ({"inputs": "audio.npz"}, "must have 'input_ids'"),
    ],
)
def test_bad_input(lab, project, keys, said):
    project.write("plain.onnx", decoder(layers=1))
    project.write("prompt.npz", {"input_ids": np.array([PROMPT])})
    project.write("audio.npz", {"input_features": AUDIO})
    result = lab.check(**{"model": "d.onnx"} | SEEDED | keys)
    assert (word(result), said in result.message) == ("error/input", True), result.message


def test_half_of_a_merged_decoder_is_sent_to_the_merged_one(project):
    proto = speech_decoder()
    del proto.graph.input[-2], proto.graph.output[-1]  # as in decoder_with_past_model.onnx
    assert "decoder_model_merged.onnx" in why_unsupported(find_model(project.write("p.onnx", proto).name, "test"))


def test_init_writes_a_starter_that_passes(lab, project):
    project.write("export/decoder_model_merged_q4.onnx", speech_decoder())
    project.write("export/encoder_model_q4.onnx", encoder())
    assert main(["init", "export/decoder_model_merged_q4.onnx", "-o", "m.slo.yaml"]) == 0
    record = lab.run_file()["m-cpu"].as_dict()
    assert (record["verdict"], record["generate"]["encoder"]["name"]) == ("pass", "export/encoder_model_q4.onnx")


def test_init_names_an_unsupported_decoder_and_no_other_model(project, capsys):
    proto = decoder(layers=1)
    proto.graph.input.append(value("inputs_embeds", (1, "n", 8)))
    for name, is_named in {project.write("odd.onnx", proto).name: True, "d.onnx": False, "e.onnx": False}.items():
        assert main(["init", name]) == 0
        said = " ".join("".join(capsys.readouterr()).split())
        assert ("not supported by 'generate'" in said and "'inputs_embeds'" in said) == is_named
