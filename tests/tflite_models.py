"""Small .tflite models, written with the schema classes of LiteRT's wheel."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

ACTIVATION_SCALE = 1 / 32


class Builder:
    def __init__(self):
        self.model = schema.ModelT()
        self.graph = schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []

    def tensor(self, name, shape, kind="FLOAT32", data=None, scale=None):
        """A size of -1 is free."""
        tensor = schema.TensorT()
        tensor.name, tensor.type = name, getattr(schema.TensorType, kind)
        tensor.shape, tensor.shapeSignature = [abs(size) for size in shape], list(shape) if -1 in shape else None
        if scale:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [0]
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(np.asarray(data, kind.lower()).tobytes(), np.uint8)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def node(self, op, inputs, output, options=None, version=1):
        """An operator that the schema lacks is a custom one."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode, code.version = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM), version
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = op if code.builtinCode == schema.BuiltinOperator.CUSTOM else None
        operator.opcodeIndex, operator.inputs, operator.outputs = len(self.model.operatorCodes), inputs, [output]
        if options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return output

    def finish(self, inputs, outputs, signature=None):
        """A signature has other names and another order than the graph, as a converter's has."""
        self.graph.inputs, self.graph.outputs = inputs, outputs
        if signature:
            sides = ([schema.TensorMapT(f"alias{i}", i) for i in reversed(side)] for side in (inputs, outputs))
            self.model.signatureDefs = [schema.SignatureDefT(*sides, signature)]
        builder = flatbuffers.Builder(0)
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def cnn(is_int8=False, size_px=16, channels=(8, 8, 8), between=None, seed=0):
    """Convolutions named conv0, conv1, ... `between` is an operator that follows the first."""
    b, random = Builder(), np.random.RandomState(seed)
    kind, scale = ("INT8", ACTIVATION_SCALE) if is_int8 else ("FLOAT32", None)
    image = value = b.tensor("image", [1, size_px, size_px, 3], kind, scale=scale)
    options = schema.Conv2DOptionsT()
    options.strideW = options.strideH = 1
    for index, (before, after) in enumerate(zip((3, *channels), channels, strict=False)):
        weights = random.normal(0, (9 * before) ** -0.5, (after, 3, 3, before))
        step = float(np.abs(weights).max() / 127) if is_int8 else None
        filters = b.tensor(f"w{index}", weights.shape, kind, (weights / step).round() if step else weights, step)
        bias = b.tensor(f"b{index}", [after], "INT32" if step else kind, [0] * after, step and step * scale)
        shape = [1, size_px, size_px, after]
        value = b.node("CONV_2D", [value, filters, bias], b.tensor(f"conv{index}", shape, kind, scale=scale), options)
        if between and index == 0:
            value = b.node(between, [value], b.tensor("between", shape, kind, scale=scale))
    return b.finish([image], [value])


def unary(op, version=1):
    b = Builder()
    x = b.tensor("x", [1, 4])
    return b.finish([x], [b.node(op, [x], b.tensor("y", [1, 4]), version=version)])


def recurrent():
    b = Builder()
    x, state = b.tensor("x", [1, 2]), b.tensor("state", [1, 2])
    b.graph.tensors[state].isVariable = True
    weights = [
        b.tensor(name, shape, data=np.ones(shape) / 2) for name, shape in {"w": (2, 2), "r": (2, 2), "b": (2,)}.items()
    ]
    return b.finish([x], [b.node("RNN", [x, *weights, state], b.tensor("y", [1, 2]), schema.RNNOptionsT())])


def embedding(signature=None):
    """Two inputs, of which the second is valid only inside its table."""
    b = Builder()
    offset, ids = b.tensor("offset", [1, 4]), b.tensor("ids", [1, -1], "INT32")
    table = b.tensor("table", [5, 4], data=np.arange(20))
    rows = b.node("GATHER", [table, ids], b.tensor("rows", [1, -1, 4]), schema.GatherOptionsT())
    y = b.node("SUB", [rows, offset], b.tensor("y", [1, -1, 4]), schema.SubOptionsT())
    return b.finish([offset, ids], [y, rows], signature)


def run(content, image):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
