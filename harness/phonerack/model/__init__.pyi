from phonerack.backends.onnxruntime.conversions import fix_dimensions, quantise, required_ops, to_ort
from phonerack.backends.onnxruntime.edits import keep_outputs, promote, store_arrays, strip_arrays

__all__ = [
    "fix_dimensions",
    "keep_outputs",
    "promote",
    "quantise",
    "required_ops",
    "store_arrays",
    "strip_arrays",
    "to_ort",
]
