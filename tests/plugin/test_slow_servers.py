"""Discovery among adb servers that answer late, on the real clock."""

import contextlib
import threading

from phonerack.devices.android.servers import Servers
from tests.unit.test_device_faults import server


def test_servers_are_asked_at_once_and_the_slow_ones_are_named(capsys):
    """No server answers until all have been asked, and the wait has been announced."""
    all_asked, said = threading.Barrier(4, timeout=15), []

    def answer():
        all_asked.wait()
        return b"OKAY0000"

    def release_once_announced():
        while not (said or all_asked.broken):
            said.extend(capsys.readouterr().err.splitlines())
            threading.Event().wait(0.05)
        all_asked.wait()

    with contextlib.ExitStack() as stack:
        addresses = {name: stack.enter_context(server(answer)) for name in "abc"}
        threading.Thread(target=release_once_announced, daemon=True).start()
        assert Servers(addresses).discover([], []) == []
    assert said == [f"waiting up to 20 s for adb at {', '.join(addresses.values())}"]
