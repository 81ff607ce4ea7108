"""A real sshd on loopback. It takes one throwaway key, and its sessions see this machine read-only."""

import contextlib
import shutil
import subprocess

from tests.rack import assets
from tests.rack.virtual import free_port, is_listening, wait_until


@assets.asset("unpack-debs")
def openssh(folder):
    assets.run(assets.HERE / "unpack-debs", folder, "bookworm", "openssh-server", "libwrap0")


@contextlib.contextmanager
def serving(folder):
    """Yields a folder for PATH, whose `ssh` knows the server as `board`."""
    port = free_port()
    for name in "home", "bin":
        (folder / name).mkdir(parents=True)
    for key in "host", "user":
        assets.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "passwd").write_text(f"bench:x:1000:1000::{folder}/home:/bin/sh\n")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
        "AuthenticationMethods publickey\nStrictModes no\nDisableForwarding yes\nKexAlgorithms curve25519-sha256\n"
    )
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"Host board\nHostName 127.0.0.1\nPort {port}\nUser bench\n"
        f"IdentityFile {folder}/user\nUserKnownHostsFile {folder}/known\n"
    )
    (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n')
    (folder / "bin/ssh").chmod(0o755)
    argv = [
        *("bwrap", "--unshare-user", "--unshare-pid", "--uid", "1000", "--gid", "1000", "--die-with-parent"),
        *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", folder / "home", folder / "home"),
        *("--ro-bind", folder / "passwd", "/etc/passwd", "--setenv", "LD_LIBRARY_PATH", openssh() / assets.LIBRARY_DIR),
        *(openssh() / "usr/sbin/sshd", "-D", "-E", folder / "home/log", "-f", folder / "sshd_config"),
    ]

    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: is_listening(port), "sshd")
            yield folder / "bin"
        finally:
            server.kill()
