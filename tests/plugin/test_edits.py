"""`phonerack model`, and the same functions in Python."""

import numpy as np
import onnx
import onnxruntime
import pytest

import phonerack
from phonerack import model as edits
from tests import models
from tests.project import BRIEF, word
from tests.slo.make_models import write_digits

X = {"x": np.linspace(-1, 1, 64, dtype="f")[None]}


def run(path, feeds=X):
    session = onnxruntime.InferenceSession(path)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))


@pytest.fixture(autouse=True)
def _model(project):
    project.write("m.onnx", models.layers())


def test_a_scikit_learn_model_gets_two_arrays_and_loses_them_again(project):
    write_digits(project.dir)
    arrays = {"names": np.array(["zero", "één"]), "thresholds": np.arange(6.0).reshape(2, 3)}
    project.write("arrays.npz", arrays)
    assert project.phonerack("model", "store-arrays", "digits.onnx", "arrays.npz", "-o", "with.onnx").status == 0
    assert project.phonerack("model", "strip-arrays", "with.onnx", "-o", "without.onnx").status == 0
    feeds, expected = dict(np.load("digits-inputs.npz")), np.load("digits-expected.npz")["output_label"]
    before, during, after = (run(f"{name}.onnx", feeds) for name in ("digits", "with", "without"))
    for outputs in before, during, after:
        assert outputs["output_label"].tolist() == expected.tolist()
        assert outputs["output_probability"] == before["output_probability"]
    assert {name: during[name].tolist() for name in arrays} == {name: one.tolist() for name, one in arrays.items()}
    assert onnx.load("without.onnx").graph == onnx.load("digits.onnx").graph


def test_outputs_are_kept_and_promoted_with_their_external_data(project):
    (project.dir / "in").mkdir()
    models.save_external(models.layers(), project.dir / "in/m.onnx")
    for name, blob in {"m.onnx": "1111", "weights.bin": "2222"}.items():  # as in a store of files by their hash
        (project.dir / "in" / name).rename(project.write(f"blobs/{blob}", ""))
        (project.dir / "in" / name).symlink_to(f"../blobs/{blob}")
    edits.promote("in/m.onnx", "kept.onnx", ["h1"])  # a later edit may replace this, with its data
    promoted = run(edits.promote("in/m.onnx", "promoted.onnx", ["h2"]))
    kept = run(edits.keep_outputs("in/m.onnx", "kept.onnx", ["h2"]))
    assert (list(promoted), list(kept)) == (["y", "h2"], ["h2"])
    assert (promoted["y"].tolist(), promoted["h2"].tolist()) == (run("m.onnx")["y"].tolist(), kept["h2"].tolist())
    assert (project.dir / "kept.onnx.data").stat().st_size == 2 * 64 * 64 * 4
    for name in "mine.onnx", "other.onnx.data":
        mine = project.write(name, models.square())
        with pytest.raises(phonerack.HarnessError, match=f"{name} exists, and nothing shows that phonerack wrote it"):
            edits.promote("in/m.onnx", name.removesuffix(".data"), ["h2"])
        assert mine.read_bytes() == models.square().SerializeToString()
    assert not (project.dir / "other.onnx").exists()


def test_a_result_that_does_not_load_is_not_written_unless_its_source_does_not_load_here_either(project):
    x = models.value("x", ("rows", 64))
    bias = onnx.numpy_helper.from_array(np.ones((3, 64), "f"), "bias")
    add = models.model([models.node("Add", ["x", "bias"], ["y"])], [x], [models.value("y", None)])
    add.graph.initializer.append(bias)
    with pytest.raises(phonerack.HarnessError, match=r"new\.onnx was not written, because .*Incompatible dimensions"):
        edits.fix_dimensions(project.write("add.onnx", add), "new.onnx", {"rows": 5})
    assert not (project.dir / "new.onnx").exists()
    add.graph.node[0].domain = "com.example"
    add.opset_import.add(domain="com.example", version=1)
    assert edits.store_arrays(project.write("custom.onnx", add), "new.onnx", {"a": [1]}).exists()


def test_dimensions_are_fixed_through_to_the_outputs(project):
    project.write("free.onnx", models.layers(rows="rows"))
    assert project.phonerack("model", "fix-dimensions", "free.onnx", "rows=5", "-o", "fixed.onnx").status == 0
    session = onnxruntime.InferenceSession("fixed.onnx")
    assert [value.shape for value in (*session.get_inputs(), *session.get_outputs())] == [[5, 64]] * 2


@pytest.mark.parametrize(("calibration", "op"), [((), "MatMulInteger"), (["x.npz"], "QuantizeLinear")])
def test_a_quantised_model_is_smaller_and_nearly_the_same(project, calibration, op):
    project.write("x.npz", X)
    old = models.layers()
    old.opset_import[0].version = 11  # too old for a scale per channel
    path = edits.quantise(project.write("m.onnx", old), "q.onnx", calibration)
    assert b"phonerack.edit" in path.read_bytes()
    assert op in {node.op_type for node in onnx.load(path).graph.node}
    assert path.stat().st_size < (project.dir / "m.onnx").stat().st_size / 2
    assert np.corrcoef(run(path)["y"], run("m.onnx")["y"])[0, 1] > 0.95


def test_calibration_leaves_an_attention_mask_in_floating_point(project):
    nodes = [
        models.node("MatMul", ["x", "w"], ["scores"]),
        models.node("Add", ["scores", "mask"], ["masked"]),
        models.node("Softmax", ["masked"], ["weights"]),
        models.node("MatMul", ["weights", "w"], ["y"]),
    ]
    attention = models.model(nodes, [models.value("x", (1, 64))], [models.value("y", (1, 64))])
    arrays = {"w": np.random.default_rng(0).normal(0, 0.3, (64, 64)), "mask": np.repeat([0, -10_000], 32)}
    attention.graph.initializer.extend(onnx.numpy_helper.from_array(a.astype("f"), name) for name, a in arrays.items())
    path = edits.quantise(project.write("m.onnx", attention), "q.onnx", [project.write("x.npz", X)])
    assert np.corrcoef(run(path)["y"], run("m.onnx")["y"])[0, 1] > 0.99


def test_an_ort_file_is_made_and_passes_its_gate(project, host):
    assert word(host.check(edits.to_ort("m.onnx", "m.ort"), **BRIEF)) == "pass"
    np.testing.assert_allclose(run("m.ort")["y"], run("m.onnx")["y"], atol=1e-6)
    assert b"phonerack.edit" in (project.dir / "m.ort").read_bytes()
    assert (project.dir / "m.onnx").read_bytes() == models.layers().SerializeToString()


def test_one_config_covers_a_suite_and_inspect_names_what_it_lacks(project, monkeypatch):
    monkeypatch.setenv("PHONERACK_RUNTIME", "aar=1.29.0")
    project.write("suite/selu.onnx", models.unary("Selu"))
    project.write("suite/a.slo.yaml", "model: ../m.onnx\ncases: {one: {}, other: {model: selu.onnx}}")
    project.write("cos.onnx", models.unary("Cos"))
    project.write("ops.config", "# for m.onnx\nai.onnx;17;Relu\n")  # an earlier one
    assert project.phonerack("model", "required-ops", "suite", "-o", "ops.config").status == 0
    config = (project.dir / "ops.config").read_text()
    assert all(op in config for op in ("MatMul", "Tanh", "Selu"))
    assert "it has every operator" in project.phonerack("inspect", "m.onnx", "--ops-config=ops.config").stdout
    assert "ops.config lacks Cos" in project.phonerack("inspect", "cos.onnx", "--ops-config=ops.config").stdout


@pytest.mark.parametrize(
    "edit",
    [
        lambda target: edits.keep_outputs("m.onnx", target, ["h1"]),
        lambda target: edits.promote("m.onnx", target, ["h1"]),
        lambda target: edits.store_arrays("m.onnx", target, {"a": [1]}),
        lambda target: edits.fix_dimensions("m.onnx", target, {"x": [1, 64]}),
        lambda target: edits.quantise("m.onnx", target),
        lambda target: edits.required_ops(["m.onnx"], target),
    ],
)
def test_no_edit_overwrites_its_input(project, edit):
    (project.dir / "link.onnx").symlink_to("m.onnx")
    with pytest.raises(phonerack.HarnessError, match="is never overwritten"):
        edit("link.onnx")
    assert (project.dir / "m.onnx").read_bytes() == models.layers().SerializeToString()


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (("promote", "m.onnx", "h11"), "Did you mean 'h1'?"),
        (("strip-arrays", "m.onnx", "y"), "'y' is not a constant output of m.onnx"),
        (("store-arrays", "m.onnx", "m.onnx"), "m.onnx"),
        (("fix-dimensions", "m.onnx", "batch"), "batch"),
        (("quantise", "gone.onnx"), "gone.onnx does not exist"),
        (("to-ort", "m.onnx"), "Name a file such as new.ort"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(project, args, said):
    outcome = project.phonerack("model", *args, "-o", "new.onnx")
    assert (outcome.status, said in outcome.stderr, "Traceback" in outcome.stderr) == (2, True, False), outcome
    assert [path.name for path in project.dir.iterdir()] == ["m.onnx"]
