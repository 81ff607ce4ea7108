"""What is in a model, its inputs, and whether its outputs are right.

Only the edits in `__all__` are public. They belong to the ONNX Runtime backend, and load on first use because onnx is
slow to import. __init__.pyi gives type checkers their signatures.
"""

from __future__ import annotations

import importlib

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


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'phonerack.model' has no attribute {name!r}")
    modules = (importlib.import_module(f"phonerack.backends.onnxruntime.{home}") for home in ("edits", "conversions"))
    return next(getattr(module, name) for module in modules if hasattr(module, name))
