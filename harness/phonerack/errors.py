"""Everything that ends a test early. Each message says where, what and how to fix it."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class HarnessError(Exception):
    """The verdict `error`: the lab's problem or the test's set-up, not the model's."""

    cause = "device"
    result: Any = None
    """The `Result` that was recorded for it, if a test was under way."""


class InputError(HarnessError):
    cause = "input"


class NotFetched(InputError):
    """A file that git or a hub should have could not be had. That does not show that the file is absent."""


class FreeDimensions(InputError):
    """A model has free dimensions that were given no size."""


class DeviceError(HarnessError):
    cause = "device"


class DeviceFault(DeviceError):
    """A passing problem, which another try may not meet."""


class FilesChanged(DeviceFault):
    """A file on this machine changed under a test. Another try reads it anew, or makes it again if it is cached."""


class DeviceAbsent(DeviceError):
    """adb does not list the device, or cannot use it."""


class DeviceBusy(DeviceError):
    """Another run held the device for too long."""


class InstallRefused(DeviceError):
    """The phone installs nothing until a person changes a setting or answers a prompt."""


class JobAway(DeviceError):
    """The phone left adb with a detached job running, which is what such a job is for."""

    def __init__(self, message: str, left_s: float = 0) -> None:
        super().__init__(message)
        self.left_s = left_s


class DeviceTimeout(HarnessError):
    cause = "timeout"


class OverBudget(HarnessError):
    """The run's --slo-budget left a test too little time."""

    cause = "timeout"


class NotReady(HarnessError):
    cause = "not-ready"


class NeverInFront(NotReady):
    """The phone does not show the runner's activity, and will not until a person allows it."""


class Unavailable(HarnessError):
    cause = "unavailable"


class MetricUnavailable(Unavailable):
    """A metric was read that could not be measured."""


class MachineError(HarnessError):
    """This machine failed to read or write a file. Another try, or another device, would not help."""

    cause = "device"


class FolderFull(MachineError):
    def __init__(self, folder: str | PurePath, reason: str) -> None:
        super().__init__(f"there is no room to write in {folder}: {reason}. Free some space there, and run again.")


class InternalError(HarnessError):
    """A bug in phonerack itself."""

    cause = "internal"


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
    kinds = (InputError, DeviceError, DeviceTimeout, NotReady, Unavailable, InternalError)
    return next(kind for kind in kinds if kind.cause == cause)(message)


def bug_text(error: Exception) -> str:
    """Describes an exception that we did not expect, in one line that is enough for a bug report."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if PurePath(frame.filename).is_relative_to(PurePath(__file__).parent)][-1:]
    place = "".join(f" in {frame.name} ({PurePath(frame.filename).name}, line {frame.lineno})" for frame in ours)
    return f"This is a bug in phonerack, so please report it: {type(error).__name__}{place}: {error}"


def no_room_reason(error: Exception | str) -> str | None:
    """Returns the system's words for a full disk, if the error has them. Native code and tools give only text."""
    return next((words for words in map(os.strerror, _NO_ROOM) if words in str(error)), None)


def refuse_if_full(error: Exception | str, folder: str | PurePath) -> None:
    """Raises FolderFull if that is what the error says. The error of a write never names its file."""
    if reason := no_room_reason(error):
        raise FolderFull(folder, reason) from None


def _scratch_folders() -> str:
    """Names the two places for our own files. A write to any other place names its folder itself."""
    import tempfile

    import platformdirs

    cache = platformdirs.user_cache_path("phonerack", appauthor=False)
    return f"the cache {cache} or the temporary folder {tempfile.tempdir or ''}".strip()


def as_harness_error(error: Exception) -> HarnessError:
    """Gives any exception a cause, and a message that says what to do."""
    if isinstance(error, HarnessError):
        return error
    if isinstance(error, OSError) and (reason := no_room_reason(error)):
        return FolderFull(PurePath(error.filename).parent if error.filename else _scratch_folders(), reason)
    if isinstance(error, OSError):
        return MachineError(f"{error}. Check this machine's free space, and the file's permissions.")
    return InternalError(bug_text(error))
