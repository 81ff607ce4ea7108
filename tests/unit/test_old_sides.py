"""What a pull request's old side may take from today, and what its reviewers are told."""

import numpy as np
import pytest

from phonerack.spec.declaration import declared, inner_keys
from phonerack.spec.devices import DevicesFile
from phonerack.subjects.model.keys.test import ModelKeys
from tests import models, operators
from tests.classifiers import classifier, dataset
from tests.decoders import encoder, speech_decoder
from tests.project import word

HEAD = "model: m.onnx\nproviders: cpu\n"


def pull_request(lab, then, now=None, device="phone", **flags):
    lab.folder.joinpath("m.slo.yaml").write_text(then)
    lab.new_run(against=lab.commit(), **flags)
    (result,) = lab.run_file(now, device).values()
    return result


def every_key(kind):
    for name in kind.model_fields:
        yield kind, name
        if inner := inner_keys(kind, name):
            yield from every_key(inner)


def test_every_key_is_declared_with_a_sentence():
    keys = [*every_key(ModelKeys), *every_key(DevicesFile)]
    assert [name for kind, name in keys if not declared(kind, name).help.endswith(".")] == []


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("ignored.onnx", models.square(), HEAD + "alongside: [{model: ignored.onnx}]"),
        ("ignored.aar", b"an AAR", HEAD + "runtime: {aar: ignored.aar}"),
        ("ignored.apk", b"an APK", HEAD + "runtime: {apk: ignored.apk}"),
        ("ignored.aar", operators.archive({}), HEAD + "custom_ops: ignored.aar"),
        (
            "ignored.onnx",
            encoder(),
            "model: d.onnx\nproviders: cpu\nshapes: {frames: 6}\n"
            "generate: {prompt_tokens: 2, new_tokens: 2, encoder: ignored.onnx}",
        ),
    ],
    ids=["alongside", "aar", "apk", "custom_ops", "encoder"],
)
def test_a_model_or_library_outside_git_comes_from_the_history_or_is_an_error(lab, project, name, content, keys):
    project.write("d.onnx", speech_decoder())
    project.write(name, content)
    result = pull_request(lab, keys)
    assert word(result) == "error/input"
    assert f"git does not have {name}" in result.message
    lab.new_run(history="h", accept=True)
    lab.run_file()
    assert word(pull_request(lab, keys, history="h")) == "pass"


def test_a_library_that_only_phones_use_does_not_matter_on_this_machine(lab, project):
    project.write("ignored.aar", "an AAR")
    assert word(pull_request(lab, HEAD + "runtime: {aar: ignored.aar}", device="host")) == "pass"


def test_untracked_inputs_are_shared_but_the_old_side_must_be_able_to_take_them(lab, project):
    text = HEAD + "inputs: ignored.npz\n"
    project.write("m.onnx", classifier())
    project.write("ignored.npz", {"x": np.ones((1, 20), "f")})
    assert word(pull_request(lab, text, text + "threads: 1")) == "fail/regression"
    project.write("m.onnx", classifier(names=("image", "y")))
    project.write("ignored.npz", {"image": np.ones((1, 20), "f")})
    (result,) = lab.run_file(text).values()
    assert word(result) == "error/input"
    assert "does not run with today's ignored.npz" in result.message
    (line,) = result.as_dict()["lines_to_add"]
    assert word(lab.run_file(text + line)["m-cpu"]) == "pass"


BESIDE = "alongside: [{model: m.onnx%s}]"


@pytest.mark.parametrize(
    ("then", "now", "said"),
    [
        ("launches: 3", "launches: 1", "'launches' went from 3 to 1"),
        ("", "runs: 20", "'runs' was added: 20"),
        ("sustain_s: 3", "sustain_s: 1", "'sustain_s' went from 3 to 1"),
        ("", "marks: skip", "'marks' was added: skip"),
        ("energy: true", "", "'energy' was turned off"),
        ("period_ms: 10", "period_ms: 99", "'period_ms' went from 10 to 99"),
        ("shapes: {batch: 8}", "shapes: {batch: 1}", "'shapes' went from batch 8 to batch 1"),
        ("", "outputs: y", "'outputs' was added: y"),
        (BESIDE % "", BESIDE % ", check_outputs: no", "'alongside[0].check_outputs' was turned off"),
        (BESIDE % "", "", "'alongside' was removed"),
        ("baseline: {threads: 2}", "baseline: {threads: 1}", "'baseline' went from threads 2 to threads 1"),
        ("", "regression: {model_size_mb: 99}", "the regression threshold of model_size_mb went from 10 to 99"),
        ("", "regression: {latency_p50_ms: off}", "the regression threshold of latency_p50_ms, 3, was turned off"),
        ("", "allow: inconclusive", "'allow' was added: inconclusive"),
        (
            "",
            "max: {partitions: 9}",
            "a limit on the nodes or partitions was added, so the CPU may now do most of the work",
        ),
        (
            "dataset: eval.npz\nreference: m.onnx",
            "dataset: eval.npz\nreference: m.onnx\nmax: {accuracy_drop_points: 9}",
            "the maximum of accuracy_drop_points went from 1 to 9",
        ),
    ],
)
def test_each_change_that_is_not_known_to_be_tighter_is_named(lab, project, then, now, said):
    project.write("m.onnx", classifier())
    project.write("eval.npz", dataset(20))
    record = pull_request(lab, HEAD + then, HEAD + now).as_dict()
    assert record["loosened"] == [said]
    assert record["added_waivers"] == ([said] if "off}" in now or "allow" in now else [])


def test_a_tighter_gate_and_a_change_of_what_is_tested_are_not_named(lab):
    then = "runs: 20\nlaunches: 2\nmax: {load_ms: 99}\nallow: [no-energy, inconclusive]\ntolerance: {atol: 1}\nxfail: a"
    now = (
        "runs: 30\nmax: {load_ms: 98, power_mw: 9000}\nallow: no-energy\ntolerance: {atol: 0.5}\nthreads: 2\ncache: yes"
    )
    result = pull_request(lab, HEAD + then, f"{HEAD}{now}\nregression: {{latency_p50_ms: 2.9}}")
    assert word(result) == "pass"
    assert "loosened" not in result.as_dict()
