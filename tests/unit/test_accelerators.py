"""That NNAPI has an accelerator. The log lines are synthetic, in the form that ONNX Runtime's source gives them."""

import pytest

from tests.project import word
from tests.tflite_models import two_signatures

NPU = "[Name: [qti-dsp], Type [4]],  ,"
GPU = "[Name: [qti-gpu], Type [3]],  ,"
CPU = "[Name: [nnapi-reference], Type [2]],  ,"


def with_nnapi(lab, log_line):
    lab.phone.providers["nnapi"] = ()
    lab.phone.script = lambda launch: lambda device, transcript: transcript.result.update(nnapi_log=log_line)


def listing(devices):
    return f"Found devices [{devices}] in NNAPI"


def test_the_accelerators_are_named_in_the_result(lab):
    with_nnapi(lab, listing(NPU + GPU))
    result = lab.check(provider="nnapi")
    assert (word(result), result.as_dict()["placement"]["accelerators"]) == ("pass", ["qti-dsp", "qti-gpu"])


@pytest.mark.parametrize("devices", ["", CPU], ids=["none", "only-its-cpu"])
def test_without_an_accelerator_it_fails_if_named_and_is_else_skipped(lab, devices):
    with_nnapi(lab, listing(devices))
    results = lab.run_file("model: m.onnx\nlaunches: 1\ncases: {any: {}, named: {providers: nnapi}}")
    for name, verdict in {"any-nnapi": "skip", "named-nnapi": "fail/fallback"}.items():
        assert (word(results[name]), results[name].launches) == (verdict, [])
        assert "phone has no accelerator for nnapi" in results[name].message


@pytest.mark.parametrize(
    ("log_line", "said"), [("", "setprop log.tag.onnxruntime V"), (listing("qti-dsp"), "in an unknown form, 'qti-dsp'")]
)
def test_a_log_that_does_not_tell_is_an_error_even_if_nobody_named_nnapi(lab, log_line, said):
    with_nnapi(lab, log_line)
    result = lab.run_file("model: m.onnx\nlaunches: 1")["m-nnapi"]
    assert (word(result), said in result.message) == ("error/unavailable", True)


def test_litert_takes_no_node_without_an_accelerator_which_is_no_pass(lab, project):
    """Its delegate does nothing if NNAPI has only its CPU device, so the log has no line about replaced nodes."""
    project.write("m.tflite", two_signatures())
    log = b"I tflite  : Initialized TensorFlow Lite runtime.\nI tflite  : Created TensorFlow Lite delegate for NNAPI.\n"
    lab.phone.providers["nnapi"] = ()
    lab.phone.script = lambda launch: lambda device, transcript: transcript.blobs.update(log=log)
    result = lab.check("m.tflite", provider="nnapi")
    assert (word(result), "nnapi took no node of m.tflite" in result.message) == ("fail/fallback", True)
