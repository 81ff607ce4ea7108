"""The user's signing key. It only tells one user's runners from another's, so its password is no secret."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs

from phonerack.errors import Unavailable
from phonerack.subjects.model.apk.tools import APKSIG, QUICK_JVM, ToolFailed, jdk_tool, run
from phonerack.support.cache import device_apps_dir, replacing
from phonerack.support.locks import locked
from phonerack.support.progress import Progress

_PASSWORD = "phonerack"
_ALIAS = "runner"


def signing_key(progress: Progress) -> Path:
    """The key is kept outside the cache and never made again, because a new key means a new runner on every phone."""
    folder = platformdirs.user_config_path("phonerack", appauthor=False)
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise Unavailable(
            f"cannot make {folder} for the signing key: {error.strerror}. Set XDG_CONFIG_HOME to a writable folder."
        ) from None
    key = folder / "signing-key.p12"
    if not key.exists():
        with locked(folder / "signing-key.lock", "another process to make the signing key", progress):
            if not key.exists():
                with replacing(key) as partial:
                    _generate(partial)
    return key


def _generate(path: Path) -> None:
    run(
        "making a signing key",
        *(jdk_tool("keytool"), "-genkeypair", "-keystore", path, "-storetype", "PKCS12"),
        *("-storepass", _PASSWORD, "-alias", _ALIAS, "-keyalg", "RSA", "-keysize", "2048"),
        *("-validity", "36500", "-dname", "CN=phonerack runner"),
    )
    path.chmod(0o600)
    with path.open("rb+") as file:  # or a power cut could leave an empty file under the key's name
        os.fsync(file.fileno())


def sign(key: Path, unsigned: Path, signed: Path) -> None:
    signer = device_apps_dir() / "android" / "tools" / "Sign.java"
    java = jdk_tool("java"), QUICK_JVM, "-cp", APKSIG.path
    try:
        run("signing", *java, signer, key, _PASSWORD, _ALIAS, unsigned, signed)
    except ToolFailed as error:
        if "KeyStore" in error.output:
            raise Unavailable(f"the signing key {key} is damaged. Delete it, and a new one is made.") from None
        raise
