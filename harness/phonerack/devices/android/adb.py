"""The only module that talks to an adb server.

It speaks the server's socket protocol itself. adbutils only finds the adb program, because its own calls do not suit
a rack: their timeouts restart with every byte, they return partial output from a phone that died, and they drop the
phone's reason for a failed write.
"""

from __future__ import annotations

import logging
import os
import platform
import re
import shlex
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from phonerack.devices.remote.link import CALL_TIMEOUT_S, Link
from phonerack.errors import DeviceError, DeviceFault, DeviceTimeout, InputError
from phonerack.support.cache import cache_dir
from phonerack.support.locks import locked
from phonerack.support.process import Exited, NotStarted, TimedOut, run_process

_log = logging.getLogger("phonerack.adb")

_CONNECT_TIMEOUT_S = 5.0
_START_TIMEOUT_S = 30
_READ_BLOCK_BYTES = 1024 * 1024  # a length that is garbled must not be allocated
_STDIN, _STDOUT, _STDERR, _EXIT, _CLOSE_STDIN = range(5)
_SYNC_BLOCK_BYTES = 64 * 1024
_STDIN_BLOCK_BYTES = 4000  # within the smallest buffer that any adbd has
_MAX_COMMAND_BYTES = 3000
_STATES = (
    "device|offline|unauthorized|authorizing|connecting|bootloader|recovery|rescue|sideload|host|unknown|detached"
    "|no permissions"
)
# A serial may hold spaces, and so may the sentence that begins "no permissions".
_ENTRY = re.compile(rf"(?P<serial>.+?)\s+(?P<state>{_STATES})(?P<rest>$|[\s;].*)")


class NoAdb(DeviceError):
    """No server is running, and there is no adb to start one with."""


class _Refused(Exception):
    """The server turned a request down, or its answer was not adb's."""


@dataclass(frozen=True)
class AdbEntry:
    """A line of `adb devices -l`, which also shows the phones that cannot be used."""

    serial: str
    state: str
    transport_id: int | None = None
    usb: str | None = None


def parse_devices(text: str) -> list[AdbEntry]:
    phones = []
    for line in text.splitlines():
        found = _ENTRY.fullmatch(line.strip())
        if found and not line.startswith(("*", "List of devices")):
            transport = re.search(r"\btransport_id:(\d+)$", found["rest"])
            usb = re.search(r"\busb:(\S+)", found["rest"])
            transport_id = int(transport[1]) if transport else None
            phones.append(AdbEntry(found["serial"], found["state"], transport_id, usb[1] if usb else None))
    return phones


class _Connection:
    """A connection to an adb server, with one deadline for everything that is done on it."""

    def __init__(self, host: str, port: int, timeout_s: float, who: str) -> None:
        self._who = who
        self._deadline = time.monotonic() + timeout_s
        self.socket = socket.create_connection((host, port), _CONNECT_TIMEOUT_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def ask(self, service: str) -> None:
        _log.debug("%s: %s", self._who, service)
        self.write(b"%04x" % len(service.encode()) + service.encode())
        status = self.read(4)
        if status == b"FAIL":
            raise _Refused(self.read_text())
        if status != b"OKAY":
            raise _Refused(f"its answer, {status!r}, is not an adb server's")

    def write(self, data: bytes | memoryview) -> None:
        self._armed().sendall(data)

    def read(self, size_bytes: int) -> bytes:
        data = bytearray()
        while len(data) < size_bytes:
            if not (block := self._armed().recv(min(size_bytes - len(data), _READ_BLOCK_BYTES))):
                raise EOFError("the connection closed")
            data += block
        return bytes(data)

    def read_text(self) -> str:
        """Reads a text that is preceded by its length, as four hex digits."""
        length = self.read(4)
        if not re.fullmatch(rb"[0-9a-fA-F]{4}", length):
            raise _Refused(f"its answer, {length!r}, is not an adb server's")
        return self.read(int(length, 16)).decode(errors="replace")

    def _armed(self) -> socket.socket:
        if (left_s := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self.socket.settimeout(left_s)
        return self.socket


@dataclass(frozen=True)
class Server:
    """The address of an adb server."""

    host: str
    port: int
    may_start: bool = False
    """False for a server that devices.yaml lists, because its port may be a tunnel that is down."""

    @classmethod
    def at(cls, address: str) -> Server:
        host, _, port = address.rpartition(":")
        return cls(host.strip("[]"), int(port))

    @classmethod
    def from_environment(cls) -> Server:
        """Returns the server that the adb command would use."""
        env = os.environ
        host = env.get("ANDROID_ADB_SERVER_ADDRESS") or env.get("ANDROID_ADB_SERVER_HOST") or "127.0.0.1"
        address = env.get("ADB_SERVER_SOCKET") or f"tcp:{host}:{env.get('ANDROID_ADB_SERVER_PORT') or 5037}"
        found = re.fullmatch(r"tcp:(?:(.+):)?(\d{1,5})", address)
        if not found or not 0 < int(found[2]) < 65536:
            raise InputError(
                f"the adb server's address, {address}, is not tcp:HOST:PORT."
                " Check ADB_SERVER_SOCKET and ANDROID_ADB_SERVER_PORT."
            )
        return cls(found[1] or "127.0.0.1", int(found[2]), may_start=found[1] in (None, "127.0.0.1", "localhost"))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def attached(self) -> list[AdbEntry]:
        if self.may_start and not self._is_listening():
            self._start()
        with self.connection(f"the adb server at {self}", "listing phones", CALL_TIMEOUT_S) as connection:
            connection.ask("host:devices-l")
            return parse_devices(connection.read_text())

    def reconnect(self, address: str) -> None:
        """Disconnects first, because adb calls an offline phone "already connected". The listing shows how it went."""
        for verb in "disconnect", "connect":
            with (
                suppress(DeviceFault, DeviceTimeout),
                self.connection(address, "connecting", CALL_TIMEOUT_S) as connection,
            ):
                connection.ask(f"host:{verb}:{address}")
                connection.read_text()

    @contextmanager
    def connection(self, who: str, doing: str, timeout_s: float) -> Iterator[_Connection]:
        try:
            connection = _Connection(self.host, self.port, timeout_s, who)
        except (OSError, UnicodeError) as error:  # the second is for a name that no host can have
            raise DeviceFault(f"cannot reach the adb server at {self}: {error}. Check that it runs.") from None
        try:
            yield connection
        except TimeoutError:
            raise DeviceTimeout(f"{who} did not answer within {timeout_s:.0f} s while {doing}. Restart it.") from None
        except (_Refused, OSError, EOFError) as error:
            raise DeviceFault(f"{who} was lost while {doing}: {error}. Check its connection.") from None
        finally:
            connection.socket.close()

    def _is_listening(self) -> bool:
        try:
            socket.create_connection((self.host, self.port), _CONNECT_TIMEOUT_S).close()
        except OSError:
            return False
        return True

    def _start(self) -> None:
        import adbutils  # here, because it is slow to import

        # Only when nothing listens: `adb start-server` kills a server of another version, and with it others' work.
        with locked(cache_dir("locks") / "adb-server.lock", "another run to start adb", timeout_s=4 * _START_TIMEOUT_S):
            if self._is_listening():
                return
            try:
                program = adbutils.adb_path()
                said = (
                    run_process([program, "-P", str(self.port), "start-server"], _START_TIMEOUT_S).text
                    or "it gave no reason"
                )
            except (adbutils.AdbError, OSError, NotStarted):
                raise NoAdb(f"there is no adb on this machine. Install it: {_install_command()}") from None
            except TimedOut as error:
                said = str(error)
            if not self._is_listening():
                raise NoAdb(f"{program} did not start a server: {said}. Install a working adb: {_install_command()}")


def _install_command() -> str:
    commands = {
        "Darwin": "brew install android-platform-tools",
        "Windows": "winget install Google.PlatformTools",
    }
    return commands.get(platform.system(), "sudo apt install adb")


class AdbLink(Link):
    def __init__(self, name: str, server: Server, phone: AdbEntry, by_id: bool = False) -> None:
        """`by_id` is only for phones that share a serial: after a server's restart, an id means another phone."""
        super().__init__(name, phone.serial)
        self._server = server
        self._transport = f"transport-id:{phone.transport_id}" if by_id else f"transport:{phone.serial}"

    def shell(
        self, script: str, doing: str, timeout_s: float = CALL_TIMEOUT_S, stdin: bytes = b"", hold_stdin: bool = False
    ) -> Exited:
        if len(script.encode()) > _MAX_COMMAND_BYTES and not stdin:
            _log.debug("%s: the input of sh is %s", self.name, script)
            script, stdin = "exec sh", script.encode() + b"\n"
        streams = {_STDOUT: bytearray(), _STDERR: bytearray()}
        with self._service(f"shell,v2,raw:{script}", doing, timeout_s) as connection:
            for start in range(0, len(stdin), _STDIN_BLOCK_BYTES):
                block = stdin[start : start + _STDIN_BLOCK_BYTES]
                connection.write(struct.pack("<BI", _STDIN, len(block)) + block)
            if not hold_stdin:
                connection.write(struct.pack("<BI", _CLOSE_STDIN, 0))
            while True:
                kind, size_bytes = struct.unpack("<BI", connection.read(5))
                data = connection.read(size_bytes)
                if kind == _EXIT and not data:
                    raise _Refused("its answer has no exit status")
                if kind == _EXIT:
                    stdout, stderr = (stream.decode(errors="replace") for stream in streams.values())
                    return Exited(data[0], stdout, stderr)
                streams.get(kind, bytearray()).extend(data)

    def command(self, script: str) -> str:
        is_local = self._server.host in ("127.0.0.1", "localhost")
        server = [*([] if is_local else ["-H", self._server.host]), "-P", str(self._server.port)]
        return shlex.join(["adb", *server, "-s", self.address, "shell", script])

    def push(self, source: Path, target: str, timeout_s: float) -> None:
        with (
            source.open("rb", buffering=0) as file,
            self._service("sync:", f"receiving {source.name}", timeout_s) as connection,
        ):
            _log.debug("%s: push %s to %s", self.name, source, target)
            header = f"{target},{0o100644}".encode()
            connection.write(b"SEND" + struct.pack("<I", len(header)) + header)
            packet = memoryview(bytearray(8 + _SYNC_BLOCK_BYTES))
            while size_bytes := file.readinto(packet[8:]):
                struct.pack_into("<4sI", packet, 0, b"DATA", size_bytes)
                connection.write(packet[: 8 + size_bytes])
            connection.write(b"DONE" + struct.pack("<I", int(time.time())))
            status, size_bytes = struct.unpack("<4sI", connection.read(8))
            if status != b"OKAY":
                reason = connection.read(size_bytes).decode(errors="replace")
                fix = "Free some space on it." if "No space" in reason else "Check its storage."
                raise DeviceFault(f"{self.name} could not store {source.name}: {reason}. {fix}")

    @contextmanager
    def _service(self, service: str, doing: str, timeout_s: float) -> Iterator[_Connection]:
        self._refuse_if_given_up(doing)
        with (
            self._server.connection(self.name, doing, timeout_s) as connection,
            self._interruptible(lambda: connection.socket.shutdown(socket.SHUT_RDWR), doing),
        ):
            connection.ask(f"host:{self._transport}")
            connection.ask(service)
            yield connection
