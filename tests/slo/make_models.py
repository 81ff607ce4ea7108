"""Makes the example models that are not downloaded. Run it, or let conftest.py do so."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

# MobileNetV1: the channels and stride of each depthwise-separable block, at width 1.
BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)]


def mobilenet(width=0.5, size_px=160, classes=1000):
    """MobileNetV1 with seeded weights, which cost as much to run as trained ones."""
    random = np.random.RandomState(0)
    nodes, weights = [], []

    def weight(name, *shape):
        values = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def conv(source, name, channels_in, channels_out, kernel, stride=1, groups=1):
        filters = weight(f"{name}.weight", channels_out, channels_in // groups, kernel, kernel)
        layout = {"group": groups, "strides": [stride] * 2, "pads": [kernel // 2] * 4, "kernel_shape": [kernel] * 2}
        nodes.append(helper.make_node("Conv", [source, filters], [f"{name}.out"], name, **layout))
        nodes.append(helper.make_node("Relu", [f"{name}.out"], [f"{name}.relu"], f"{name}.activation"))
        return f"{name}.relu"

    channels = int(32 * width)
    value = conv("image", "stem", 3, channels, 3, stride=2)
    for index, (wider, stride) in enumerate(BLOCKS):
        value = conv(value, f"depthwise{index}", channels, channels, 3, stride, groups=channels)
        value = conv(value, f"pointwise{index}", channels, int(wider * width), 1)
        channels = int(wider * width)
    nodes.append(helper.make_node("GlobalAveragePool", [value], ["pooled"], "pool"))
    nodes.append(helper.make_node("Flatten", ["pooled"], ["features"], "flatten"))
    nodes.append(
        helper.make_node("Gemm", ["features", weight("head", classes, channels)], ["logits"], "head", transB=1)
    )
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 3, size_px, size_px])
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", classes])
    graph = helper.make_graph(nodes, "mobilenet", [image], [logits], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def wake_word(features=40, width=128):
    """A GRU with seeded weights, which scores one frame of audio features in each call."""
    random = np.random.RandomState(0)
    shapes = {"w": (1, 3 * width, features), "r": (1, 3 * width, width), "head": (width, 1)}
    weights = [
        numpy_helper.from_array(random.normal(0, 0.1, shape).astype("f"), name) for name, shape in shapes.items()
    ]
    nodes = [
        helper.make_node("GRU", ["frame", "w", "r", "", "", "memory"], ["", "next_memory"], "gru", hidden_size=width),
        helper.make_node("MatMul", ["next_memory", "head"], ["logit"], "head"),
        helper.make_node("Sigmoid", ["logit"], ["score"], "score"),
    ]
    sizes = {"frame": features, "memory": width, "score": 1, "next_memory": width}
    ends = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 1, size]) for name, size in sizes.items()]
    graph = helper.make_graph(nodes, "wake word", ends[:2], ends[2:], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def write_digits(folder):
    """A forest that is trained on scikit-learn's digits, with held-out inputs and scikit-learn's own answers."""
    from skl2onnx import to_onnx
    from sklearn.datasets import load_digits
    from sklearn.ensemble import RandomForestClassifier

    pixels, labels = load_digits(return_X_y=True)
    pixels = pixels.astype(np.float32)
    forest = RandomForestClassifier(31, max_depth=8, random_state=0).fit(pixels[16:], labels[16:])
    model = to_onnx(forest, pixels[:1], target_opset={"": 17, "ai.onnx.ml": 3})
    model.ir_version = 8
    np.savez(folder / "digits-inputs.npz", X=pixels[:16])
    np.savez(folder / "digits-expected.npz", output_label=forest.predict(pixels[:16]))
    onnx.save(model, folder / "digits.onnx")


def write_digits_network(folder):
    """A small network for the same digits, its 8-bit version, and 897 labelled samples that it was not trained on."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier

    from phonerack.model import quantise

    pixels, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(
        (pixels / 16).astype(np.float32), labels, train_size=900, random_state=0
    )
    network = MLPClassifier((64,), solver="lbfgs", alpha=0.1, max_iter=500, random_state=0).fit(train, train_labels)
    arrays = zip(("w1", "w2", "b1", "b2"), (*network.coefs_, *network.intercepts_), strict=True)
    weights = [numpy_helper.from_array(array.astype(np.float32), name) for name, array in arrays]
    nodes = [
        helper.make_node("Gemm", ["pixels", "w1", "b1"], ["sums"], "hidden"),
        helper.make_node("Relu", ["sums"], ["features"], "activation"),
        helper.make_node("Gemm", ["features", "w2", "b2"], ["logits"], "head"),
    ]
    image = helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, ["batch", 64])
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 10])
    graph = helper.make_graph(nodes, "digits", [image], [logits], weights)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), folder / "net.onnx")
    np.savez(folder / "digits-eval.npz", pixels=test, labels=test_labels)
    np.savez(folder / "digits-calibration.npz", pixels=train[:200])
    (folder / "net.int8.onnx").unlink(missing_ok=True)
    quantise(folder / "net.onnx", folder / "net.int8.onnx", [folder / "digits-calibration.npz"])


def write_models(folder):
    folder.mkdir(exist_ok=True)
    write_digits(folder)
    write_digits_network(folder)
    onnx.save(mobilenet(), folder / "mobilenet.onnx")
    onnx.save(wake_word(), folder / "wake-word.onnx")


if __name__ == "__main__":
    write_models(Path(__file__).parent / "models")
