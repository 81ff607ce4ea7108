"""Android's fixed-performance mode, which must not outlast the test that turned it on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from harness.devices.android.adb import Link
from harness.devices.android.files import ROOT
from harness.errors import DeviceError, HarnessError

_MARKER = f"{ROOT}/fixed-performance"
_SET = "cmd power set-fixed-performance-mode-enabled"
_PUT_BACK = f"[ ! -e {_MARKER} ] || {{ {_SET} false; rm -f {_MARKER}; }}"


@contextmanager
def performance_mode(link: Callable[[], Link], is_fixed: bool) -> Iterator[None]:
    """The marker is written before the change, so that the next run can undo what a killed one did."""
    if not is_fixed:
        link().shell(_PUT_BACK, "undoing an earlier run's settings")
        yield
        return
    try:
        said = link().shell(f"mkdir -p {ROOT} && : >{_MARKER} && {_SET} true", "fixing its performance")
        if said.status or said.text:
            raise DeviceError(
                f"{link().name} has no fixed-performance mode, which needs Android 11 (it said: {said.text[:200]})."
                " Remove 'fixed_performance' from devices.yaml."
            )
        yield
    finally:
        with suppress(HarnessError):  # the marker stays for the next run
            link().shell(_PUT_BACK, "ending fixed-performance mode")
