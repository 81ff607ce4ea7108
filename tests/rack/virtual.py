"""Virtual phones: a real adb server, and for each phone a real adbd and shell in a sandbox of their own."""

import contextlib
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
import threading
import time
from pathlib import Path

from tests.rack import assets
from tests.rack.assets import SetupError

QUIET = {"ADB_MDNS": "0", "ADB_EMU": "0", "ADB_USB": "0", "ORT_DISABLE_TELEMETRY": "1"}
KINDS = ("pixel", "samsung", "xiaomi", "oneplus", "android7")  # phone/bin/vphone-state has their quirks


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, what, timeout_s=20):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SetupError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return value


@assets.asset("phone/art_strings.c")
def art_strings(folder):
    headers = assets.java_home() / "include"
    options = ("-shared", "-fPIC", "-Wall", "-Werror", f"-I{headers}", f"-I{headers}/linux")
    assets.run("gcc", *options, "-o", folder / "strings.so", assets.HERE / "phone/art_strings.c")


@assets.asset("phone/zram.c")
def zram(folder):
    assets.run("gcc", "-shared", "-fPIC", "-Wall", "-Werror", "-o", folder / "zram.so", assets.HERE / "phone/zram.c")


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

    def __init__(self, rack, name, wireless=False, binds=(), disk_mb=None, memory_mb=None, kind=""):
        """`binds` are folders of this machine that it may read. `disk_mb` is the size of its /data/local/tmp.

        `memory_mb` is only what its /proc/meminfo says.
        """
        self.rack, self.name, self._binds, self._disk_mb = rack, name, binds, disk_mb
        self.kind = kind
        # A wireless one is handed a loopback socket, which any local user can reach, so only brief tests have one.
        self._port = free_port() if wireless else None
        self.serial = f"127.0.0.1:{self._port}" if wireless else f"localfilesystem:{name}"  # in the server's folder
        self._dir = rack.dir / f"{name}.phone"
        for folder in "data/local/tmp", "data/app", "data/data", "data/media", "data/vphone", "run", "var":
            (self._dir / folder).mkdir(parents=True)
        (rack.dir / name).symlink_to(self._dir / "run/adbd")
        self._meminfo = memory_mb and self._dir / "meminfo"
        if self._meminfo:
            self._meminfo.write_text(f"MemTotal:       {memory_mb * 10**6 // 1024} kB\n")
        self._process = None

    def start(self):
        (self._dir / "run/adbd").unlink(missing_ok=True)
        sockets = [socket.create_server(("127.0.0.1", self._port)).detach()] if self._port else []
        ban = os.memfd_create("seccomp")
        os.write(ban, _vsock_ban())
        os.lseek(ban, 0, os.SEEK_SET)
        info_reader, info_writer = os.pipe()
        argv = ["bwrap", "--seccomp", ban, "--info-fd", info_writer, *self._sandbox(*sockets)]
        argv += ["/apex/usr/lib/android-sdk/platform-tools/adbd"]
        with (self._dir / "adbd.log").open("ab") as log:
            self._process = subprocess.Popen(
                list(map(str, argv)),
                pass_fds=[ban, info_writer, *sockets],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        for descriptor in ban, info_writer, *sockets:
            os.close(descriptor)
        with os.fdopen(info_reader) as info:
            self._init_pid = json.loads(info.read() or "{}").get("child-pid")
        wait_until(lambda: sockets or (self._dir / "run/adbd").exists() or self._process.poll() is not None, "adbd")
        if self._process.poll() is not None:
            raise SetupError(f"a phone's sandbox needs user namespaces:\n{(self._dir / 'adbd.log').read_text()}")
        for pid_file in self._dir.glob("data/data/*/pid*"):  # no app outlives a reboot
            pid_file.unlink()
        if not self._port:  # a wireless one waits to be connected
            self.connect()
        if self.kind:
            self.shell("vphone-clocks")

    def _sandbox(self, listening=None):
        jdk, libraries = assets.java_home(), f"/apex/{assets.LIBRARY_DIR}"
        address = "localfilesystem:/run/adbd" if listening is None else f"acceptfd:{listening}"
        properties = f"service.adb.listen_addrs={address}\nro.product.model=Virtual Phone"
        environment = {
            "PATH": "/system/bin",
            "TMPDIR": "/data/local/tmp",
            "LD_LIBRARY_PATH": f"{libraries}/android:{libraries}",
            "LD_PRELOAD": "/apex/properties.so",
            "VPHONE_PROPERTIES": f"{properties}\nro.product.name=vphone\nro.product.device=vphone",
            "VPHONE_JDK": jdk,
            "VPHONE_ABI": assets.ABI,
            "VPHONE_KIND": self.kind,
        }
        read_only = ["/usr/lib", "/usr/lib64", jdk, *Path("/etc").glob("java-*"), *self._binds]
        return [
            *("--unshare-all", "--unshare-user", "--uid", 2000, "--gid", 2000, "--cap-drop", "ALL"),
            *("--die-with-parent", "--new-session", "--hostname", self.name, "--clearenv"),
            *(word for path in read_only for word in ("--ro-bind-try", path, path)),
            *("--ro-bind", assets.adbd(), "/apex", "--ro-bind", assets.system(), "/system"),
            *("--ro-bind", art_strings(), "/art", "--ro-bind", zram(), "/zram"),
            *("--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64", "--symlink", "system/bin", "/bin"),
            *("--symlink", "data/media", "/sdcard"),
            *("--proc", "/proc", "--dev", "/dev", "--dir", "/tmp"),
            *(("--ro-bind", self._meminfo, "/proc/meminfo") if self._meminfo else ()),
            *("--symlink", "/data/vphone/cpu", "/sys/devices/system/cpu"),
            *("--bind", self._dir / "data", "/data", "--bind", self._dir / "run", "/run"),
            *("--bind", self._dir / "var", "/var/tmp", "--bind", assets.converted(), "/data/dalvik-cache"),
            *(("--size", self._disk_mb * 10**6, "--tmpfs", "/data/local/tmp") if self._disk_mb else ()),
            *("--remount-ro", "/", "--chdir", "/"),
            *(word for name, value in environment.items() for word in ("--setenv", name, value)),
        ]

    def connect(self):
        self.rack.adb("disconnect", self.serial, check=False)
        wait_until(lambda: "connected to" in self.rack.adb("connect", self.serial, check=False), self.name)

    @contextlib.contextmanager
    def unplugged(self):
        """It leaves adb and its charger, and goes on running."""
        path = self.rack.dir / self.name
        target = path.readlink()
        path.unlink()
        self.rack.adb("disconnect", self.serial)
        self._note("usb_powered=false")
        try:
            yield
        finally:
            self._note("usb_powered=true")
            path.symlink_to(target)
            self.connect()

    def _note(self, line):
        with (self._dir / "data/vphone/state").open("a") as state:
            print(line, file=state)

    def shell(self, command, check=True):
        return self.rack.adb("-s", self.serial, "shell", command, check=check)

    def set(self, **values):
        """Changes what the stand-ins report. phone/bin/vphone-state lists the names."""
        lines = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
        self.shell(f"print -rn -- {shlex.quote(lines)} >>/data/vphone/state; vphone-clocks")

    def reset(self):
        """Back to a rested phone with empty logs. What was installed and pushed stays."""
        self.shell("vphone-reset")

    def calls(self):
        return self.shell("cat /data/vphone/calls 2>/dev/null", check=False).splitlines()

    def peek(self, path):
        """A file or folder as the phone sees it. For timing a fault, where a call through adb would be too slow."""
        return Path(f"/proc/{self._init_pid}/root{path}")

    def lock_out(self):
        """It becomes a phone at the debugging prompt, which answers adb's greeting with a challenge, and no key."""
        self.kill()
        (self._dir / "run/adbd").unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self._dir / "run/adbd"))
        listener.listen()
        auth = int.from_bytes(b"AUTH", "little")
        challenge = struct.pack("<6I20x", auth, 1, 0, 20, 0, auth ^ 0xFFFFFFFF)

        def challenge_twice(connection):
            with connection, contextlib.suppress(OSError):
                for _ in range(2):  # once its key is refused, adb asks for the prompt
                    connection.recv(65536)
                    connection.sendall(challenge)
                while connection.recv(65536):
                    pass

        def answer():
            """adb may connect again by itself before it is told to, so there can be several connections."""
            listener.settimeout(60)
            with listener, contextlib.suppress(TimeoutError):
                while True:
                    threading.Thread(target=challenge_twice, args=[listener.accept()[0]], daemon=True).start()

        self.rack.adb("disconnect", self.serial, check=False)
        threading.Thread(target=answer, daemon=True).start()
        threading.Thread(
            target=self.rack.adb, args=("connect", self.serial), kwargs={"check": False}, daemon=True
        ).start()
        wait_until(lambda: f"{self.serial}\tunauthorized" in self.rack.adb("devices"), "the prompt")

    def signal_adbd(self, number):
        children = Path(f"/proc/{self._init_pid}/task/{self._init_pid}/children").read_text().split()
        os.kill(min(map(int, children)), number)

    def kill(self):
        """With the sandbox's first process, the kernel ends all the others."""
        if self._process and self._process.poll() is None:
            os.kill(self._init_pid, signal.SIGKILL)
            self._process.wait()


class VirtualRack:
    def __init__(self, phones=0, prefix="phone"):
        self._prefix = prefix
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

    def add(self, **options):
        name = f"{options.get('kind') or self._prefix}-{len(self.phones)}"
        self.phones.append(VirtualPhone(self, name, **options))
        self.phones[-1].start()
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
        wait_until(lambda: is_listening(self.port), "the adb server")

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
