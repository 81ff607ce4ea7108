"""That a virtual phone is as strict as we rely on it to be."""

import re
from pathlib import Path

from tests.rack import assets


def test_a_phone_has_no_network_and_sees_none_of_our_files(phone):
    assert re.findall(r"^\s*(\w+):", phone.shell("cat /proc/net/dev"), re.MULTILINE)[0] == "lo"
    assert phone.shell("cat /proc/net/tcp").splitlines()[1:] == []
    assert "No such file" in phone.shell(f"ls {assets.ROOT}", check=False)
    assert phone.shell("echo $USER_ID") == "2000\n"


def test_the_adb_server_listens_on_loopback_only(rack):
    rows = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()]
    listening = [row[1] for row in rows if row[1].endswith(f":{rack.port:04X}") and row[3] == "0A"]
    assert listening == [f"0100007F:{rack.port:04X}"]


def test_am_starts_only_what_is_installed(phone):
    assert "Unable to find instrumentation info" in phone.shell("am instrument -w -r no.such/Runner", check=False)
