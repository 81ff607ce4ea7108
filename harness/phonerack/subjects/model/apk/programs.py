"""Finds the JDK, and runs build tools with a deadline."""

from __future__ import annotations

import functools
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from phonerack.errors import Unavailable
from phonerack.support.process import ProcessError, run_process

MIN_JDK = 17
QUICK_JVM = "-XX:TieredStopAtLevel=1"  # each tool is done before the optimising compiler would pay off
PREBUILT = "Or build it on another machine with `phonerack build-runner`, and pass --slo-runtime apk=FILE."
_INSTALL_JDK = f"Install JDK {MIN_JDK} or newer (such as `sudo apt install default-jdk-headless`), or set JAVA_HOME."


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


@dataclass(frozen=True)
class Jdk:
    home: Path

    def tool(self, name: str) -> str:
        if found := shutil.which(name, path=self.home / "bin"):
            return found
        raise Unavailable(f"{self.home} has no {name}, so it is not a whole JDK. {_INSTALL_JDK} {PREBUILT}")


@functools.cache
def find_jdk() -> Jdk:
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
    jdk = Jdk(Path(properties["java.home"]))
    jdk.tool("javac")
    return jdk
