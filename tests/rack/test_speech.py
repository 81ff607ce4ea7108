"""`generate.encoder`, `num_logits_to_keep` and a state of fixed size, in both runners."""

import numpy as np
import pytest

import phonerack
from tests import models
from tests.decoders import FEATURES, decoder, encoder, speech_decoder, tokens_of, transcribed, with_state
from tests.project import BRIEF, verdict_of, word

PROMPT = [5, 96, 0]
AUDIO = np.random.RandomState(0).normal(size=(1, FEATURES, 6)).astype("f")
LENGTHS = {"prompt_tokens": 3, "new_tokens": 12}
KEYS = BRIEF | {"generate": LENGTHS | {"encoder": "parts/e.onnx"}, "inputs": "speech.npz"}
BOTH = pytest.mark.parametrize("name", ["host", "a"], ids=["python", "java"])


@pytest.fixture(autouse=True)
def _files(project):
    project.write("d.onnx", with_state(speech_decoder()))
    models.save_external(encoder(layers=2), project.dir / "parts/e.onnx")
    project.write("speech.npz", {"input_ids": np.array([PROMPT]), "input_features": AUDIO})


@BOTH
def test_the_tokens_are_those_of_a_plain_loop_and_the_profile_has_the_encoder(rack, name):
    with phonerack.Rack().open(name) as device:
        result = device.check("d.onnx", **KEYS, profile=True)
    assert result.as_dict()["generate"]["tokens"] == transcribed("parts/e.onnx", "d.onnx", AUDIO, PROMPT, 12)
    heads = {(entry["phase"], entry["node"]) for entry in result.profile if entry["node"].endswith("head")}
    assert heads == {("prefill", "encoder:head"), ("prefill", "head"), ("decode", "head")}


@pytest.mark.thorough
@BOTH
def test_a_decoder_with_a_state_and_a_paced_pair_beside_it(project, rack, name):
    project.write("s.onnx", with_state(decoder()))
    project.write("prompt.npz", {"input_ids": np.array([PROMPT])})
    pair = {"model": "d.onnx", "generate": KEYS["generate"], "inputs": "speech.npz", "period_ms": 20}
    with phonerack.Rack().open(name) as device:
        result = device.check("s.onnx", **BRIEF, generate=LENGTHS, inputs="prompt.npz", alongside=[pair])
    assert result.as_dict()["generate"]["tokens"] == tokens_of("s.onnx", PROMPT, 12)
    assert "late_percent" in result.as_dict()["alongside"][0]["metrics"]


@pytest.mark.thorough
@BOTH
def test_an_encoder_that_cannot_load_or_run_is_named(project, rack, name):
    unknown, picky = encoder(), encoder()
    unknown.graph.node[-1].op_type = "Telepathy"
    picky.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "bins"
    keys = BRIEF | {"generate": LENGTHS | {"encoder": project.write("bad.onnx", unknown).name}}
    with phonerack.Rack().open(name) as device:
        unloaded = verdict_of(device.check, "d.onnx", **keys, shapes={"frames": 6}, check_outputs=False)
        project.write("bad.onnx", picky)
        rejected = verdict_of(device.check, "d.onnx", **keys, shapes={"frames": 6, "bins": 3})
    assert (word(unloaded), "bad.onnx" in unloaded.message) == ("fail/model", True), unloaded.message
    assert (word(rejected), "bad.onnx rejects the seeded inputs" in rejected.message) == ("error/input", True)


@pytest.mark.thorough
def test_inspect_says_whether_a_decoder_can_generate(project, rack):
    proto = decoder(layers=1)
    proto.graph.input.append(models.value("inputs_embeds", (1, "n", 8)))
    project.write("odd.onnx", proto)
    odd, speech = (" ".join(project.phonerack("inspect", name).stdout.split()) for name in ("odd.onnx", "d.onnx"))
    assert "not supported by 'generate': the token loop does not know how to fill the input 'inputs_embeds'" in odd
    assert ("'generate' and its 'encoder'" in speech, "not supported" in speech) == (True, False)
