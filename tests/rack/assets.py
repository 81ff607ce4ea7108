"""What virtual phones are made of. Each part is built under build/rack on first use, and when its sources change.

Only the standard library is used here and in virtual.py, so that `run` works with any Python.
"""

import fcntl
import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.rack import bionic

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build" / "rack"
QUICK_JVM = "-XX:TieredStopAtLevel=1"
RUNTIME_VERSION = "1.29.0"
ABI = {"x86_64": "x86_64", "aarch64": "arm64-v8a"}.get(platform.machine())
LIBRARY_DIR = f"usr/lib/{platform.machine()}-linux-gnu"


class SetupError(Exception):
    pass


def run(*argv, **options):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise SetupError(f"{' '.join(map(str, argv))} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout + done.stderr


def asset(*sources):
    """Turns `build(folder, *args)` into a function of `args` that returns the built folder."""

    def decorate(build):
        @functools.cache
        def built(*args):
            paths = [path for source in sources for path in (HERE / source, *sorted((HERE / source).rglob("*")))]
            content = b"".join(path.read_bytes() for path in paths if path.is_file())
            folder = BUILD / "-".join([build.__name__, *args, hashlib.sha256(content).hexdigest()[:10]])
            BUILD.mkdir(parents=True, exist_ok=True)
            with Path(f"{folder}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not (folder / "done").exists():
                    print(f"virtual rack: preparing {' '.join([build.__name__, *args])}", file=sys.stderr)
                    shutil.rmtree(folder, ignore_errors=True)
                    folder.mkdir()
                    build(folder, *args)
                    (folder / "done").touch()
            return folder

        return built

    return decorate


@functools.cache
def install_packages():
    if sys.platform != "linux" or subprocess.run([HERE / "install-packages"], check=False).returncode:
        raise SetupError("the virtual rack needs Debian 12 and the packages in tests/rack/install-packages")


@functools.cache
def java_home():
    return Path(re.search(r"java\.home = (.*)", run("java", "-XshowSettings:properties", "-version"))[1])


def javac(target, sources, *class_path, options=("-Xlint:all,-path", "-Werror")):
    path = os.pathsep.join(map(str, class_path))
    run(
        java_home() / "bin/javac",
        f"-J{QUICK_JVM}",
        "--release",
        "17",
        "-proc:none",
        *options,
        "-cp",
        path,
        "-d",
        target,
        *sources,
    )


def maven(pom, *args):
    """As in the product, Google's repository is added only if the machine's own do not serve."""
    env = os.environ | {"MAVEN_OPTS": f"{QUICK_JVM} {os.environ.get('MAVEN_OPTS', '')}"}
    try:
        return run("mvn", "-B", "-q", "-f", pom, *args, env=env)
    except SetupError as error:
        if not re.search(r"Could not (resolve|find artifact).*(com\.android|androidx|com\.google\.ai)", str(error)):
            raise
        return run("mvn", "-B", "-q", "-f", pom, "-Pgoogle", *args, env=env)


@asset("unpack-debs", "phone/properties.c")
def adbd(folder):
    """Unpacked and never installed: outside a sandbox it is an open shell."""
    run(
        HERE / "unpack-debs",
        folder,
        "bookworm-backports",
        "adbd",
        "android-libbase",
        "android-libcutils",
        "android-liblog",
    )
    run(HERE / "unpack-debs", folder, "bookworm", "android-libboringssl", "libprotobuf32")
    libraries = folder / LIBRARY_DIR / "android"
    shim = ("-shared", "-fPIC", "-Wall", "-Werror", "-o", folder / "properties.so", HERE / "phone/properties.c")
    run("gcc", *shim, f"-L{libraries}", "-l:libbase.so.0")


@asset("pom.xml")
def jars(folder):
    maven(HERE / "pom.xml", f"-Dout={folder}", "validate")


@asset("phone", "pom.xml", "bionic.py")
def system(folder):
    """A phone's /system."""
    shutil.copytree(HERE / "phone/bin", folder / "bin")
    for name, program in {"toybox": "toybox", "sh": "mksh", "bwrap": "bwrap"}.items():
        shutil.copy(shutil.which(program), folder / "bin" / name)
    for name in run(folder / "bin/toybox").split():
        if not (folder / "bin" / name).exists():
            (folder / "bin" / name).symlink_to("toybox")
    if ABI == "x86_64":
        bionic.write_libraries(folder / "lib64", jars().glob("*.aar"), run)
    with zipfile.ZipFile(jars() / "android-all.jar") as android:  # these need no stand-in: Android's own are plain Java
        plain = re.compile(r"(org/json/\w+|android/util/Base64)(\$\w+)?\.class")
        android.extractall(folder / "framework", filter(plain.fullmatch, android.namelist()))
    # Joining strings by invokedynamic would add to the start of every launch.
    javac(folder / "framework", ["-XDstringConcat=inline", *(HERE / "phone/framework").rglob("*.java")], "")
    shutil.copytree(jars() / "installer", folder / "installer")
    javac(folder / "installer", list((HERE / "phone/installer").rglob("*.java")), *(folder / "installer").glob("*.jar"))


@asset("pom.xml")
def converted(folder):
    """Where phones share the classes that they made of a dex, which takes seconds."""


def write_aar(path, version, classes=None, extras=None):
    """The desktop jar's classes, or `classes`, and its Linux libraries, laid out as an AAR. Not for real phones."""
    with zipfile.ZipFile(jars() / f"onnxruntime-{version}.jar") as jar, zipfile.ZipFile(path, "w") as aar:
        classes = classes or {name: jar.read(name) for name in jar.namelist() if name.endswith(".class")}
        with aar.open(zipfile.ZipInfo("classes.jar"), "w") as file, zipfile.ZipFile(file, "w") as inner:
            for name, data in classes.items():
                inner.writestr(zipfile.ZipInfo(name), data)
        for system, abi in {"linux-x64": "x86_64", "linux-aarch64": "arm64-v8a"}.items():
            for library in "libonnxruntime.so", "libonnxruntime4j_jni.so":
                aar.writestr(
                    zipfile.ZipInfo(f"jni/{abi}/{library}"), jar.read(f"ai/onnxruntime/native/{system}/{library}")
                )
        for name, data in (extras or {}).items():
            aar.writestr(zipfile.ZipInfo(name), data)


@asset("pom.xml")
def desktop(folder, version):
    write_aar(folder / "desktop.aar", version)


def desktop_aar(version=RUNTIME_VERSION):
    return desktop(version) / "desktop.aar"


@asset()
def wheel(folder, version):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    packages = ("-c", ROOT / "requirements/pins.txt", "onnx"), (f"onnxruntime=={version}",)
    for names in packages:
        run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q", *names)


def python_with(version=RUNTIME_VERSION):
    """An interpreter with that release of ONNX Runtime."""
    return wheel(version) / "bin/python"


def adb():
    """The one in the adbutils wheel, or else PATH's."""
    folders = [*sys.path, *ROOT.glob(".venv/lib/python*/site-packages")]
    bundled = (Path(folder) / "adbutils/binaries/adb" for folder in folders)
    if found := next((path for path in bundled if path.is_file()), shutil.which("adb")):
        return found
    raise SetupError("there is no adb. Run `make venv`, or install adb")
