"""Gate ML models on Android phones and on this machine.

Only the names in `__all__` are public. They load on first use, because pytest imports this package in every run.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from phonerack import model
    from phonerack.api import OnDevice, Rack
    from phonerack.errors import CheckFailed, HarnessError, MetricUnavailable
    from phonerack.verdict.alternation import judge_regression
    from phonerack.verdict.limits import judge_limit
    from phonerack.verdict.result import Result

__all__ = [
    "CheckFailed",
    "HarnessError",
    "MetricUnavailable",
    "OnDevice",
    "Rack",
    "Result",
    "judge_limit",
    "judge_regression",
    "model",
]

_HOMES = {
    "CheckFailed": "errors",
    "HarnessError": "errors",
    "MetricUnavailable": "errors",
    "OnDevice": "api",
    "Rack": "api",
    "Result": "verdict.result",
    "judge_limit": "verdict.limits",
    "judge_regression": "verdict.alternation",
}


def __getattr__(name: str) -> object:
    if name == "model":
        return importlib.import_module("phonerack.model")
    if name not in _HOMES:
        raise AttributeError(f"module 'phonerack' has no attribute {name!r}")
    return getattr(importlib.import_module(f"phonerack.{_HOMES[name]}"), name)
