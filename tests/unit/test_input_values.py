"""The key `values`, and what is said when a made-up input decides what is timed."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper

from phonerack.api import script_origin
from phonerack.errors import InputError
from phonerack.subjects.model.backends.models import facts_of
from phonerack.subjects.model.files.arrays import to_array
from phonerack.subjects.model.files.input_roles import BRANCH, LOOP, SHAPE
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.protocol.values import read_values
from phonerack.subjects.model.subject import prepare
from tests import models, tflite_models
from tests.models import INT64, node, value
from tests.project import word

BOOL = TensorProto.BOOL
SIDES = {"then": "Neg", "else": "Abs"}


def body(nodes, inputs, outputs):
    return helper.make_graph(nodes, "body", inputs, outputs)


def branching():
    branches = {f"{side}_branch": body([node(op, ["x"], [op])], [], [value(op)]) for side, op in SIDES.items()}
    nodes = [node("Equal", ["sr", "rate"], ["is_16k"]), node("If", ["is_16k"], ["y"], **branches)]
    return models.model(nodes, [value("x"), value("sr", (), INT64)], [value("y")], {"rate": 16000})


def taking(**types):
    inputs = [value(name, *kind) for name, kind in types.items()]
    return models.model([node("Identity", [inputs[0].name], ["y"])], inputs, [value("y", None)])


def case_of(**keys):
    return make_case("m", {"model": "m.onnx"} | keys, script_origin())


def fed(project, model, **keys):
    project.write("m.onnx", model)
    workload = prepare(case_of(**keys))
    inputs = {name: to_array(one).tolist() for name, one in read_values(workload.inputs)[0].items()}
    return inputs, tuple(doubt.text for doubt in workload.doubts)


def test_a_seeded_rate_is_named_and_a_constant_chooses_the_branch(lab, project):
    project.write("m.onnx", branching())
    project.write("out.npz", {"y": np.full(3, -2, "f")})
    cases = "{seeded: {}, rate: {values: {sr: 16000}}, all: {values: {sr: 16000, x: 2}, expected: out.npz}}"
    seeded, rate, whole = lab.run_file(f"model: m.onnx\nproviders: cpu\ncases: {cases}").values()
    (warning,) = seeded.warnings
    assert "'sr' is seeded, and its value decides which branch runs" in warning
    assert "values: {sr: VALUE}" in warning
    assert [(word(one), one.warnings) for one in (rate, whole)] == [("pass", [])] * 2


def test_one_value_fills_a_shape_and_a_list_brings_its_own(project):
    model = taking(x=[("batch", "n")], gain=[("batch", "n")], flag=[(1,), BOOL], text=[(), TensorProto.STRING])
    values = {"x": np.array([[1, 2]]), "gain": "1e-3", "flag": "no", "text": "007"}
    gain = float(np.float32(1e-3))
    assert fed(project, model, values=values)[0] == {
        "x": [[1, 2]],
        "gain": [[gain] * 2],
        "flag": [False],
        "text": "007",
    }


def test_the_other_inputs_are_seeded_as_before_or_come_from_a_file(project):
    seeded = fed(project, branching())[0]
    assert fed(project, branching(), values={"sr": 8000})[0] == seeded | {"sr": 8000}
    for given in {"x": np.ones(3, "f")}, {"x": np.ones(3, "f"), "sr": np.int64(1)}:
        project.write("in.npz", given)
        assert fed(project, branching(), values={"sr": 8000}, inputs="in.npz") == ({"x": [1, 1, 1], "sr": 8000}, ())


def test_constants_follow_the_shapes_of_each_sample(lab, project):
    sides = [models.value("x", (1, "n")), models.value("offset", (1, "n"))], [models.value("y", (1, "n"))]
    project.write("m.onnx", models.model([models.node("Sum", ["x", "offset"], ["y"])], *sides))
    with lab.open() as device:
        outputs = device.run("m.onnx", [{"x": np.ones(2)}, {"x": np.ones(3)}], values={"offset": 5})
    assert [one["y"].tolist() for one in outputs] == [[[6, 6]], [[6, 6, 6]]]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"values": {"srr": 1}}, "no input 'srr'. Did you mean 'sr'?"),
        ({"values": {"sr": 1.5}}, "'sr' is int64[], so it cannot be 1.5. Write a whole number"),
        ({"values": {"sr": "16k"}}, "cannot be '16k'. Write a number"),
        ({"values": {"sr": 2**63}}, "cannot hold 9223372036854775808"),
        ({"values": {"x": 1e39}}, "cannot hold 1e+39"),
        ({"values": {"sr": [1]}}, "its list has the shape [1]"),
        ({"values": {"x": [[1], [1, 2]]}}, "differ in length"),
        ({"values": {"sr": None}}, "expected one value such as 16000"),
        ({"values": {"sr": 1}, "expected": "out.npz"}, "'x' is seeded"),
        ({"values": {"sr": 1}, "generate": {"prompt_tokens": 1, "new_tokens": 2}}, "Remove 'values'"),
        ({"inputs": "sr.npz"}, "give them under 'values'"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(project, keys, said):
    project.write("sr.npz", {"sr": np.int64(1)})
    with pytest.raises(InputError) as raised:
        fed(project, branching(), **keys)
    assert said in str(raised.value)


def test_values_are_followed_into_bodies_and_functions_but_not_through_a_shape(project):
    inner = [
        node("Less", ["carried", "limit"], ["goes_on"]),
        node("Reshape", ["x", "size"], ["reshaped"]),
        node("Identity", ["carried"], ["next"]),
    ]
    loop = body(inner, [value(name) for name in ("i", "on", "carried")], [value("goes_on"), value("next")])
    nodes = [
        node("Loop", ["count", "", "start"], ["looped"], body=loop),
        node("Shape", ["x"], ["like"]),
        node("Expand", ["looped", "like"], ["wide"]),
        node("Repeat", ["wide", "times"], ["y"], domain="own"),
    ]
    model = models.model(
        nodes, [value(name) for name in ("x", "count", "start", "limit", "size", "times")], [value("y")]
    )
    model.functions.append(
        helper.make_function("own", "Repeat", ["a", "n"], ["b"], [node("Tile", ["a", "n"], ["b"])], [])
    )
    deciders = facts_of(project.write("m.onnx", model)).deciders
    assert deciders == {"count": LOOP, "start": LOOP, "limit": LOOP, "size": SHAPE, "times": SHAPE}


def test_values_are_followed_into_the_subgraphs_of_a_tflite_model(project):
    b = tflite_models.Builder()
    flag, x, size, steps = (b.tensor(name, [1]) for name in ("flag", "x", "size", "steps"))
    chosen = b.node("IF", [flag, x, size], b.tensor("chosen", [1]), schema.IfOptionsT(1, 1))
    looped = b.node("WHILE", [steps], b.tensor("looped", [1]), schema.WhileOptionsT(2, 2))
    b.ends([flag, x, size, steps], [chosen, looped])
    for op, count in ("RESHAPE", 2), ("ABS", 1):
        b.subgraph()
        inputs = [b.tensor("", [1]) for _ in range(count)]
        b.ends(inputs, [b.node(op, inputs, b.tensor("", [1]))])
    assert facts_of(project.write("m.tflite", b.packed())).deciders == {"flag": BRANCH, "size": SHAPE, "steps": LOOP}


@pytest.mark.parametrize(
    ("shape", "fix"),
    [
        ((None,), "{x: [SIZE]}"),
        (("N",), "{N: SIZE}"),
        (("T", 1, 80), "{T: SIZE}"),
        ((None, 1, 80), "{x: [SIZE, 1, 80]}"),
        (("points", 3), "{points: SIZE}"),
        (("batch",), None),
        (("N", 80), None),
        (("unk__7", 80), None),
        ((None, 3, 8, 8), None),
    ],
)
def test_a_leading_dimension_that_may_be_a_length_is_asked_for(project, shape, fix):
    warnings = fed(project, taking(x=[shape]))[1]
    assert [warning.rpartition("shapes: ")[2] for warning in warnings] == ([fix] if fix else [])
    assert (
        fed(project, taking(x=[shape]), shapes={"x": [size if isinstance(size, int) else 1 for size in shape]})[1] == ()
    )


@pytest.mark.parametrize(
    ("declared", "shape"),
    [
        (("B", "T"), (1, 30)),
        (("B", 8, "T"), (1, 8, 30)),
        (("T", "B", 8), (30, 1, 8)),
        ((None, 8, None), (2, 8, 30)),
        ((None,), (30,)),
        ((1, 1, 30), (1, 1, 30)),
    ],
)
def test_a_length_follows_the_free_dimension(project, declared, shape):
    inputs, warnings = fed(project, taking(x=[declared], length=[("B",), INT64]), shapes={"x": shape})
    assert (inputs["length"], warnings) == ([30], ())


def test_each_length_follows_its_namesake_and_a_guess_is_named(project):
    model = taking(src=[(1, "S")], tgt=[(1, "T")], src_len=[(1,), INT64], tgt_len=[(1,), INT64])
    inputs = fed(project, model, shapes={"S": 5, "T": 9})[0]
    assert (inputs["src_len"], inputs["tgt_len"]) == ([5], [9])
    (warning,) = fed(project, taking(x=[(1, 8, 30)], length=[(1,), INT64]))[1]
    assert "'length' is seeded as 8, which is a guess" in warning
