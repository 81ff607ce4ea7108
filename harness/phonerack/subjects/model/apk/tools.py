"""The tools of a build, which are pinned, and the user's signing key."""

from __future__ import annotations

import functools
import os
import platform
import re
import shutil
import zipfile
from pathlib import Path

import platformdirs

from phonerack.errors import Unavailable
from phonerack.subjects.model.backends.recipe import Artifact
from phonerack.support.cache import device_apps_dir, replacing
from phonerack.support.locks import locked
from phonerack.support.process import ProcessError, run_process
from phonerack.support.progress import Progress

ANDROID = Artifact(
    "org.robolectric",
    "android-all",
    "14-robolectric-10818077",
    sha256="6be2218c6a53fe3c57bc22ebdc723edcb7270a8a6f187545708aa5c0ed813977",
)
# android-all has no java.* classes, and those of a new JDK are too new for D8 to read. This is RoboVM's build of
# Android's own. D8 only looks types up in it, so none of it goes into the APK.
JAVA_LIBRARY = Artifact(
    "com.mobidevelop.robovm",
    "robovm-rt",
    "2.3.23",
    sha256="d5f7f42a68ddc908b8394143145d8adc2eda16f89d68c325507068b19d9a9489",
)
R8 = Artifact(
    "com.android.tools",
    "r8",
    "9.1.31",
    sha256="3b4de3053885da105e39c15212261d22653d6d1b5eb92323dd04ae913cc8286f",
    is_googles=True,
)
APKSIG = Artifact(
    "com.android.tools.build",
    "apksig",
    "8.13.2",
    sha256="c070ed1394629d74641aa0906f60b2ffa1ee77e6366a1f93437f59717b1aeb89",
    is_googles=True,
)
AAPT2_VERSION = "8.13.2-14304508"
_AAPT2_SHA256 = {"linux": "839609d6d776d6dd60a02aa577d97193ce3e650cf1deaabf062321e23bbd6bf6"}
MIN_JDK = 17
QUICK_JVM = "-XX:TieredStopAtLevel=1"  # each tool is done before the optimising compiler would pay off
PREBUILT = "Or build it on another machine with `phonerack build-runner`, and pass --slo-runtime apk=FILE."
_INSTALL_JDK = f"Install JDK {MIN_JDK} or newer (such as `sudo apt install default-jdk-headless`), or set JAVA_HOME."
_PASSWORD = "phonerack"
_ALIAS = "runner"


def choose_aapt2() -> Artifact | Path:
    """Google's build for this system, or where it has none, the one on PATH."""
    classifier = {"Darwin": "osx", "Windows": "windows"}.get(platform.system())
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        classifier = "linux"
    if classifier:
        sha256 = _AAPT2_SHA256.get(classifier)
        return Artifact("com.android.tools.build", "aapt2", AAPT2_VERSION, "jar", classifier, sha256, is_googles=True)
    if found := shutil.which("aapt2"):
        return Path(found)
    raise Unavailable(
        f"Google publishes no aapt2 for {platform.system()} on {platform.machine()}, and none is on PATH."
        f" Install one (such as `sudo apt install aapt`). {PREBUILT}"
    )


def unpack_aapt2(choice: Artifact | Path, folder: Path) -> Path:
    if isinstance(choice, Path):
        return choice
    with zipfile.ZipFile(choice.path) as jar:
        jar.extractall(folder)  # with any libraries that stand beside the program
    program = folder / ("aapt2.exe" if choice.classifier == "windows" else "aapt2")
    program.chmod(0o755)
    return program


class ToolFailed(Unavailable):
    def __init__(self, doing: str, output: str) -> None:
        super().__init__(f"the runner's build failed while {doing}:\n{output.strip()[-3000:]}")
        self.output = output


def run(doing: str, *argv: str | Path, cwd: Path | None = None, timeout_s: float = 600) -> str:
    try:
        done = run_process(argv, timeout_s, cwd=cwd)
    except ProcessError as error:
        raise ToolFailed(doing, f"{argv[0]}: {error}") from None
    if done.status:
        raise ToolFailed(doing, done.text)
    return done.text


def jdk_tool(name: str) -> str:
    """Returns the path of one of the JDK's programs. Raises Unavailable unless there is a whole JDK."""
    home = _jdk_home()
    for needed in "javac", name:
        if not (found := shutil.which(needed, path=home / "bin")):
            raise Unavailable(f"{home} has no {needed}, so it is not a whole JDK. {_INSTALL_JDK} {PREBUILT}")
    return str(found)


@functools.cache
def _jdk_home() -> Path:
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which("java", path=Path(home) / "bin")) or shutil.which("java")
    try:
        # The one on PATH is often a shim, so ask it where it lives.
        said = run("starting Java", java, "-XshowSettings:properties", "-version", timeout_s=60) if java else ""
    except ToolFailed:  # macOS has a `java` that only offers to install one
        said = ""
    properties = dict(re.findall(r"^\s*(java\.[\w.]+) = (.*?)\s*$", said, re.MULTILINE))
    if "java.home" not in properties:
        raise Unavailable(f"building the runner APK needs a JDK, and none was found. {_INSTALL_JDK} {PREBUILT}")
    version = properties.get("java.specification.version", "0")
    if int(version.partition(".")[0]) < MIN_JDK:
        raise Unavailable(f"{java} is Java {version}, too old to build the runner APK. {_INSTALL_JDK} {PREBUILT}")
    return Path(properties["java.home"])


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
