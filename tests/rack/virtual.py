"""Virtual phones: a real adb server, and for each phone a real adbd and shell in a sandbox of their own."""

import json
import os
import platform
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from tests.rack import assets
from tests.rack.assets import SetupError

QUIET = {"ADB_MDNS": "0", "ADB_EMU": "0", "ADB_USB": "0", "ORT_DISABLE_TELEMETRY": "1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, what, timeout_s=20):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SetupError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return value


def _vsock_ban():
    """A seccomp program that fails socket(AF_VSOCK): adbd listens there by default, past any network namespace."""
    audit_arch, socket_call = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}[platform.machine()]
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    refuse, allow = 0x00050000 | 97, 0x7FFF0000
    steps = [
        (load, 0, 0, 4),
        (jump_if_equal, 0, 4, audit_arch),  # another architecture's calls are all refused
        (load, 0, 0, 0),
        (jump_if_equal, 0, 3, socket_call),
        (load, 0, 0, 16),
        (jump_if_equal, 0, 1, socket.AF_VSOCK),
        (give, 0, 0, refuse),
        (give, 0, 0, allow),
    ]
    return b"".join(struct.pack("HBBI", *step) for step in steps)


class VirtualPhone:
    """Once it is started, tests reach it only through adb."""

    def __init__(self, rack, name):
        self.rack, self.name = rack, name
        self.serial = f"localfilesystem:{name}"  # a socket, relative to the server's folder
        self._dir = rack.dir / f"{name}.phone"
        for folder in "data/local/tmp", "data/app", "data/data", "data/vphone", "run":
            (self._dir / folder).mkdir(parents=True)
        (rack.dir / name).symlink_to(self._dir / "run/adbd")
        self._process = None

    def start(self, *adbd_args):
        (self._dir / "run/adbd").unlink(missing_ok=True)
        ban = os.memfd_create("seccomp")
        os.write(ban, _vsock_ban())
        os.lseek(ban, 0, os.SEEK_SET)
        info_reader, info_writer = os.pipe()
        argv = ["bwrap", "--seccomp", ban, "--info-fd", info_writer, *self._sandbox()]
        argv += ["/apex/usr/lib/android-sdk/platform-tools/adbd", *adbd_args]
        with (self._dir / "adbd.log").open("ab") as log:
            self._process = subprocess.Popen(
                list(map(str, argv)),
                pass_fds=[ban, info_writer],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        os.close(ban)
        os.close(info_writer)
        with os.fdopen(info_reader) as info:
            self._init_pid = json.loads(info.read() or "{}").get("child-pid")
        wait_until(lambda: (self._dir / "run/adbd").exists() or self._process.poll() is not None, "adbd")
        if self._process.poll() is not None:
            raise SetupError(f"a phone's sandbox needs user namespaces:\n{(self._dir / 'adbd.log').read_text()}")
        self.connect()

    def _sandbox(self):
        jdk, libraries = assets.java_home(), f"/apex/{assets.LIBRARY_DIR}"
        properties = "service.adb.listen_addrs=localfilesystem:/run/adbd\nro.product.model=Virtual Phone"
        environment = {
            "PATH": "/system/bin",
            "TMPDIR": "/data/local/tmp",
            "LD_LIBRARY_PATH": f"{libraries}/android:{libraries}",
            "LD_PRELOAD": "/apex/properties.so",
            "VPHONE_PROPERTIES": f"{properties}\nro.product.name=vphone\nro.product.device=vphone",
            "VPHONE_JDK": jdk,
            "VPHONE_ABI": assets.ABI,
        }
        read_only = ["/usr/lib", "/usr/lib64", jdk, *Path("/etc").glob("java-*")]
        return [
            *("--unshare-all", "--unshare-user", "--uid", 2000, "--gid", 2000, "--cap-drop", "ALL"),
            *("--die-with-parent", "--new-session", "--hostname", self.name, "--clearenv"),
            *(word for path in read_only for word in ("--ro-bind-try", path, path)),
            *("--ro-bind", assets.adbd(), "/apex", "--ro-bind", assets.system(), "/system"),
            *("--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64", "--symlink", "system/bin", "/bin"),
            *("--proc", "/proc", "--dev", "/dev", "--dir", "/tmp", "--dir", "/sys/devices/system/cpu"),
            *("--bind", self._dir / "data", "/data", "--bind", self._dir / "run", "/run"),
            *("--remount-ro", "/", "--chdir", "/"),
            *(word for name, value in environment.items() for word in ("--setenv", name, value)),
        ]

    def connect(self):
        self.rack.adb("disconnect", self.serial, check=False)
        wait_until(lambda: "connected to" in self.rack.adb("connect", self.serial, check=False), self.name)

    def shell(self, command, check=True):
        return self.rack.adb("-s", self.serial, "shell", command, check=check)

    def set(self, **values):
        """Changes what the stand-ins report. phone/bin/vphone-state lists the names."""
        lines = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
        self.shell(f"print -rn -- {shlex.quote(lines)} >>/data/vphone/state")

    def reset(self):
        """Back to a rested phone with empty logs. What was installed and pushed stays."""
        self.shell("vphone-reset")

    def calls(self):
        return self.shell("cat /data/vphone/calls 2>/dev/null", check=False).splitlines()

    def signal_adbd(self, number):
        children = Path(f"/proc/{self._init_pid}/task/{self._init_pid}/children").read_text().split()
        os.kill(min(map(int, children)), number)

    def kill(self):
        """With the sandbox's first process, the kernel ends all the others."""
        if self._process and self._process.poll() is None:
            os.kill(self._init_pid, signal.SIGKILL)
            self._process.wait()


class VirtualRack:
    def __init__(self, phones=0):
        assets.install_packages()
        self._count, self._adb, self.port, self.phones = phones, assets.adb(), free_port(), []
        self.environment = QUIET | {
            "ANDROID_ADB_SERVER_PORT": str(self.port),
            "ADB_SERVER_SOCKET": f"tcp:{self.port}",  # outranks the others, so none of the user's can lead elsewhere
            "PHONERACK_RUNTIME": f"aar={assets.desktop_aar()}",
        }
        self._server = None

    def __enter__(self):
        self.dir = Path(tempfile.mkdtemp(prefix="rack"))  # mode 0700, which guards the phones' sockets
        try:
            self.start_server()
            for _ in range(self._count):
                self.add()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for phone in self.phones:
            phone.kill()
        self.kill_server()
        shutil.rmtree(self.dir, ignore_errors=True)

    def add(self, *adbd_args):
        self.phones.append(VirtualPhone(self, f"phone-{len(self.phones)}"))
        self.phones[-1].start(*adbd_args)
        return self.phones[-1]

    def start_server(self):
        argv = ["setpriv", "--pdeathsig", "KILL", self._adb, "-L", f"tcp:{self.port}", "server", "nodaemon"]
        with (self.dir / "server.log").open("ab") as log:
            self._server = subprocess.Popen(
                argv,
                cwd=self.dir,
                env=self._adb_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(self._is_listening, "the adb server")

    def kill_server(self):
        if self._server:
            self._server.kill()
            self._server.wait()

    def adb(self, *args, check=True, timeout_s=120):
        # With a host in the address, the command never starts a server of its own.
        argv = [self._adb, "-L", f"tcp:127.0.0.1:{self.port}", *map(str, args)]
        done = subprocess.run(
            argv,
            env=self._adb_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout_s,
            check=False,
        )
        if check and done.returncode:
            raise SetupError(f"adb {shlex.join(map(str, args))} failed:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def _adb_environment(self):
        return QUIET | {"PATH": os.environ["PATH"], "HOME": str(self.dir), "TMPDIR": str(self.dir)}

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
