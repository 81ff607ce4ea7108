"""What a graph does with its inputs: which values each may take, and which of them decide how much work is done."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from phonerack.subjects.model.files.graph import Graph, Node

BRANCH, LOOP, SHAPE = "which branch runs", "how often a loop runs", "a tensor's shape"

# For each operator, the positions of the inputs whose values decide that. Names in capitals are TensorFlow Lite's.
_BRANCHES = dict.fromkeys(("If", "IF", "STABLEHLO_CASE"), (0,))
_LOOPS = {"Loop": (0, 1), "LSTM": (4,), "GRU": (4,), "RNN": (4,), "DynamicQuantizeLSTM": (4,)}
_SHAPED_BY = {
    (0,): """BlackmanWindow ConstantOfShape HammingWindow HannWindow NonZero Unique
        FILL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM TRANSPOSE_CONV CONV_3D_TRANSPOSE UNIQUE WHERE""",
    (1,): """AffineGrid CenterCropPad Compress DFT Expand OneHot Reshape Split SplitToSequence Squeeze Tile TopK
        Unsqueeze Upsample ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
        ReduceSum ReduceSumSquare
        BROADCAST_TO EXPAND_DIMS MEAN MIRROR_PAD MULTINOMIAL ONE_HOT PAD PADV2 REDUCE_ALL REDUCE_ANY REDUCE_MAX
        REDUCE_MIN REDUCE_PROD RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RFFT2D SEGMENT_SUM SPARSE_TO_DENSE
        SUM TILE TOPK_V2 TRANSPOSE""",
    (2,): "MaxUnpool SCATTER_ND SLICE UNSORTED_SEGMENT_SUM",
    (0, 1): "MelWeightMatrix",
    (1, 2): "Col2Im BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND SPLIT_V",
    (1, 3): "Pad STFT",
    (0, 1, 2): "Range RANGE",
    (1, 2, 3): "Resize STRIDED_SLICE",
    (1, 2, 3, 4): "Slice",
    (0, 1, 2, 3, 4): "NonMaxSuppression NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
}
_SHAPES = {op: positions for positions, ops in _SHAPED_BY.items() for op in ops.split()}
# These read only the shape or the type of their last input.
_BLIND = frozenset(
    {"CastLike", "EyeLike", "RandomNormalLike", "RandomUniformLike", "SequenceLength", "Shape", "Size"}
    | {"RANK", "SHAPE", "ZEROS_LIKE"}
)
_WHILES = ("WHILE", "STABLEHLO_WHILE")
# These hand on the values of their first input, whatever they do to its shape or type.
_PASS_ON = frozenset(
    {
        "Cast", "CastLike", "DequantizeLinear", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice",
        "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
        "CAST", "DEQUANTIZE", "EXPAND_DIMS", "GATHER", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TILE",
        "TRANSPOSE",
    }
)  # fmt: skip
_GATHERS = ("Gather", "GatherElements", "GatherBlockQuantized", "GATHER")
_EMBEDDINGS = ("EmbedLayerNormalization", "QEmbedLayerNormalization")
_NEEDS_POSITIVE = {("Log", 0), ("Sqrt", 0), ("Pow", 0), ("Reciprocal", 0), ("Div", 1), ("Mod", 1)}


def deciding_inputs(graph: Graph) -> dict[str, str]:
    """Returns what each such input decides, in words."""
    sources: dict[str, set[str]] = defaultdict(set)
    deciding: dict[str, set[str]] = {BRANCH: set(), LOOP: set(), SHAPE: set()}
    for node in graph.nodes:
        for source, target in _flows(node):
            if source and target:
                sources[target].add(source)
        for name, what in _decisions(node):
            deciding[what].add(name)
    found: dict[str, str] = {}
    for what, names in deciding.items():
        found = dict.fromkeys(_upstream(names, sources), what) | found
    return {name: found[name] for name in graph.inputs if name in found}


def _upstream(names: set[str], sources: dict[str, set[str]]) -> set[str]:
    seen, pending = set(names), list(names)
    while pending:
        new = sources[pending.pop()] - seen
        seen |= new
        pending += new
    return seen


def _decisions(node: Node) -> Iterator[tuple[str, str]]:
    for what, table in (BRANCH, _BRANCHES), (LOOP, _LOOPS), (SHAPE, _SHAPES):
        if node.op == "RNN" and not node.domain:  # TensorFlow Lite's has its state where ONNX's has its lengths
            continue
        for position in table.get(node.op, ()):
            if position < len(node.inputs):
                yield node.inputs[position], what
    if node.op in ("Loop", *_WHILES) and node.bodies:  # the first body's first output says whether to go on
        for name in node.bodies[0].outputs[:1]:
            yield name, LOOP


def _flows(node: Node) -> Iterator[tuple[str, str]]:
    """Yields pairs of names, of which the second's values depend on the first's."""
    if node.bodies:
        yield from _flows_through_bodies(node)
    elif node.op == "ASSIGN_VARIABLE":
        yield from zip(node.inputs[1:], node.inputs, strict=False)
    else:
        for source in node.inputs[:-1] if node.op in _BLIND else node.inputs:
            for target in node.outputs:
                yield source, target


def _flows_through_bodies(node: Node) -> Iterator[tuple[str, str]]:
    passed = node.inputs[1:] if node.op in _BRANCHES else node.inputs
    for body in node.bodies:
        yield from zip(passed, body.inputs, strict=False)
    last = node.bodies[-1]
    if node.op == "Loop":
        yield from zip(last.outputs, last.inputs[1:], strict=False)
        yield from zip(last.outputs[1:], node.outputs, strict=False)
        yield from zip(node.inputs[2:], node.outputs, strict=False)
    elif node.op in (*_WHILES, "Scan"):
        for body in node.bodies:
            yield from zip(last.outputs, body.inputs, strict=False)
        yield from zip(last.outputs, node.outputs, strict=False)
    else:
        for body in node.bodies:
            yield from zip(body.outputs, node.outputs, strict=False)


_NEEDS_POSITIVE |= {("LOG", 0), ("SQRT", 0), ("RSQRT", 0), ("POW", 0), ("DIV", 1), ("FLOOR_MOD", 1)}


@dataclass(frozen=True)
class Range:
    below: int | None = None
    """It is an index into tables, the smallest of which has this many rows."""
    positive: bool = False


def input_ranges(graph: Graph) -> dict[str, Range]:
    readers: dict[str, list[tuple[Node, int]]] = defaultdict(list)
    for node in graph.nodes:
        for position, name in enumerate(node.inputs):
            readers[name].append((node, position))
    writers = {name: node for node in graph.nodes for name in node.outputs}
    ranges = {}
    for name in graph.inputs:
        uses = list(_uses(name, readers))
        tables = [rows for node, position in uses if (rows := _table_rows(graph, writers, node, position))]
        positive = any((node.op, position) in _NEEDS_POSITIVE for node, position in uses)
        ranges[name] = Range(min(tables, default=None), positive)
    return ranges


def _uses(start: str, readers: dict[str, list[tuple[Node, int]]]) -> Iterator[tuple[Node, int]]:
    seen, pending = {start}, [start]
    while pending:
        for node, position in readers[pending.pop()]:
            yield node, position
            if node.op in ("Concat", "CONCATENATION") or (position == 0 and node.op in _PASS_ON):
                pending += set(node.outputs) - seen
                seen.update(node.outputs)


def _table_rows(graph: Graph, writers: dict[str, Node], node: Node, position: int) -> int | None:
    if node.op in _GATHERS and position == 1:
        table, axis = node.inputs[0], node.axis
    elif node.op in _EMBEDDINGS and position in (0, 1) and len(node.inputs) > 4:
        table, axis = node.inputs[2 if position == 0 else 4], 0
    elif node.op == "EMBEDDING_LOOKUP" and position == 0:
        table, axis = node.inputs[1], 0
    elif node.op in ("GatherND", "ScatterND", "ScatterElements", "GATHER_ND") and position == 1:
        return 1
    else:
        return None
    for _ in range(4):  # a quantised or half-precision table is converted before it is read
        shape = graph.types[table].shape if table in graph.types else None
        if shape and -len(shape) <= axis < len(shape) and isinstance(size := shape[axis], int):
            return max(size, 1)
        if table not in writers or writers[table].op not in ("Cast", "DequantizeLinear", "Identity", "DEQUANTIZE"):
            break
        table = writers[table].inputs[0]
    return 1  # of a table of unknown size, only row 0 is sure to exist
