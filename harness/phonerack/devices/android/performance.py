"""Android's fixed-performance mode, which must not outlast the test that turned it on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from phonerack.devices.remote.link import PROBE_TIMEOUT_S, Link
from phonerack.errors import DeviceError, HarnessError

_SET = "cmd power set-fixed-performance-mode-enabled"


def put_back(root: str) -> str:
    return f"[ ! -e {root}/fixed-performance ] || {{ {_SET} false; rm -f {root}/fixed-performance; }}"


@contextmanager
def performance_mode(link: Link, root: str, is_fixed: bool) -> Iterator[None]:
    """The marker is written before the change, so that the next run can undo what a killed one did."""
    if not is_fixed:
        link.shell(put_back(root), "undoing an earlier run's settings")
        yield
        return
    try:
        said = link.shell(f"mkdir -p {root} && : >{root}/fixed-performance && {_SET} true", "fixing its performance")
        if said.status or said.text:
            raise DeviceError(
                f"{link.name} has no fixed-performance mode, which needs Android 11 (it said: {said.text[:200]})."
                " Remove 'fixed_performance' from devices.yaml."
            )
        yield
    finally:
        with suppress(HarnessError):  # the marker stays for the next run
            link.shell(put_back(root), "ending fixed-performance mode", PROBE_TIMEOUT_S)
