"""`phonerack model`"""

from __future__ import annotations

import json
from argparse import Namespace

from phonerack import model as edits
from phonerack.cli.common import parse_shapes, show
from phonerack.errors import InputError
from phonerack.subjects.model.files.arrays import Array, to_array
from phonerack.subjects.model.inputs.user_data import UserData
from phonerack.subjects.model.protocol.values import Tensor
from phonerack.support.paths import absolute, shown

_ACCURACY_TEST = """
Quantising can cost accuracy, and a test of speed will not show that. To gate it, save some real samples with
numpy.savez("eval.npz", INPUT_NAME=samples, labels=labels), and put these lines in a file such as accuracy.slo.yaml:

model: {model}
reference: {reference}
dataset: eval.npz
max: {{accuracy_drop_points: 1}}"""


def run_model(args: Namespace) -> int:
    files = args.model, args.output
    written = {
        "keep-outputs": lambda: edits.keep_outputs(*files, args.names),
        "promote": lambda: edits.promote(*files, args.names),
        "store-arrays": lambda: edits.store_arrays(*files, _arrays(args.arrays)),
        "strip-arrays": lambda: edits.strip_arrays(*files, args.names or None),
        "fix-dimensions": lambda: edits.fix_dimensions(*files, parse_shapes(args.shapes, "fix-dimensions")),
        "quantise": lambda: edits.quantise(*files, args.calibration),
        "to-ort": lambda: edits.to_ort(*files, args.for_accelerators),
        "required-ops": lambda: edits.required_ops(*files, args.types),
    }[args.action]()
    show(f"wrote {shown(written)}")
    if args.action == "quantise":
        show(_ACCURACY_TEST.format(model=json.dumps(shown(written)), reference=json.dumps(str(args.model))))
    return 0


def _arrays(name: str) -> dict[str, Array]:
    if (path := absolute(name)).is_dir():
        raise InputError(f"store-arrays: {shown(path)} is a folder. Name an .npz file.")
    values = UserData(path, "array", "store-arrays").read_npz()
    return {name: to_array(value) for name, value in values.items() if isinstance(value, Tensor)}
