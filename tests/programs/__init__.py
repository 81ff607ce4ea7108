"""Programs and APKs as a team would build them."""

import shutil
import zipfile

from tests.rack import assets

HERE = assets.ROOT / "tests/programs"


@assets.asset("../programs/work.c")
def _work(folder):
    assets.run("gcc", "-O1", "-Wall", "-Werror", "-o", folder / "work", HERE / "work.c")


def work():
    return (_work() / "work").read_bytes()


@assets.asset("../programs/benchmarks.cc")
def _benchmarks(folder, option):
    assets.run("g++", "-O1", "-Wall", "-Werror", option, "-o", folder / "bench", HERE / "benchmarks.cc", "-lbenchmark")


def google_benchmark(slowed=-1):
    """Ten benchmarks, `Step/0` to `Step/9`, one of which may do half as much again."""
    return (_benchmarks(f"-DSLOWED={slowed}") / "bench").read_bytes()


MANIFEST = """<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="{}" {}>
  <uses-sdk android:minSdkVersion="24" android:targetSdkVersion="34"/>{}<application/></manifest>"""
INSTRUMENTATION = '<instrumentation android:name="com.example.bench.Runner" android:targetPackage="{}"/>'
APKS = {
    "fast": ("com.example.bench", "", INSTRUMENTATION.format("com.example.bench")),
    "slow": ("com.example.bench", "", INSTRUMENTATION.format("com.example.bench")),
    "test": ("com.example.bench", "", INSTRUMENTATION.format("com.example.app")),
    "app": ("com.example.app", "", ""),
    "split": ("com.example.app", 'split="config.en"', ""),
}


@assets.asset("../programs/Runner.java")
def _dex(folder):
    from phonerack.subjects.model.apk import maven, tools

    maven.fetch([tools.ANDROID, tools.R8, tools.APKSIG], print)
    assets.run("javac", "--release", "8", "-nowarn", "-cp", tools.ANDROID.path, "-d", folder, HERE / "Runner.java")
    d8 = "java", assets.QUICK_JVM, "-cp", tools.R8.path, "com.android.tools.r8.D8", "--min-api", "24"
    assets.run(*d8, "--no-desugaring", "--output", folder, *folder.rglob("*.class"))


@assets.asset("../programs/Runner.java", "../programs/__init__.py")
def _apk(folder, name):
    from phonerack.subjects.model.apk import tools

    dex, unsigned = _dex() / "classes.dex", folder / "unsigned.apk"
    manifest = folder / "AndroidManifest.xml"
    manifest.write_text(MANIFEST.format(*APKS[name]))
    assets.run(shutil.which("aapt2"), "link", "-I", tools.ANDROID.path, "--manifest", manifest, "-o", unsigned)
    with zipfile.ZipFile(unsigned, "a") as archive:
        archive.write(dex, dex.name)
        archive.writestr(f"assets/{name}", "")
    tools.sign(tools.signing_key(print), unsigned, folder / "signed.apk")


def apk(name):
    return (_apk(name) / "signed.apk").read_bytes()
