"""Everything that ends a test early. Each message says where, what and how to fix it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class HarnessError(Exception):
    """The verdict `error`: the lab's problem or the test's set-up, not the model's."""

    cause = "device"
    result: Any = None
    """The `Result` that was recorded for it, if a test was under way."""


class InputError(HarnessError):
    cause = "input"


class DeviceError(HarnessError):
    cause = "device"


class DeviceFault(DeviceError):
    """One that another try may not meet."""


class DeviceAbsent(DeviceError):
    """adb does not have it, or cannot use it."""


class DeviceBusy(DeviceError):
    """Another run held it for too long."""


class JobAway(DeviceError):
    """The phone left adb with a detached job running, which is what such a job is for."""

    def __init__(self, message: str, left_s: float = 0) -> None:
        super().__init__(message)
        self.left_s = left_s


class DeviceTimeout(HarnessError):
    cause = "timeout"


class NotReady(HarnessError):
    cause = "not-ready"


class Unavailable(HarnessError):
    cause = "unavailable"


class MetricUnavailable(Unavailable):
    """A metric was read that could not be measured."""


class CheckFailed(AssertionError):
    """The verdict `fail`: the model's or the runtime's problem."""

    def __init__(self, result: Any) -> None:
        super().__init__(result.message)
        self.result = result


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for a misspelt word: the nearest known one, or else all of them."""
    import difflib

    names = sorted(known)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    if close:
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names[:40])}{', ...' if len(names) > 40 else ''}."


def error_for(cause: str, message: str) -> HarnessError:
    kinds = (InputError, DeviceError, DeviceTimeout, NotReady, Unavailable)
    return next(kind for kind in kinds if kind.cause == cause)(message)
