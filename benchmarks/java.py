"""Compiles one of the Java benchmarks with the runner's core, and runs it on this machine's JVM."""

import json
import os
from pathlib import Path

from phonerack.support.json_type import Json
from tests.rack import assets


def rows_of(name: str, request: Json, folder: Path, *arguments: object) -> list[tuple[float, ...]]:
    """Returns the lines of numbers that the class prints. Its first argument is the request's file."""
    assets.install_packages()
    (folder / "request.json").write_text(json.dumps(request))
    ours = assets.ROOT / "device_apps/android/src/main/java/dev/phonerack"
    sources = [*ours.glob("core/*.java"), *ours.glob("ort/*.java"), *Path(__file__).parent.glob("*.java")]
    jars = assets.jars()
    class_path = [folder, jars / "android-all.jar", jars / f"onnxruntime-{assets.RUNTIME_VERSION}.jar"]
    assets.javac(folder, sources, *class_path, options=("-Xlint:all,-classfile", "-Werror"))
    argv = ["-cp", os.pathsep.join(map(str, class_path)), name, folder / "request.json", *map(str, arguments)]
    return [tuple(map(float, line.split())) for line in assets.run("java", *argv).splitlines() if line[0].isdigit()]
