"""Faults of a device or a server that must never be blamed on a model."""

import contextlib
import socket
import threading
import zipfile
from dataclasses import replace

import pytest

from phonerack.devices.android.servers import Servers
from phonerack.devices.targets import Unit
from phonerack.errors import DeviceFault
from phonerack.subjects.model.apk.maven import is_cached
from phonerack.subjects.model.backends.recipe import Artifact
from phonerack.support.cache import file_sha256
from phonerack.support.process import Crash
from tests.project import word
from tests.scripted import faults
from tests.scripted.device import RESTED


def dying_at_start(kind):
    def die(device, transcript):
        transcript.stage, transcript.result, transcript.crash = "start", None, Crash(kind, "it died")

    return die


@pytest.mark.parametrize("device", ["phone", "board", "host"])
@pytest.mark.parametrize(
    "fault",
    [
        *map(dying_at_start, ("native", "java", "unknown", "low-memory")),
        faults.refusal("exception", stage="start"),
        faults.refusal("heap", stage="start"),
    ],
)
def test_a_runner_that_dies_before_it_sees_the_model_is_an_error(lab, device, fault):
    getattr(lab, device).script = lambda launch: fault
    assert word(lab.check(device=device)) == "error/device"


def test_a_kill_before_the_model_is_tried_again(lab):
    lab.phone.script = faults.on_launch(1, dying_at_start("low-memory"))
    result = lab.check()
    assert (word(result), len(result.retries)) == ("pass", 1)


def test_a_provider_is_not_blamed_if_the_cpu_could_not_be_tried(lab):
    lab.phone.providers["xnnpack"] = ()
    lab.phone.script = lambda launch: faults.hang if launch.request["provider"] == "cpu" else faults.refusal("load")
    assert word(lab.check(provider="xnnpack")) == "error/timeout"


@pytest.mark.parametrize(("ours_mb", "verdict"), [(500, "pass"), (10, "error/not-ready")])
def test_room_is_made_when_space_runs_short_between_two_launches(lab, ours_mb, verdict):
    phone, freed_mb = lab.phone, []

    def make_room(wanted_mb):
        if wanted_mb <= ours_mb:
            freed_mb.append(wanted_mb)
        return bool(freed_mb)

    phone.make_room = make_room
    phone.state_at = lambda now_s: replace(RESTED, free_mb=150 + sum(freed_mb)) if phone.launches else RESTED
    assert word(lab.check(launches=2, max={"latency_p50_ms": 100})) == verdict


@contextlib.contextmanager
def server(answer):
    """The address of a loopback server that replies to one request with whatever `answer()` returns."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve():
            with listener.accept()[0] as connection:
                connection.recv(1000)
                connection.sendall(answer())

        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    "answer", [b"HTTP/1.1 400\r\n", b"", b"OKAY00", b"OKAYzzzz", b"OKAY-001", b"FAIL\xff\xff\xff\xff"]
)
def test_a_server_that_is_not_adb_is_a_fault_that_names_it(answer):
    with server(lambda: answer) as address, pytest.raises(DeviceFault, match=address):
        Servers({"s": address}).locate(Unit("PHONE"), "phone")


@pytest.mark.parametrize("is_pinned", [True, False])
def test_a_download_is_not_trusted_because_it_exists(is_pinned):
    artifact = Artifact("org.example", "tool", f"1.{int(is_pinned)}")
    with zipfile.ZipFile(artifact.path, "w") as jar:
        jar.writestr("a.class", "sound")
    if is_pinned:
        artifact = replace(artifact, sha256=file_sha256(artifact.path))
    assert is_cached(artifact)
    for content in artifact.path.read_bytes().replace(b"sound", b"wrong"), b"":
        artifact.path.unlink()
        artifact.path.write_bytes(content)
        assert not is_cached(artifact)
