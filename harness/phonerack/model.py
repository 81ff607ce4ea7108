"""Edits of an ONNX model. Each writes a new file, and leaves its source as it is."""

from __future__ import annotations

from phonerack.subjects.model.backends.onnxruntime.conversions import fix_dimensions, quantise, required_ops, to_ort
from phonerack.subjects.model.backends.onnxruntime.edits import keep_outputs, promote, store_arrays, strip_arrays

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
