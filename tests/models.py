"""Small models for tests."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
node = helper.make_node


def value(name, shape=(3,), element=FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def model(nodes, inputs, outputs, weights=None, opset=17, ir_version=8):
    initializers = [numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    return helper.make_model(graph, ir_version=ir_version, opset_imports=opsets)


def unary(op, shape=(3,), element=FLOAT, **versions):
    return model([node(op, ["x"], ["y"])], [value("x", shape, element)], [value("y", shape, element)], **versions)


def square(shape=(3,)):
    return model([node("Mul", ["x", "x"], ["y"])], [value("x", shape)], [value("y", shape)])


def layers(count=4, width=64, rows=1, seed=0, activation="Tanh"):
    """Dense layers, whose cost is proportional to `count`."""
    random = np.random.RandomState(seed)
    weights = {f"w{i}": random.normal(0, width**-0.5, (width, width)).astype(np.float32) for i in range(count)}
    names = ["x", *(f"h{i}" for i in range(1, count)), "y"]
    nodes = []
    for i in range(count):
        nodes += [
            node("MatMul", [names[i], f"w{i}"], [f"m{i}"], f"dense{i}"),
            node(activation, [f"m{i}"], [names[i + 1]]),
        ]
    return model(nodes, [value("x", (rows, width))], [value("y", (rows, width))], weights)


def heavy_in_the_middle(width=1024):
    """`layers`, with a detour through a wide matrix. Its node `planted` costs more than all the others together."""
    proto = layers(6, 32, rows=32)
    wide = {"widen": np.ones((32, width), "f"), "heavy": np.eye(width, dtype="f"), "narrow": np.zeros((width, 32), "f")}
    proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in wide.items())
    proto.graph.node[6].input[0] = "rejoined"
    detour = [
        node("MatMul", ["h3", "widen"], ["wide"], "widen"),
        node("MatMul", ["wide", "heavy"], ["worked"], "planted"),
        node("MatMul", ["worked", "narrow"], ["nothing"], "narrow"),
        node("Max", ["h3", "nothing"], ["rejoined"], "rejoin"),
    ]
    for one in reversed(detour):
        proto.graph.node.insert(6, one)
    return proto


def cnn(activations):
    """A convolution before each of `activations`, and one after the last."""
    random = np.random.RandomState(0)
    weights = {f"w{i}": random.normal(0, 0.2, (4, 4, 3, 3)).astype("f") for i in range(len(activations) + 1)}
    nodes, source = [], "x"
    for i, op in enumerate(activations):
        nodes += [node("Conv", [source, f"w{i}"], [f"c{i}"], pads=[1] * 4), node(op, [f"c{i}"], [source := f"a{i}"])]
    nodes.append(node("Conv", [source, f"w{len(activations)}"], ["y"], pads=[1] * 4))
    return model(nodes, [value("x", (1, 4, 8, 8))], [value("y", (1, 4, 8, 8))], weights)


def running_sum(gain=1.0, state_shape=(3,), element=FLOAT):
    """`next` is `sum` plus `x`, and `y` is `gain` times that."""
    nodes = [
        node("Add", ["x", "sum"], ["added"]),
        node("Mul", ["added", "gain"], ["y"]),
        node("Cast", ["added"], ["next"], to=element),
    ]
    inputs, outputs = [value("x"), value("sum")], [value("y"), value("next", state_shape, element)]
    return model(nodes, inputs, outputs, {"gain": np.float32(gain)})


def multiplying(factor, mask=0.0):
    """`next` is `factor` times `sum` plus `x`, so it overflows sooner or later. `y` is that plus `mask`."""
    nodes = [
        node("Mul", ["sum", "factor"], ["scaled"]),
        node("Add", ["scaled", "x"], ["next"]),
        node("Add", ["next", "mask"], ["y"]),
    ]
    weights = {"factor": np.float32(factor), "mask": np.float32(mask)}
    return model(nodes, [value("x"), value("sum")], [value("y"), value("next")], weights)


def growing():
    """`present` is `past` and one more row, and `y` is the sum of its rows."""
    nodes = [
        node("Concat", ["past", "x"], ["present"], axis=0),
        node("ReduceSum", ["present", "rows"], ["y"], keepdims=0),
    ]
    inputs = [value("x", (1, 3)), value("past", ("past_length", 3))]
    return model(nodes, inputs, [value("y"), value("present", ("length", 3))], {"rows": np.array([0])})


def embedding():
    """Like BERT's first layer: its inputs are valid only inside their tables."""
    random = np.random.RandomState(0)
    shape = ("batch_size", "sequence_length")
    nodes = [
        node("Gather", ["words", "input_ids"], ["a"]),
        node("Reshape", ["token_type_ids", "same"], ["types_reshaped"]),
        node("Gather", ["types", "types_reshaped"], ["b"]),
        node("Add", ["a", "b"], ["y"]),
        node("ReduceMin", ["attention_mask"], ["least_mask"], keepdims=0),
    ]
    weights = {"words": random.rand(50, 4).astype("f"), "types": random.rand(2, 4).astype("f"), "same": [0, 0]}
    inputs = [value(name, shape, INT64) for name in ("input_ids", "token_type_ids", "attention_mask")]
    return model(nodes, inputs, [value("y", (*shape, 4)), value("least_mask", (), INT64)], weights)


def zipmap(labels=("cat", "dog", "émeu")):
    """What scikit-learn's classifiers end in: a sequence of maps."""
    key, attribute = (TensorProto.STRING, "strings") if isinstance(labels[0], str) else (INT64, "int64s")
    scores = helper.make_map_type_proto(key, helper.make_tensor_type_proto(FLOAT, None))
    output = helper.make_value_info("y", helper.make_sequence_type_proto(scores))
    zipped = node("ZipMap", ["x"], ["y"], domain="ai.onnx.ml", **{f"classlabels_{attribute}": labels})
    return model([zipped], [value("x", (2, 3))], [output])


def save_external(proto, path, location="weights.bin"):
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(proto, path, save_as_external_data=True, location=location, size_threshold=0)
